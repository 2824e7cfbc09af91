"""How well workers are used. These are wall times, so the machine must be idle."""

import contextlib
import os
import sys
import time
from unittest import mock

import cloudpickle
import loky
import numpy as np
from distributed import Client, LocalCluster

import driftopt
from benchmarks.tables import figure, markdown
from driftopt import problems

BOX = [(-4, 6)] * 10
WARM_UP = {"max_evals": 200}


def rastrigin(wait, *, jac):
    def fun(x):
        wait()
        value = np.sum(x**2 + 10 * (1 - np.cos(2 * np.pi * x)))
        return (value, 2 * x + 20 * np.pi * np.sin(2 * np.pi * x)) if jac else value

    return {"fun": fun, "jac": jac, "bounds": BOX, "target": -1}


def compute(seconds=0.01):
    end = time.process_time() + seconds
    while time.process_time() < end:
        pass


WAITS = {
    "50 ms": lambda: time.sleep(0.05),
    "25 to 75 ms": lambda: time.sleep(np.random.default_rng().uniform(0.025, 0.075)),
    "exponential, mean 50 ms": lambda: time.sleep(np.random.default_rng().exponential(0.05)),
}


@contextlib.contextmanager
def processes(count):
    if hasattr(os, "sched_setaffinity"):  # Importing `benchmarks` has pinned this process.
        os.sched_setaffinity(0, range(os.cpu_count()))
    # Workers that imported this module would pin themselves too.
    cloudpickle.register_pickle_by_value(sys.modules[__name__])
    with loky.ProcessPoolExecutor(count, env={"LOKY_MAX_MEMORY_LEAK_SIZE": "1e18"}) as pool:
        yield pool


def _rate(search, workers, max_evals):
    """Evaluations a second, and the caller's CPU seconds for each, on workers that have started."""
    settings = search | {"workers": workers, "rng": 0, "progress": False}
    driftopt.minimize(**settings | WARM_UP)
    began = time.process_time()
    result = driftopt.minimize(**settings, max_evals=max_evals)
    return result.nfev / result.seconds, (time.process_time() - began) / result.nfev


def scaling(_args):
    atoms, speed_ups, efficiencies = problems.get("lennard-jones:38"), [], []
    with processes(2) as pool:
        for name, search, max_evals in [
            ("10 ms, differences", rastrigin(compute, jac=False), 1500),
            ("10 ms, jac", rastrigin(compute, jac=True), 1500),
            ("lennard-jones:38", {"fun": atoms.fun, **atoms.region, "target": -200}, 400_000),
        ]:
            one, two = (_rate(search, workers, max_evals)[0] for workers in (1, pool))
            speed_ups.append([name, figure(one), figure(two), figure(two / one)])
        began = time.perf_counter()
        driftopt.minimize(**rastrigin(float, jac=False), workers=2, **WARM_UP)
        starting = time.perf_counter() - began
    with processes(16) as pool:
        for name, wait in WAITS.items():
            rates = (_rate(rastrigin(wait, jac=jac), pool, 6000)[0] for jac in (False, True))
            efficiencies.append([name, *(f"{rate * 0.05 / 16:.0%}" for rate in rates)])
    return (
        f"Evaluations a second. Starting two workers adds {starting:.1f} s to a call.",
        markdown(["Objective", "1 worker", "2 workers", "Speed-up"], speed_ups),
        "The share of the time that 16 workers spend in an objective that sleeps.",
        markdown(["Sleep", "Differences", "jac"], efficiencies),
    )


@mock.patch("driftopt.objective.delegated._TASK_SECONDS", 1e-12)  # As for a slow objective.
def coordinator(_args):
    rows, search = [], rastrigin(float, jac=False) | {"chains": 16}
    local = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with processes(2) as pool, LocalCluster(**local) as cluster, Client(cluster) as client:
        for name, workers, max_evals in [("Processes", pool, 20_000), ("Dask", client, 3000)]:
            seconds = _rate(search, workers, max_evals)[1]
            rows.append([name, figure(1e6 * seconds), figure(1 / seconds)])
    legend = "The caller's CPU time for each evaluation. With Dask it includes the scheduler's."
    return legend, markdown(["Workers", "Microseconds", "Evaluations a second"], rows)
