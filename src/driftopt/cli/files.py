"""The files that a command writes: checked before the work, and written after it."""

import contextlib
from collections.abc import Generator
from pathlib import Path

from driftopt.cli.inputs import is_file_reference
lazy from driftopt import Diagnosis, Result, checks, report
lazy from driftopt.report.files import page_path


class Destinations:
    """Where the answer to `problem` goes, besides the terminal."""

    def __init__(
        self, problem: str, out: Path | None, page: Path | None, checkpoint: Path | None = None
    ) -> None:
        script = Path(problem.rpartition(":")[0]) if is_file_reference(problem) else None
        if out and _is_same(out, checkpoint):  # A checkpoint holds the result too.
            out = None
        self._title = problem
        # All three are made absolute now, because the script may change the working folder.
        self.checkpoint = checkpoint and checks.writable("--checkpoint", checkpoint)
        self._out = out and _free("--out", checks.writable("--out", out), script)
        self._page = page and free_page("--report", page, script, out, checkpoint)

    def keep(self, answer: Result | Diagnosis) -> None:
        try:
            if self._out:
                with writing(self._out):
                    answer.save(self._out)
        finally:
            if self._page:
                with writing(self._page):
                    report.write(answer, self._page, title=self._title)


def free_page(option: str, path: Path, *taken: Path | None) -> Path:
    """Return `path` if a report can go there, and it is none of `taken`."""
    return _free(option, page_path(option, path), *taken)


@contextlib.contextmanager
def writing(path: Path) -> Generator[None]:
    """A full disk is no bug, so it gets one line."""
    try:
        yield
    except OSError as error:
        raise ValueError(f"Cannot write {str(path)!r}: {error.strerror}.") from None


def _free(option: str, path: Path, *taken: Path | None) -> Path:
    if any(_is_same(path, other) for other in taken):
        raise ValueError(f"{option} is {str(path)!r}, which is in use; give another file.")
    return path


def _is_same(path: Path, other: Path | None) -> bool:
    """Through links too, and whether or not they exist yet."""
    if other is None:
        return False
    path, other = path.expanduser(), other.expanduser()
    if path.exists() and other.exists():
        return path.samefile(other)
    return path.resolve() == other.resolve()
