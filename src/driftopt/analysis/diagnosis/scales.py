"""The ranges of step size and beta that are worth trying on a landscape."""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from driftopt.analysis.diagnosis.trials import Heat, Trials
from driftopt.analysis.landscape import Landscape

_COLUMNS = 16
# No run could find a target that holds less of the Gibbs measure than this.
_LEAST_MASS = 1e-12


class Scales(NamedTuple):
    stable_step: float  #: Any larger step is unstable around the minimum.
    safe_step: float  #: With this step, chains descend from their starts.
    cold_beta: float  #: At this beta the target holds nearly all of the Gibbs measure.


def measure_scales(trials: Trials, bottoms: np.ndarray) -> Scales:
    """`bottoms` are minimizers inside the target."""
    landscape, target, eps = trials.landscape, trials.course.target, trials.eps
    stable = 2 / min(_curvature(landscape, bottom, target, trials.rng) for bottom in bottoms)
    cold = 8 * (trials.dimension + 2) / eps
    for top in stable * 2.0 ** -np.arange(1, 60, 8):
        steps = top * 2.0 ** -np.arange(8)
        heat = Heat(trials, np.column_stack([steps, np.full(8, cold)]), chains=16).run(16)
        before = landscape.values(heat.starts.astype(float)).reshape(8, -1)
        descends = (heat.values() <= before + eps).all(axis=1)
        if descends.any():
            return Scales(stable, float(steps[descends.argmax()]), cold)
    raise ValueError(
        "No step size makes the chains descend from their start. Check that the gradient is "
        "finite there, and that any jac is right."
    )


def lattice(trials: Trials, scales: Scales, relief: float) -> np.ndarray:
    """Rows of a step size and a beta. `relief` is the height of the hills above the minimum."""
    dimension, eps = trials.dimension, trials.eps
    top = min(scales.stable_step / 2**0.5, 8 * scales.safe_step)
    steps = top * 2.0 ** -np.arange(1 + math.ceil(math.log2(4 * top / scales.safe_step)))
    hottest = max(0.25 / max(relief, eps), special.gammaincinv(dimension / 2, _LEAST_MASS) / eps)
    betas = np.geomspace(float(hottest), scales.cold_beta, _COLUMNS)
    # Every other row is shifted, since the window of betas that work can be narrow.
    shifts = (betas[0] / betas[1]) ** (np.arange(len(steps))[:, None] % 2 / 2)
    return np.column_stack([steps.repeat(_COLUMNS), (betas * shifts).ravel()])


def _curvature(
    landscape: Landscape, bottom: np.ndarray, target: float, rng: np.random.Generator
) -> float:
    """The greatest curvature across the target, by power iteration. A kink has one too."""
    lower, upper = landscape.domain.lower, landscape.domain.upper
    (depth,) = target - landscape.values(bottom[None])
    direction, radius, curvatures = rng.normal(size=len(bottom)) * (lower < upper), 1.0, []
    for factors in [2.0 ** np.arange(-64, 64, 2)] + [2.0 ** np.arange(-2, 2, 0.25)] * 24:
        direction /= np.linalg.norm(direction)
        offsets = np.multiply.outer([1, -1], radius * factors)[..., None] * direction
        points = np.clip(bottom + offsets, lower, upper)
        inside = (landscape.values(points.reshape(-1, len(bottom))) <= target).reshape(2, -1)
        edge = max(int(np.append(inside.all(axis=0), False).argmin()) - 1, 0)
        radius *= factors[edge]
        change = np.subtract(*landscape.gradients(points[:, edge])) * (lower < upper)
        size = float(np.linalg.norm(change))
        # On a face of the bounds the gradient need not change at all.
        curvatures.append(np.fmax(size / (2 * radius), depth / radius**2 / 4))
        direction = change if 0 < size < math.inf else direction
    return float(np.median(curvatures[-5:]))
