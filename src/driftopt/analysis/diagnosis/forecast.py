"""How many steps a setting needs: measured, or else extrapolated from hotter runs."""

import math
from dataclasses import dataclass, field

import numpy as np

from driftopt.analysis.diagnosis.trials import Heat, Setting, Trials
from driftopt.analysis.diagnosis.tuning import PROBABILITY
from driftopt.analysis.estimate import Estimate
from driftopt.analysis.hitting.times import HittingTimes

_FEWEST, _MOST = 100, 1000
# Chains that take this many times the steps for 95% are not waited for.
_PATIENCE = 8
# Each rung of the ladder is meant to take e to this power times as long as the last.
_RUNG = 0.8
# The line goes through the rungs within this many factors of e of the coldest.
_SPAN = 3.0
# Arrhenius's law holds only as beta grows. Its slope is allowed to be off by this share.
_SLOPE_ERROR = 0.05
_DEVIATIONS = 1.96


@dataclass(frozen=True)
class Forecast:
    """What one chain of `GLD(step_size, beta)` needs to reach the target."""

    step_size: float
    beta: float
    steps: Estimate  #: For a chance of 95%.
    mean_steps: Estimate
    hits: HittingTimes | None = field(repr=False)  #: The run behind them, if there is one.
    #: If they are extrapolated: the betas of the runs, and the barrier that their times imply.
    hotter_betas: tuple[float, ...] = ()
    activation: Estimate | None = None
    hotter_steps: tuple[Estimate, ...] = ()  #: The `steps` at each of `hotter_betas`.

    @property
    def setting(self) -> Setting:
        return Setting(self.step_size, self.beta)


def measure(trials: Trials, setting: Setting, steps: float) -> Forecast:
    """By fresh chains, so that the luck that made a setting win is not counted.

    `steps` is a guess at the answer, and may be infinite.
    """
    chains = int(np.clip(trials.left / max(steps, 1), _FEWEST, _MOST))
    heat, horizon = Heat(trials, np.array([setting]), chains), 4
    while trials.left and len(heat.race.out):
        heat.run(horizon := 2 * horizon)
        if horizon > _PATIENCE * np.quantile(heat.steps, PROBABILITY, method="inverted_cdf"):
            break
    (first,) = heat.steps
    hits = HittingTimes(
        steps=np.minimum(first, heat.horizon).astype(int),
        censored=np.isinf(first),
        diverged=heat.race.diverged,
        times=first * setting.step_size,
        horizon=heat.horizon * setting.step_size,
    )
    mean = hits.mean_time.scaled(1 / setting.step_size)
    return Forecast(*setting, hits.steps_for(PROBABILITY), mean, hits)


def cool(trials: Trials, hot: Forecast, beta: float) -> list[Forecast]:
    """Measure at ever colder betas, from `hot` on, until `beta` or the end of the budget."""
    rungs, rise = [hot], hot.beta / 4
    while (last := rungs[-1]).beta < beta:
        steps, left = last.steps.value * math.exp(_RUNG), trials.left
        if left < _FEWEST * steps / 2:
            break
        setting = Setting(last.step_size, min(last.beta + rise, beta))
        with trials.allowance(max(left / 3, _FEWEST * steps)):
            rung = measure(trials, setting, steps)
        if rung.steps.high == math.inf:
            break
        rungs.append(rung)
        growth = math.log((rung.steps.value + 1) / (last.steps.value + 1))
        rise *= _RUNG / max(growth, _RUNG / 2)
    return rungs


def extrapolate(rungs: list[Forecast], beta: float) -> Forecast | None:
    """Along Arrhenius's line, on which the logarithm of the time grows as beta times a barrier."""
    coldest = rungs[-1].steps.value
    rungs = [rung for rung in rungs if rung.steps.value * math.exp(_SPAN) >= coldest]
    if len(rungs) < 3 or coldest < math.e * rungs[0].steps.value:
        return None
    betas = np.array([rung.beta for rung in rungs])
    hotter = [rung.steps for rung in rungs]
    steps, slope = _line(betas, hotter, beta)
    mean = _line(betas, [rung.mean_steps for rung in rungs], beta)[0]
    basis = tuple(betas.tolist()), slope, tuple(hotter)
    return Forecast(rungs[0].step_size, beta, steps, mean, None, *basis)


def _line(betas: np.ndarray, times: list[Estimate], beta: float) -> tuple[Estimate, Estimate]:
    """The time at `beta`, and the slope of its logarithm."""
    logs = np.log([time.value for time in times])
    deviations = np.fmax(logs - np.log([max(time.low, 0.1) for time in times]), 0.02) / _DEVIATIONS
    line, covariance = np.polyfit(betas - beta, logs, 1, w=1 / deviations, cov="unscaled")
    misfit = np.sum(((np.polyval(line, betas - beta) - logs) / deviations) ** 2) / (len(logs) - 2)
    slope_error, error = _DEVIATIONS * np.sqrt(np.diag(covariance) * max(misfit, 1))
    slope, sides = line[0], np.array([0, -1, 1])
    slope_error += _SLOPE_ERROR * abs(slope)
    error += _SLOPE_ERROR * abs(slope) * (beta - betas[-1])
    with np.errstate(over="ignore"):
        value, low, high = np.exp(line[1] + sides * error).tolist()
    return Estimate(value, low, high, "extrapolated"), Estimate(
        *(slope + sides * slope_error).tolist()
    )
