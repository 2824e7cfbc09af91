"""The quench of a least-squares problem: Levenberg-Marquardt within the bounds."""

import math

import numpy as np
from scipy.linalg.lapack import dposv

from driftopt.objective.objective import Objective
from driftopt.search.legs.leg import ANY_FINITE_VALUE, Leg
from driftopt.search.quenches.probes import Rest, measure, slope
from driftopt.search.run import Chain


def levenberg(objective: Objective, leg: Leg) -> Chain[Rest]:
    space, width = objective.space, objective.space.width
    here = yield from measure(leg.start, ANY_FINITE_VALUE)
    if here.value == math.inf:
        return Rest(here.z, math.inf)
    damping, scale, calm, spent = 1e-2, np.zeros(len(width)), 0, 0
    stiffness, remaining = 0.0, math.inf
    while True:
        gradient, _, jacobian = yield from slope(objective, here, central=leg.central)
        with np.errstate(all="ignore"):
            jacobian, gradient = jacobian * width, gradient * width / 2
            normal = jacobian.T @ jacobian
        if not np.isfinite(normal).all() or not gradient.any():
            break
        scale = np.maximum(scale, normal.diagonal())
        stiffness = 2 * normal.diagonal().max()
        free = ~(
            (here.z <= space.lower) & (gradient > 0) | (here.z >= space.upper) & (gradient < 0)
        )
        growth = 2.0
        while True:
            matrix = normal * free * free[:, None] + np.diag(
                damping * (scale + 1e-12 * scale.max())
            )
            _, step, failed = dposv(matrix, -gradient * free)
            z = space.clip(here.z + step * width)
            step = (z - here.z) / width
            promise = -step @ (2 * gradient + normal @ step)
            spent += 1
            if spent > leg.steps or (not failed and np.abs(step).max() <= leg.precision * 1e-3):
                return Rest(here.z, here.value, 1 / stiffness, stiffness, 0.0)
            if not failed and promise > 0:
                there = yield from measure(z, here.value)
                if there.value < here.value:
                    break
            damping, growth = damping * growth, 2 * growth
        gain = here.value - there.value
        damping *= max(1 / 5, 1 - (2 * min(gain / promise, 1) - 1) ** 3)
        here, remaining = there, gain
        enough = max(leg.tolerance, (here.value - leg.bar) / leg.patience)
        slack = max(min(enough, (here.value - leg.goal) / leg.patience), leg.epsilon * here.value)
        calm = calm + 1 if gain <= slack else 0
        if calm >= leg.calm:
            break
    return Rest(here.z, here.value, 1 / stiffness if stiffness else math.inf, stiffness, remaining)
