"""Runs a method's chains until the search halts: side by side, or as islands."""

from collections.abc import Callable

import numpy as np

from driftopt.search import islands
from driftopt.search.engines.minibatch import MinibatchEngine
from driftopt.search.run import Chain, Run, Searcher


def pursue(
    run: Run,
    make: Callable[[int, np.random.Generator], Searcher],
    *,
    review: Callable[[], Chain[None]] | None = None,
    quenches: bool = True,
    stints: MinibatchEngine | None = None,
) -> None:
    """Raises `Halt` in the end. Only a run that was not resumed needs `make`.

    Islands cannot tell when to stop, so `review` weighs their evidence after each round.
    """
    if not run.has_begun:
        run.searchers = [make(index, rng) for index, rng in enumerate(run.rng.spawn(run.chains))]
        if run.objective.compiled and run.chains > 1:
            islands.settle(run)
    if run.islands:
        islands.explore(run, review, quenches=quenches)
    while True:
        run.lap(quenches=quenches, stints=stints)
        run.on_rest()
