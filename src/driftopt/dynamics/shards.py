"""Shares chains among the devices. Noise follows a chain's number, so it takes the same steps."""

import itertools
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import jax

from driftopt.objective.compiler import devices
from driftopt.objective.data import Source
from driftopt.objective.oracle import Oracle


def over_devices[T](oracle: Oracle, chains: int, work: Callable[[Oracle, slice], T]) -> list[T]:
    """`work` for each device's share of the chains, in order, each in a thread of its own."""
    present = devices()[:chains]
    if len(present) == 1 or not oracle.is_compiled or isinstance(oracle.data, Source):
        return [work(oracle, slice(0, chains))]
    edges = [chains * share // len(present) for share in range(len(present) + 1)]
    abandoned = threading.Event()

    def shard(number: int, span: tuple[int, int]) -> T:
        with jax.enable_x64(True):
            return work(oracle.shard(number, present[number], abandoned), slice(*span))

    with ThreadPoolExecutor(len(present)) as pool:
        try:
            return list(pool.map(shard, itertools.count(), itertools.pairwise(edges)))
        finally:
            abandoned.set()  # Ctrl-C reaches only this thread.
