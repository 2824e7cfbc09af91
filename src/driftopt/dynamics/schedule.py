"""Reads a `step_size` or a `beta` that may change from step to step."""

import contextlib
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from driftopt import checks

#: Gives a setting for each of an array of steps, or if it never changes, a single number.
type Schedule = Callable[[np.ndarray], np.ndarray]


def read_schedule(name: str, setting: Any, steps: int | None = None) -> Schedule:
    """Check a number, a function of the step's index, or an array with one entry for each step.

    Beyond the last step, or the end of an array, it keeps its last value.
    """
    last = math.inf if steps is None else max(steps - 1, 0)
    if callable(setting):

        def tabulated(indices: np.ndarray) -> np.ndarray:
            indices = np.minimum(indices, last).astype(int)
            return _checked(name, _tabulate(setting, indices), indices)

        return tabulated
    table = np.asarray(setting)
    if table.ndim == 0:
        number = np.array(checks.positive(name, setting, infinite=name == "beta"))
        return lambda _: number
    if table.shape != (max(len(table), 1) if steps is None else steps,):
        each = "step" if steps is None else f"of {steps} steps"
        raise ValueError(f"{name} has shape {table.shape}; give one for each {each}.")
    if len(table):
        _checked(name, table, range(len(table)))
    return lambda indices: table.take(indices, mode="clip")


def _tabulate(schedule: Callable[[Any], Any], indices: np.ndarray) -> np.ndarray:
    # Whole arrays are quicker. A real bug in the schedule shows again below.
    with contextlib.suppress(Exception), np.errstate(all="ignore"):
        values = np.asarray(schedule(indices.astype(float)), float)
        if values.shape == indices.shape:  # A single number may be a reduction over all steps.
            return values
    return np.array([float(schedule(index)) for index in indices.tolist()])


def _checked(name: str, values: np.ndarray, indices: np.ndarray | range) -> np.ndarray:
    for extreme in (values.argmin(), values.argmax()):  # Either finds a NaN.
        # Schedules of step sizes often begin or end at 0.
        if name == "beta" or values.item(extreme) != 0:
            where = f"{name} at step {indices[extreme]}"
            checks.positive(where, values.item(extreme), infinite=name == "beta")
    return values
