"""Checks a run's answer against the user's function, and writes up the result."""

import contextlib
import math

import numpy as np

from driftopt.objective.ledger import Halt
from driftopt.search import referee
from driftopt.search.minima import Bottom
from driftopt.search.result import History, Minimum, Result, Status
from driftopt.search.run import Run

_MESSAGES = {
    Status.TARGET: "Reached the target.",
    Status.EVIDENCE: "",
    Status.MAX_EVALS: "Stopped at max_evals, {unmet}.",
    Status.MAX_TIME: "Stopped at max_time, {unmet}.",
    Status.NO_FINITE_VALUE: "The objective gave NaN or +inf everywhere. Check it, and its bounds.",
    Status.UNBOUNDED: "The objective keeps falling without reaching a minimum. Give bounds.",
    Status.MISMATCH: "A plain call at x gives another value than the search saw there.",
    Status.INTERRUPTED: "An exception ended the search.",
    Status.CALLBACK: "The callback stopped the search.",
}
_PRECISIONS = {2.0**-52: "float64", 2.0**-23: "float32", 2.0**-10: "float16", 2.0**-7: "bfloat16"}


def hold_back(run: Run) -> None:
    """Keep some of the budget for `verify`."""
    ledger = run.ledger
    wanted = referee.SAMPLES if ledger.noisy else int(run.objective.compiled is not None)
    ledger.held_back = min(wanted, (ledger.max_evals - ledger.nfev) // 2)


def verify(run: Run) -> Status:
    """Call the objective afresh at the best point, and say how the run stands."""
    ledger, objective = run.ledger, run.objective
    status = run.status if run.status is not None else _reason(run)
    ledger.held_back = 0
    if ledger.noisy:
        if status != Status.TARGET:
            _settle_noisy(run)
    elif (
        ledger.x is not None
        and ledger.remaining
        and (status != Status.MAX_TIME or objective.compiled)
    ):
        x, seen, history = ledger.x, ledger.value, ledger.history.copy()
        with ledger.overtime():
            (value,) = objective.plain.values(x[None])
        # Near a zero of the objective, rounding is relative to the terms and not to their sum.
        sizes = [abs(entry.bottom.value) for entry in run.minima.entries[:2]]
        slack = math.sqrt(objective.epsilon) * max(abs(seen), *sizes, _first_drop(history))
        ledger.history = [*history[:-1], (*history[-1][:2], value)]
        ledger.x, ledger.value = x, value
        if not (value == seen or abs(value - seen) <= slack):
            return Status.MISMATCH
    if ledger.x is None and status in (Status.MAX_EVALS, Status.MAX_TIME):
        return Status.NO_FINITE_VALUE
    return status


def _first_drop(history: list[tuple[int, float, float]]) -> float:
    """A typical size of the values on the way down, scaled to rounding."""
    return 1e-4 * float(np.median([abs(value) for _, _, value in history[:5]]))


def _reason(run: Run) -> Status:
    ledger = run.ledger
    if ledger.value <= ledger.target > -math.inf and ledger.value > -math.inf:
        return Status.TARGET
    if run.falls_without_end():
        return Status.UNBOUNDED
    return Status.MAX_EVALS if ledger.remaining <= 0 else Status.MAX_TIME


def _settle_noisy(run: Run) -> None:
    """Report a mean that played no part in choosing the point."""
    ledger = run.ledger
    x = ledger.x if ledger.x is not None else ledger.nominee[1]
    samples = min(referee.SAMPLES, ledger.remaining)
    if x is None or (ledger.x is not None and ledger.seconds >= ledger.max_time):
        return
    values = []
    with ledger.overtime(), contextlib.suppress(Halt):
        values += run.objective.plain.values(x[None])
    with contextlib.suppress(Halt):
        for _ in range(samples - 1):
            values += run.objective.plain.values(x[None])
    ledger.improve(x, float(np.mean(values or ledger.nominee[0])), ledger.nfev)


def write_up(run: Run, status: Status, start: np.ndarray) -> Result:
    """The result as the run stands. `start` is the answer if nothing finite was found."""
    ledger, objective = run.ledger, run.objective
    ledger.chronicle()
    x, value = ledger.x, ledger.value
    if x is None:
        value, x = ledger.nominee if ledger.nominee[1] is not None else (math.nan, start)
    unmet = (
        "short of the target" if ledger.target > -math.inf else "with no evidence of the minimum"
    )
    sentences = [_MESSAGES[status].format(unmet=unmet), *run.remarks]
    if objective.why_plain:
        sentences.append(f"The objective was not compiled, because {objective.why_plain}.")
    nfev, seconds, values = np.array(ledger.history).reshape(-1, 3).T
    automatic = "autodiff" if objective.compiled else "finite differences"
    return Result(
        x=run.space.layout.unflatten(x.copy()),
        fun=value,
        success=status in (Status.TARGET, Status.EVIDENCE),
        status=status,
        message=" ".join(filter(None, sentences)),
        nfev=ledger.nfev,
        njev=ledger.njev,
        nit=run.nit,
        minima=_minima(run, x, value) if math.isfinite(value) else [],
        history=History(nfev.astype(int), seconds, values),
        method=run.method,
        path="compiled" if objective.compiled else "python",
        gradient="jac" if objective.plain.function.jac else automatic,
        precision=_PRECISIONS.get(objective.epsilon, "low precision"),
        noise=objective.noise,
        nonfinite=ledger.nonfinite,
        seconds=ledger.seconds,
    )


def _minima(run: Run, x: np.ndarray, value: float) -> list[Minimum]:
    """The archive in the user's terms, led by the answer itself."""
    space, entries = run.space, run.minima.entries
    best = Bottom(space.to_z(x), value)
    if entries and entries[0].bottom.beats(best, run.minima.tol) and run.ledger.noisy:
        entries = [entry for entry in entries if entry.bottom.value >= value]
    same = bool(entries) and not best.beats(entries[0].bottom, run.minima.tol)
    minima = [] if same else [_minimum(run, [x], value, 1, False)]
    for entry in entries:
        points = [space.chart.to_x(z) for z in (entry.bottom.z, *entry.elsewhere)]
        fun = entry.bottom.value
        if not minima:
            points = [x, *(p for p in points if run.minima.apart(space.to_z(p), best.z))]
            fun = value
        minima.append(_minimum(run, points, fun, entry.found, entry.bottom.converged))
    return minima


def _minimum(
    run: Run, points: list[np.ndarray], fun: float, found: int, converged: bool
) -> Minimum:
    positions = [run.space.layout.unflatten(point.copy()) for point in points]
    return Minimum(positions[0], fun, positions, found, converged)
