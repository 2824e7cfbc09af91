"""Assumption 1: `|D^k Phi| <= A * (1 + Phi)**p`, for k = 1, 2, 3."""

from functools import partial

import numpy as np

from driftopt import theory
from driftopt.analysis.assumptions.fields import Field, derivatives
from driftopt.analysis.assumptions.findings import Finding
from driftopt.analysis.assumptions.region import LEAST_REACH, while_finite
from driftopt.analysis.assumptions.shells import Probes, Shells, norm
from driftopt.analysis.assumptions.singularities import find_jump
from driftopt.analysis.landscape import Landscape


def check_self_bounding(phi: Landscape, shells: Shells, scale: float) -> Finding:
    """Of the p that hold, in quarters, take that with the least A * C, which sets the budget."""
    rows = derivatives(phi)

    def flat(points: np.ndarray) -> np.ndarray:
        probes = Probes(points, np.ones_like(points), np.zeros(len(points), int))
        return rows(probes).reshape(len(points), -1)

    def ratios(p: float, probes: Probes) -> tuple[np.ndarray, np.ndarray]:
        found = rows(probes)
        sizes = norm(found[:, 1:])
        # The first derivative has no direction to improve.
        hints = found[np.arange(len(found)), 2 + sizes[:, 1:].argmax(axis=1)]
        return sizes.max(axis=1) / (1 + np.maximum(found[:, 0, 0], 0)) ** p, hints

    def depth(probes: Probes) -> tuple[np.ndarray, np.ndarray]:
        found = rows(probes._replace(spans=np.ones_like(probes.spans)))
        return -found[:, 0, 0], -found[:, 1]

    shells, _ = while_finite(shells, flat)
    far_enough, distance = shells.reach >= LEAST_REACH, shells.radii[-1]
    deepest, probe = shells.search(depth, rounds=16).overall
    if deepest > 0 or np.isinf(deepest):
        reason = f"A potential must be 0 or more, and phi is {-deepest:.3g}."
        return Finding(1, "refuted", reason, {}, probe.points)

    loosest = shells.search(partial(ratios, 1), spans=True)
    if far_enough and loosest.grows():
        A = float(loosest.scores[-1])
        reason = f"Even at p = 1, A is {A:.3g} at a distance of {distance:.3g}, and rising."
        return Finding(1, "refuted", reason, {"A": A, "p": 1.0}, loosest.probes.points[-1])

    # Differentiation is blind to a jump, such as that in the slope at the edge of a target.
    def two_orders(probes: Probes) -> np.ndarray:
        return rows(probes)[:, 1:3].reshape(len(probes.points), -1)

    if jump := find_jump(Field(two_orders, phi.epsilon, scale), shells, 1, loosest):
        point, span, _ = jump[1]
        reason = "Its first or second derivative jumps, so the third has no bound."
        return Finding(1, "refuted", reason, {}, point + span, point - span)

    searches = {p: shells.search(partial(ratios, p), spans=True) for p in (0.0, 0.25, 0.5, 0.75)}
    searches = {p: worst for p, worst in searches.items() if not (far_enough and worst.grows(1.05))}
    searches[1.0] = loosest
    thetas = [theory.Theta(A=max(worst.overall[0], 1.0), p=p) for p, worst in searches.items()]
    best = min(thetas, key=lambda theta: theta.A * theta.C)
    point = searches[best.p].overall[1].points
    reason = f"No point tried, out to a distance of {distance:.3g}, needs more."
    return Finding(1, "supported", reason, {"A": best.A, "p": best.p}, point)
