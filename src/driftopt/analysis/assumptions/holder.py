"""Assumption 2: `|g(u) - g(v)| <= L * |u - v|**s`."""

from functools import partial

import numpy as np

from driftopt.analysis.assumptions.fields import Field
from driftopt.analysis.assumptions.findings import Finding
from driftopt.analysis.assumptions.shells import Probes, Shells, norm
from driftopt.analysis.assumptions.singularities import find_jump, find_pole

#: Exponents that differ by less than this cannot be told apart.
EXPONENT_TOLERANCE = 0.03


def check_holder(gradient: Field, shells: Shells) -> Finding:
    """Find the least s that holds, since Assumption 3 asks more as s rises."""

    def size(probes: Probes) -> tuple[np.ndarray, np.ndarray]:
        vectors, errors = gradient(probes)
        return norm(vectors) - errors, vectors

    largest = np.maximum.accumulate(shells.search(size, rounds=16).scores)
    power = shells.exponent(largest) if largest[-2] > 0 else 0
    if power < 1 - EXPONENT_TOLERANCE:
        s = round(power, 2) if power > EXPONENT_TOLERANCE else 0.0
        found = check_exponent(gradient, shells, s)
        if not found.refuted:
            return found
    too_fast = power > 1 + EXPONENT_TOLERANCE
    return check_exponent(gradient, shells, 1.0, known_to_grow=too_fast)


def check_exponent(
    gradient: Field, shells: Shells, s: float, *, known_to_grow: bool = False
) -> Finding:
    """Whether any L serves at this s: both far away, and for points that are close together."""
    worst = shells.search(partial(_ratios, gradient, s), spans=True, draws=gradient.draws)
    worst = worst._replace(probes=gradient.resolved(worst.probes))

    def finding(refuted: bool, reason: str, L: float, pair: Probes) -> Finding:
        estimates = {"L": max(L, np.finfo(float).tiny.item()), "s": s}
        ends = pair.points + pair.spans, pair.points - pair.spans
        return Finding(2, "refuted" if refuted else "supported", reason, estimates, *ends)

    if known_to_grow or worst.grows():
        L = float(worst.scores[-1])
        reason = f"At s = {s:g}, L is {L:.3g} at a distance of {shells.radii[-1]:.3g}, and rising."
        return finding(True, reason, L, worst.probes.take(-1))
    if pole := find_pole(gradient, shells, worst.probes.take(0)):
        size, point = pole
        reason = f"The gradient has a pole, near which its norm reaches {size:.3g}."
        return Finding(2, "refuted", reason, {"s": s}, point)
    if jump := find_jump(gradient, shells, s, worst):
        L, pair = jump
        reason = (
            f"The gradient has a jump or a cusp: at s = {s:g}, L is {L:.3g} for two points "
            f"{2 * norm(pair.spans):.3g} apart, and rises as they close in."
        )
        return finding(True, reason, L, pair)
    reason = f"No pair tried, out to a distance of {shells.radii[-1]:.3g}, needs more."
    return finding(False, reason, *worst.overall)


def _ratios(gradient: Field, s: float, probes: Probes) -> tuple[np.ndarray, np.ndarray]:
    points, spans, draws = gradient.resolved(probes)
    u, v = points + spans, points - spans
    (at_u, u_error), (at_v, v_error) = gradient.at(u, draws), gradient.at(v, draws)
    change = at_u - at_v
    return (norm(change) - u_error - v_error) / norm(u - v) ** s, change
