"""Assumption 1: `|D^k Phi| <= A * (1 + Phi)**p`, for k = 1, 2, 3."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from driftopt import theory
from driftopt.analysis.assumptions.fields import Field, derivatives
from driftopt.analysis.assumptions.findings import Finding
from driftopt.analysis.assumptions.region import LEAST_REACH, while_finite
from driftopt.analysis.assumptions.shells import Probes, Shells, Worst, norm
from driftopt.analysis.assumptions.singularities import find_jump
from driftopt.analysis.landscape import Landscape

type Rows = Callable[[Probes], np.ndarray]

_POWERS = 0.0, 0.25, 0.5, 0.75, 1.0


def check_self_bounding(phi: Landscape, shells: Shells, scale: float) -> Finding:
    """For a potential that is given everywhere."""
    rows = derivatives(phi)

    def anywhere(points: np.ndarray) -> np.ndarray:
        return rows(Probes(points, np.ones_like(points), np.zeros(len(points), int)))

    def depth(probes: Probes) -> tuple[np.ndarray, np.ndarray]:
        found = anywhere(probes.points)
        return -found[:, 0, 0], -found[:, 1]

    def two_orders(probes: Probes) -> np.ndarray:
        return rows(probes)[:, 1:3].reshape(len(probes.points), -1)

    shells, broken = while_finite(shells, lambda points: anywhere(points).reshape(len(points), -1))
    if shells.reach < LEAST_REACH:
        return Finding(1, "refuted", "phi or a derivative of it is not finite.", {}, broken)
    deepest, probe = shells.search(depth, rounds=16).overall
    if deepest > 0:
        reason = f"A potential must be 0 or more, and phi is {-deepest:.3g}."
        return Finding(1, "refuted", reason, {}, probe.points)

    searches = {p: shells.search(partial(_ratios, rows, p), spans=True) for p in _POWERS}
    loosest, distance = searches[1], shells.radii[-1]
    if loosest.grows():
        A = float(loosest.scores[-1])
        reason = f"Even at p = 1, A is {A:.3g} at a distance of {distance:.3g}, and rising."
        return Finding(1, "refuted", reason, {"A": A, "p": 1.0}, loosest.probes.points[-1])
    # Differentiation is blind to a jump, such as that in the slope at the edge of a target.
    if jump := find_jump(Field(two_orders, phi.epsilon, scale), shells, 1, loosest):
        point, span, _ = jump[1]
        reason = "Its first or second derivative jumps, so the third has no bound."
        return Finding(1, "refuted", reason, {}, point + span, point - span)
    steady = {p: worst for p, worst in searches.items() if p == 1 or not worst.grows(1.05)}
    return _best(steady, f"No point tried, out to a distance of {distance:.3g}, needs more.")


def check_solved_potential(phi: Landscape, shells: Shells) -> Finding:
    """For a potential from a grid, which is NaN beyond it and has a kink at the target's edge."""
    rows = derivatives(phi)

    def ratios(p: float, probes: Probes) -> tuple[np.ndarray, np.ndarray]:
        scores, hints = _ratios(rows, p, probes)
        return np.where(scores > 0, scores, np.nan), hints  # It is flat in the target.

    shells = replace(shells, radius=shells.radius / 2, reach=4)
    searches = {p: shells.search(partial(ratios, p), spans=True, rounds=8) for p in _POWERS}
    if not all(np.isfinite(worst.overall[0]) for worst in searches.values()):
        return Finding(1, "not checked", "No point tried is on phi's grid and outside its target.")
    reason = (
        "That is on its grid, outside the target. The theorem also needs it to be continued "
        "smoothly into the target, which is not checked."
    )
    return _best(searches, reason)


def _ratios(rows: Rows, p: float, probes: Probes) -> tuple[np.ndarray, np.ndarray]:
    found = rows(probes)
    sizes = norm(found[:, 1:])
    # The first derivative has no direction to improve.
    hints = found[np.arange(len(found)), 2 + sizes[:, 1:].argmax(axis=1)]
    return sizes.max(axis=1) / (1 + np.maximum(found[:, 0, 0], 0)) ** p, hints


def _best(searches: dict[float, Worst], reason: str) -> Finding:
    """Take the p with the least A * C, since the square of that is a factor in the budget."""
    thetas = [theory.Theta(A=max(worst.overall[0], 1.0), p=p) for p, worst in searches.items()]
    best = min(thetas, key=lambda theta: theta.A * theta.C)
    point = searches[best.p].overall[1].points
    return Finding(1, "supported", reason, {"A": best.A, "p": best.p}, point)
