"""Plots of a search's result."""

from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes

from driftopt import checks
from driftopt.plot._axes import MANY_DOTS, count_on_x, draw, drawable, fit_scale, note, open_axes
from driftopt.search.result import Result, Status

# With more minima than this, their counts would run into one another.
_COUNTED = 20


def convergence(
    result: Result,
    *,
    against: Literal["evaluations", "seconds"] = "evaluations",
    optimum: float | None = None,
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """The best value so far, up to a dot at the end of the search.

    Args:
        result: From `minimize`, `least_squares` or `load`.
        against: What the x axis counts.
        optimum: The true minimum, if it is known. Then the distance above it is drawn.
        ax: The axes to draw on.
        **style: For the line.
    """
    history = checked(result).history
    clocks = {
        "evaluations": (history.nfev, result.nfev),
        "seconds": (history.seconds, result.seconds),
    }
    if against not in clocks:
        raise ValueError(f"against is {against!r}; give 'evaluations' or 'seconds'.")
    moments, end = clocks[against]
    values = drawable(history.fun - (0 if optimum is None else checks.finite("optimum", optimum)))
    ylabel = "Best value so far" if optimum is None else "Best value above the optimum"
    ax = open_axes(ax, against.capitalize(), ylabel)
    if reason := _why_empty(result, values):
        return note(ax, reason)
    moments, values = np.append(moments, max(end, moments[-1])), np.append(values, values[-1])
    draw(ax, moments, values, style, drawstyle="steps-post", marker="o", markevery=[-1])
    if against == "evaluations" and end > 100:
        ax.set_xscale("log")
    elif against == "evaluations" and ax.get_xscale() == "linear":
        count_on_x(ax)
    fit_scale(ax, prefer_log=True)
    return ax


def minima(result: Result, *, ax: Axes | None = None, **style: Any) -> Axes:
    """The distinct minima by rank, each under the number of descents that ended there.

    A hollow dot is one that was not polished to full precision.
    """
    found = checked(result).minima
    values, ranks = drawable([minimum.fun for minimum in found]), np.arange(len(found)) + 1
    ax = open_axes(ax, "Rank", "Value at the minimum")
    if reason := _why_empty(result, values):
        return note(ax, reason)
    dots = draw(ax, ranks, values, style, linestyle="", marker="o")
    rough = ~np.array([minimum.converged for minimum in found])
    hole = {"color": ax.get_facecolor(), "markersize": dots.get_markersize() / 2}
    ax.plot(ranks[rough], values[rough], linestyle="", marker="o", **hole)
    if len(found) <= _COUNTED:
        above = {"xytext": (0, 6), "textcoords": "offset points", "ha": "center", "size": "x-small"}
        for rank, value, minimum in zip(ranks, values, found, strict=True):
            ax.annotate(f"{minimum.found:,}", (rank, value), **above)
    count_on_x(ax)
    ax.set_ymargin(0.1)
    fit_scale(ax)
    return ax


def residuals(result: Result, x: Any = None, *, ax: Axes | None = None, **style: Any) -> Axes:
    """A fit's residuals, over a band of their root mean square. A pattern means a poor model.

    Args:
        result: From `least_squares`.
        x: Where each residual was measured. By default they are numbered.
        ax: The axes to draw on.
        **style: For the dots.
    """
    if "residuals" not in checked(result):
        raise ValueError("This result has no residuals; give one from least_squares.")
    values = drawable(result.residuals)
    places = np.arange(len(values)) if x is None else np.ravel(x)
    if len(places) != len(values):
        raise ValueError(
            f"x has {len(places):,} entries; give one for each of the {len(values):,} residuals."
        )
    ax = open_axes(ax, "Index" if x is None else "x", "Residual")
    if not (finite := values[np.isfinite(values)]).size:
        return note(ax, "No residuals were measured.")
    is_crowded = len(values) > MANY_DOTS
    dots = {"linestyle": "", "marker": ".", "markersize": 1 if is_crowded else 6}
    line = draw(ax, places, values, style, **dots, rasterized=is_crowded)
    spread = np.hypot.reduce(np.append(finite, 0) / np.sqrt(len(finite)))  # Squares may overflow.
    ax.axhspan(-spread, spread, color=line.get_color(), alpha=0.12, linewidth=0)
    ax.axhline(0, color="gray", linewidth=0.8, zorder=1)
    if x is None:
        count_on_x(ax)
    return ax


def checked(result: Any) -> Result:
    if not isinstance(result, Result):
        raise TypeError(
            f"result is a {type(result).__name__}; give what minimize, least_squares or load "
            "returns."
        )
    return result


def _why_empty(result: Result, values: np.ndarray) -> str | None:
    if result.status == Status.INFEASIBLE:
        return "No point met the constraints."
    return None if np.isfinite(values).any() else "No finite value was found."
