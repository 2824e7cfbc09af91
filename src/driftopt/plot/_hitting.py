"""Plots of how long chains take to reach a target."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes

from driftopt import checks
from driftopt.analysis.estimate import Estimate
from driftopt.analysis.hitting.times import HittingTimes
from driftopt.api.diagnosis import Diagnosis
from driftopt.plot._axes import draw, fit_scale, note, open_axes

# For each kind of estimate, how it is drawn and what the legend calls it.
_MARKS: dict[str, dict[str, Any]] = {
    "extrapolated": {"marker": "o", "fillstyle": "none", "label": "Extrapolated"},
    "lower bound": {"marker": "^", "label": "At least"},
    "upper bound": {"marker": "v", "label": "At most"},
}
# The margin of an axis must not overflow.
_LONGEST = 1e250


def survival(
    hits: HittingTimes,
    *,
    against: Literal["time", "steps"] = "time",
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """The share of chains that have yet to hit. On its log scale, an exponential tail is straight.

    Args:
        hits: From `hitting_times`, or the `advice.hits` of a diagnosis.
        against: Whether the x axis is diffusion time, or counts steps.
        ax: The axes to draw on.
        **style: For the line.
    """
    if not isinstance(hits, HittingTimes):
        raise TypeError(f"hits is a {type(hits).__name__}; give what hitting_times returns.")
    clocks = {
        "time": ("Diffusion time", hits.times, hits.horizon),
        "steps": ("Steps", hits.steps, hits.steps.max()),
    }
    if against not in clocks:
        raise ValueError(f"against is {against!r}; give 'time' or 'steps'.")
    xlabel, clock, horizon = clocks[against]
    moments, arrivals = np.unique(clock[~hits.censored], return_counts=True)
    moments, left = np.append(0, moments), 1 - np.append(0, arrivals.cumsum()) / len(clock)
    if hits.censored.any():  # The curve is known up to the end of the run, and no further.
        moments, left = np.append(moments, horizon), np.append(left, left[-1])
    ax = open_axes(ax, xlabel, "Share of chains yet to hit")
    if not moments.any():
        return note(ax, "Every chain starts in the target.")
    floor = min(0.5 / len(clock), ax.get_ylim()[0] if ax.lines else 1)
    draw(ax, moments, left, style, drawstyle="steps-post")
    ax.set_ylim(floor if floor > 0 else 0.5 / len(clock), 1.2)
    ax.set_yscale("log")
    return ax


def time_against_beta(
    runs: Mapping[float, HittingTimes | Estimate] | Diagnosis,
    *,
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """Times with their 95% intervals. A barrier makes them rise along a straight line.

    Args:
        runs: For each beta, a `HittingTimes`, whose mean is drawn, or any `Estimate` of a time.
            Or a `Diagnosis`, for the steps that it measured and any that it extrapolated.
        ax: The axes to draw on.
        **style: For the points that were measured.
    """
    if isinstance(runs, Diagnosis):
        times, ylabel = runs.steps_by_beta, "Steps for 95%"
    elif isinstance(runs, Mapping):
        times = {checks.finite("beta", beta): _time(run) for beta, run in runs.items()}
        are_means = all(isinstance(run, HittingTimes) for run in runs.values())
        ylabel = "Mean time to hit" if are_means else "Time to hit"
    else:
        raise TypeError(
            f"runs is a {type(runs).__name__}; give a Diagnosis, or a dict from each beta to what "
            "hitting_times returns."
        )
    ax = open_axes(ax, "beta", ylabel)
    if not times:
        return note(ax, "There are no runs.")
    betas, estimates = zip(*sorted(times.items()), strict=True)
    betas, kinds = np.array(betas), np.array([time.kind for time in estimates])
    values, lows, highs = np.array([(time.value, time.low, time.high) for time in estimates]).T
    # A bound is drawn at its closed side, and so is any interval that is too long to draw.
    kinds = np.where(highs > _LONGEST, "lower bound", kinds)
    values = np.select([kinds == "lower bound", kinds == "upper bound"], [lows, highs], values)
    values = np.minimum(values, _LONGEST)
    plain = ~np.isin(kinds, list(_MARKS))
    line = draw(ax, betas[plain], values[plain], style, marker="o", markersize=4)
    color, closed = line.get_color(), ~np.strings.endswith(kinds, "bound")
    ax.vlines(betas[closed], lows[closed].clip(0), highs[closed], color=color, linewidth=1)
    marked = [
        ax.plot(betas[chosen], values[chosen], linestyle="", color=color, **mark)[0]
        for kind, mark in _MARKS.items()
        if (chosen := kinds == kind).any()
    ]
    if marked:
        ax.legend(handles=marked, loc="upper left")
    if (values > 0).all():
        ax.set_yscale("log")
    else:
        fit_scale(ax)
    return ax


def _time(run: Any) -> Estimate:
    if isinstance(run, HittingTimes):
        return run.mean_time
    if not isinstance(run, Estimate):
        raise TypeError(f"runs holds {run!r}; give what hitting_times returns, or an Estimate.")
    return run
