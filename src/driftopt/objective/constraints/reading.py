"""Reads `constraints`, in any of SciPy's forms."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from scipy import optimize, sparse

from driftopt import checks
from driftopt.objective.constraints.feasibility import Constraints, landmarks
from driftopt.objective.constraints.parts import Linear, Nonlinear, Output
from driftopt.objective.function import means_differences
from driftopt.objective.space import Space

# Each step of a quench factors dense matrices of this order, in up to a few seconds.
_MOST_COORDINATES = 1000
_KEYS = "type", "fun", "jac", "args"
_FORMS = "SciPy's LinearConstraint, NonlinearConstraint or Bounds, or a dict"


def read_constraints(
    constraints: Any, space: Space, *, jit: bool | None, caller_x64: bool
) -> Constraints | None:
    """Check the argument, and call each function a few times to learn its shape and size."""
    is_list = isinstance(constraints, list | tuple)
    if constraints is None or (is_list and not constraints):
        return None
    if space.dimension > _MOST_COORDINATES:
        raise ValueError(
            f"constraints go with at most {_MOST_COORDINATES:,} free coordinates, and there are "
            f"{space.dimension:,}. Use bounds alone, or build the constraints into the model."
        )
    points, parts, sides = landmarks(space), [], []
    for index, given in enumerate(constraints if is_list else [constraints]):
        name = f"constraints[{index}]" if is_list else "constraints"
        form, lower, upper = _read_one(given, name, space)
        with jax.enable_x64(True):
            part = (
                Nonlinear(form, space, points, jit=jit, caller_x64=caller_x64)
                if isinstance(form, Output)
                else Linear(form, space)
            )
        parts.append(part)
        sides.append(_read_sides(lower, upper, part.length, name))
    lower, upper = np.concatenate(sides, axis=1)
    return Constraints(parts, lower, upper, space, points) if len(lower) else None


def _read_one(given: Any, name: str, space: Space) -> tuple[Output | np.ndarray, Any, Any]:
    """A function or a matrix, and the least and the most that it may give."""
    layout = space.layout
    if isinstance(given, Mapping):
        return _read_dict(given, name, space)
    if np.any(getattr(given, "keep_feasible", False)):
        raise ValueError(
            f"{name} has keep_feasible=True, but the search also evaluates points that break "
            "constraints. Return NaN from the objective there; only bounds= are never left."
        )
    match given:
        case optimize.NonlinearConstraint():
            return _output(given.fun, given.jac, (), name, space), given.lb, given.ub
        case optimize.LinearConstraint():
            return _read_matrix(given.A, name, layout.size), given.lb, given.ub
        case optimize.Bounds():
            lower = layout.broadcast(given.lb, f"{name}.lb", missing=-np.inf)
            upper = layout.broadcast(given.ub, f"{name}.ub", missing=np.inf)
            return np.eye(layout.size), lower, upper
    hint = ', such as {"type": "ineq", "fun": fun} for fun(x) >= 0' if callable(given) else ""
    raise TypeError(f"{name} is {given!r}; give {_FORMS}{hint}.")


def _read_dict(given: Mapping[Any, Any], name: str, space: Space) -> tuple[Output, float, float]:
    if unknown := [key for key in given if key not in _KEYS]:
        raise ValueError(f"{name} has the key {unknown[0]!r}; the keys are {', '.join(_KEYS)}.")
    kind = given.get("type")
    if not isinstance(kind, str) or kind.lower() not in ("eq", "ineq"):
        raise ValueError(
            f"{name}['type'] is {kind!r}; give 'eq' for fun(x) = 0, or 'ineq' for fun(x) >= 0."
        )
    args = given.get("args", ())
    args = tuple(args) if isinstance(args, tuple | list | np.ndarray) else (args,)
    output = _output(given.get("fun"), given.get("jac"), args, name, space)
    return output, 0.0, 0.0 if kind.lower() == "eq" else np.inf


def _output(fun: Any, jac: Any, args: tuple[Any, ...], name: str, space: Space) -> Output:
    if means_differences(jac):
        jac = False
    elif not callable(jac):
        raise TypeError(f"The jac of {name} is {jac!r}; give a function, or leave it out.")
    return Output(checks.function(f"The fun of {name}", fun), space.layout, args, jac, name=name)


def _read_matrix(matrix: Any, name: str, size: int) -> np.ndarray:
    matrix = np.array(matrix.toarray() if sparse.issparse(matrix) else matrix, float, ndmin=2)
    if matrix.shape[1:] != (size,):
        raise ValueError(
            f"{name}.A has shape {matrix.shape}; give a column for each of the {size} coordinates."
        )
    if not np.isfinite(matrix).all():
        raise ValueError(f"{name}.A holds NaN or infinity; give finite numbers.")
    return matrix


def _read_sides(lower: Any, upper: Any, length: int, name: str) -> np.ndarray:
    sides = np.empty((2, length))
    for row, (label, side) in enumerate({"lb": lower, "ub": upper}.items()):
        try:
            sides[row] = np.asarray(side, dtype=float).ravel()
        except TypeError, ValueError:
            raise ValueError(
                f"{name}.{label} is {side!r}; give one number, or {length} as the function does."
            ) from None
        if np.isnan(sides[row]).any():
            raise ValueError(f"{name}.{label} is {side!r}; for an open side give -inf or inf.")
    lower, upper = sides
    for row in np.flatnonzero(np.greater(lower, upper) | (lower == np.inf) | (upper == -np.inf)):
        raise ValueError(
            f"{name} has lb = {lower[row]:g} and ub = {upper[row]:g} in row {row}, and no number "
            "lies between them."
        )
    return sides
