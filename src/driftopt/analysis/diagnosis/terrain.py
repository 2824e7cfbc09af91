"""Where chains start, where they settle, and what stands between there and the target."""

import math
from collections.abc import Callable

import numpy as np

from driftopt.analysis.diagnosis.barrier import IMAGES, least_climb
from driftopt.analysis.diagnosis.scales import Scales
from driftopt.analysis.diagnosis.trials import Heat, Trials
from driftopt.analysis.estimate import Estimate
from driftopt.analysis.landscape import Landscape
from driftopt.objective.space import Space

_DESCENTS, _DESCENT_STEPS = 16, 400
_TRAPS, _GOALS, _ITERATIONS = 4, 2, 1000
# Descents and paths may each take this share of the budget.
_SHARE = 0.05
# The default target is this share of the way from the minimum to the start, if nothing is nearer.
_OF_START = 0.01


def starts_of(landscape: Landscape, rng: np.random.Generator) -> Callable[[int], np.ndarray]:
    """Where `GLD` begins: at `x0`, or without one that has a value, anywhere in the region."""
    domain, space = landscape.domain, Space(landscape.domain)
    dtype = domain.layout.dtype
    if len(domain.starts) and np.isfinite(landscape.values(domain.starts)).all():
        return lambda count: np.tile(domain.starts[0].astype(dtype), (count, 1))

    def draw(count: int) -> np.ndarray:
        points = np.empty((0, landscape.dimension))
        while len(points) < count:
            more = space.chart.to_x(np.array([space.draw(rng) for _ in range(max(count, 64))]))
            if not (finite := np.isfinite(landscape.values(more))).any():
                raise ValueError(
                    "The objective is NaN or infinite at nearly every start; give an x0 at which "
                    "it is finite, or bounds that keep to where it is."
                )
            points = np.concatenate([points, more[finite]])
        return points[:count].astype(dtype)

    return draw


def default_target(levels: list[float], start: float) -> float:
    """Halfway from the lowest minimum to the next, so that no other basin reaches into it."""
    lowest, *others = levels
    # A minimum that is lower only by rounding is the same one.
    others = [level for level in others if level - lowest > 1e-6 * (max(start, *levels) - lowest)]
    if others:
        return (lowest + others[0]) / 2
    return lowest + _OF_START * (start - lowest)


def find_barrier(trials: Trials, scales: Scales, bottoms: np.ndarray) -> Estimate:
    """The highest climb to one of `bottoms` that chains face, once they have descended."""
    step_size, target = scales.safe_step / 2, trials.course.target
    with trials.allowance(_SHARE * trials.budget):
        cold = np.array([[step_size, 100 * scales.cold_beta]])
        descents = Heat(trials, cold, _DESCENTS).run(_DESCENT_STEPS)
    homes = _far_apart(descents.race.positions.astype(float), bottoms)
    paths = max(len(homes) * min(len(bottoms), _GOALS), 1)
    iterations = math.ceil(min(_ITERATIONS, _SHARE * trials.budget / (paths * IMAGES)))

    def climb(home: np.ndarray) -> float:
        goals = bottoms[np.linalg.norm(bottoms - home, axis=1).argsort()[:_GOALS]]
        return min(
            least_climb(trials.landscape, home, goal, target, step_size, iterations, trials.rng)
            for goal in goals
        )

    height = max(map(climb, homes), default=0.0)
    if descents.diverged.all():
        height = math.inf
    return Estimate(height, 0.0, height, "upper bound")


def _far_apart(homes: np.ndarray, bottoms: np.ndarray) -> list[np.ndarray]:
    """A few of `homes`, each the furthest from `bottoms` and from those before it."""
    distances = np.linalg.norm(homes[:, None] - bottoms, axis=2).min(axis=1)
    chosen: list[np.ndarray] = []
    near = 0.1 * distances.max(initial=0)
    while len(chosen) < _TRAPS and distances.max(initial=0) > near:
        chosen.append(homes[distances.argmax()])
        distances = np.minimum(distances, np.linalg.norm(homes - chosen[-1], axis=1))
    return chosen
