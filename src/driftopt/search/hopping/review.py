"""Makes the lowest minima exact, and stops the search when the evidence suffices."""

import math
from dataclasses import replace

import numpy as np

from driftopt.search.descent import polish, probe_around
from driftopt.search.hopping import constants
from driftopt.search.minima import Bottom
from driftopt.search.result import Status
from driftopt.search.run import Chain, Run


def review(run: Run, rng: np.random.Generator, keep: int) -> Chain[None]:
    """Stop if there is no target, and enough runs agree."""
    ledger, outcomes = run.ledger, run.outcomes
    if ledger.target > -math.inf or not run.minima.each_found_twice(keep):
        return
    # Chains that began together may all end before any walk has begun with a sweep.
    together = len(run.searchers) > 1
    if (
        together
        and not outcomes.any_thorough
        and outcomes.runs < run.chains + constants.SWEEP_AFTER
    ):
        return
    flat = len(ledger.history) == len(run.minima.entries) == 1 and not ledger.noisy
    flat &= not any(entry.bottom.stiffness for entry in run.minima.entries)
    gradients = ledger.nfev / max(run.objective.gradient_cost, flat * constants.FLAT_COST)
    if outcomes.suffices(ledger.value, gradients) and outcomes.best is not None:
        # Runs that follow a wrong gradient, or stall at a kink, may agree on no minimum.
        yield probe_around(run.space, rng, outcomes.best.z)
        yield from polish_lowest(run, max(keep, constants.SHOWN))
        if outcomes.suffices(ledger.value, gradients):
            if run.objective.fits and len(run.space.starts) and not ledger.noisy:
                yield from _prefer_nearest(run)
            run.remarks += [str(outcomes)] + flat * ["No descent found any slope."]
            run.stop(Status.EVIDENCE)


def _prefer_nearest(run: Run) -> Chain[None]:
    """Swapped peaks, flipped signs and aliases fit equally well. The user meant the one by `x0`."""
    space, entry = run.space, run.minima.entries[0]
    best = entry.bottom
    z = min(
        [best.z, *entry.elsewhere], key=lambda z: np.abs((z - space.starts[0]) / space.width).sum()
    )
    if run.ledger.x is not None and run.minima.apart(z, space.to_z(run.ledger.x)):
        twin = yield from polish(run.objective, replace(best, z=z, value=math.inf))
        if twin.matches(best) and twin.value - run.ledger.value <= twin.uncertainty:
            run.ledger.restate(space.chart.to_x(twin.z), twin.value)


def polish_lowest(run: Run, count: int) -> Chain[None]:
    """Polish the lowest point seen, and the `count` lowest minima."""
    ledger = run.ledger
    if ledger.noisy or ledger.x is None:
        return
    lowest = Bottom(run.space.to_z(ledger.x), ledger.value)
    if not run.minima.entries or lowest.beats(run.minima.entries[0].bottom, run.minima.tol):
        run.minima.add(lowest)
    while rough := [e for e in run.minima.entries[:count] if not e.bottom.polished]:
        bottom = rough[0].bottom
        bottom.polished = True  # So that no other chain takes it up meanwhile.
        try:
            run.minima.refine(rough[0], (yield from polish(run.objective, bottom)))
        except GeneratorExit:  # The budget has ended, but a larger one may follow.
            bottom.polished = False
            raise
