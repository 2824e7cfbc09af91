"""How well the data determine each parameter of a fit, from the Jacobian at its answer."""

import contextlib
import math
from typing import Any

import numpy as np
from numpy.linalg import norm

from driftopt.objective.constraints import equalities
from driftopt.objective.ledger import Halt
from driftopt.objective.objective import LONGEST_STEP, Objective
from driftopt.objective.residuals import Residuals
from driftopt.objective.space import Space
from driftopt.search.quenches.probes import Reading, fine_step, lengths, measure, slope
from driftopt.search.run import Chain, Run

# A direction counts only if the residuals change along it by this many times the Jacobian's error.
_SIGNAL = 3.0
# The least error of a Jacobian with unit columns: exact, in roundings, and differenced, in steps.
_ROUNDINGS, _STEPS = 1e3, 0.1
# A parameter with this share in a direction that the data do not see is undetermined.
_SHARE = 1e-3
# Where no bound says what an error bar must be within, this many times the parameter's size does.
_OPEN_RANGE = 1e4
# A column that is wrong by the first share will do. By the second, it would spoil the others.
_SHARP, _BLURRED = 0.01, 0.1
# Differences grow to their longest over so many rounds.
_ROUNDS = 4
# The seconds by which it may overrun max_time.
_GRACE = 0.05


def cost(objective: Objective) -> int:
    """The most evaluations that `appraise` takes."""
    return 1 + (0 if objective.has_gradient else (2 + 3 * _ROUNDS) * objective.space.dimension)


def unknown(run: Run) -> dict[str, Any]:
    """The fields of a fit whose errors have not been measured."""
    function, size = run.objective.plain.function, run.space.layout.size
    assert isinstance(function, Residuals)
    return {
        "residuals": np.full(function.length, np.nan),
        "covariance": np.broadcast_to(np.nan, (size, size)),
        "undetermined": [],
    }


def appraise(run: Run) -> None:
    """Add the residuals and the covariance to the run's findings, as far as the budget allows."""
    x = run.ledger.leader[1]
    if x is not None and not run.is_infeasible:
        with contextlib.suppress(Halt), run.ledger.aside():
            run.perform(_appraise(run, x))


def _appraise(run: Run, x: np.ndarray) -> Chain[None]:
    objective, space, findings = run.objective, run.space, run.findings
    function = objective.plain.function
    assert isinstance(function, Residuals)
    here = yield from measure(space.to_z(x))
    if here.slopes is None:
        return
    findings["residuals"] = function.parts(here.slopes)[0]
    if run.ledger.noisy or not _has_time(run, cost(objective) // _ROUNDS):
        return
    jacobian = rough = np.zeros((function.length, 0))
    if space.dimension:
        jacobian = rough = (yield from slope(objective, here)).jacobian
    error = _ROUNDINGS * objective.epsilon
    if space.dimension and not objective.has_gradient:
        jacobian, rough = yield from _differences(run, here, fine_step(objective, here, jacobian))
        error = _STEPS * math.sqrt(objective.epsilon)

    normals = equalities.normals(objective, here.z, jacobian)
    factor, undetermined = _unit_factor(
        np.vstack([jacobian, normals]), np.vstack([rough, normals]), error
    )
    with np.errstate(all="ignore"):
        factor = equalities.confine(factor, normals)
        freedom = function.length - len(factor)
        covariance = factor.T @ factor * (here.value / freedom if freedom > 0 else math.nan)
        stretch = space.chart.pull_back(x, np.ones(len(x)))
        covariance *= stretch * stretch[:, None]
        undetermined |= np.sqrt(covariance.diagonal()) > _range(space, here.z)
    covariance[undetermined], covariance[:, undetermined] = np.nan, np.nan
    covariance[undetermined, undetermined] = np.inf
    free = space.free(np.arange(len(x)))
    findings["covariance"] = np.zeros((len(x), len(x)))
    findings["covariance"][np.ix_(free, free)] = covariance
    findings["undetermined"] = [space.layout.name(index) for index in free[undetermined]]


def _differences(run: Run, here: Reading, step: np.ndarray) -> Chain[tuple[np.ndarray, np.ndarray]]:
    """A central and a one-sided Jacobian. Steps grow where the model's output is rounded."""
    objective, longest = run.objective, LONGEST_STEP * lengths(run.space, here.z)
    growth = np.maximum(longest / step, 1) ** (1 / (_ROUNDS - 1))
    best, least = np.zeros((2, objective.plain.function.length, len(step))), np.inf
    for _ in range(_ROUNDS):
        if not _has_time(run, 3 * len(step)):
            raise Halt
        rough = (yield from slope(objective, here, step=step)).jacobian
        jacobian = (yield from slope(objective, here, central=True, step=step)).jacobian
        blur = _blur(jacobian, rough)
        best, least = np.where(blur < least, [jacobian, rough], best), np.fmin(blur, least)
        if (least < _SHARP).all():
            break
        step = np.where(least < _SHARP, step, growth * step)
    return best[0], best[1]


@np.errstate(all="ignore")
def _blur(jacobian: np.ndarray, rough: np.ndarray) -> np.ndarray:
    """The relative error of each column. It is NaN for one that is 0."""
    largest = np.abs(jacobian).max(axis=0)
    return norm((rough - jacobian) / largest, axis=0) / norm(jacobian / largest, axis=0)


def _has_time(run: Run, evaluations: int) -> bool:
    ledger = run.ledger
    forecast = ledger.seconds * (1 + evaluations / ledger.nfev)
    return not evaluations or forecast <= ledger.full_time + _GRACE


def _unit_factor(
    jacobian: np.ndarray, rough: np.ndarray, least_error: float
) -> tuple[np.ndarray, np.ndarray]:
    """F of full rank, where F'F is the pseudo-inverse of J'J, and which parameters J leaves open.

    `rough` is another estimate of the Jacobian, so their difference shows its error.
    """
    size = jacobian.shape[1]
    norms = np.abs(jacobian).max(axis=0) + 1e-300  # In two steps, lest the squares underflow.
    norms *= np.maximum(norm(jacobian / norms, axis=0), 1)
    norms[~(_blur(jacobian, rough) < _BLURRED)] = np.inf
    _, singular, directions = np.linalg.svd(np.linalg.qr(jacobian / norms, mode="r"))
    singular = np.pad(singular, (0, size - len(singular)))
    with np.errstate(all="ignore"):
        errors = norm((rough - jacobian) / norms @ directions.T, axis=0)
        seen = singular > _SIGNAL * np.maximum(errors, least_error)
        factor = directions[seen] / singular[seen, None] / norms
        blind = norm(directions[~seen], axis=0) > _SHARE
        return factor, blind


def _range(space: Space, z: np.ndarray) -> np.ndarray:
    """An error bar wider than this says nothing that was not known before."""
    span = space.free(space.domain.upper - space.domain.lower)
    return np.where(np.isfinite(span), span, _OPEN_RANGE * np.maximum(abs(z), space.width))
