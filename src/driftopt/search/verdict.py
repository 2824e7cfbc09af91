"""Checks a run's answer against the user's function, and says how the run stands."""

import contextlib
import math

import numpy as np
from numpy.polynomial import Polynomial

from driftopt.objective.ledger import Halt
from driftopt.objective.passes import Passes
from driftopt.objective.repeats import call_again
from driftopt.search import referee, uncertainty
from driftopt.search.result import Status
from driftopt.search.run import Run

# Two ways to compute one value may differ by this many times the rounding of either.
_ROUNDINGS = 256
# The lengths of the line on which rounding is measured, in widths, as powers of epsilon. On the
# first a function is a cubic to within rounding. The others serve where it shows no change at all.
_LINE_POWERS = (1 / 2, 1 / 3, 1 / 4)
_LINE_POINTS = 8
# The calls that checking an answer usually takes, at most.
_CHECKS = 8


def hold_back(run: Run) -> None:
    """Keep what `verify` needs of the budget, but leave the search about half."""
    ledger = run.ledger
    if ledger.noisy:
        # Twice the time, because the pace so far is only a forecast.
        seconds = 2 * referee.SAMPLES * ledger.seconds / ledger.nfev
        ledger.hold_back(referee.SAMPLES + run.objective.fits, seconds)
    elif run.objective.fits:
        # The first calls are no guide to the pace if they included compiling.
        pace = 0.0 if run.objective.original else ledger.seconds / ledger.nfev
        cost = uncertainty.cost(run.objective) + _CHECKS
        ledger.hold_back(cost, cost * pace)
    elif run.objective.passes:
        ledger.reserve(2 * (run.objective.passes.data.batches + 1), 0.0)
    elif run.objective.original is not None:
        ledger.hold_back(1, 0.0)


def verify(run: Run) -> Status:
    """Call the objective afresh at the best point, and say how the run stands."""
    ledger = run.ledger
    status = _reason(run) if run.status is None else run.status
    ledger.release()
    out_of_budget = status in (Status.MAX_EVALS, Status.MAX_TIME)
    if run.objective.passes:
        return _judge_nominees(run, run.objective.passes, status)
    if ledger.noisy and status != Status.TARGET:
        in_full = referee.settle(run.objective) == referee.SAMPLES
        if out_of_budget and in_full and _meets_target(run):
            return Status.TARGET
    if ledger.leader[1] is None:
        return Status.NO_FINITE_VALUE
    if run.is_infeasible:
        if out_of_budget:
            run.remarks.append(f"The search stopped at {status.name.lower()}, so one may exist.")
        return status if status == Status.CALLBACK else Status.INFEASIBLE
    constraints = run.objective.constraints
    if constraints and status.is_success and not constraints.hold(ledger.leader[1]):
        return Status.MISMATCH
    # A plain value needs no second look unless a success rests on it.
    unchecked = run.objective.original is not None or status.is_success
    if ledger.x is not None and unchecked and not ledger.noisy:
        try:
            with ledger.overtime():
                return _call_again(run, ledger.x, status)
        except Halt:
            return _reason(run)
    return status


def _judge_nominees(run: Run, passes: Passes, status: Status) -> Status:
    """Judge the last point that minibatches favoured, and `x0`. Then check the compiled loss."""
    ledger = run.ledger
    with contextlib.suppress(Halt), ledger.overtime():
        if not status.is_success and ledger.nominee[1] is not None:
            passes.values(ledger.nominee[1][None])
        if not (status.is_success or _meets_target(run)) and ledger.unjudged is not None:
            passes.values(ledger.unjudged[None])
    ledger.nominee = math.inf, None
    if ledger.x is None:
        return Status.NO_FINITE_VALUE
    status = Status.TARGET if _meets_target(run) else status
    with contextlib.suppress(Halt), ledger.overtime():
        if (
            status.is_success
            and passes.oracle.is_compiled
            and not passes.agrees_with_a_plain_call(ledger.x)
        ):
            return Status.MISMATCH
    return status


def _meets_target(run: Run) -> bool:
    return -math.inf < run.ledger.value <= run.ledger.target


def _reason(run: Run) -> Status:
    """Why the ledger halted the run."""
    if _meets_target(run):
        return Status.TARGET
    if run.falls_without_end():
        return Status.UNBOUNDED
    return Status.MAX_EVALS if run.ledger.remaining <= 0 else Status.MAX_TIME


def _call_again(run: Run, x: np.ndarray, status: Status) -> Status:
    """Put a plain call's value in place of the search's, and deny a success that it contradicts."""
    ledger, plain = run.ledger, run.objective.original or run.objective.plain
    seen = ledger.value
    traced = run.objective.original is not None
    value = plain.values(x[None])[0] if traced else call_again(run.objective, x, seen)
    try:
        gap, rounding = abs(value - seen), _ROUNDINGS * run.objective.epsilon * abs(seen)
        if not status.is_success or value <= ledger.target or gap <= rounding:
            return status
        # Where terms cancel, rounding is far more than the value suggests. Noise is no excuse.
        repeats = abs(plain.values(x[None])[0] - value) <= rounding
        return status if repeats and gap <= _ROUNDINGS * _roughness(run, x) else Status.MISMATCH
    finally:
        ledger.restate(x, value)


def _roughness(run: Run, x: np.ndarray) -> float:
    """The objective's rounding near `x`: how far its values on a short line are from a cubic."""
    space, plain = run.space, run.objective.original or run.objective.plain
    z = space.to_z(x)
    direction = space.inward(z) * space.width * run.rng.uniform(0.5, 1, len(z))
    # Uneven steps round unevenly. None is near `x`, where there may be a kink.
    steps = 1 + np.arange(_LINE_POINTS) + run.rng.uniform(0, 0.5, _LINE_POINTS)
    for power in _LINE_POWERS:
        line = z + run.objective.epsilon**power * steps[:, None] * direction
        values = np.array(plain.values(space.chart.to_x(space.clip(line))))
        if np.isfinite(values).all() and (rises := values - values[0]).any():
            return float(np.abs(rises - Polynomial.fit(steps, rises, 3)(steps)).max())
    return 0.0
