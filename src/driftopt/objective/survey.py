"""The first few evaluations: they settle the path, the precision, the noise and trust in `jac`."""

import math
from typing import Any

import numpy as np
from numpy.linalg import norm

from driftopt.objective.audit import disagreement
from driftopt.objective.calls import as_compiled_calls
from driftopt.objective.compiled import Compiled
from driftopt.objective.compiler import default_device
from driftopt.objective.convention import first_call, trace_if_possible
from driftopt.objective.data import Data, rows_of
from driftopt.objective.objective import Objective
from driftopt.objective.oracle import Oracle
from driftopt.objective.passes import Passes
from driftopt.objective.plain import Plain
from driftopt.objective.repeats import may_be_a_count, measure_noise
from driftopt.objective.residuals import Residuals
from driftopt.objective.tracing import Traced

_FLOAT32_EPSILON = float(np.finfo(np.float32).eps)
# How many points to try in search of a finite value, before assuming an ordinary function.
_ATTEMPTS = 30
# The share by which a slope and its difference quotient may differ.
_SLOPE_TOLERANCE, _JACOBIAN_TOLERANCE = 0.25, 0.05


def survey(
    objective: Objective,
    x: np.ndarray,
    rng: np.random.Generator,
    *,
    jit: bool | None,
    caller_x64: bool,
) -> None:
    """Evaluate `x`, and fill in `objective`. It stays usable if the budget ends this early."""
    plain, ledger = objective.plain, objective.ledger
    first_call(plain, x, caller_x64=caller_x64)
    while objective.fits and not plain.function.length:  # A failure does not show how many.
        first_call(
            plain, objective.space.chart.to_x(objective.space.draw(rng)), caller_x64=caller_x64
        )
    traced, objective.why_plain = trace_if_possible(plain, x, jit, caller_x64=caller_x64)
    if traced:
        _adopt(objective, traced)
    elif -math.inf < ledger.value <= ledger.target:  # The answer, unless the draw was lucky.
        measure_noise(objective, x, ledger.value, thorough=False)
    elif objective.space.dimension:
        _examine(objective, x, rng)


def survey_data(objective: Objective, data: Data, x: np.ndarray, *, jit: bool | None) -> Oracle:
    """Evaluate `x` on one batch, and make `objective` the loss on the full data."""
    ledger, x = objective.ledger, x.astype(objective.space.layout.dtype).astype(float)
    oracle = Oracle(objective.plain.function, objective.space.domain, data, x, jit)
    ledger.nfev, ledger.rows = oracle.calls, rows_of(data.first)
    ledger.nominee, ledger.unjudged = (oracle.first_value, x), x
    traced = oracle.traced(data.first)
    epsilon = traced.value.epsilon if traced else float(np.finfo(oracle.dtype).eps)
    objective.epsilon = objective.granularity = epsilon
    objective.plain, objective.why_plain = Passes(oracle, ledger), oracle.why_plain
    return oracle


def _adopt(objective: Objective, traced: Traced) -> None:
    objective.epsilon = objective.granularity = traced.value.epsilon
    objective.ledger.grant(1)  # Compile nothing for a search that is already over.
    objective.original = objective.plain
    if traced.gradient is None or objective.fits or objective.constraints:
        objective.plain = Plain(
            as_compiled_calls(objective.plain.function, traced), objective.ledger
        )
    elif objective.space.dimension:
        objective.compiled = Compiled(traced, objective.space, objective.ledger, default_device())


def _examine(objective: Objective, x: np.ndarray, rng: np.random.Generator) -> None:
    """Study a Python function at a point near `x` that has nothing special about it."""
    space, plain = objective.space, objective.plain
    z = space.to_z(x)
    z = z + 1e-3 * (space.draw(rng) - z)
    for _ in range(_ATTEMPTS):
        x = space.chart.to_x(z)
        # A point that float32 holds exactly shows whether the function looks any closer.
        with np.errstate(over="ignore"):
            rounded = x.astype(np.float32).astype(float)
        x = np.where(space.allows(rounded), rounded, x)
        (value,), (slopes,) = plain.evaluate(x[None], [math.inf])
        if math.isfinite(value):
            break
        z = space.draw(rng)
    else:
        return
    # A function that passes a coordinate through has few digits only at the rounded point.
    if _is_float32(plain.returned, value) and _is_float32(plain.returned, _value_at(objective, z)):
        objective.epsilon = objective.granularity = _FLOAT32_EPSILON
    measure_noise(objective, x, value, thorough=may_be_a_count(value))
    if objective.ledger.noisy:
        return
    if plain.function.jac:
        _check_jac(objective, x, value, slopes, rng)
        return

    def notices(share: float) -> bool:
        nudged = x * (1 + share * rng.uniform(0.5, 1, len(x)))
        return plain.values(np.where(space.allows(nudged), nudged, x)[None]) != [value]

    # A plateau notices neither.
    if not notices(_FLOAT32_EPSILON / 8) and notices(math.sqrt(_FLOAT32_EPSILON)):
        objective.granularity = _FLOAT32_EPSILON


def _value_at(objective: Objective, z: np.ndarray) -> float:
    return objective.plain.values(objective.space.chart.to_x(z[None]))[0]


def _is_float32(returned: Any, value: float) -> bool:
    """Judged by its type, or by its digits, unless it is a whole number and so has few anyway."""
    with np.errstate(over="ignore"):
        short = float(np.float32(value)) == value and not value.is_integer()
    return short or np.asarray(returned).dtype == np.float32


def _check_jac(
    objective: Objective, x: np.ndarray, value: float, slopes: np.ndarray, rng: np.random.Generator
) -> None:
    space, function, z = objective.space, objective.plain.function, objective.space.to_z(x)
    direction = rng.uniform(0.5, 1, len(z)) * space.width
    level: Any
    if isinstance(function, Residuals):
        level, jacobian = function.parts(slopes)
        derivative, tolerance = space.chart.pull_back(x, jacobian), _JACOBIAN_TOLERANCE
        # No column may drown the others, since each sets an error bar.
        with np.errstate(all="ignore"):
            reaches = norm(derivative, axis=0) * space.width
            direction *= np.fmin(
                (np.quantile(reaches, 0.25, method="lower") or math.inf) / reaches, 1
            )
    else:
        level, derivative, tolerance = value, space.chart.pull_back(x, slopes), _SLOPE_TOLERANCE
        direction *= np.where(derivative < 0, -1, 1)  # Uphill, so that its terms cannot cancel.

    def values_at(x: np.ndarray) -> Any:
        (value,), (terms,) = objective.plain.evaluate(x[None], [-math.inf])
        return value if terms is None else terms

    trial = space, z, np.atleast_2d(level), derivative, direction
    if fault := disagreement(values_at, *trial, epsilon=objective.epsilon, tolerance=tolerance):
        raise ValueError(f"jac disagrees with fun: {fault}")
