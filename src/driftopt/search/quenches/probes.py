"""What a quench in NumPy asks of the objective, and what it reports in the end."""

import math
from typing import NamedTuple

import numpy as np

from driftopt.objective.differences import Differences, difference_gradient
from driftopt.objective.objective import Objective, Probe
from driftopt.objective.residuals import Residuals
from driftopt.search.minima import RESOLUTION
from driftopt.search.run import Chain


class Rest(NamedTuple):
    """Where a quench ended. Curvatures are per squared width."""

    z: np.ndarray
    value: float  # As `Objective.values` ranks it.
    softness: float = math.inf  # One over a typical curvature.
    stiffness: float = 0.0  # The greatest curvature. It is 0 if the quench found no slope.
    remaining: float = math.inf  # The forecast of what is left to gain.
    error: float = 0.0  # How far `value` may be off, beyond its rounding.
    resolution: float = RESOLUTION  # How far from the minimum `z` may be, in widths.


class Reading(NamedTuple):
    """The objective at one point, whatever the constraints."""

    z: np.ndarray
    value: float
    slopes: np.ndarray | None  # What came with the value, for `slope` to read.


class Slope(NamedTuple):
    """Derivatives in search coordinates. Those that are not finite are 0."""

    gradient: np.ndarray
    residuals: np.ndarray | None = None
    jacobian: np.ndarray | None = None  # Of the residuals. The Gauss-Newton matrix is 2 J'J.


def measure(z: np.ndarray, threshold: float = math.inf) -> Chain[Reading]:
    """One evaluation. Only a reading within `threshold` may be given to `slope`."""
    (value,), (slopes,) = yield Probe(z[None], [threshold])
    return Reading(z, value if value < math.inf else math.inf, slopes)


def slope(
    objective: Objective, reading: Reading, *, central: bool = False, step: np.ndarray | None = None
) -> Chain[Slope]:
    """From the user's `jac` or autodiff at no cost, or else by differences."""
    function, space, z = objective.plain.function, objective.space, reading.z
    level, exact = reading.value, reading.slopes
    if fits := isinstance(function, Residuals):
        assert reading.slopes is not None
        level, exact = function.parts(reading.slopes)
    if exact is not None:
        with np.errstate(all="ignore"):
            derivatives = space.chart.pull_back(space.chart.to_x(z), exact)
    else:
        if step is None:
            step = objective.difference_step(z, space.width, central=central)
        request = difference_gradient(space, z, level, step, central=central)
        derivatives = yield from _through_probes(request, fits=fits)
    if not np.isfinite(derivatives).all():
        derivatives = np.where(np.isfinite(derivatives), derivatives, 0)
    if not fits:
        return Slope(derivatives)
    with np.errstate(all="ignore"):
        return Slope(2 * np.dot(level, derivatives), np.asarray(level), derivatives)


def residuals_at(points: np.ndarray) -> Chain[np.ndarray]:
    """A row for each point."""
    return np.array((yield Probe(points, [-math.inf] * len(points)))[1])


def _through_probes(request: Differences, *, fits: bool) -> Chain[np.ndarray]:
    points = next(request)
    while True:
        values, terms = yield Probe(points, [-math.inf] * len(points))
        try:
            points = request.send(np.array(terms if fits else values))
        except StopIteration as stop:
            return stop.value
