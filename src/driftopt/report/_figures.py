"""A plot as SVG that can stand inside a page."""

import io
import re
from collections.abc import Callable
from typing import Any

from markupsafe import Markup
from matplotlib import style
from matplotlib.figure import Figure

# It stands for the colour of the page's text, which the reader's theme decides.
_INK = "#010203"
_INKED = "text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color"
_STYLE: dict[str, Any] = dict.fromkeys(_INKED, _INK) | {
    "axes.facecolor": "#040506",  # Likewise for the page's background.
    "axes.prop_cycle": "cycler(color=['#2f81d6'])",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "figure.facecolor": "none",
    "svg.hashsalt": "driftopt",  # The same result gives the same page.
}
# Small, so that its text can still be read on a phone.
_INCHES = 4.6, 3.0
_NO_METADATA = dict.fromkeys(["Creator", "Date", "Format", "Type"])


def svg(plot: Callable[..., Any], data: Any, **keywords: Any) -> Markup:
    """Whatever the caller's Matplotlib settings are, and without touching pyplot's figures."""
    file = io.StringIO()
    with style.context(["default", _STYLE]):
        figure = Figure(_INCHES, layout="constrained")
        plot(data, ax=figure.add_subplot(), **keywords)
        figure.savefig(file, format="svg", dpi=200, metadata=_NO_METADATA)
    text = file.getvalue()
    text = text[text.index("<svg") :].replace(_INK, "currentColor")
    text = text.replace(_STYLE["axes.facecolor"], "var(--paper)")
    # The figures of a page share one set of ids.
    return Markup(re.sub(r'( id="|href="#|url\(#)', rf"\1{plot.__name__}-", text))
