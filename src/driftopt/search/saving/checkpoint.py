"""Keeps a search in a file as it runs, and takes it up again from there.

The file holds the best result so far, a snapshot of the chains between two of their steps, and the
journal of what a Python objective has answered since. A search is a function of these alone.
"""

import math
import signal
import threading
import time
import warnings
from collections.abc import Generator
from contextlib import contextmanager
from typing import Any

import numpy as np

from driftopt import checks
from driftopt.objective.journal import Journal
from driftopt.objective.ledger import COUNTS, Ledger
from driftopt.search.conclusion import point_of, write_up
from driftopt.search.minima import Bottom
from driftopt.search.result import Result, Status
from driftopt.search.run import Run
from driftopt.search.saving import archive
from driftopt.search.saving.identity import (
    check_problem,
    describe_bounds,
    describe_build,
    describe_call,
    describe_constraints,
    witnesses,
)
from driftopt.search.saving.loading import unpack
from driftopt.search.saving.snapshot import Snapshot

#: The least seconds between two writes, and between two snapshots.
PERIOD = 2.0
#: Each is put off for this many times what the last one took.
THRIFT = 200
_SPENT = {
    Status.TARGET: "The checkpoint had reached the target.",
    Status.MAX_EVALS: "The checkpoint had used up max_evals.",
    Status.MAX_TIME: "The checkpoint had used up max_time.",
}


class Checkpoint:
    def __init__(self, path: Any) -> None:
        """Read the file if there is one, and make sure that it can be written."""
        self._path = path = checks.writable("checkpoint", path)
        saved = archive.read(path) if path.exists() and path.stat().st_size else {}
        # A search that found no finite value has nothing to hand on.
        is_infeasible = np.size(saved.get("constraints.npy", [])) and len(saved["witnesses.npy"])
        is_of_use = saved and (math.isfinite(saved["values.npy"][0]) or is_infeasible)
        self._saved = saved if is_of_use else {}
        self._header = self._saved.get("checkpoint.json", {})
        self.chains: int | None = self._header.get("chains")
        self.journal = Journal(self._write_if_due)
        self._snapshot: Snapshot | None = None
        self._snapshot_due = self._write_due = 0.0

    @property
    def is_ahead(self) -> bool:
        """Whether the file holds work that the run has not taken up."""
        return bool(self._saved) and self._snapshot is None

    def resume(self, run: Run, start: np.ndarray) -> Result | None:
        """Put `run` where the file left off. If that leaves nothing to do, give the result."""
        self._run, self._start = run, start
        self._setup = {"call": describe_call(run), "build": describe_build(run)}
        if not self._saved:
            return None
        x, value = check_problem(run, self._saved, self._path)
        if result := self._final_result():
            return result
        if self._header.get("setup") != self._setup:
            self._adopt_result(x, value)
            return None
        run.thaw(Snapshot(self._saved["state.txt"].decode(), self._saved["state.bin"]))
        self.journal.replay(self._saved["journal.npy"])
        run.remarks = [remark for remark in run.remarks if remark != str(run.outcomes)]
        if _limits(run.ledger) != self._header["limits"] and value < run.ledger.value:
            run.ledger.restate(x, value)  # With other limits, it may not come this way again.
        return None

    @contextmanager
    def keeping(self) -> Generator[None]:
        """Save the run while the block runs, and if it raises."""
        self._run.on_rest = self._rest
        self._take_snapshot()
        self._write_due = time.perf_counter() + PERIOD
        with _sigterm_raising():
            try:
                yield
            except BaseException:
                self._write(Status.INTERRUPTED)
                raise

    def finish(self, status: Status) -> None:
        # A callback cuts a step short, so that search goes on from its last snapshot.
        if status != Status.CALLBACK:
            self._take_snapshot()
            self.journal.replay(np.empty(0))
        self._write(status)

    def _final_result(self) -> Result | None:
        """The saved result, if this call asks for no more than that."""
        run, ledger, header = self._run, self._run.ledger, self._header
        result = unpack(self._saved, like=point_of(run, self._start))
        result.method = run.method if isinstance(result.method, dict) else result.method
        if header.get("setup", {}).get("call") == self._setup["call"]:
            max_evals, max_time, target = header["limits"]
            more = ledger.max_evals > max_evals or ledger.full_time > max_time
            is_over = result.status not in (Status.INTERRUPTED, Status.CALLBACK)
            if is_over and ledger.target == target and (result.success or not more):
                return result
        elif ledger.value < result.fun:  # A new start is better.
            return None
        is_judged = len(self._saved.get("witnesses.npy", [0])) and not result.noise
        for status, holds in {
            Status.TARGET: is_judged and result.fun <= ledger.target,
            Status.MAX_EVALS: result.nfev >= ledger.max_evals,
            Status.MAX_TIME: result.seconds >= ledger.full_time,
        }.items():
            if holds:
                result.update(status=status, success=status.is_success, message=_SPENT[status])
                return result
        return None

    def _adopt_result(self, x: np.ndarray, value: float) -> None:
        """Go on from the minima alone, because the chains are another version's or method's."""
        run, ledger, saved = self._run, self._run.ledger, self._saved
        result = unpack(saved, np.zeros(len(x)))
        for name in COUNTS:
            setattr(ledger, name, result[name])
        passes = run.objective.passes
        ledger.rows = round((result.passes or 0) * passes.data.rows) if passes else 0
        ledger.seconds, run.nit = result.seconds, result.nit
        if value <= ledger.value and math.isfinite(value):
            ledger.history = list(zip(*(part.tolist() for part in result.history), strict=True))
            ledger.improve(x, value, result.nfev)
        for minimum in result.minima if value == result.fun else []:
            z, exact = run.space.to_z(minimum.x), minimum.converged
            run.minima.add(
                Bottom(z, minimum.fun, polished=exact, converged=exact), found=minimum.found
            )
        run.starts = [run.space.to_z(x), *run.starts]

    def _rest(self) -> None:
        if time.perf_counter() >= self._snapshot_due:
            self._take_snapshot()
        self._write_if_due()

    def _take_snapshot(self) -> None:
        began = time.perf_counter()
        snapshot = self._run.freeze()
        # Together, so that Ctrl-C cannot part them.
        self._snapshot, self.journal.entries = snapshot, []
        self._snapshot_due = _due(began)

    def _write_if_due(self) -> None:
        if time.perf_counter() >= self._write_due:
            self._write(Status.INTERRUPTED)

    def _write(self, status: Status) -> None:
        run, ledger, began = self._run, self._run.ledger, time.perf_counter()
        assert self._snapshot is not None
        header = {"setup": self._setup, "bounds": describe_bounds(run), "chains": run.chains}
        best = ledger.leader[1]
        members = archive.pack(write_up(run, status, self._start)) | {
            "checkpoint.json": header | {"limits": _limits(ledger)},
            "witnesses.npy": witnesses(run),
            "constraints.npy": describe_constraints(run, self._start if best is None else best),
            "state.txt": self._snapshot.tree.encode(),
            "state.bin": self._snapshot.arrays,
            "journal.npy": self.journal.as_array(),
        }
        try:
            archive.write(self._path, members)
        except OSError as error:  # The search is worth more than its checkpoint.
            warnings.warn(
                f"The checkpoint could not be written, and is as it was: {error}",
                RuntimeWarning,
                stacklevel=2,
            )
        self._write_due = _due(began)


def _due(began: float) -> float:
    now = time.perf_counter()
    return now + max(PERIOD, THRIFT * (now - began))


def _limits(ledger: Ledger) -> list[float]:
    return [ledger.max_evals, ledger.full_time, ledger.target]


@contextmanager
def _sigterm_raising() -> Generator[None]:
    """Make SIGTERM unwind the stack, as Ctrl-C does, unless the caller has a use for it."""
    ours = threading.current_thread() is threading.main_thread()
    ours &= signal.getsignal(signal.SIGTERM) == signal.SIG_DFL

    def leave(number: int, _frame: Any) -> None:
        raise SystemExit(128 + number)

    if ours:
        signal.signal(signal.SIGTERM, leave)
    try:
        yield
    finally:
        if ours:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
