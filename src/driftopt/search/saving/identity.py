"""Tells whether a checkpoint is of this problem, and whether its chains can go on as they were."""

import functools
import hashlib
import math
import os
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from driftopt.search.run import Run
from driftopt.search.saving import archive

# A value that is computed again may be off by this many roundings of itself, and of its terms.
_ROUNDINGS, _TERM_ROUNDINGS = 256, 8
# One that differs gets this many more calls, and may be off by so many of their deviations.
_REPEATS, _DEVIATIONS = 7, 10


def witnesses(run: Run) -> np.ndarray:
    """The best point and the first, each as a row that begins with its value."""
    ledger = run.ledger
    value, x = (ledger.value, ledger.x) if run.objective.passes else ledger.leader
    pairs = [] if x is None else [(value, x), *ledger.first]
    return np.reshape([[value, *x] for value, x in pairs], (-1, run.space.layout.size + 1))


def check_problem(run: Run, saved: archive.Members, path: Path) -> tuple[np.ndarray, float]:
    """Refuse a file whose points have other values now. Give its best, and the value to trust."""

    def refuse(reason: str) -> NoReturn:
        raise ValueError(
            f"The checkpoint {str(path)!r} is from another problem, model or data: {reason}. "
            "Give another path, or delete the file to start afresh."
        )

    objective, size = run.objective, run.space.layout.size
    best, value = saved["points.npy"][0], float(saved["values.npy"][0])
    if len(best) != size:
        refuse(f"it has {len(best)} coordinates, and this {size}")
    length = objective.plain.function.length
    if ("residuals.npy" in saved) != objective.fits or len(
        saved.get("residuals.npy", ())
    ) != length:
        refuse("it has another number of residuals, or only one of the two is a least_squares")
    bounds = saved.get("checkpoint.json", {}).get("bounds", describe_bounds(run))
    if bounds != describe_bounds(run) or not run.space.allows(best).all():
        refuse("it has other bounds")
    if "checkpoint.json" in saved and not _same_constraints(run, saved, best):
        refuse("it has other constraints")
    rows = saved.get("witnesses.npy", np.array([[value, *best]]))
    if not len(rows):  # Only batches have seen its best point.
        return best, math.inf
    if objective.passes and objective.passes.data.endless:  # Its sample is another one now.
        return best, objective.uncounted(best[None])[0]
    # Where terms cancel, rounding is far more than the value suggests. Early values tell its size.
    history = saved["history.npy"][2]
    terms = abs(history[len(history) // 2]) if len(history) else 0.0
    for was, point in zip(rows[:, 0], rows[:, None, 1:], strict=True):
        slack = objective.epsilon * (_ROUNDINGS * abs(was) + _TERM_ROUNDINGS * terms)
        now = objective.uncounted(point)
        if not abs(now[0] - was) <= slack:
            now = np.array(now + objective.uncounted(point.repeat(_REPEATS, axis=0)))
            finite = now[np.isfinite(now)]
            slack += _DEVIATIONS * finite.std() if len(finite) else 0.0
            if not (np.abs(finite - was) <= slack).any():
                refuse(f"where it has {was:.12g}, the objective now gives {now[0]:.12g}")
    return best, value


def describe_bounds(run: Run) -> str:
    return _digest(run.space.domain.lower, run.space.domain.upper)


def describe_constraints(run: Run, x: np.ndarray) -> np.ndarray:
    """A row of their least values, one of their greatest, and one of those at `x`."""
    if not (constraints := run.objective.constraints):
        return np.empty((3, 0))
    return np.array([constraints.lower, constraints.upper, constraints.values(x)])


def _same_constraints(run: Run, saved: archive.Members, best: np.ndarray) -> bool:
    was, now = saved.get("constraints.npy", np.empty((3, 0))), describe_constraints(run, best)
    if was.shape != now.shape or not (constraints := run.objective.constraints):
        return was.shape == now.shape
    z = run.space.to_z(best)
    jacobian = constraints.jacobian(z) if len(z) else np.empty((len(now[2]), 0))
    slack = constraints.tolerance(z, np.nan_to_num(now[2]), jacobian)
    is_close = np.isclose(was[2], now[2], rtol=0, atol=slack, equal_nan=True)
    return bool(is_close.all()) and np.array_equal(was[:2], now[:2])


def describe_call(run: Run) -> list[Any]:
    """The user's choices that shape a search, but for its limits."""
    domain = run.space.domain
    where = _digest(domain.starts, b"" if domain.scale is None else domain.scale)
    return [archive.describe_method(run.method), run.chains, run.minima.tol, where]


def describe_build(run: Run) -> list[Any]:
    """The code, and the way that it evaluates the objective."""
    objective = run.objective
    data = objective.passes and objective.passes.data
    build = [_code(), objective.compiled is None, objective.has_gradient, data and data.batches]
    # No two samples of an endless source are the same.
    return [*build, os.urandom(8).hex()] if data and data.endless else build


@functools.cache
def _code() -> str:
    """A digest of the source, which unlike a version number cannot be left as it was."""
    return _digest(*(path.read_bytes() for path in sorted(Path(__file__).parents[2].rglob("*.py"))))


def _digest(*parts: Any) -> str:
    return hashlib.sha256(b"".join(parts)).hexdigest()
