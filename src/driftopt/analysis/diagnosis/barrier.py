"""The climb that stands between the start and the target, by the string method.

E, Ren and Vanden-Eijnden's simplified form: points on a path descend, and are spaced out again.
"""

import math

import numpy as np
from scipy.interpolate import make_interp_spline

from driftopt.analysis.landscape import Landscape

#: The points on a path.
IMAGES = 48
_SAMPLES, _CHECK_EVERY = 480, 50


def least_climb(
    landscape: Landscape,
    home: np.ndarray,
    goal: np.ndarray,
    target: float,
    step_size: float,
    iterations: int,
    rng: np.random.Generator,
) -> float:
    """The greatest rise along the best path found, so no less than along the best there is."""
    lower, upper = landscape.domain.lower, landscape.domain.upper
    along = np.linspace(0, 1, IMAGES)[:, None]
    path = home + along * (goal - home)
    best = _climb(landscape, path, target)
    if landscape.dimension == 1 or best == 0:
        return best
    # A straight path may run along a ridge of symmetry, and never fall off it.
    bow = rng.normal(size=len(home)) * np.linalg.norm(goal - home) / math.sqrt(len(home))
    path = np.clip(path + 0.4 * along * (1 - along) * bow, lower, upper)
    for iteration in range(1, iterations + 1):
        moves = step_size * np.nan_to_num(landscape.gradients(path[1:-1]), posinf=0, neginf=0)
        spacing = np.linalg.norm(np.diff(path, axis=0), axis=1).mean()
        moves *= spacing / np.maximum(np.linalg.norm(moves, axis=1, keepdims=True), spacing)
        path[1:-1] = np.clip(path[1:-1] - moves, lower, upper)
        path = np.clip(_evenly(path, IMAGES), lower, upper)
        if iteration % _CHECK_EVERY == 0 or iteration == iterations:
            before, best = best, min(best, _climb(landscape, path, target))
            if best >= before * (1 - 1e-3) and iteration > 2 * _CHECK_EVERY:
                break
    return best


def _climb(landscape: Landscape, path: np.ndarray, target: float) -> float:
    """How far the path rises above the lowest point so far, before it enters the target."""
    domain = landscape.domain
    values = landscape.values(np.clip(_evenly(path, _SAMPLES), domain.lower, domain.upper))
    values = values[: np.append(values <= target, True).argmax() + 1]
    if not np.isfinite(values).all():
        return math.inf
    return float((values - np.minimum.accumulate(values)).max())


def _evenly(path: np.ndarray, count: int) -> np.ndarray:
    """Points at equal distances along the path."""
    lengths = np.linalg.norm(np.diff(path, axis=0), axis=1)
    distances = np.append(0, np.cumsum(lengths + 1e-9 * lengths.sum()))
    return make_interp_spline(distances, path, k=1)(np.linspace(0, distances[-1], count))
