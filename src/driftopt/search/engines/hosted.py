"""Runs legs from a Python loop: plain calls of the objective, then one compiled tick."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from driftopt.objective.compiler import Shuttle, compile_function, host, place
from driftopt.objective.differences import difference_gradient
from driftopt.objective.objective import Objective
from driftopt.search.legs.lanes import Lanes, column, each_lane, remember, tick
from driftopt.search.legs.memory import Memory

_THRESHOLD = column("threshold")
_ENDED = column("ended")
# A coordinate nearer to zero than this share of its natural length is differenced as if that far.
_LEAST_SIZE = 1e-2
# The longest difference step, in natural lengths.
_LONGEST_STEP = 0.05


class HostedEngine:
    """Asks for a gradient only at points that will be accepted."""

    def __init__(self, objective: Objective, count: int, *, quenches: bool) -> None:
        self._objective = objective
        space = objective.space
        # The extra columns: the value, and the gradient.
        self.lanes = Lanes(count, space.dimension, quenches=quenches, extra=1 + space.dimension)
        self._bounds = place(np.array([space.lower, space.upper]), host())
        arguments = self.lanes.table, self.lanes.memory, self._bounds
        self._tick = compile_function(
            "tick",
            self._tick_all,
            *arguments,
            device=host(),
            small=self.lanes.small,
            donate=(0, 1),
            # It splits each sum in two, and every call pays to set up the buffers of each.
            xla_disable_hlo_passes="tree_reduction_rewriter",
        )
        self._shuttle = Shuttle(self.lanes.table)

    def advance(self) -> None:
        """Tick until a leg ends."""
        lanes, plain, chart = self.lanes, self._objective.plain, self._objective.space.chart
        working = sorted(lanes.legs)
        rows = slice(None) if len(working) == len(lanes.table) else working
        states, evaluations = lanes.states, lanes.extra
        while True:
            points = chart.to_x(states[rows, : lanes.dimension])
            thresholds = states[rows, _THRESHOLD].tolist()
            values, gradients = plain.evaluate(points, thresholds)
            for i, lane in enumerate(working):
                evaluations[lane, 0] = values[i]
                if gradients[i] is not None:
                    evaluations[lane, 1:] = chart.pull_back(points[i], gradients[i])
                elif values[i] <= thresholds[i]:
                    evaluations[lane, 1:] = self._differences(lane, values[i])
            lanes.memory = self._shuttle.through(self._tick, lanes.memory, self._bounds)
            if any(states[rows, _ENDED].tolist()):
                return

    def _differences(self, lane: int, value: float) -> np.ndarray:
        objective, leg, state = self._objective, self.lanes.legs[lane], self.lanes.state(lane)
        # Each step balances the error of rounding, or of noise, against that of curvature.
        root = 1 / 3 if leg.central else 1 / 2
        size = np.maximum(np.abs(state.point), _LEAST_SIZE * leg.metric)
        step = np.minimum(size, leg.metric) * objective.granularity**root
        softness = min(state.softness, leg.softness)
        error = objective.noise + objective.epsilon * abs(value)
        if softness < math.inf:
            step = np.maximum(step, min(math.sqrt(error * softness), _LONGEST_STEP) * leg.metric)
        elif objective.noise:
            step = _LONGEST_STEP * leg.metric
        step = np.maximum(step, 16 * objective.granularity * size)
        return difference_gradient(
            objective.plain, objective.space, state.point, value, step, central=leg.central
        )

    def _tick_all(self, table: jax.Array, memory: Memory, bounds: jax.Array) -> Any:
        def one(row: jax.Array, memory: Memory, bounds: jax.Array) -> Any:
            leg, lane, evaluation = jnp.split(row, self.lanes.splits)
            return tick(leg, lane, memory, evaluation[0], evaluation[1:], *bounds)

        states, entries = self.lanes.fuse(each_lane(one, shared=1), host(), table, memory, bounds)
        return table.at[:, slice(*self.lanes.splits)].set(states), remember(memory, entries)
