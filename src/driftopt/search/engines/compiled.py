"""Runs legs in one XLA loop, with the objective and its gradient compiled into it."""

import math
import time
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from driftopt.objective.compiler import compile_function
from driftopt.objective.objective import Objective
from driftopt.objective.program import Program
from driftopt.objective.sines import computed_once
from driftopt.objective.space import Chart
from driftopt.search.legs.lanes import Lanes, column, each_lane, remember, tick
from driftopt.search.legs.memory import Memory

# A lane's extra numbers: its orders for a slice, then its tally, then the slice's best point.
_ALLOWED, _TARGET, _TICKS, _NONFINITE, _BEST_TICK, _BEST_VALUE, _BEST_POINT = range(7)


class CompiledEngine:
    """Advances in slices that are short enough for Ctrl-C and `max_time`."""

    def __init__(self, objective: Objective, count: int, *, quenches: bool) -> None:
        assert objective.compiled is not None
        self._ledger, self._chart = objective.ledger, objective.space.chart
        self._compiled = compiled = objective.compiled
        dimension = objective.space.dimension
        self.lanes = Lanes(count, dimension, quenches=quenches, extra=_BEST_POINT + dimension)
        self._operands = compiled.chart, compiled.gradient.constants
        arguments = self.lanes.table, self.lanes.memory, *self._operands
        self._slice = compile_function(
            ("legs", compiled.key),
            self._loop,
            *arguments,
            device=compiled.device,
            small=self.lanes.small,
            donate=(1,),
        )

    def advance(self, *, briefly: bool) -> None:
        """Tick until a leg ends or the slice is over, which is always brief enough."""
        ledger, lanes = self._ledger, self.lanes
        count = ledger.grant(len(lanes.legs))
        rows = slice(None) if count == len(lanes.table) else sorted(lanes.legs)[:count]
        # The history gains a point at each power of two, wherever the clock cuts the slices.
        milestone = 1 << ledger.nfev.bit_length()
        due = min(ledger.remaining // count, math.ceil((milestone - ledger.nfev) / count))
        allowed = min(due, max(1, self._compiled.affordable() // count))
        lanes.extra[:, _ALLOWED] = 0
        lanes.extra[rows, :_BEST_POINT] = allowed, ledger.target, 0, 0, 0, math.inf

        began = time.perf_counter()
        output, lanes.memory = self._slice(lanes.table, lanes.memory, *self._operands)
        lanes.table[rows, lanes.splits[0] :] = np.asarray(output)[rows]
        tallies = lanes.extra[rows]
        best = tallies[tallies[:, _BEST_VALUE].argmin()]
        spent = int(best[_TICKS]) * count
        self._compiled.took(time.perf_counter() - began, spent)

        if best[_BEST_VALUE] < ledger.value:
            x = self._chart.to_x(best[_BEST_POINT:].copy())
            ledger.improve(x, float(best[_BEST_VALUE]), ledger.nfev + int(best[_BEST_TICK]) * count)
        ledger.nfev += spent
        ledger.njev += spent
        ledger.nonfinite += int(sum(tallies[:, _NONFINITE].tolist()))
        if ledger.nfev >= milestone:
            ledger.chronicle()

    def _loop(
        self, table: jax.Array, memory: Memory | None, chart: Chart, constants: list[Any]
    ) -> Any:
        lanes = self.lanes
        legs, rows = jnp.split(table, lanes.splits[:1], axis=1)
        program = Program(computed_once(self._compiled.gradient.jaxpr), constants)

        def evaluate(row: jax.Array, chart: Chart) -> Any:
            x = chart.to_x(row[: lanes.dimension], jnp)
            value, gradient = (part.astype(float) for part in program(constants, x))
            return value, chart.pull_back(x, gradient, jnp)

        def evaluate_all(rows: jax.Array) -> Any:
            if len(rows) == 1:
                return each_lane(evaluate, shared=1)(rows, chart)
            # One by one, so that a lane with no orders makes no call that nobody counts.
            idle = jnp.array(jnp.inf), jnp.zeros(lanes.dimension)
            allowed = _ALLOWED - lanes.extra.shape[1]
            return jax.lax.map(
                lambda row: jax.lax.cond(
                    row[allowed] > 0, lambda: evaluate(row, chart), lambda: idle
                ),
                rows,
            )

        def tell(*arguments: Any) -> Any:
            rows, entries, over = each_lane(self._tell, shared=2)(*arguments)
            return rows, entries, ~over.any()

        def step(state: Any) -> Any:
            rows, memory, _ = state
            arguments = legs, rows, memory, *evaluate_all(rows), chart.lower, chart.upper
            rows, entries, going = lanes.fuse(tell, self._compiled.device, *arguments)
            return rows, remember(memory, entries), going

        return jax.lax.while_loop(lambda state: state[2], step, (rows, memory, True))[:2]

    def _tell(
        self,
        leg: jax.Array,
        row: jax.Array,
        memory: Memory | None,
        value: jax.Array,
        *others: jax.Array,
    ) -> Any:
        """Tick one lane and keep its tally. Also say whether it ends the slice."""
        lane, extra = jnp.split(row, np.diff(self.lanes.splits))
        point, ticks = lane[: self.lanes.dimension], extra[_TICKS] + 1
        lane, entry = tick(leg, lane, memory, value, *others)
        counts = jnp.array([ticks, extra[_NONFINITE] + ~(value < jnp.inf)])
        best = jnp.concatenate([jnp.array([ticks, value]), point])
        best = jnp.where(value < extra[_BEST_VALUE], best, extra[_BEST_TICK:])
        over = (ticks >= extra[_ALLOWED]) | (value <= extra[_TARGET]) | (lane[column("ended")] > 0)
        row = jnp.concatenate([lane, extra[:_TICKS], counts, best])
        return row, entry, over & (extra[_ALLOWED] > 0)
