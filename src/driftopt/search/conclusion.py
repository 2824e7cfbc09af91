"""Writes up a run as a result."""

import math
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from driftopt.objective.ledger import is_infeasible
from driftopt.search import uncertainty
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
    Status.MISMATCH: "A plain call at x gives another value than the search saw there{remedy}.",
    Status.INTERRUPTED: "The search was interrupted.",
    Status.INFEASIBLE: "No point was found that meets the constraints; x breaks them least.",
    Status.CALLBACK: "The callback stopped the search.",
}
_NAMED = 8
_PRECISIONS = {2.0**-52: "float64", 2.0**-23: "float32", 2.0**-10: "float16", 2.0**-7: "bfloat16"}


def write_up(run: Run, status: Status, start: np.ndarray) -> Result:
    """The result as the run stands. `start` is the answer if nothing finite was found."""
    ledger, objective, passes = run.ledger, run.objective, run.objective.passes
    value, x = ledger.leader
    if x is None:
        value, x = math.nan, start
    elif run.is_infeasible:
        value = math.inf
    unmet = (
        "short of the target" if ledger.target > -math.inf else "with no evidence of the minimum"
    )
    remedy = "; try jit=False" if objective.original or passes else ""
    sentences = [_MESSAGES[status].format(unmet=unmet, remedy=remedy)]
    if status == Status.UNBOUNDED and value == -math.inf:
        sentences = ["The objective gave -inf at x. Check it, or give bounds that leave x out."]
    if status == Status.INFEASIBLE and ledger.nonfinite:
        sentences.append("Points where the objective gave NaN or +inf do not count as feasible.")
    sentences += run.remarks if status != Status.MISMATCH else []
    if passes and ledger.x is None and ledger.leader[1] is not None:
        sentences.append("No point was judged on the full data, so fun is a mean of some batches.")
    elif passes and passes.data.endless:
        sentences.append(f"Points were judged on a sample, the first {passes.data.rows:,} rows.")
    if ledger.repeats > 1:
        sentences.append("The loss is random, so fun is a mean over several passes.")
    if objective.why_plain:
        sentences.append(f"The objective was not compiled, because {objective.why_plain}.")
    history = [] if run.is_infeasible else ledger.history + ledger.news
    nfev, seconds, values = np.array(history).reshape(-1, 3).T
    traced = objective.original is not None and objective.has_gradient
    compiled = passes.oracle.is_compiled if passes else traced
    given = passes.oracle.function if passes else (objective.original or objective.plain).function
    extras = _fit(run, sentences) if objective.fits else {}
    if objective.constraints:
        extras["maxcv"] = objective.constraints.maxcv(x)
    automatic = "autodiff" if compiled else "finite differences"
    return Result(
        x=point_of(run, x),
        fun=value,
        success=status.is_success,
        status=status,
        message=" ".join(filter(None, sentences)),
        nfev=ledger.nfev,
        njev=ledger.njev,
        nit=run.nit,
        passes=passes and ledger.rows / passes.data.rows,
        minima=_minima(run, x, value) if math.isfinite(value) else [],
        history=History(nfev.astype(int), seconds, values),
        evidence=run.outcomes.evidence_for(ledger.leader[0] if run.is_infeasible else value),
        method=replace(run.method, **run.chosen),
        path="compiled" if compiled else "python",
        gradient="jac" if given.jac else automatic,
        precision=_PRECISIONS.get(objective.epsilon, "low precision"),
        noise=objective.noise,
        nonfinite=ledger.nonfinite,
        seconds=ledger.seconds,
        **extras,
    )


def _fit(run: Run, sentences: list[str]) -> dict[str, Any]:
    """The fields that a fit adds. It also adds to `sentences` what they do not show."""
    fit = uncertainty.unknown(run) | run.findings
    errors, names = np.sqrt(fit["covariance"].diagonal()), fit["undetermined"]
    if names:
        more = f" and {len(names) - _NAMED} more" if names[_NAMED:] else ""
        sentences.append(f"The data do not determine {', '.join(names[:_NAMED])}{more}.")
    if run.ledger.noisy:
        sentences.append("The residuals are random, so there are no standard errors.")
    elif "covariance" not in run.findings:
        if run.ledger.first and not run.is_infeasible:
            sentences.append("The search ended before standard errors were measured.")
    elif np.isnan(errors).any():
        sentences.append("Standard errors need more residuals than parameters.")
    elif (constraints := run.objective.constraints) and any(constraints.lower < constraints.upper):
        sentences.append("The standard errors take no account of inequality constraints.")
    return fit | {"stderr": point_of(run, errors)}


def point_of(run: Run, x: np.ndarray) -> Any:
    """A flat point in the structure of `x0`, and with data in its dtypes too."""
    with jax.enable_x64(True):
        return run.space.layout.unflatten(x.copy(), narrow=run.objective.passes is not None)


def _minima(run: Run, x: np.ndarray, value: float) -> list[Minimum]:
    """The archive in the user's terms, led by the answer itself."""
    space, entries = run.space, run.minima.entries
    if run.objective.constraints:
        entries = [entry for entry in entries if not is_infeasible(entry.bottom.value)]
    best = Bottom(space.to_z(x.astype(float)), value)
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
    positions = [point_of(run, point) for point in points]
    return Minimum(positions[0], fun, positions, found, converged)
