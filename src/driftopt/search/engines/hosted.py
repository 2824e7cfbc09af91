"""Runs legs from a Python loop: plain calls of the objective, then one compiled tick."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from driftopt.objective.compiler import Shuttle, compile_function, host
from driftopt.objective.differences import Differences, difference_gradient, take_differences
from driftopt.objective.objective import Objective
from driftopt.search.legs.lanes import Lanes, column, each_lane, remember, tick
from driftopt.search.legs.memory import Memory

_THRESHOLD = column("threshold")
_ENDED = column("ended")


class HostedEngine:
    """Asks for a gradient only at points that will be accepted."""

    def __init__(self, objective: Objective, count: int, *, quenches: bool) -> None:
        self._objective = objective
        space = objective.space
        # The extra columns: the gradient, the bounds, and the value.
        dimension = space.dimension
        self.lanes = Lanes(count, dimension, quenches=quenches, extra=3 * dimension + 1)
        self.lanes.extra[:, dimension:-1] = np.concatenate([space.lower, space.upper])
        self._gradients = list(self.lanes.extra[:, :dimension])
        self._tick = compile_function(
            "tick",
            self._tick_all,
            self.lanes.table,
            self.lanes.memory,
            device=host(),
            small=self.lanes.small,
            donate=(0, 1),
            # Every call sets up buffers for each reduction, and this pass doubles them.
            xla_disable_hlo_passes="tree_reduction_rewriter",
        )
        self._shuttle = Shuttle(self.lanes.table)

    def advance(self, *, briefly: bool) -> None:
        """Tick until a leg ends, or `briefly`, once, because other chains are waiting."""
        lanes, plain, chart = self.lanes, self._objective.plain, self._objective.space.chart
        working = sorted(lanes.legs)
        rows = slice(None) if len(working) == len(lanes.table) else working
        states = lanes.states
        all_points, all_thresholds = states[:, : lanes.dimension], states[:, _THRESHOLD]
        ended, told = states[:, _ENDED], lanes.extra[:, -1]
        while True:
            points, thresholds = chart.to_x(all_points[rows]), all_thresholds[rows].tolist()
            values, gradients = plain.evaluate(points, thresholds)
            wanted = {}
            for i, lane in enumerate(working):
                told[lane] = values[i]
                if gradients[i] is not None:
                    self._gradients[lane][:] = chart.pull_back(points[i], gradients[i])
                elif values[i] <= thresholds[i]:
                    wanted[lane] = self._differences(lane, values[i])
            if wanted:
                taken = take_differences(plain.values, self._objective.space, wanted)
                for lane, gradient in taken.items():
                    self._gradients[lane][:] = gradient
            lanes.memory = self._shuttle.through(self._tick, lanes.memory)
            if briefly or any(ended[rows].tolist()):
                return

    def _differences(self, lane: int, value: float) -> Differences:
        objective, leg, state = self._objective, self.lanes.legs[lane], self.lanes.state(lane)
        softness = min(state.softness, leg.softness)
        step = objective.difference_step(
            state.point, leg.metric, central=leg.central, value=value, softness=softness
        )
        return difference_gradient(objective.space, state.point, value, step, central=leg.central)

    def _tick_all(self, table: jax.Array, memory: Memory | None) -> Any:
        def one(row: jax.Array, memory: Memory | None) -> Any:
            leg, lane, extra = jnp.split(row, self.lanes.splits)
            return tick(leg, lane, memory, extra[-1], *jnp.split(extra[:-1], 3))

        states, entries = self.lanes.fuse(each_lane(one), host(), table, memory)
        return table.at[:, slice(*self.lanes.splits)].set(states), remember(memory, entries)
