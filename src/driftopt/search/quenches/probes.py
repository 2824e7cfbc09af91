"""What a quench in NumPy asks of the objective, and what it reports in the end."""

import math
from typing import Any, NamedTuple

import numpy as np

from driftopt.objective.differences import Differences, difference_gradient
from driftopt.objective.objective import Objective, Probe
from driftopt.objective.residuals import Residuals
from driftopt.objective.space import Space
from driftopt.search.minima import RESOLUTION
from driftopt.search.run import Chain

# The share of a standard error over which a model is taken to be linear.
_LINEAR = 1e-2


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
    residuals: Any = None
    jacobian: Any = None  # Of the residuals. The Gauss-Newton matrix is 2 J'J.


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
            step = objective.difference_step(z, lengths(space, z), central=central)
        request = difference_gradient(space, z, level, step, central=central)
        derivatives = yield from _through_probes(request, fits=fits)
    if not np.isfinite(derivatives).all():
        derivatives = np.where(np.isfinite(derivatives), derivatives, 0)
    if not fits:
        return Slope(derivatives)
    with np.errstate(all="ignore"):
        return Slope(2 * np.dot(level, derivatives), level, derivatives)


@np.errstate(all="ignore")
def fine_step(objective: Objective, here: Reading, jacobian: np.ndarray) -> np.ndarray:
    """For differences of residuals, given a rough Jacobian.

    A parameter's size is a poor guide: a line at 1e6 may be 1 wide. A model is linear over a small
    share of an error bar, but the step must also stand clear of the rounding of the model's values.
    """
    norms = np.linalg.norm(jacobian, axis=0)
    model = np.quantile(np.abs(here.z) * norms, 0.5, method="lower")
    scatter = math.sqrt(here.value / len(jacobian))
    change = max(_LINEAR * scatter, 10 * math.sqrt(objective.epsilon) * model)
    longest = objective.difference_step(here.z, lengths(objective.space, here.z), central=True)
    shortest = 1e-6 * longest
    return np.fmax(
        np.fmin(change / norms, longest), shortest + 16 * objective.granularity * abs(here.z)
    )


def lengths(space: Space, z: np.ndarray) -> np.ndarray:
    """The natural length of each axis, which far outside the region is the way back to it."""
    return np.maximum(space.width, np.abs(z - space.middle))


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
