"""Finds the step size and beta that reach the target soonest, by racing many at once."""

import itertools
import math

import numpy as np
from scipy import special

from driftopt.analysis.diagnosis.trials import Heat, Setting, Trials

#: The chance of a hit for which steps are counted.
PROBABILITY = 0.95
_SCOUTS, _FEW, _MANY = 8, 32, 160
# The pattern search multiplies by 2 to these powers, and moves at most so often with each.
_STRIDES, _MOVES = (1, 1 / 2, 1 / 4, 1 / 8), 3


def scout(trials: Trials, settings: np.ndarray) -> tuple[Setting, float]:
    """The first setting to get nearly all chains home, and about how many steps that takes.

    If the budget ends first, it gives the most promising one, and infinity.
    """
    heat, horizon = Heat(trials, settings, _SCOUTS), 2
    while True:
        heat.run(horizon)
        if not heat.diverged[heat.running].all():
            heat.drop(heat.diverged > 0)
        hits = np.isfinite(heat.steps).sum(axis=1)
        # Quick hits prove little, since a cold setting leaves its other chains in traps for ever.
        if len(hopeful := settings[heat.running & (hits >= _SCOUTS - 1)]):
            best, steps = _contest(trials, hopeful, heat.horizon)
            if steps < math.inf:
                return best, steps
        affordable = trials.left / (3 * horizon * _SCOUTS)
        if affordable < heat.running.sum():
            ranked = _by_promise(trials, heat)
            if affordable < 1:
                return Setting(*settings[ranked[0]].tolist()), math.inf
            heat.drop(ranked[int(affordable) + 1 :])
        horizon *= 2


def refine(
    trials: Trials, best: Setting, steps: float, lowest: Setting, highest: Setting
) -> tuple[Setting, float]:
    """A pattern search within limits, for as long as it leaves enough for the last measurement."""
    pattern = np.array(list(itertools.product((-1, 0, 1), repeat=2)))
    for stride in _STRIDES:
        for _ in range(_MOVES):
            near = np.unique(np.clip(best * 2.0 ** (stride * pattern), lowest, highest), axis=0)
            if len(near) == 1 or trials.left < (len(near) * _MANY / 2 + 200) * steps:
                return best, steps
            winner, needed = _contest(trials, near, steps)
            if needed == math.inf:
                break
            gained, best, steps = needed < 0.9 * steps and winner != best, winner, needed
            if not gained:
                break
    return best, steps


def _contest(trials: Trials, settings: np.ndarray, steps: float) -> tuple[Setting, float]:
    """The best of `settings`, of which a good one takes about `steps`, and the steps it takes."""
    horizon = 1.5 * steps + 2
    for chains, kept in ((_FEW, 4), (_MANY, 1)):
        heat = Heat(trials, settings, chains).run(horizon)
        # The mean of the slowest eighth is near the 95% point, is steadier, and dislikes traps.
        slowest = np.sort(np.minimum(heat.steps, 2 * horizon), axis=1)[:, -chains // 8 :]
        order = np.lexsort([slowest.mean(axis=1), heat.diverged])[:kept]
        settings, winner = settings[order], heat.steps[order[0]]
        if np.isfinite(winner).mean() < 0.85 or heat.diverged[order[0]]:
            return Setting(*settings[0].tolist()), math.inf
        if winner.max() <= 1.1 * winner.min():  # Without scatter, more chains would tell no more.
            break
    needed = np.quantile(winner, PROBABILITY, method="inverted_cdf")
    return Setting(*settings[0].tolist()), float(needed)


def _by_promise(trials: Trials, heat: Heat) -> np.ndarray:
    """The running settings: first those with recent hits, then those with the shortest odds."""
    steps, beta, heat_in_kt = heat.steps, heat.settings[:, 1], trials.dimension / 2
    recent = ((steps > heat.horizon / 8) & np.isfinite(steps)).sum(axis=1)
    lowest = np.where(np.isfinite(steps), math.inf, heat.values()).min(axis=1)
    # Too cold shows as a height that heat does not explain, and too hot as a target of little mass.
    trapped = np.maximum(beta * (lowest - trials.course.target) - heat_in_kt, 0)
    order = np.lexsort([trapped - np.log(special.gammainc(heat_in_kt, beta * trials.eps)), -recent])
    return order[heat.running[order]]
