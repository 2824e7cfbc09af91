"""Whether a killed search ends as one never interrupted, and what its checkpoints cost."""

import multiprocessing
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np

import driftopt
from benchmarks.tables import figure, markdown
from driftopt import problems
from driftopt.objective import journal
from driftopt.search.saving import checkpoint

KILLS = 50
SECONDS = 30


def rastrigin(x):
    return np.sum(x**2 + 10 * (1 - np.cos(2 * np.pi * x)))


def _searches():
    atoms, completion = problems.get("lennard-jones:38"), problems.matrix_completion()
    return {
        "NumPy": {"fun": rastrigin, "bounds": [(-4, 6)] * 10, "target": -1},
        "compiled": {"fun": atoms.fun, **atoms.region, "target": -200},
        "islands": {"fun": atoms.fun, **atoms.region, "target": -200, "chains": 2},
        "minibatches": {
            "fun": completion.loss,
            "x0": completion.start(),
            "data": completion.data,
            "target": -1,
        },
    }


def _search(name, **settings):
    return driftopt.minimize(**_searches()[name], rng=0, progress=False, **settings)


def _victim(name, max_evals, path, under_way):
    """Spends a quarter of its time on checkpoints, so that many kills fall in a write."""
    checkpoint.PERIOD, checkpoint.THRIFT, journal.LEAST_SECONDS = 0.0, 3, 0.0
    _search(name, max_evals=max_evals, checkpoint=path, callback=lambda _: under_way.set())


def kills(_args):
    context, rng, rows = multiprocessing.get_context("spawn"), np.random.default_rng(0), []
    plans = {"NumPy": 200_000, "compiled": 100_000, "islands": 100_000, "minibatches": 100_000}
    for name, max_evals in plans.items():
        whole, killed, in_writes = _search(name, max_evals=max_evals), 0, 0
        pause = _search(name, max_evals=max_evals).seconds / KILLS
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "search.zip")
            while killed < (KILLS if name in ("NumPy", "compiled") else KILLS // 5):
                under_way = context.Event()
                victim = context.Process(target=_victim, args=(name, max_evals, path, under_way))
                victim.start()
                while victim.is_alive() and not under_way.wait(0.1):
                    pass
                time.sleep(rng.uniform(0, pause))
                victim.kill()
                victim.join()
                if victim.exitcode >= 0:
                    raise RuntimeError(f"The {name} search ended after only {killed} kills.")
                killed, in_writes = killed + 1, in_writes + len(list(path.parent.glob("*.partial")))
            reached = driftopt.load(path).nfev
            last = _search(name, max_evals=max_evals, checkpoint=path)
        same = (last.x == whole.x).all() and (last.fun, last.nfev) == (whole.fun, whole.nfev)
        rows.append([name, killed, in_writes, f"{reached:,} of {whole.nfev:,}", same])
    header = ["Search", "Kills", "With a write cut short", "Evaluations by then", "The same end"]
    return [markdown(header, rows)]


def cost(_args):
    rows = []
    for name in _searches():
        spent = []
        timers = [_timed(method, spent) for method in ("_write", "_take_snapshot")]
        with tempfile.TemporaryDirectory() as folder, timers[0], timers[1]:
            path = Path(folder, "search.zip")
            result = _search(name, max_time=SECONDS, checkpoint=path)
            size = path.stat().st_size
        rows.append([name, f"{sum(spent) / result.seconds:.2%}", figure(size / 1e3)])
    legend = f"The share of a {SECONDS} s search that snapshots and writes take, by the wall clock."
    return legend, markdown(["Search", "Share", "File, kB"], rows), _journal_cost()


def _timed(name, spent):
    method = getattr(checkpoint.Checkpoint, name)

    def timed(*arguments):
        began = time.perf_counter()
        method(*arguments)
        spent.append(time.perf_counter() - began)

    return mock.patch.object(checkpoint.Checkpoint, name, timed)


def _journal_cost(max_evals=400_000):
    def seconds(kept):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "search.zip") if kept else None
            return _search("NumPy", max_evals=max_evals, checkpoint=path).seconds

    without, kept = np.min([[seconds(False), seconds(True)] for _ in range(3)], axis=0) / max_evals
    return (
        f"A NumPy evaluation takes {1e6 * without:.1f} microseconds in all, and {1e6 * kept:.1f} "
        "with a checkpoint."
    )
