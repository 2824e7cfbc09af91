"""Keeps a search in a file as it runs, and takes it up again from there.

The file holds the best result so far, a snapshot of the chains between two of their steps, and the
journal of what a Python objective has answered since. A search is a function of these alone.
"""

import functools
import hashlib
import math
import os
import signal
import threading
import time
import warnings
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from driftopt import checks
from driftopt.objective.journal import Journal
from driftopt.objective.ledger import Ledger
from driftopt.search.conclusion import write_up
from driftopt.search.minima import Bottom
from driftopt.search.result import Status
from driftopt.search.run import Run
from driftopt.search.saving import archive
from driftopt.search.saving.snapshot import Snapshot

#: The least seconds between two writes, and between two snapshots.
PERIOD = 2.0
#: Each is put off for this many times what the last one took.
THRIFT = 200
# A value that is computed again, perhaps on another machine, may be off by this many roundings.
_ROUNDINGS = 1e4
_COUNTS = "nfev", "njev", "nonfinite"


class Checkpoint:
    def __init__(self, path: Any) -> None:
        """Read the file if there is one, and make sure that it can be written."""
        self._path = path = checks.writable("checkpoint", path)
        self._saved = archive.read(path) if path.exists() and path.stat().st_size else {}
        self._header = self._saved.get("checkpoint.json", {})
        self.chains: int | None = self._header.get("chains")
        self.journal = Journal(self._write_if_due)
        self._snapshot: Snapshot | None = None
        self._snapshot_due = self._write_due = 0.0
        self.was_refused = False

    @contextmanager
    def keeping(self, run: Run, start: np.ndarray) -> Generator[Status | None]:
        """Resume `run`, and save it while the block runs. Gives its status if it is over."""
        self._run, self._start, self._setup = run, start, _setup(run)
        if (status := self._resume()) is not None:
            yield status
            return
        run.on_rest = self._rest
        self._take_snapshot()
        self._write_due = time.perf_counter() + PERIOD
        with _sigterm_raising():
            try:
                yield None
            except BaseException:
                self._write(Status.INTERRUPTED)
                raise

    def finish(self, status: Status) -> None:
        # A callback cuts a step short, so that search goes on from its last snapshot.
        if self._snapshot is not None:
            if status != Status.CALLBACK:
                self._take_snapshot()
                self.journal.replay(np.empty(0))
            self._write(status)

    def _resume(self) -> Status | None:
        run, ledger, header = self._run, self._run.ledger, self._header
        if not self._saved:
            return None
        result = self._saved["result.json"]
        x, value = self._check_problem()
        if header.get("setup") != self._setup:
            self._adopt_result(x, value)
            return None
        run.thaw(Snapshot(self._saved["state.txt"].decode(), self._saved["state.bin"]))
        self.journal.replay(self._saved["journal.npy"])
        status, (max_evals, max_time, target) = Status[result["status"]], header["limits"]
        now = _limits(ledger)
        more = now[0] > max_evals or now[1] > max_time
        is_over = status not in (Status.INTERRUPTED, Status.CALLBACK)
        if is_over and now[2] == target and (status.is_success or not more):
            return status
        if is_over:
            run.remarks = [remark for remark in run.remarks if remark != str(run.outcomes)]
        if now != header["limits"] and value < ledger.value:  # It may not come this way again.
            ledger.restate(x, value)
        return None

    def _check_problem(self) -> tuple[np.ndarray, float]:
        """Refuse a file whose points have other values now. Give the best, and its value."""
        objective, saved = self._run.objective, self._saved
        best, value = saved["points.npy"][0], float(saved["values.npy"][0])
        if len(best) != objective.space.layout.size:
            self._refuse(f"it has {len(best)} coordinates, and this {objective.space.layout.size}")
        if self._header.get("bounds", _bounds(self._run)) != _bounds(self._run):
            self._refuse("it has other bounds")
        if not objective.space.allows(best).all():
            self._refuse("its best point is outside the bounds")
        witnesses = saved.get("witnesses.npy", np.array([[value, *best]]))
        stored = witnesses[:, 0]
        values = np.array(objective.uncounted(witnesses[:, 1:]))
        noise = max(objective.noise, saved["result.json"]["noise"])
        # Where terms cancel, rounding is far more than the lowest value suggests.
        history = saved["history.npy"][2]
        size = np.maximum(np.abs(stored), abs(history[len(history) // 4]) if len(history) else 0)
        slack = 10 * noise + (0.1 if noise else _ROUNDINGS * objective.epsilon) * size
        resampled = objective.passes is not None and objective.passes.data.endless
        for was, now, most in zip(stored, values, slack, strict=True):
            if math.isfinite(was) and not abs(now - was) <= most and not resampled:
                self._refuse(f"where it has {was:.12g}, the objective now gives {now:.12g}")
        if not len(values):  # Its best point was only a nominee.
            return best, math.inf
        return best, float(values[0]) if resampled else value

    def _refuse(self, reason: str) -> None:
        self.was_refused = True
        raise ValueError(
            f"The checkpoint {str(self._path)!r} is from another problem, model or data: {reason}. "
            "Give another path, or delete the file to start afresh."
        )

    def _adopt_result(self, x: np.ndarray, value: float) -> None:
        """Go on from the minima alone, because the chains are another version's or method's."""
        run, ledger, saved = self._run, self._run.ledger, self._saved
        result = archive.unpack(saved, np.zeros(len(x)))
        for name in _COUNTS:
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
        run.starts = [run.space.to_z(x)]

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
        witnesses = [] if ledger.x is None else [(ledger.value, ledger.x), *ledger.first]
        header = {"setup": self._setup, "bounds": _bounds(run), "chains": run.chains}
        members = archive.pack(write_up(run, status, self._start)) | {
            "checkpoint.json": header | {"limits": _limits(ledger)},
            "witnesses.npy": np.reshape(
                [[v, *x] for v, x in witnesses], (-1, len(self._start) + 1)
            ),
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


def _bounds(run: Run) -> str:
    return _digest(run.space.domain.lower, run.space.domain.upper)


def _setup(run: Run) -> list[Any]:
    """All that must be the same for the chains to go on as they were."""
    objective = run.objective
    data = objective.passes and objective.passes.data
    route = [objective.compiled is None, objective.has_gradient, data and data.batches]
    # An endless source gives another sample now, on which the chains' values do not stand.
    route += [os.urandom(8).hex()] if data and data.endless else []
    method = archive.describe_method(run.method)
    return [_code(), method, run.chains, run.minima.tol, _digest(run.space.width), route]


@functools.cache
def _code() -> str:
    """A digest of the source, which unlike a version number cannot be left as it was."""
    return _digest(*(path.read_bytes() for path in sorted(Path(__file__).parents[2].rglob("*.py"))))


def _digest(*parts: Any) -> str:
    return hashlib.sha256(b"".join(parts)).hexdigest()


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
