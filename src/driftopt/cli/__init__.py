"""The `driftopt` command. It imports JAX only once it has work to do, so that help is quick."""

import sys

import typer

from driftopt.cli import failures, inputs
from driftopt.cli.commands import app


def main() -> None:
    arguments = inputs.join_lists(sys.argv[1:]) or ["--help"]
    try:
        sys.exit(app(arguments, prog_name="driftopt", standalone_mode=False) or 0)
    except typer.TyperException as error:  # The parser's.
        sys.exit(failures.refuse(getattr(error, "format_message", error.__str__)()))
