"""Runs stints of minibatch steps, and enters their cost in the ledger."""

import math
from typing import Any, NamedTuple

import jax
import numpy as np

from driftopt.dynamics.noise import COUNTER_LIMIT
from driftopt.dynamics.stepper import Stepper
from driftopt.objective.ledger import Halt
from driftopt.objective.passes import Passes


class Stint(NamedTuple):
    """Steps for one chain to take. The reply is the same record, for the steps that it took."""

    x: np.ndarray  # In the user's coordinates, and the dtype of `x0`.
    carry: Any
    steps: int
    clock: int
    chain: int


class MinibatchEngine:
    def __init__(self, stepper: Stepper, passes: Passes) -> None:
        self._stepper, self._passes = stepper, passes

    def perform(self, stint: Stint) -> Stint:
        """Take the steps, or as many as the budgets allow. Raises `Halt` if that is none."""
        stepper, ledger, oracle = self._stepper, self._passes.ledger, self._passes.oracle
        w, carry, done = stint.x, stint.carry, 0
        while done < stint.steps:
            try:
                ledger.require(oracle.gradient_cost)
            except Halt:
                if done:
                    break
                raise
            most = min(stint.steps - done, ledger.remaining // oracle.gradient_cost)
            if ledger.max_time < math.inf:
                most = max(1, min(most, int((ledger.max_time - ledger.seconds) / stepper.pace)))
            calls, rows, clock = oracle.calls, stepper.rows, (stint.clock + done) % COUNTER_LIMIT
            w, carry, count = stepper.advance(w, carry, clock, most, stint.chain)
            done += count
            ledger.nfev += oracle.calls - calls or count
            ledger.njev += count * oracle.has_gradient
            ledger.rows += stepper.rows - rows
            if ledger.max_time < math.inf:
                self._keep_time_to_judge()
        x, carry = jax.tree.map(np.array, (w, carry))  # The next call would use up the device's.
        return stint._replace(x=x, carry=carry, steps=done, clock=stint.clock + done)

    def _keep_time_to_judge(self) -> None:
        passes = self._passes
        # For the last point and `x0`. A value costs less than half of a step.
        seconds = passes.cost * self._stepper.pace / passes.oracle.gradient_cost
        passes.ledger.reserve(passes.ledger.held_back, seconds)
