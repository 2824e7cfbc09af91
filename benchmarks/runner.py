"""Run one solver on one task, and time it.

Seconds are the process's CPU time. On one core that is the wall time of an idle machine, and
unlike wall time it does not grow when the machine is busy.
"""

import sys
import time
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
    """A problem with a budget. Unless `compiled`, its function is Python with no gradient."""

    problem: Problem
    budget: int
    compiled: bool = True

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


def timed(function, *args, **keywords):
    """Return the result of a call, and the seconds it took."""
    start = time.process_time()
    result = function(*args, **keywords)
    return result, time.process_time() - start


def _driftopt_runs(task, seeds):
    problem = task.problem
    minimize = driftopt.minimize  # Loads the engine, so that no clock sees an import.
    settings = {"target": problem.target, "max_evals": task.budget, "progress": False}
    startup = None
    for seed in seeds:
        result, seconds = timed(minimize, problem.fun, **problem.region, **settings, rng=seed)
        if startup is None:  # That call was cold: repeat it, and the difference is the start-up.
            cold = seconds
            result, seconds = timed(minimize, problem.fun, **problem.region, **settings, rng=seed)
            startup = max(cold - seconds, 0.0)
        yield _run(DRIFTOPT, task, seed, result.fun, result.nfev, seconds, startup)


def _peer_runs(peer, task, seeds):
    problem = task.problem
    objective = (Compiled if task.compiled else Plain)(problem.fun)
    startup = None
    for seed in seeds:
        meter = Meter(objective, problem.target, task.budget)
        compiled_before = objective.compile_seconds
        _, seconds = timed(peers.search, peer, meter, problem, seed)
        seconds -= objective.compile_seconds - compiled_before
        if startup is None:
            startup = objective.compile_seconds
        yield _run(peer, task, seed, meter.best, meter.evaluations, seconds, startup)


def _run(solver, task, seed, best, evaluations, seconds, startup):
    hit = bool(best <= task.problem.target)
    gap = float(best - task.problem.optimum)
    return Run(task.name, solver, seed, hit, gap, int(evaluations), seconds, startup)
