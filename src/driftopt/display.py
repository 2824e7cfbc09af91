"""Labelled rows of text, for a notebook."""

from collections.abc import Mapping
from html import escape

# Notebooks align cells to the right. There are no colours, so that the notebook's theme holds.
_CELL = "text-align: left; vertical-align: top"
# These keep MathJax 2 and 3 from reading the text between two dollar signs as a formula.
_NO_MATH = "tex2jax_ignore mathjax_ignore"


def html_table(rows: Mapping[str, str]) -> str:
    """A table with a row for each label. Its text stays text, and keeps its line breaks."""
    lines = "".join(
        f'<tr><th scope="row" style="{_CELL}">{escape(label)}</th>'
        f'<td style="{_CELL}; white-space: pre-line">{escape(text)}</td></tr>'
        for label, text in rows.items()
    )
    return f'<table class="{_NO_MATH}"><tbody>{lines}</tbody></table>'
