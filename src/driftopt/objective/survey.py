"""The first few evaluations: they settle the path, the precision, the noise and trust in `jac`."""

import math

import numpy as np

from driftopt.objective.compiled import Compiled
from driftopt.objective.compiler import compile_function, default_device, place
from driftopt.objective.convention import first_call, trace_if_possible
from driftopt.objective.function import Function
from driftopt.objective.layout import Layout
from driftopt.objective.objective import Objective
from driftopt.objective.tracing import Traced

_FLOAT32_EPSILON = float(np.finfo(np.float32).eps)
# Repeated calls that differ by less than this share differ by rounding, as threaded sums do.
_REPEATABLE = 1e-11
_NOISE_SAMPLES = 8
# How many points to try in search of a finite value, before assuming an ordinary function.
_ATTEMPTS = 30
# The share by which a slope and its difference quotient may differ.
_SLOPE_TOLERANCE = 0.25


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
    traced, objective.why_plain = trace_if_possible(plain, x, jit, caller_x64=caller_x64)
    if traced:
        _adopt(objective, traced)
    elif ledger.value <= ledger.target:  # Only a lucky draw stands between us and the answer.
        _measure_noise(objective, x, ledger.value)
    elif objective.space.dimension:
        _examine(objective, x, rng)


def _adopt(objective: Objective, traced: Traced) -> None:
    objective.epsilon = objective.granularity = traced.value.epsilon
    objective.ledger.grant(1)  # Compile nothing for a search that is already over.
    if traced.gradient is None:
        # Its values can still be compiled, and differenced from Python.
        program, x = traced.value, np.zeros(traced.value.input.shape)
        device = default_device()
        constants = place(program.constants, device)
        call = compile_function(
            ("value", traced.key), program.__call__, constants, x, device=device, small=False
        )
        objective.plain.function = Function(lambda x: call(constants, x)[0], Layout(x))
    elif objective.space.dimension:
        objective.compiled = Compiled(traced, objective.space, objective.ledger)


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
        (value,), (gradient,) = plain.evaluate(x[None], [math.inf])
        if math.isfinite(value):
            break
        z = space.draw(rng)
    else:
        return
    with np.errstate(over="ignore"):
        if float(np.float32(value)) == value != round(value):
            objective.epsilon = objective.granularity = _FLOAT32_EPSILON
    _measure_noise(objective, x, value)
    if objective.noise:
        return
    if gradient is not None:
        _check_gradient(objective, space.to_z(x), value, space.chart.pull_back(x, gradient), rng)
        return
    nudged = x * (1 + _FLOAT32_EPSILON / 8 * rng.uniform(0.5, 1, len(x)))
    if plain.values(np.where(space.allows(nudged), nudged, x)[None]) == [value]:
        objective.granularity = _FLOAT32_EPSILON


def _measure_noise(objective: Objective, x: np.ndarray, value: float) -> None:
    plain, ledger = objective.plain, objective.ledger
    target, ledger.target = ledger.target, -math.inf
    try:
        (again,) = plain.values(x[None])
        if abs(again - value) <= max(_REPEATABLE, 8 * objective.epsilon) * abs(value):
            return
        objective.noise = abs(again - value) if math.isfinite(again) else 0.0
        ledger.distrust()
        draws = np.array([value, again, *plain.values(np.tile(x, (_NOISE_SAMPLES - 2, 1)))])
        objective.noise = float(np.std(draws[np.isfinite(draws)]))
    finally:
        ledger.target = target


def _check_gradient(
    objective: Objective,
    z: np.ndarray,
    value: float,
    gradient: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Refuse a `jac` if difference quotients at two scales agree with each other and not with it."""
    space = objective.space
    # Uphill along every axis, so that the terms of the slope cannot cancel.
    direction = np.where(gradient < 0, -1, 1) * rng.uniform(0.5, 1, len(z)) * space.width
    quotients = []
    for length in objective.granularity**0.5 * np.array([10, -10, 100, -100]):
        step = space.clip(z + length * direction) - z
        rise, claimed = objective.values((z + step)[None])[0] - value, gradient @ step
        unreadable = not 1e3 * objective.epsilon * abs(value) < abs(rise) < math.inf
        if unreadable or not abs(rise - claimed) > _SLOPE_TOLERANCE * abs(rise):
            return
        quotients.append(rise / length)
    if np.ptp(quotients) < 0.1 * _SLOPE_TOLERANCE * abs(quotients[0]):
        raise ValueError(
            f"jac disagrees with fun: near x = {space.chart.to_x(z)} it gives a slope of "
            f"{claimed / length:.6g} where the values give {quotients[0]:.6g}. "
            "Correct jac, or leave it out to use finite differences."
        )
