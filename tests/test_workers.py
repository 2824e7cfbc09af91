"""Processes, threads, maps and Dask: one search, whoever does the work."""

import json
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import loky
import numpy as np
import psutil
import pytest
from distributed import Client, LocalCluster

from driftopt import GLD, minimize

BOX = [(-4, 6)] * 3


def rastrigin(xp):
    return lambda x: xp.sum(x**2 + 10 * (1 - xp.cos(2 * np.pi * x)))


SEARCHES = {
    "differences": lambda: {"fun": rastrigin(np)},
    "jac": lambda: {
        "fun": rastrigin(np),
        "jac": lambda x: 2 * x + 20 * np.pi * np.sin(2 * np.pi * x),
    },
    "target": lambda: {"fun": rastrigin(np), "target": 3.0},
    "islands": lambda: {"fun": rastrigin(jnp), "max_evals": 5000},
    "GLD islands": lambda: {"fun": rastrigin(jnp), "method": GLD(), "max_evals": 9000},
    "compiled values": lambda: {
        "fun": lambda x, f=rastrigin(jnp): jax.lax.while_loop(lambda v: v > 200, jnp.sqrt, f(x))  # noqa: B008
    },
}


def search(fun, **settings):
    result = minimize(fun, **{"bounds": BOX, "rng": 2, "chains": 3, "max_evals": 300} | settings)
    return result.x.tolist(), result.fun, result.nfev, result.njev, result.nit, result.evidence


@pytest.fixture(scope="module")
def processes():
    with loky.ProcessPoolExecutor(2) as pool:
        yield pool


@pytest.fixture(scope="module")
def cluster():
    settings = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_port": 0}
    settings["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0", "dashboard": False}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **settings) as local,
        Client(local) as client,
    ):
        yield client


@pytest.mark.parametrize("name", SEARCHES)
def test_every_kind_of_worker_gives_the_result_of_none(name, processes, cluster):
    alone = search(**SEARCHES[name]())
    with ThreadPoolExecutor(3) as pool:
        for workers in (map, pool, processes, processes.map, cluster.map):
            assert search(**SEARCHES[name](), workers=workers) == alone


@pytest.mark.parametrize("name", ["differences", "islands"])
def test_a_dask_worker_may_be_killed(name, cluster):
    killed = []

    def kill_one(intermediate_result):
        if not killed and intermediate_result.nfev > 60:
            killed.append(min(cluster.run(os.getpid).values()))
            threading.Timer(0.02, os.kill, (killed[0], signal.SIGKILL)).start()

    settings = SEARCHES[name]() | {"max_evals": 20_000 if name == "islands" else 600}
    assert search(**settings, workers=cluster, callback=kill_one) == search(**settings)
    assert killed
    cluster.wait_for_workers(2)


def test_each_worker_loads_the_objective_once(processes, tmp_path):
    class Model:
        def __init__(self, log):
            self.log = log

        def __setstate__(self, state):
            vars(self).update(state)
            with open(self.log, "a") as file:
                print(os.getpid(), file=file)

        def __call__(self, x):
            return np.sum(x**2)

    search(Model(tmp_path / "log"), workers=processes)
    loads = (tmp_path / "log").read_text().split()
    assert len(loads) == len(set(loads)) <= 2


def test_float64_arrays_of_jax_arrive_intact(processes):
    with jax.enable_x64(True):
        centre = jnp.array([1 + 1e-11, 2, 3])
    fun = lambda x: jnp.sum((x - centre) ** 2)
    result = minimize(fun, bounds=BOX, workers=processes, max_evals=3000)
    assert result.x[0] == pytest.approx(1 + 1e-11, abs=1e-14)


def test_an_exception_comes_back_with_its_traceback_and_the_best_so_far(processes, cluster):
    class Refusal(Exception):  # A pickle cannot rebuild it.
        def __init__(self, what, why):
            super().__init__(f"{what} {why}")

    for workers in (processes, cluster):
        for error, kind in (
            (lambda: KeyError("rate"), KeyError),
            (lambda: Refusal(1, 2), Exception),
        ):

            def fragile(x, error=error):
                if x @ x < 0.1:
                    raise error()
                return x @ x

            with pytest.raises(kind) as caught:
                minimize(fragile, [3.0, 3.0], workers=workers)
            assert "in fragile\n    raise error()" in caught.value.__notes__[0]
            assert 0.1 <= caught.value.result.fun < 18


def test_what_cannot_be_sent_is_named_and_threads_take_it(processes):
    lock = threading.Lock()
    fun = lambda x: lock.locked() + np.sum(x**2)
    with pytest.raises(TypeError, match=r"cannot be sent.*lock.*ThreadPoolExecutor"):
        search(fun, workers=processes)
    with ThreadPoolExecutor(2) as pool:
        assert search(fun, workers=pool) == search(fun)


@pytest.mark.parametrize(
    ("workers", "error"), [(0, ValueError), (-2, ValueError), ("2", TypeError)]
)
def test_bad_workers(workers, error):
    with pytest.raises(error, match="workers is"):
        search(pytest.fail, workers=workers)


SCRIPT = """
import os, sys, time, numpy as np, driftopt
def fun(x):
    if os.getpid() != caller and sys.argv[1] == "killed":
        print(os.getpid(), flush=True)
        time.sleep(100)
    return np.sum((x - 1) ** 2)
caller = os.getpid()
print(driftopt.minimize(fun, [0.0, 0.0], workers=2, target=1e-9).success)
"""


def test_a_script_needs_no_main_guard(tmp_path):
    (tmp_path / "fit.py").write_text(SCRIPT)
    command = [sys.executable, "-W", "error", tmp_path / "fit.py", "ends"]
    done = subprocess.run(command, capture_output=True, text=True, check=False, timeout=120)
    assert (done.stdout, done.stderr) == ("True\n", "")


def test_no_process_outlives_a_caller_that_is_killed():
    with subprocess.Popen(
        [sys.executable, "-c", SCRIPT, "killed"], stdout=subprocess.PIPE
    ) as caller:
        caller.stdout.readline()
        children = psutil.Process(caller.pid).children(recursive=True)
        caller.kill()
    assert len(children) >= 2
    _, alive = psutil.wait_procs(children, timeout=10)
    assert all(process.status() == psutil.STATUS_ZOMBIE for process in alive)


def test_the_command_uses_a_scheduler(cluster):
    command = [sys.executable, "-m", "driftopt", "minimize", "rastrigin:2", "--seed=0", "--json"]
    command += ["--target=1e-6", "--scheduler", cluster.scheduler.address]
    before = sum(cluster.run(lambda dask_worker: dask_worker.state.executed_count).values())
    assert json.loads(subprocess.check_output(command))["success"]
    assert sum(cluster.run(lambda dask_worker: dask_worker.state.executed_count).values()) > before


def test_a_map_that_blocks_does_little_after_the_search_has_stopped():
    calls = []

    def fragile(x):
        calls.append(x)
        return np.sum(x**2) if len(calls) != 60 else 1 / 0

    def blocking(function, items):
        assert len(items) <= 16 * os.process_cpu_count()
        return [function(item) for item in items]

    with pytest.raises(ZeroDivisionError):
        minimize(fragile, np.ones(2000), workers=blocking, chains=1)


def test_more_chains_do_not_put_off_the_first_descent():
    values = []
    bowl = lambda x: values.append(np.sum((x - 2.5) ** 2)) or values[-1]
    minimize(bowl, [3.0] * 3, chains=4, callback=lambda x: len(values) > 300)
    assert min(values[:300]) < 1e-9


def test_a_vectorized_objective_gets_a_share_of_the_points_at_once():
    sizes = []
    bowl = lambda x: sizes.append(x.shape[1]) or np.sum(x**2, axis=0)
    with ThreadPoolExecutor(2) as pool:
        minimize(bowl, np.ones(40), vectorized=True, workers=pool, chains=1, max_evals=200)
    assert max(sizes) == 20
