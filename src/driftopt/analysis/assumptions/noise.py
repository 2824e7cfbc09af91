"""Assumptions 4 and 5, on gradients that come from minibatches or have noise added."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from driftopt import theory
from driftopt.analysis.assumptions.dissipativity import check_dissipativity
from driftopt.analysis.assumptions.fields import Field
from driftopt.analysis.assumptions.findings import Finding
from driftopt.analysis.assumptions.holder import check_exponent
from driftopt.analysis.assumptions.shells import Probes, Shells, norm

# By chance, the squared mean of the noise is this many times its variance once in a million.
_BIAS = 25
_TAIL_BLOCKS, _TAIL_NUMBERS, _TAIL_DRAWS = 64, 2**22, 2**17


def check_noise(noise: Field, shells: Shells, *, centred: bool) -> Finding:
    """Assumption 4. If `centred`, the field is the noise itself; if not, the noisy gradient."""

    def sample(points: np.ndarray, draws: int) -> tuple[np.ndarray, np.ndarray]:
        vectors, errors = noise.at(points.repeat(draws, 0), np.tile(np.arange(draws), len(points)))
        vectors, errors = vectors.reshape(len(points), draws, -1), errors.reshape(-1, draws)
        if not centred:
            vectors, errors = vectors - vectors.mean(axis=1, keepdims=True), errors * 4
        sizes = np.fmax(norm(vectors) - errors, 0)
        sigma = theory.noise_level(
            second_moment=np.mean(sizes**2, axis=1), third_moment=np.mean(sizes**3, axis=1)
        )
        return sigma, vectors

    def level(probes: Probes) -> tuple[np.ndarray, np.ndarray]:
        return sample(probes.points, min(noise.draws, 4 * shells.width))[0], probes.points

    worst = replace(shells, width=2).search(level, rounds=min(12, 2 * shells.width))
    point = worst.probes.points[-1] if worst.grows() else worst.overall[1].points
    draws = min(noise.draws, 16 * shells.width**2)
    (sigma,), (vectors,) = sample(point[None], draws)
    estimates, distance = {"sigma": float(sigma)}, shells.radii[-1]
    if worst.grows():
        reason = f"sigma is {sigma:.3g} at a distance of {distance:.3g}, and rising."
        return Finding(4, "refuted", reason, estimates, point)
    bias = norm(vectors.mean(axis=0))
    if centred and draws * bias**2 > _BIAS * vectors.var(axis=0).sum():
        reason = f"The noise is biased: its mean has length {bias:.3g}."
        return Finding(4, "refuted", reason, estimates, point)
    reason = f"No point tried, out to a distance of {distance:.3g}, needs more."
    return Finding(4, "supported", reason, estimates, point)


def check_noisy_gradients(gradients: Field, shells: Shells, holder: Finding) -> Finding:
    """Assumption 5, for the worst of the field's draws, given what `holder` found of their mean."""
    s, estimates = holder.estimates["s"], dict[str, float]()
    for found in check_exponent(gradients, shells, s), check_dissipativity(gradients, shells, s):
        if found.refuted:
            reason = f"A noisy gradient breaks Assumption {found.assumption}. {found.reason}"
            return replace(found, assumption=5, reason=reason)
        estimates |= found.estimates
    draws = np.arange(min(gradients.draws, 16 * shells.width**2))
    at_origin = gradients.at(np.zeros((len(draws), len(shells.centre))), draws)[0]
    estimates["G0"] = float(np.fmax.reduce(norm(at_origin), initial=0))
    estimates["L"] = max(estimates["L"], holder.estimates["L"])
    return replace(found, assumption=5, estimates=estimates)


def check_tails(added: Callable[[Probes], np.ndarray], dimension: int) -> Finding | None:
    """Refute Assumption 5 if the largest noise at the origin grows with the number of draws."""
    block = max(min(_TAIL_DRAWS, _TAIL_NUMBERS // dimension) // _TAIL_BLOCKS, 64)
    origin = np.zeros((block, dimension))
    starts = range(0, _TAIL_BLOCKS * block, block)
    peaks = np.array(
        [np.abs(added(Probes(origin, origin, i + np.arange(block)))).max(axis=0) for i in starts]
    )
    if (peaks.max(axis=0) <= 1.12 * np.median(peaks, axis=0)).all():
        return None
    reason = (
        f"The noise at the origin reaches {peaks.max():.3g}, and rises with the number of draws, "
        "as a Gaussian's does. So G0 is not finite."
    )
    return Finding(5, "refuted", reason, {"G0": float(peaks.max())}, origin[0])
