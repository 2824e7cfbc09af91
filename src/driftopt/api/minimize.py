"""`minimize`: check the arguments, then hand over to the run loop."""

import contextlib
import inspect
import math
import os
from collections.abc import Callable
from typing import Any

import jax

from driftopt import checks
from driftopt.api.callback import observer
from driftopt.objective.compiler import devices
from driftopt.objective.constraints import read_constraints
from driftopt.objective.data import Data, read_data
from driftopt.objective.delegated import Delegated
from driftopt.objective.domain import read_domain, refuse_bounds_as_x0
from driftopt.objective.function import Function, read_function
from driftopt.objective.ledger import UNLIMITED, Halt, Ledger
from driftopt.objective.objective import Objective
from driftopt.objective.plain import Plain
from driftopt.objective.repeats import NoiseFound
from driftopt.objective.residuals import Residuals, SumOfSquares
from driftopt.objective.space import Space
from driftopt.objective.survey import survey, survey_data
from driftopt.objective.workers import open_workers
from driftopt.search import conclusion, uncertainty, verdict
from driftopt.search.gld import GLD
from driftopt.search.hopping.method import Hopping
from driftopt.search.minibatch.method import SGLD
from driftopt.search.progress import show_progress
from driftopt.search.result import Result, Status
from driftopt.search.run import Run
from driftopt.search.saving.checkpoint import Checkpoint

# The default budget is this times the square root of the dimension.
_BUDGET = 50_000
# That of SGLD is this many passes over the data, or this many batches if that is more.
_PASSES, _LEAST_BATCHES = 300, 100_000
# The share of a budget that reading the sample of an endless source may take.
_SAMPLING = 1 / 8


def minimize(
    fun: Callable[..., Any],
    x0: Any = None,
    *,
    bounds: Any = None,
    scale: Any = None,
    starts: Any = None,
    args: Any = (),
    jac: Callable[..., Any] | bool | str | None = None,
    vectorized: bool = False,
    constraints: Any = (),
    jit: bool | None = None,
    data: Any = None,
    batch_size: int | None = None,
    method: Hopping | GLD | SGLD | None = None,
    target: float | None = None,
    tol: float | None = None,
    max_evals: float | None = None,
    max_time: float | None = None,
    chains: int | None = None,
    rng: Any = None,
    callback: Callable[..., Any] | None = None,
    progress: bool | None = None,
    workers: Any = 1,
    checkpoint: str | os.PathLike[str] | None = None,
) -> Result:
    """Search for the global minimum of `fun(x, *args)`.

    >>> import jax.numpy as jnp
    >>> result = minimize(lambda x: jnp.sum((x**2 - 1) ** 2 + 0.3 * x), [1.0, 1.0], rng=0)
    >>> result.success, result.x.round(4)
    (True, array([-1.0356, -1.0356]))

    Args:
        fun: The objective. One written with `jax.numpy` is differentiated and compiled; any other
            is called as plain Python.
        x0: A starting point: a number, an array, or a pytree such as a dict or a model.
        bounds: A `(lower, upper)` pair for each coordinate, with None for an open side, or
            `scipy.optimize.Bounds`, whose sides may be pytrees like `x0`. No point outside them
            is ever evaluated.
        scale: How far from `x0` to look where there is no bound: one number, or one for each
            coordinate. By default it follows the size of `x0`.
        starts: More starting points, along a leading axis.
        args: Further arguments for `fun` and `jac`.
        jac: A function that gives the gradient, or True if `fun` returns `(value, gradient)`.
        vectorized: Whether `fun` takes many points at once, along the last axis as in SciPy.
        constraints: SciPy's `LinearConstraint`, `NonlinearConstraint` or dict, or a list of them.
            Only a point that meets them can be the answer.
        jit: True to insist on compiling, False to call plain Python.
        data: Makes `fun(x, batch, *args)` a mean loss, to be minimized over all the rows. It is a
            pytree of arrays with a shared first axis, or an iterable of batches.
        batch_size: How many rows of the arrays make a batch. The default is 32.
        method: `Hopping()`, `GLD()` or `SGLD()`. The default is the first, or with data the last.
        target: Stop at the first value this low. Without it, the search stops when independent
            runs agree.
        tol: Values that differ by no more than this count as one minimum. By default only
            those count as one that the objective's precision cannot tell apart.
        max_evals: A hard limit on evaluations. The default is 50,000 times the square root of
            the dimension, or none if `max_time` is given. For `SGLD` it is 300 passes over the
            data, and at least 100,000.
        max_time: A limit in seconds.
        chains: How many independent chains run side by side. The default is one for each worker,
            or for a compiled objective, each device.
        rng: A seed, a `numpy.random.Generator` or a JAX key.
        callback: Called after each iteration, as in SciPy: with the best `x`, or with a result if
            its parameter is named `intermediate_result`. It stops the search by returning True or
            raising `StopIteration`.
        progress: Whether to show a progress bar. By default it shows in a terminal or notebook.
        workers: A number of processes, -1 for one for each core, a `concurrent.futures` executor,
            a function like `map`, or a Dask `Client`.
        checkpoint: A file to keep the search in. The same call again resumes from it, and one with
            a larger budget goes on from its end.

    Returns:
        A `Result`. If an exception or Ctrl-C ends the search, the exception carries the best
        result so far as its attribute `result`.
    """
    caller_x64 = bool(jax.enable_x64.value)
    rows = read_data(data, batch_size)
    method = _read_method(method, rows)
    if bounds is None:
        refuse_bounds_as_x0(x0)
    domain = read_domain(x0, bounds, starts, scale)
    if rows:
        if vectorized:
            raise ValueError("vectorized=True does not go with data; write fun for one point.")
        if workers != 1:
            raise ValueError("workers does not go with data: minibatch steps run in this process.")
        domain = domain.rounded()
    space = Space(domain, logarithms=method.logarithms)
    fun, kind = (fun.residuals, Residuals) if isinstance(fun, SumOfSquares) else (fun, Function)
    function = read_function(fun, domain.layout, args, jac, kind, vectorized=bool(vectorized))
    ledger = _open_ledger(max_evals, max_time, target)
    if rows:
        rows.measure(ledger.max_evals * _SAMPLING, ledger.max_time * _SAMPLING)
        if ledger.max_evals <= (least := 2 * rows.batches + 2):
            raise ValueError(
                f"max_evals is {max_evals!r}, but each batch is an evaluation, and judging one "
                f"point on the data takes {rows.batches:,}. Give more than {least:,}."
            )
    if unlimited := max_evals is None and ledger.max_time == math.inf:
        ledger.max_evals = _default_budget(method, space, rows)
    objective = Objective(Plain(function, ledger), space)
    objective.constrain(read_constraints(constraints, space, jit=jit, caller_x64=caller_x64))
    _refuse_what_only_hopping_does(method, objective, rows)
    run = Run(
        method,
        objective,
        checks.generator(rng),
        tol=0.0 if tol is None or tol == 0 else checks.positive("tol", tol),
        on_iteration=None if callback is None else observer(callback, caller_x64),
    )
    start = domain.starts[0] if len(domain.starts) else space.chart.to_x(space.draw(run.rng))
    chains = None if chains is None else checks.count("chains", chains)
    file = None if checkpoint is None else Checkpoint(checkpoint)
    try:
        with contextlib.ExitStack() as stack:
            run.workers = stack.enter_context(open_workers(workers))
            if rows:
                oracle = survey_data(objective, rows, start, jit=jit)
                if isinstance(method, SGLD) and unlimited:
                    ledger.max_evals *= oracle.gradient_cost
            stack.enter_context(jax.enable_x64(True))
            stack.enter_context(show_progress(ledger, progress))
            if not rows:
                with contextlib.suppress(Halt):
                    survey(objective, start, run.rng, jit=jit, caller_x64=caller_x64)
            run.chains = chains or (file and file.chains) or _default_chains(run)
            if (run.workers or file) and not (objective.compiled or rows):
                plain = Delegated(
                    objective.plain.function, ledger, run.workers, file.journal if file else None
                )
                objective.plain = stack.enter_context(contextlib.closing(plain))
            if file:
                if result := file.resume(run, start):
                    return result
                stack.enter_context(file.keeping())
            status = _search(run)
            if file:
                file.finish(status)
    except BaseException as error:
        if ledger.nfev and not (file and file.is_ahead):
            _attach(conclusion.write_up(run, Status.INTERRUPTED, start), error)
        raise
    return conclusion.write_up(run, status, start)


#: For the doors that hand their keywords on.
KEYWORDS = [*inspect.signature(minimize).parameters][2:]


def _default_chains(run: Run) -> int:
    if run.workers:
        return run.workers.size
    return len(devices()) if run.objective.compiled else 1


def _search(run: Run) -> Status:
    try:
        return _search_once(run)
    except NoiseFound:
        run.begin_again(run.minima.tol)
        return _search_once(run)


def _search_once(run: Run) -> Status:
    verdict.hold_back(run)
    with contextlib.suppress(Halt):
        run.ledger.grant(1)
        if run.space.dimension:
            run.method.search(run)
        else:
            run.remarks.append("The bounds leave only this point.")
            run.stop(Status.EVIDENCE if run.ledger.target == -math.inf else Status.MAX_EVALS)
    status = verdict.verify(run)
    if run.objective.fits:
        uncertainty.appraise(run)
    return status


def _read_method(method: Any, rows: Data | None) -> Hopping | GLD | SGLD:
    if method is None:
        return SGLD() if rows else Hopping()
    if not isinstance(method, Hopping | GLD | SGLD):
        raise TypeError(f"method is {method!r}; give driftopt.Hopping(), GLD(), SGLD(), or None.")
    if isinstance(method, SGLD) and not rows:
        raise ValueError("SGLD draws batches from data=. For exact gradients, use driftopt.GLD.")
    return method


def _refuse_what_only_hopping_does(method: Any, objective: Objective, rows: Data | None) -> None:
    if isinstance(method, Hopping) and not rows:
        return
    cause = "data" if rows else type(method).__name__
    if objective.constraints:
        raise ValueError(f"constraints do not go with {cause}, which keeps only to bounds.")
    if objective.fits:
        raise ValueError(
            f"least_squares does not go with {cause}; give the data in args and leave method out, "
            "or give the sum of squares to minimize."
        )


def _default_budget(method: Hopping | GLD | SGLD, space: Space, rows: Data | None) -> int:
    batches = rows.batches if rows else 1
    if isinstance(method, SGLD):
        return max(_PASSES * batches, _LEAST_BATCHES)
    return batches * round(_BUDGET * max(space.dimension, 1) ** 0.5)


def _open_ledger(max_evals: Any, max_time: Any, target: Any) -> Ledger:
    seconds = math.inf if max_time is None else checks.positive("max_time", max_time, infinite=True)
    return Ledger(
        UNLIMITED
        if max_evals is None or max_evals == math.inf
        else checks.count("max_evals", max_evals),
        seconds,
        -math.inf if target is None else checks.finite("target", target),
    )


def _attach(result: Result, error: BaseException) -> None:
    error.__dict__.setdefault("result", result)
    error.add_note(
        f"driftopt: the best value of {result.nfev:,} evaluations was {result.fun:.10g}. "
        "This exception's `result` attribute holds it."
    )
