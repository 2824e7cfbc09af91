"""What all the plots share: their axes, and a scale that suits any values."""

import itertools
import math
from typing import Any

import numpy as np
from matplotlib import cbook, ticker
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
lazy from matplotlib import pyplot  # It picks a backend, which a caller with axes has no use for.

# The length of an axis must not overflow.
_LARGEST = 1e307
# Matplotlib's own margins and ticks may overflow beyond this.
_HUGE = 1e100
# A linear axis will do if the lower half of the values takes up this share of it.
_LEGIBLE = 0.01
_TICKS = 6
#: More dots than this are drawn as pixels, even in a vector file.
MANY_DOTS = 2000


def open_axes(ax: Axes | None, xlabel: str, ylabel: str) -> Axes:
    if ax is None:
        ax = pyplot.figure(layout="constrained").add_subplot()
    elif not isinstance(ax, Axes):
        raise TypeError(f"ax is {ax!r}; give one Matplotlib Axes.")
    # Labels may hold the user's names, in which a dollar sign starts no formula.
    ax.set_xlabel(xlabel, parse_math=False)
    ax.set_ylabel(ylabel, parse_math=False)
    return ax


def draw(ax: Axes, x: Any, y: Any, style: dict[str, Any], **usual: Any) -> Line2D:
    """A line in the `usual` style, as far as `style` does not say otherwise, even by an alias."""
    (line,) = ax.plot(x, y, **usual | cbook.normalize_kwargs(style, Line2D))
    return line


def note(ax: Axes, text: str) -> Axes:
    """Say why there is nothing to draw."""
    if not ax.has_data():
        ax.text(0.5, 0.5, text, transform=ax.transAxes, ha="center", va="center")
    return ax


def drawable(values: Any) -> np.ndarray:
    """`values`, with NaN, which is left out, for those that no axis can hold."""
    values = np.asarray(values, dtype=float)
    return np.where(np.abs(values) <= _LARGEST, values, np.nan)


def count_on_x(ax: Axes) -> None:
    ax.xaxis.set_major_locator(ticker.MaxNLocator("auto", integer=True, min_n_ticks=1))


def fit_scale(ax: Axes, *, prefer_log: bool = False) -> None:
    """Scale the y axis so that the lowest values of all its lines can be told apart."""
    values = np.unique(drawable(np.concatenate([line.get_ydata() for line in ax.lines])))
    if not (values := values[np.isfinite(values)]).size:
        return
    lowest, highest = values[[0, -1]].tolist()
    span, gaps = highest - lowest, values - lowest
    is_huge = max(-lowest, highest) > _HUGE
    is_legible = np.median(gaps) >= _LEGIBLE * span
    spans_decades = abs(lowest) < highest / 30
    if is_legible and not is_huge and not (prefer_log and spans_decades):
        ax.set_yscale("linear")
        ax.yaxis.set_major_formatter(ticker.ScalarFormatter(useOffset=False))
    elif spans_decades and not is_huge and lowest > 1 / _HUGE:
        ax.set_yscale("log")
    else:
        quartile = float(gaps[math.ceil((len(gaps) - 1) / 4)])
        least = max(1e-3 * abs(lowest), span / (_LARGEST if is_huge else _HUGE))
        width = max(quartile if lowest <= 0 else 0, least)
        _stretch(ax, lowest, width)
        if is_huge:
            margin = width * math.sinh(math.asinh(1 + span / width) / 20)
            ax.set_ylim(lowest - margin, highest + margin)
    ax.autoscale_view(scalex=False)  # Margins are measured on the new scale.


def _stretch(ax: Axes, origin: float, width: float) -> None:
    """Linear within `width` of `origin`, and logarithmic beyond. It serves values of any sign."""

    @np.errstate(over="ignore")
    def forward(values: Any) -> Any:
        return np.arcsinh((values - origin) / width)

    @np.errstate(over="ignore")
    def inverse(heights: Any) -> Any:
        return origin + width * np.sinh(heights)

    ax.set_yscale("function", functions=(forward, inverse))
    ax.yaxis.set_major_locator(_RoundTicks())
    ax.yaxis.set_major_formatter(lambda value, _: short(value))


class _RoundTicks(ticker.Locator):
    """Round numbers, at about equal distances on any scale."""

    def __call__(self) -> list[float]:
        axis: Any = self.axis
        scale = axis.get_transform()
        low, high = np.sort(scale.transform(axis.get_view_interval()))
        edges = scale.inverted().transform(np.linspace(low, high, 2 * _TICKS)).tolist()
        return list(itertools.starmap(roundest, itertools.batched(edges, 2, strict=True)))


def roundest(low: float, high: float) -> float:
    """A number between the two with as few digits as can be."""
    if low <= 0 <= high:
        return 0.0
    top = math.floor(math.log10(max(-low, high)))
    for power, digit in itertools.product(range(top, top - 15, -1), (10, 5, 2, 1)):
        if (unit := digit * 10.0**power) and (number := math.ceil(low / unit) * unit) <= high:
            return number
    return low


def short(number: float) -> str:
    """A round number as a label: all its digits, but no long row of zeros."""
    brief, full = f"{number:g}", f"{number:.15g}"
    return ticker.Formatter.fix_minus(brief if float(brief) == float(full) else full)
