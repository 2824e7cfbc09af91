"""Legs side by side in lanes. One tick is one evaluation in each, so no lane waits for another."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from driftopt.objective.compiler import SMALL, as_one_kernel
from driftopt.search.legs.burst import burst
from driftopt.search.legs.leg import Lane, Leg, pack, packed_size, unpack
from driftopt.search.legs.memory import Entry, Memory
from driftopt.search.legs.quench import quench

# Gradients are capped where their squares still fit in a float.
_STEEPEST = 1e150


class Lanes:
    """The lanes as the host sees them: which have legs, and all their numbers in one table.

    Either all legs are quenches, or all are bursts.
    A row is a packed leg, then a packed lane, then `extra` numbers that are the engine's own.
    """

    def __init__(self, count: int, dimension: int, *, quenches: bool, extra: int) -> None:
        self.dimension = dimension
        self.small = count == 1 and dimension <= SMALL
        self.memory = Memory.blank(count, dimension) if quenches else None
        self.legs: dict[int, Leg] = {}
        self.splits = np.cumsum([packed_size(Leg, dimension), packed_size(Lane, dimension)])
        self.table = np.zeros((count, self.splits[-1] + extra))
        self._packed_legs, self.states, self.extra = np.split(self.table, self.splits, axis=1)
        self._blank = pack(Lane(*np.zeros((3, dimension))))

    def begin(self, lane: int, leg: Leg) -> None:
        self.legs[lane] = leg
        self._packed_legs[lane] = pack(leg)
        state, dimension = self.states[lane], self.dimension
        state[:] = self._blank
        state[:dimension] = state[dimension : 2 * dimension] = leg.start

    def state(self, lane: int) -> Lane:
        return unpack(Lane, self.states[lane].copy(), self.dimension)

    def collect(self) -> dict[int, Lane]:
        """Free the lanes whose legs have ended, and return their reports."""
        ended = self.states[:, column("ended")].tolist()
        reports = {lane: self.state(lane) for lane in sorted(self.legs) if ended[lane]}
        for lane in reports:
            del self.legs[lane]
        return reports

    def fuse(self, function: Callable[..., Any], device: Any, *arguments: Any) -> Any:
        """Call `function` inside compiled code, as one kernel if it is small enough to gain."""
        worth_it = self.small and device.platform == "cpu"
        return as_one_kernel(function, *arguments) if worth_it else function(*arguments)


def column(name: str) -> int:
    """Where a packed lane has one of its scalars."""
    return Lane._fields.index(name) - len(Lane._fields)


def remember(memory: Memory | None, entries: Entry | None) -> Memory | None:
    """The memories of all lanes after a tick."""
    return None if memory is None else each_lane(Memory.store)(memory, entries)


def each_lane(function: Callable[..., Any], *, shared: int = 0) -> Callable[..., Any]:
    """`vmap` over all but the last `shared` arguments. A lone lane is faster without."""

    def mapped(*arguments: Any) -> Any:
        own, common = arguments[: len(arguments) - shared], arguments[len(arguments) - shared :]
        if len(jax.tree.leaves(own)[0]) > 1:
            return jax.vmap(lambda *own: function(*own, *common))(*own)
        result = function(*jax.tree.map(lambda leaf: leaf[0], own), *common)
        return jax.tree.map(lambda leaf: leaf[None], result)

    return mapped


def tick(
    packed_leg: jax.Array,
    packed_lane: jax.Array,
    memory: Memory | None,
    value: jax.Array,
    gradient: jax.Array,
    lower: jax.Array,
    upper: jax.Array,
) -> tuple[jax.Array, Entry | None]:
    """Take in the evaluation of the lane's point. Give its next state, and what to `remember`."""
    leg, lane = unpack(Leg, packed_leg, len(gradient)), unpack(Lane, packed_lane, len(gradient))
    slope = jnp.where(jnp.isnan(gradient), 0, gradient * leg.metric).clip(-_STEEPEST, _STEEPEST)
    if memory is None:
        lane, entry = burst(leg, lane, value, slope, lower, upper), None
    else:
        stretch = jnp.where(leg.spring > 0, (lane.point - leg.anchor) / leg.metric, 0)
        value, slope = value + leg.spring / 2 * stretch @ stretch, slope + leg.spring * stretch
        lane, entry = quench(leg, lane, memory, value, slope, lower, upper)
    ticks = lane.ticks + 1
    return pack(lane._replace(ticks=ticks, ended=lane.ended | (ticks >= leg.steps)), jnp), entry
