"""Closes in on jumps and poles, which a search at any fixed scale takes for steep slopes."""

import numpy as np

from driftopt.analysis.assumptions.fields import Field
from driftopt.analysis.assumptions.shells import Probes, Shells, Worst, norm, unit

# A jump is taken for one if the ratio grows this much over the last few halvings of a pair.
_HALVINGS, _JUMP = 4, 1.3
_ASCENT_STEPS = 150


def find_pole(field: Field, shells: Shells, pair: Probes) -> tuple[float, np.ndarray] | None:
    """Climb the field's norm from either end of `pair`, and see if the top is a needle."""
    shape = max(shells.width, 4), len(pair.points)

    def around(point: np.ndarray, distance: float) -> np.ndarray:
        offsets = distance * unit(shells.rng.normal(size=shape))
        return point + np.r_[offsets, -offsets]

    def sizes(points: np.ndarray) -> np.ndarray:
        return np.nan_to_num(norm(field.at(points, pair.draws)[0]))

    points = np.array([pair.points - pair.spans, pair.points + pair.spans])
    top, height, step = points[0], 0.0, shells.radius / 10
    for _ in range(_ASCENT_STEPS):
        heights = sizes(points) * (norm(points - shells.centre) <= 2 * shells.radius)
        if heights.max() > 1.05 * height:
            top, height, step = points[heights.argmax()], float(heights.max()), 2 * step
        if (step := step / 2) < field.resolution(top):
            break
        points = around(top, step)
    is_needle = height > 3 * sizes(around(top, 30 * float(field.resolution(top)))).max()
    return (height, top) if is_needle else None


def find_jump(field: Field, shells: Shells, s: float, worst: Worst) -> tuple[float, Probes] | None:
    """Halve pairs towards where the field changes most, and see if the ratio settles."""
    pairs = field.resolved(_first_pairs(field, shells, worst), margin=2.0 ** (_HALVINGS + 3))
    ends = np.stack([pairs.points - pairs.spans, pairs.points + pairs.spans])
    (left, left_error), (right, right_error) = (field(pairs._replace(points=end)) for end in ends)
    vectors, errors = np.stack([left, right]), np.stack([left_error, right_error])
    typical = np.median(np.nan_to_num(norm(right - left) / norm(2 * pairs.spans) ** s))
    ratios, earlier = np.zeros((_HALVINGS, len(left))), np.zeros(len(left))

    while (live := np.flatnonzero(norm(ends[1] - ends[0]) > 4 * field.resolution(ends[0]))).size:
        # Off centre, so as not to land exactly on a kink.
        middle = ends[0, live] + shells.rng.uniform(0.45, 0.55) * (ends[1, live] - ends[0, live])
        vector, error = field(pairs.take(live)._replace(points=middle))
        calmer = (norm(vectors[:, live] - vector) / norm(ends[:, live] - middle)).argmin(axis=0)
        ends[calmer, live], vectors[calmer, live], errors[calmer, live] = middle, vector, error
        change = norm(vectors[1] - vectors[0]) - errors.sum(axis=0)
        earlier[live] = np.fmax(earlier, ratios[0])[live]
        ratios[:, live] = np.r_[ratios[1:], [change / norm(ends[1] - ends[0]) ** s]][:, live]

    # Along a flat direction the ratio is all rounding, which grows too.
    jumps = ratios[-1] > np.maximum(_JUMP * earlier, typical)
    jumps &= ratios[-1] > _JUMP**0.5 * ratios[-3]  # That of a fine ripple has levelled off.
    if not jumps.any():
        return None
    index = np.where(jumps, ratios[-1], 0).argmax()
    first, last = ends[:, index]
    return float(ratios[-1, index]), Probes(
        (first + last) / 2, (last - first) / 2, pairs.draws[index]
    )


def _first_pairs(field: Field, shells: Shells, worst: Worst) -> Probes:
    """The worst so far, and for each seed a pair about it, and a short one that ends on it."""
    rng, seeds = shells.rng, shells.seeds
    directions = shells.radius * unit(rng.normal(size=seeds.shape))
    spans = np.r_[directions * 1e-3 ** rng.random((len(seeds), 1)), directions * 1e-6]
    seeds = np.r_[seeds, seeds + spans[len(seeds) :]]
    # Far out, the resolution is so coarse that ripples would pass for jumps.
    near = worst.probes.take(field.resolution(worst.probes.points) < 1e-4 * shells.radius)
    fresh = seeds, spans, rng.integers(field.draws, size=len(seeds))
    return Probes(*map(np.concatenate, zip(near, fresh, strict=True)))
