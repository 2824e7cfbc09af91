"""Run one solver on one task, and time it.

Seconds are the process's CPU time. On one core that is the wall time of an idle machine, and
unlike wall time it does not grow when the machine is busy.
"""

import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

import driftopt
from benchmarks import peers
from benchmarks.meter import Meter
from benchmarks.objectives import Compiled, Plain
from benchmarks.store import Run
from driftopt.problems import Problem

DRIFTOPT = "driftopt"
SOLVERS = (DRIFTOPT, *peers.PEERS)


@dataclass(frozen=True)
class Task:
    """A problem with a budget.

    Unless `compiled`, its function is plain Python, with no gradient but `value_and_grad`.
    Without `warm_up` driftopt's first run is not repeated, and its seconds include any compiling.
    `strictness` divides the tolerances of the peers' local search.
    """

    problem: Problem
    budget: int
    compiled: bool = True
    value_and_grad: Callable | None = None
    warm_up: bool = True
    strictness: float = 1.0

    @property
    def name(self):
        return self.problem.name


def complete(store, solver, task, seeds):
    """Run and store those of the first `seeds` seeds that the store lacks."""
    done = {run.seed for run in store.load(solver) if run.problem == task.name}
    missing = [seed for seed in range(seeds) if seed not in done]
    if not missing:
        return
    print(f"{time.strftime('%X')} {task.name}, {solver}: {len(missing)} runs", file=sys.stderr)
    for run in runs(solver, task, missing):
        store.append(run)


def runs(solver, task, seeds):
    """Yield a warm `Run` for each seed."""
    if solver == DRIFTOPT:
        return _driftopt_runs(task, seeds)
    return _peer_runs(solver, task, seeds)


def load_engine():
    """Return `driftopt.minimize`, which loads on first use, so that no clock sees an import."""
    return driftopt.minimize


def timed(function, *args, **keywords):
    """Return the result of a call, and the seconds it took."""
    start = time.process_time()
    result = function(*args, **keywords)
    return result, time.process_time() - start


def _driftopt_runs(task, seeds):
    problem = task.problem
    minimize = load_engine()
    settings = {"target": problem.target, "max_evals": task.budget, "progress": False}
    settings |= problem.region
    if task.value_and_grad:
        settings["jac"] = True
    fun = task.value_and_grad or problem.fun
    startup = None if task.warm_up else 0.0
    for seed in seeds:
        result, seconds = timed(minimize, fun, **settings, rng=seed)
        if startup is None:  # That call was cold: repeat it, and the difference is the start-up.
            cold = seconds
            result, seconds = timed(minimize, fun, **settings, rng=seed)
            startup = max(cold - seconds, 0.0)
        yield _run(DRIFTOPT, task, seed, result.fun, result.nfev, seconds, startup)


def _peer_runs(peer, task, seeds):
    problem = task.problem
    objective = Compiled(problem.fun) if task.compiled else Plain(problem.fun, task.value_and_grad)
    startup = None
    for seed in seeds:
        meter = Meter(objective, problem.target, task.budget)
        compiled_before = objective.compile_seconds
        _, seconds = timed(peers.search, peer, meter, task, seed)
        seconds -= objective.compile_seconds - compiled_before
        if startup is None:
            startup = objective.compile_seconds
        yield _run(peer, task, seed, meter.best, meter.evaluations, seconds, startup)


def _run(solver, task, seed, best, evaluations, seconds, startup):
    hit = bool(best <= task.problem.target)
    gap = float(best - task.problem.optimum)
    return Run(task.name, solver, seed, hit, gap, int(evaluations), seconds, startup)
