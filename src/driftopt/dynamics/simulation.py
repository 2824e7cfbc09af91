"""Many steps of Langevin dynamics for many chains, with a record of their paths."""

from typing import Any

import jax
import numpy as np

from driftopt.dynamics.gradient_noise import GradientNoise
from driftopt.dynamics.langevin import langevin_step
from driftopt.dynamics.schedule import Schedule
from driftopt.dynamics.stepper import Step, Stepper
from driftopt.objective.compiler import place
from driftopt.objective.oracle import Oracle

# One compiled call records at most this many steps and numbers.
_RECORDS = 4096
_RECORDED_NUMBERS = 2**20


def run_dynamics(
    oracle: Oracle,
    starts: np.ndarray,
    key: np.ndarray,
    schedules: tuple[Schedule, Schedule],
    gradient_noise: GradientNoise | None,
    steps: int,
    record_every: int | None,
) -> tuple[np.ndarray, np.ndarray | None]:
    """The last position of the chain in each row of `starts`, and the path if it is recorded."""
    stepper = Stepper(oracle, _step_and_record, key, schedules, gradient_noise)
    path, record, every, room = None, None, record_every or 1, steps
    if record_every:
        path = np.empty((steps // every + 1, *starts.shape), starts.dtype)
        path[0] = starts
        rows = np.clip(_RECORDED_NUMBERS // starts.size, 1, _RECORDS if oracle.is_compiled else 1)
        record = np.zeros((rows, starts.size), starts.dtype), np.uint32(min(every, steps))
        room = int(rows) * every
    w, record = place((starts.flatten(), record), oracle.device)
    done = 0
    while done < steps:
        most = min(steps - done, room - done % every)
        w, record, count = stepper.advance(w, record, done, most)
        if path is not None:
            first, last = done // every, (done + count) // every
            recorded = np.asarray(record[0])[: last - first]
            path[first + 1 : last + 1] = recorded.reshape(-1, *starts.shape)
            del recorded  # A buffer that NumPy still sees cannot be used again.
        done += count
    return np.array(w).reshape(starts.shape), path


def _step_and_record(w: jax.Array, record: Any, step: Step) -> tuple[jax.Array, Any]:
    w = langevin_step(w, step.gradient, step.noise, step.step_size, step.beta)
    if record is not None:  # The last step to write a row is the one that the row is for.
        rows, every = record
        record = rows.at[step.clock // every - step.first // every].set(w), every
    return w, record
