"""The `driftopt` command. It imports JAX only once it has work to do, so that help is quick."""

import sys
import traceback
from pathlib import Path

import typer

from driftopt.cli.commands import app
from driftopt.cli.output import one_line

# Exit codes, besides 0 for success and 1 for a search that ended without it.
_WRONG_CALL, _OBJECTIVE_FAILED = 2, 3


def main() -> None:
    try:
        sys.exit(app(standalone_mode=False))
    except Exception as error:
        if not _is_wrong_call(error):
            traceback.print_exception(error)
            sys.exit(_OBJECTIVE_FAILED)
        message = getattr(error, "format_message", error.__str__)()
        print(f"error: {one_line(message)}", file=sys.stderr)
        sys.exit(_WRONG_CALL)


def _is_wrong_call(error: Exception) -> bool:
    """Whether the parser or one of our own checks raised it, and not the user's code."""
    raiser = traceback.extract_tb(error.__traceback__)[-1]
    ours = Path(raiser.filename).is_relative_to(Path(__file__).parents[1])
    checked = ours and (raiser.line or "").startswith("raise ")
    return checked or isinstance(error, typer.TyperException)
