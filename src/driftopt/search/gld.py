"""Gradient Langevin dynamics, the paper's algorithm, as a search method."""

import math
from collections.abc import Generator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np

from driftopt import checks
from driftopt.dynamics.noise import COUNTER_LIMIT
from driftopt.objective.ledger import Halt, Ledger
from driftopt.search import pilots, referee
from driftopt.search.descent import polish
from driftopt.search.legs.leg import Leg
from driftopt.search.legs.quench import RUNAWAY
from driftopt.search.minima import Bottom
from driftopt.search.pursuit import pursue
from driftopt.search.run import Chain, Run

# Steps between callbacks, on the compiled path and on the plain one.
_BLOCK = {True: 1000, False: 10}
# The share of the budget that is kept for a polish.
_POLISH_SHARE = 0.1
_CHOOSING = "GLD was still choosing its settings, by descents, and took no Langevin step."
_RESTARTED = (
    "A chain ran away, or met a value that is not finite, and began again. "
    "If it diverged, lower step_size or set max_drift."
)


@dataclass(frozen=True)
class GLD:
    """`w <- w - step_size * grad + sqrt(2 * step_size / beta) * noise`, keeping the best point.

    With both numbers given, and no bounds, it takes exactly the steps of `simulate`. It gathers no
    evidence, so without a `target` it runs to the end of its budget.

    Attributes:
        step_size: By default, half of one over the greatest curvature around the lowest minimum
            that a few pilot descents find. The chains then begin at the pilots' minima.
        beta: The inverse temperature. By default, the one at which the thermal energy is the
            spread of the pilots' minima. `result.method` reports both choices.
        boundary: What becomes of a step that leaves the bounds: "reflect" or "clip".
        max_drift: If given, tames the gradient: it moves no coordinate further than this in a step.
        polish: Whether to end with a descent from the best point.
    """

    step_size: float | None = None
    beta: float | None = None
    boundary: Literal["reflect", "clip"] = "reflect"
    max_drift: float | None = None
    polish: bool = False

    logarithms = False  # The settings are in the user's own units.

    def __post_init__(self) -> None:
        for name in ("step_size", "beta", "max_drift"):
            if getattr(self, name) is not None:
                checks.positive(name, getattr(self, name), infinite=name != "step_size")
        if self.boundary not in ("reflect", "clip"):
            raise ValueError(f'boundary is {self.boundary!r}; give "reflect" or "clip".')

    def search(self, run: Run) -> None:
        homes = []
        if not run.has_begun and (self.step_size is None or self.beta is None):
            run.remarks = [_CHOOSING]
            choice = run.perform(pilots.choose(run))
            run.remarks.remove(_CHOOSING)
            homes = choice.minima if self.step_size is None else []
            run.chosen = {
                "step_size": self.step_size or choice.step_size,
                "beta": self.beta or choice.beta,
            }
        settled, ledger = replace(self, **run.chosen), run.ledger
        nit, nfev = run.nit, ledger.nfev
        with _reserve(ledger, _POLISH_SHARE if self.polish else 0), suppress(Halt):
            try:
                pursue(run, partial(_Diffusion, run, settled, homes), quenches=False)
            finally:
                exhausted = ledger.remaining <= 0
                if not ledger.noisy:  # The chains stop in mid-block, before counting its steps.
                    run.nit = max(
                        run.nit, nit + (ledger.nfev - nfev) // run.objective.gradient_cost
                    )
        if self.polish and run.status is None and ledger.x is not None:
            best = Bottom(run.space.to_z(ledger.x), ledger.value)
            run.minima.add(run.perform(polish(run.objective, best)))
        if exhausted:  # It is max_evals that ended the run, even if the polish left some over.
            ledger.held_back += ledger.remaining


class _Diffusion:
    """Langevin steps without end. It begins, and begins again, at `homes` if there are any."""

    def __init__(
        self, run: Run, gld: GLD, homes: list[np.ndarray], index: int, rng: np.random.Generator
    ) -> None:
        self._run, self._rng, self._homes = run, rng, homes
        self._judged = math.inf if index == 0 else -math.inf  # One chain judges for all.
        space, starts = run.space, homes or run.starts
        self._leg = Leg(
            starts[index % len(starts)] if starts else space.draw(rng),
            metric=np.ones(space.dimension),
            anchor=space.middle,
            steps=_BLOCK[run.objective.compiled is not None],
            step_size=float(gld.step_size or 0),
            beta=float(gld.beta or 0),
            max_drift=float(gld.max_drift or math.inf),
            reflects=gld.boundary == "reflect",
            key_high=run.key[0],
            key_low=run.key[1],
            stream=index * space.dimension % COUNTER_LIMIT,
        )

    def step(self) -> Chain[None]:
        run, space, homes = self._run, self._run.space, self._homes
        lane = yield self._leg
        lowest, nominee = run.ledger.nominee
        if run.ledger.noisy and nominee is not None and lowest < self._judged:
            yield from referee.weigh(run.objective, space.to_z(nominee))
            self._judged = run.ledger.nominee[0]
        start = lane.point
        # Gradients are capped, so a chain can run away and yet never overflow.
        if not (lane.value < math.inf and (np.abs(start) < RUNAWAY * space.width).all()):
            start = homes[self._rng.integers(len(homes))] if homes else space.draw(self._rng)
            if _RESTARTED not in run.remarks:
                run.remarks.append(_RESTARTED)
        clock = (self._leg.clock + lane.ticks) % COUNTER_LIMIT
        self._leg = self._leg._replace(start=start, clock=clock)
        run.iterate(int(lane.ticks))


@contextmanager
def _reserve(ledger: Ledger, share: float) -> Generator[None]:
    """Keep a share of both budgets out of the block's reach."""
    evaluations, max_time = (
        min(math.ceil(share * min(ledger.max_evals, 1e6)), ledger.remaining),
        ledger.max_time,
    )
    ledger.held_back += evaluations
    ledger.max_time *= 1 - share
    try:
        yield
    finally:
        ledger.held_back -= evaluations
        ledger.max_time = max_time
