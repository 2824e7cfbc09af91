"""A result or a diagnosis as one self-contained HTML page, which leads with the answer."""

import os
from pathlib import Path
from typing import Any

import jinja2

from driftopt.api.diagnosis import Diagnosis
from driftopt.report import _content, files
from driftopt.search.result import Result

__all__ = ["html", "write"]

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__name__, "."),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def html(source: Result | Diagnosis | str | os.PathLike[str], *, title: str | None = None) -> str:
    """The page as text. It calls no objective, runs no script and makes no request.

    Args:
        source: A result, a diagnosis, or the path of a saved one or of a checkpoint.
        title: What to call the problem. By default, the name of the file, if there is one.
    """
    if isinstance(source, str | os.PathLike):
        title, source = title or Path(source).name, files.load(source)
    if isinstance(source, Result):
        page = _content.of_result(source)
    elif isinstance(source, Diagnosis):
        page = _content.of_diagnosis(source)
    else:
        raise TypeError(
            f"source is a {type(source).__name__}; give a Result, a Diagnosis, or the path of one."
        )
    return _TEMPLATES.get_template("page.html").render(page=page, title=title)


def write(
    source: Result | Diagnosis | str | os.PathLike[str], path: Any, *, title: str | None = None
) -> Path:
    """Write the page of `html` to `path`, which must end in `.html`, and return its full path."""
    path = files.page_path("path", path)
    # The name of a file need not be valid Unicode.
    path.write_bytes(html(source, title=title).encode(errors="replace"))
    return path
