"""Fits the pages and docstrings, which are written to be read in the repository, to MkDocs."""

import re
from pathlib import Path
from typing import Any

import griffe

_DOCTEST = re.compile(r"^>>> .*(\n.+)*", re.MULTILINE)
_LINK_OUT_OF_DOCS = re.compile(r"\[([^\]]+)\]\((\.\./[^)#]+)\)")


def on_page_markdown(markdown: str, **_: Any) -> str:
    """The site holds no source, so a link to it becomes its path. A broken one fails the build."""

    def path(link: re.Match[str]) -> str:
        exists = Path(__file__).parent.joinpath(link[2]).exists()
        return f"`{link[2].removeprefix('../')}`" if exists else link[0]

    return _LINK_OUT_OF_DOCS.sub(path, markdown)


class FenceDoctests(griffe.Extension):
    """Markdown would take `>>>` for a quotation."""

    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        if obj.docstring:
            obj.docstring.value = _DOCTEST.sub(r"```pycon\n\g<0>\n```", obj.docstring.value)
