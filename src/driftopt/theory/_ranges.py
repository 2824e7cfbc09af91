"""Checks that constants lie in the ranges for which the results are proved."""

import math
from typing import Any

import numpy as np

from driftopt import checks


def within(name: str, value: Any, low: float, high: float = math.inf) -> float:
    """Return `value` as a finite float from `low` to `high`, both included."""
    number = checks.real(name, value)
    if not low <= number <= high or math.isinf(number):
        allowed = f"from {low:g} to {high:g}" if high < math.inf else f"of {low:g} or more"
        raise ValueError(f"{name} is {value!r}; give a finite number {allowed}.")
    return number


def at_least(name: str, values: Any, low: float = 0.0) -> np.ndarray:
    """Return a number or an array as floats, none of them below `low`."""
    array = np.asarray(values)
    if array.dtype.kind not in "fiu":
        raise TypeError(f"{name} must be a number or an array of them, but it is {values!r}.")
    if not (array >= low).all():
        raise ValueError(f"{name} has the value {array.min():g}; it must be {low:g} or more.")
    return array.astype(float)


def probability(name: str, value: Any, *, certain: bool = False) -> float:
    """Return `value` as a float above 0 and below 1, or at most 1 if it may be `certain`."""
    number = checks.real(name, value)
    if not (0 < number < 1 or (certain and number == 1)):
        limit = "at most" if certain else "below"
        raise ValueError(f"{name} is {value!r}; give a probability above 0 and {limit} 1.")
    return number


def exp(log_value: float) -> float:
    """The exponential, which is infinite where `math.exp` would raise."""
    with np.errstate(over="ignore"):
        return float(np.exp(log_value))


def log(value: float) -> float:
    """The logarithm, which is minus infinity at 0."""
    return math.log(value) if value else -math.inf
