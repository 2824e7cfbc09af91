"""Gradient Langevin dynamics, the paper's algorithm, as a search method."""

import math
import statistics
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from driftopt import checks
from driftopt.dynamics.noise import COUNTER_LIMIT
from driftopt.objective.ledger import Halt
from driftopt.search.descent import bottom_of, polish, quench_leg
from driftopt.search.legs.leg import Leg
from driftopt.search.minima import Bottom
from driftopt.search.run import Chain, Run

# Steps between callbacks, on the compiled path and on the plain one.
_BLOCK = {True: 1000, False: 10}
# The share of the budget that may go to choosing the settings, and to the polish.
_OVERHEAD = 0.1
_PILOTS = 6
# The step as a share of one over the curvature. The dynamics is unstable above 2.
_STEP_SHARE = 0.5


@dataclass(frozen=True)
class GLD:
    """`w <- w - step_size * grad + sqrt(2 * step_size / beta) * noise`, keeping the best point.

    With both numbers given, and no bounds, it takes exactly the steps of `simulate`. It gathers no
    evidence, so without a `target` it runs to the end of its budget.

    Attributes:
        step_size: By default, half of one over the greatest curvature that pilot descents meet.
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
        key, ledger = run.key, run.ledger
        settled = self
        if self.step_size is None or self.beta is None:
            run.method = settled = run.perform(self._choose(run))
        kept = math.ceil(_OVERHEAD * min(ledger.remaining, 1e6)) if self.polish else 0
        ledger.held_back += kept
        chains = [settled._chain(run, key, index) for index in range(run.chains)]
        try:
            run.drive(chains, quenches=False)
        except Halt:
            if not self.polish or run.status is not None or ledger.x is None:
                raise
            ledger.held_back -= kept
            best = Bottom(run.space.to_z(ledger.x), ledger.value)
            run.minima.add(run.perform(polish(run.objective, best)))
            ledger.held_back += ledger.remaining

    def _chain(self, run: Run, key: np.ndarray, index: int) -> Chain[None]:
        space, rng = run.space, run.rng.spawn(1)[0]
        starts = space.starts
        leg = Leg(
            starts[index % len(starts)] if len(starts) else space.draw(rng),
            metric=np.ones(space.dimension),
            steps=_BLOCK[run.objective.compiled is not None],
            step_size=self.step_size,
            beta=self.beta,
            max_drift=self.max_drift or math.inf,
            reflects=self.boundary == "reflect",
            key_high=key[0],
            key_low=key[1],
            stream=index * space.dimension % COUNTER_LIMIT,
        )
        while True:
            lane = yield leg
            start = lane.point
            if not lane.value < math.inf:
                start = space.draw(rng)
                run.remarks[:] = [
                    "A chain met a value that is not finite, and began again. "
                    "If it diverged, lower step_size or set max_drift."
                ]
            leg = leg._replace(start=start, clock=(leg.clock + lane.ticks) % COUNTER_LIMIT)
            run.iterate(int(lane.ticks))

    def _choose(self, run: Run) -> Chain["GLD"]:
        """Fill in what was left out, from a few descents."""
        objective, space = run.objective, run.space
        trials = max(
            3, min(1000, int(_OVERHEAD * run.ledger.remaining / _PILOTS / objective.gradient_cost))
        )
        # One length for all axes, because the dynamics has one step size.
        width = float(space.width.min())
        metric = np.full(space.dimension, width)
        pilots: list[Bottom] = []
        while len(pilots) < _PILOTS:
            leg = quench_leg(objective, space.draw(run.rng), metric=metric, trials=trials)
            pilot = bottom_of(leg, (yield leg))
            pilots += [pilot] if pilot.value < math.inf else []
        curvature = statistics.median(pilot.stiffness for pilot in pilots) / width**2 or 1.0
        # Where the pilots agree, the only scale left is the rise at a hundredth of the width.
        spread = max(statistics.stdev(p.value for p in pilots), curvature * (width / 100) ** 2 / 2)
        return replace(
            self,
            step_size=self.step_size or _STEP_SHARE / curvature,
            beta=self.beta or space.dimension / 2 / spread,
        )
