"""The order of the trials: tune, measure, and then turn to any beta that was asked for."""

import math

import numpy as np

from driftopt.analysis.diagnosis.forecast import Forecast, cool, extrapolate, measure
from driftopt.analysis.diagnosis.trials import Setting, Trials
from driftopt.analysis.diagnosis.tuning import refine, scout

# The shares of the budget for tuning when a beta is asked for, and for cooling towards it.
_TUNING, _COOLING = 1 / 2, 1 / 8
# The share of tuning that may go on finding any setting that works.
_SCOUTING = 2 / 3


def advise(
    trials: Trials,
    lattice: np.ndarray,
    highest: Setting,
    step_size: float | None,
    beta: float | None,
) -> tuple[Forecast, Forecast]:
    """The forecasts for the fastest beta, and for `beta`. A `step_size` is kept in both."""

    def tuned(beta: float | None, budget: float, guess: Forecast | None = None) -> Forecast:
        lower = Setting(step_size or 0, beta or 0)
        upper = Setting(step_size or highest.step_size, beta or highest.beta)
        with trials.allowance(budget):
            if guess:
                best, steps = guess.setting, guess.steps.value
            else:
                # Hot chains climb steep walls, and there they need smaller steps.
                shrinks = [[1, 1], [2**-4, 1], [2**-8, 1]] if beta else [[1, 1]]
                settings = np.concatenate([lattice * shrink for shrink in shrinks])
                settings = np.unique(settings.clip(lower, upper), axis=0)
                with trials.allowance(_SCOUTING * budget):
                    best, steps = scout(trials, settings)
            best, steps = refine(trials, best, steps, lower, upper)
            return measure(trials, best, steps)

    fastest = tuned(None, trials.left * (_TUNING if beta else 1))
    if step_size and fastest.hits and fastest.hits.diverged.all():
        raise ValueError(
            f"step_size is {step_size:g}, and the chains diverged at every beta tried. Give a "
            "smaller one, or leave it out."
        )
    if beta is None:
        return fastest, fastest
    if beta <= fastest.beta or fastest.steps.high == math.inf:
        return fastest, tuned(beta, trials.left)
    cooling = _COOLING * trials.budget
    with trials.allowance(cooling):
        rungs = cool(trials, fastest, beta)
    if rungs[-1].beta == beta:
        return fastest, tuned(beta, cooling, rungs[-1])
    return fastest, extrapolate(rungs, beta) or tuned(beta, trials.left)
