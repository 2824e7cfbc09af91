"""How well the data determine each parameter of a fit, from the Jacobian at its answer."""

import contextlib
import math
from typing import Any

import numpy as np

from driftopt.objective.ledger import Halt
from driftopt.objective.objective import Objective
from driftopt.objective.residuals import Residuals
from driftopt.objective.space import Space
from driftopt.search.quenches.probes import fine_step, measure, slope
from driftopt.search.run import Chain, Run

# A direction counts only if the residuals change along it by this many times the Jacobian's error.
_SIGNAL = 3.0
# The least error of a Jacobian with unit columns: exact, in roundings, and differenced, in steps.
_ROUNDINGS, _STEPS = 1e3, 0.1
# A parameter with this share in a direction that the data do not see is undetermined.
_SHARE = 1e-3
# Where no bound says what an error bar must be within, this many times the parameter's size does.
_OPEN_RANGE = 100.0
# A column that is wrong by this share is mostly rounding, and would spoil the others.
_BLURRED = 0.03


def cost(objective: Objective) -> int:
    """The most evaluations that `appraise` takes."""
    return 1 + (0 if objective.has_gradient else 6 * objective.space.dimension)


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
    if run.ledger.noisy:
        return
    jacobian = rough = np.zeros((function.length, 0))
    if space.dimension:
        jacobian = rough = (yield from slope(objective, here)).jacobian
    error = _ROUNDINGS * objective.epsilon
    if space.dimension and not objective.has_gradient:
        step = fine_step(objective, here, jacobian)
        rough = (yield from slope(objective, here, step=step)).jacobian
        jacobian = (yield from slope(objective, here, central=True, step=step)).jacobian
        error = _STEPS * math.sqrt(objective.epsilon)

    unit, undetermined, rank = _unit_covariance(jacobian, rough, error)
    freedom = function.length - rank
    with np.errstate(all="ignore"):
        covariance = unit * (here.value / freedom if freedom > 0 else math.nan)
        undetermined |= np.sqrt(covariance.diagonal()) > _range(space, here.z)
        stretch = space.chart.pull_back(x, np.ones(len(x)))
        covariance *= stretch * stretch[:, None]
    covariance[undetermined], covariance[:, undetermined] = np.nan, np.nan
    covariance[undetermined, undetermined] = np.inf
    free = space.free(np.arange(len(x)))
    findings["covariance"] = np.zeros((len(x), len(x)))
    findings["covariance"][np.ix_(free, free)] = covariance
    findings["undetermined"] = [space.layout.name(index) for index in free[undetermined]]


def _unit_covariance(
    jacobian: np.ndarray, rough: np.ndarray, least_error: float
) -> tuple[np.ndarray, np.ndarray, int]:
    """The pseudo-inverse of J'J, which parameters it says nothing of, and its rank.

    `rough` is another estimate of the Jacobian, so their difference shows its error.
    """
    size = jacobian.shape[1]
    norms = np.abs(jacobian).max(axis=0) + 1e-300  # In two steps, lest the squares underflow.
    norms *= np.maximum(np.linalg.norm(jacobian / norms, axis=0), 1)
    with np.errstate(all="ignore"):
        norms[~(np.linalg.norm((rough - jacobian) / norms, axis=0) < _BLURRED)] = np.inf
    _, singular, directions = np.linalg.svd(np.linalg.qr(jacobian / norms, mode="r"))
    singular = np.pad(singular, (0, size - len(singular)))
    with np.errstate(all="ignore"):
        errors = np.linalg.norm((rough - jacobian) / norms @ directions.T, axis=0)
        seen = singular > _SIGNAL * np.maximum(errors, least_error)
        factor = directions[seen] / singular[seen, None] / norms
        blind = np.linalg.norm(directions[~seen], axis=0) > _SHARE
        return factor.T @ factor, blind, int(seen.sum())


def _range(space: Space, z: np.ndarray) -> np.ndarray:
    """An error bar wider than this says nothing that was not known before."""
    boxed = np.isfinite(space.upper - space.lower)
    return np.where(boxed, space.upper - space.lower, _OPEN_RANGE * np.maximum(abs(z), space.width))
