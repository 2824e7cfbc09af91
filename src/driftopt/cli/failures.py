"""Tells a wrong call, which gets one line, from a bug, which gets its traceback."""

import os
import signal
import sys
import traceback
from collections.abc import Callable, Generator
from contextlib import contextmanager
from pathlib import Path
from types import TracebackType
from typing import Any

import typer

from driftopt.cli.output import printable, show

# Exit codes, besides 0 for success, 1 for a search that ended without it, and 130 for Ctrl-C.
_WRONG_CALL, _RAISED, _PIPE_CLOSED = 2, 3, 141


def users_code(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call `function`. This frame marks where the user's part of a traceback begins."""
    return function(*arguments)


def refuse(message: str) -> int:
    """Say what is wrong with the call, and give its exit code."""
    print(f"error: {printable(' '.join(message.split()))}", file=sys.stderr)
    return _WRONG_CALL


@contextmanager
def reported() -> Generator[None]:
    """Turn an exception into a report and an exit code, before Typer can read its own into it."""
    try:
        yield
    except (Exception, SystemExit) as error:  # An objective that exits has not succeeded.
        if isinstance(error, SystemExit) and error.code == 128 + signal.SIGTERM:
            raise
        raise typer.Exit(_report(error)) from None


def _report(error: BaseException) -> int:
    marker = error.__traceback__
    while marker and marker.tb_frame.f_code is not users_code.__code__:
        marker = marker.tb_next
    remote = any(note.startswith("In a worker") for note in getattr(error, "__notes__", []))
    if marker is None and not remote and isinstance(error, BrokenPipeError):  # As from `| head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes at exit.
        return _PIPE_CLOSED
    if marker is None and not remote and (_is_our_check(error) or isinstance(error, MemoryError)):
        return refuse(str(error) or "There is not enough memory.")
    frames = _past_imports(marker.tb_next) if marker else error.__traceback__
    # Our own note points to a Python attribute, and that result has been printed.
    error.__notes__ = [n for n in getattr(error, "__notes__", []) if not n.startswith("driftopt:")]
    show("".join(traceback.format_exception(type(error), error, frames)), sys.stderr)
    return _RAISED


def _is_our_check(error: BaseException) -> bool:
    raiser = traceback.extract_tb(error.__traceback__)[-1]
    ours = Path(raiser.filename).is_relative_to(Path(__file__).parents[1])
    return ours and (raiser.line or "").startswith("raise ")


def _past_imports(frames: TracebackType | None) -> TracebackType | None:
    while frames and frames.tb_frame.f_code.co_filename.startswith("<frozen importlib"):
        frames = frames.tb_next
    return frames
