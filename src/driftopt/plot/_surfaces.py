"""Plots of a function over one or two coordinates."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
import numpy as np
from matplotlib import colors, patheffects
from matplotlib.axes import Axes

from driftopt import checks
from driftopt.analysis.landscape import Landscape
from driftopt.analysis.potential import Potential
from driftopt.api.simulate import Simulation
from driftopt.objective.domain import Domain, read_domain
from driftopt.objective.layout import Layout
from driftopt.plot._axes import (
    MANY_DOTS,
    draw,
    drawable,
    fit_scale,
    note,
    open_axes,
    roundest,
    short,
)
from driftopt.plot._search import checked
from driftopt.search.result import Result

# The points along each axis, by the number of axes.
_FINE, _SOLVED, _SIMULATED = {1: 801, 2: 161}, {1: 401, 2: 61}, {1: 9, 2: 5}
_LEVELS, _LABELS = 24, 6
# More of a simulation's chains than this would hide the landscape.
_CHAINS = 20
# These stand out from every shade of the map.
_PATH_COLORS = "#ff7f0e", "#e6308a", "#ffd21f", "#d62728", "#9b4dff"
_TARGET = _PATH_COLORS[0]
_OUTLINE = [patheffects.withStroke(linewidth=2, foreground="black", alpha=0.25)]


def landscape(
    fun: Callable[..., Any],
    bounds: Any,
    *,
    paths: Any = None,
    result: Result | None = None,
    args: Any = (),
    jit: bool | None = None,
    vectorized: bool = False,
    points: int | None = None,
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """An objective of one coordinate as a curve, or of two as a map.

    Args:
        fun: The objective, with `args`, `jit` and `vectorized` as in `minimize`.
        bounds: What to show. Equal bounds fix a coordinate, which gives a slice of a larger space.
            For a pytree, give `Bounds(lower_tree, upper_tree)`.
        paths: An array with a row for each step, a list of such arrays, or a `Simulation`, whose
            first 20 chains are drawn. Each runs from a white dot to a coloured one.
        result: Its minima are marked, the best with a star.
        points: How many to evaluate along each axis.
        ax: The axes to draw on.
        **style: For the curve, or for the map's `contourf`.
    """
    domain = read_domain(None, bounds)
    view = _View(domain, points, _FINE)
    tracks, found = _read_paths(paths, domain.layout), _read_minima(result, domain.layout)
    surface = Landscape(fun, domain, args=args, jit=jit, vectorized=vectorized)
    ax = view.draw(ax, surface.values(view.points), "Objective", style)

    def place(rows: np.ndarray) -> np.ndarray:
        """The x and y of each row. `fun` is not called outside the bounds."""
        shown = drawable(rows[:, view.free])
        if len(view.free) == 2:
            return shown.T
        inside = ((domain.lower <= rows) & (rows <= domain.upper))[:, view.free[0]]
        heights = np.full(len(rows), np.nan)
        heights[inside] = surface.values(view.lift(shown[inside]))
        return np.array([shown[:, 0], drawable(heights)])

    on_top: dict[str, Any] = {
        "scalex": False,
        "scaley": False,
        "linestyle": "",
        "markeredgecolor": "black",
    }
    for number, (x, y) in enumerate(map(place, tracks)):
        color = _PATH_COLORS[number % len(_PATH_COLORS)]
        trail = {"linestyle": "-", "linewidth": 0.8, "path_effects": _OUTLINE}
        if len(view.free) == 1:  # A line would cut through the hills.
            trail = {"marker": ".", "mew": 0, "alpha": 0.4, "rasterized": len(x) > MANY_DOTS}
        draw(ax, x, y, trail, color=color, **on_top)
        ax.plot(x[:1], y[:1], marker="o", color="white", zorder=3, **on_top)
        ax.plot(x[-1:], y[-1:], marker="o", color=color, zorder=3, **on_top)
    for rows, marker, size in zip(found, "*X", (15, 7), strict=False):
        ax.plot(*place(rows), marker=marker, markersize=size, color="white", zorder=4, **on_top)
    return ax


def potential(
    phi: Potential,
    bounds: Any = None,
    *,
    points: int | None = None,
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """A Lyapunov potential over one or two coordinates. The target, where it is 1, is orange.

    Args:
        phi: From `lyapunov_potential`.
        bounds: What to show, as for `landscape`. By default, the potential's own bounds.
        points: How many along each axis. A simulated potential runs chains from each, so it gets
            only a few.
        ax: The axes to draw on.
        **style: For the curve, or for the map's `contourf`.
    """
    if not isinstance(phi, Potential):
        raise TypeError(f"phi is a {type(phi).__name__}; give what lyapunov_potential returns.")
    domain = phi.domain if bounds is None else _within(phi.domain, bounds)
    view = _View(domain, points, _SOLVED if phi.kind == "solved" else _SIMULATED)
    batch = domain.layout.unflatten(view.points)
    values = phi(batch)
    ax = view.draw(ax, values, "Lyapunov potential", style)
    in_target = values == 1
    if in_target.any():  # With a small rate the potential rounds to 1 elsewhere too.
        suspects = domain.layout.unflatten(view.points[in_target])
        in_target[in_target] = phi.mean_hitting_time(suspects) == 0
    if len(view.free) == 1:
        (x,) = view.axes
        if phi.kind == "estimated":
            lows, highs = drawable(values + np.outer([-1, 1], phi.error(batch)))
            ax.vlines(x, lows, highs, color=ax.lines[-1].get_color(), linewidth=1)
        ax.plot(x[in_target], values[in_target], "o", markersize=4, color=_TARGET)
    elif in_target.any():
        ax.contourf(*view.axes, in_target.reshape(view.shape), [0.5, 1.5], colors=_TARGET)
    return ax


class _View:
    """A grid over the coordinates that the bounds leave free."""

    def __init__(self, domain: Domain, points: int | None, usual: dict[int, int]) -> None:
        self._domain, self.free = domain, np.flatnonzero(domain.lower < domain.upper)
        if len(self.free) not in (1, 2):
            raise ValueError(
                f"The bounds leave {len(self.free)} coordinates free, and a plot shows one or two. "
                "Give bounds that fix each of the others, as (0.5, 0.5) does."
            )
        if not np.isfinite(domain.upper - domain.lower).all():
            raise ValueError("A plot needs edges; give bounds that are finite on every side.")
        count = usual[len(self.free)] if points is None else checks.count("points", points, least=2)
        self.axes = [np.linspace(domain.lower[i], domain.upper[i], count) for i in self.free]
        self.shape = (count,) * len(self.free)
        self.points = self.lift(np.column_stack([x.ravel() for x in np.meshgrid(*self.axes)]))

    def lift(self, shown: np.ndarray) -> np.ndarray:
        """Whole points, from rows of their free coordinates."""
        points = np.tile(self._domain.lower, (len(shown), 1))
        points[:, self.free] = shown
        return points

    def draw(self, ax: Axes | None, values: np.ndarray, name: str, style: dict[str, Any]) -> Axes:
        xlabel, ylabel, *_ = *map(self._domain.layout.name, self.free), name
        ax, values = open_axes(ax, xlabel, ylabel), drawable(values).reshape(self.shape)
        for limit, axis in zip((ax.set_xlim, ax.set_ylim), self.axes, strict=False):
            limit(axis[0], axis[-1])
        if np.isnan(values).all():
            return note(ax, "There is no finite value here.")
        if len(self.free) == 1:
            ax.plot(*self.axes, values, **style)
            fit_scale(ax)
            return ax
        # Shades cover equal areas, so that steep walls do not hide the valleys.
        distinct = np.unique(values[np.isfinite(values)])
        if len(distinct) == 1:
            return note(ax, f"Every finite value is {short(distinct[0])}.")
        levels = _levels(distinct)
        shading: dict[str, Any] = {"levels": levels, "cmap": "YlGnBu_r"}
        if "levels" not in style:
            shading["norm"] = colors.BoundaryNorm(levels, 256)
        shades = ax.contourf(*self.axes, values, **shading | style)
        inner = list(shades.levels)[1:-1]
        ticks = inner[:: len(inner) // _LABELS + 1]
        bar = ax.figure.colorbar(shades, ax=ax, label=name, ticks=ticks)
        bar.set_ticklabels(list(map(short, ticks)))
        bar.minorticks_off()
        return ax


def _levels(distinct: np.ndarray) -> np.ndarray:
    """Round numbers near evenly spaced quantiles of the sorted values, and the two extremes."""
    edges = np.quantile(distinct, (np.arange(_LEVELS) + 0.5) / _LEVELS)
    lows, highs = (edges[:-1] + np.outer([0.25, 0.75], np.diff(edges))).tolist()
    return np.unique([distinct[0], *map(roundest, lows, highs, strict=True), distinct[-1]])


def _within(domain: Domain, bounds: Any) -> Domain:
    window = read_domain(None, bounds)
    if window.layout.size != domain.layout.size:
        raise ValueError(
            f"bounds has {window.layout.size} pairs; give one for each of the potential's "
            f"{domain.layout.size} coordinates."
        )
    return replace(domain, lower=window.lower, upper=window.upper)


def _read_paths(paths: Any, layout: Layout) -> list[np.ndarray]:
    """For each path, its flat points as rows."""
    if isinstance(paths, Simulation):
        if paths.path_steps is None:
            raise ValueError("This simulation kept no paths; give simulate a record_every.")
        # A path's leading axes are its steps and its chains.
        shape = paths.path_steps.shape + paths.diverged.shape
        leaves = [leaf.reshape(*shape, -1)[:, :_CHAINS] for leaf in jax.tree.leaves(paths.path)]
        paths = list(np.concatenate(leaves, axis=-1).swapaxes(0, 1))
    if paths is None:
        return []
    point_axes = int(layout.size > 1)
    is_many = isinstance(paths, list | tuple) and all(np.ndim(p) > point_axes for p in paths)
    tracks = [np.asarray(path, dtype=float) for path in (paths if is_many else [paths])]
    for track in tracks:
        if (track.shape[1:] or (1,)) != (layout.size,):
            raise ValueError(
                f"A path has shape {track.shape}; give a row of {layout.size} for each step, a "
                "list of such arrays, or the Simulation itself."
            )
    return [track.reshape(-1, layout.size) for track in tracks]


def _read_minima(result: Result | None, layout: Layout) -> list[np.ndarray]:
    """The positions of the best minimum as rows, and then those of all the others."""
    found = [] if result is None else checked(result).minima
    groups = [[x for m in group for x in m.positions] for group in (found[:1], found[1:])]
    return [np.array([layout.flatten(x, "result.x") for x in xs]) for xs in groups if xs]
