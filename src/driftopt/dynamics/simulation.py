"""Many steps of Langevin dynamics for many chains, with a record of their paths."""

from typing import Any

import jax
import numpy as np

from driftopt.dynamics.gradient_noise import GradientNoise
from driftopt.dynamics.langevin import langevin_step
from driftopt.dynamics.schedule import Schedule
from driftopt.dynamics.shards import over_devices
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
    ends, every = np.empty_like(starts), record_every or 1
    path = np.empty((steps // every + 1, *starts.shape), starts.dtype) if record_every else None

    def run(oracle: Oracle, chains: slice) -> None:
        stepper = Stepper(oracle, _step_and_record, key, schedules, gradient_noise)
        own, record, room = starts[chains], None, steps
        if path is not None:
            path[0, chains] = own
            rows = np.clip(_RECORDED_NUMBERS // own.size, 1, _RECORDS if oracle.is_compiled else 1)
            record = np.zeros((rows, own.size), own.dtype), np.uint32(min(every, steps))
            room = int(rows) * every
        w, record = place((own.flatten(), record), oracle.device)
        done = 0
        while done < steps:
            most = min(steps - done, room - done % every)
            w, record, count = stepper.advance(w, record, done, most, chains.start)
            if path is not None:
                first, last = done // every, (done + count) // every
                recorded = np.asarray(record[0])[: last - first]
                path[first + 1 : last + 1, chains] = recorded.reshape(-1, *own.shape)
                del recorded  # A buffer that NumPy still sees cannot be used again.
            done += count
        ends[chains] = np.asarray(w).reshape(own.shape)

    over_devices(oracle, len(starts), run)
    return ends, path


def _step_and_record(w: jax.Array, record: Any, step: Step) -> tuple[jax.Array, Any]:
    w = langevin_step(w, step.gradient, step.noise, step.step_size, step.beta)
    if record is not None:  # The last step to write a row is the one that the row is for.
        rows, every = record
        record = rows.at[step.clock // every - step.first // every].set(w), every
    return w, record
