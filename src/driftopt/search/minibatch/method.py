"""Stochastic gradient Langevin dynamics, the paper's second algorithm, as a search method."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from driftopt.dynamics.schedule import Schedule, read_schedule
from driftopt.dynamics.stepper import Stepper
from driftopt.search.engines.minibatch import MinibatchEngine
from driftopt.search.minibatch.annealing import Annealer
from driftopt.search.minibatch.chain import Judge, Walker
from driftopt.search.minibatch.thermostat import Thermostat
from driftopt.search.pursuit import pursue
from driftopt.search.run import Chain, Run, Searcher


@dataclass(frozen=True)
class SGLD:
    """`w <- w - step_size * grad + sqrt(2 * step_size / beta) * noise`, on minibatches.

    With both settings given it takes the steps of `simulate`, gathers no evidence, and without a
    `target` runs to the end of its budget. Whatever is left out it chooses as it goes, in cycles
    that end with a descent on the full data. `SGLD()` is the default method where there is `data`.

    Attributes:
        step_size: A number, a function of the step's index, or an array whose last entry stays.
        beta: The inverse temperature, in the same forms.
    """

    step_size: Any = None
    beta: Any = None

    logarithms = False  # The settings are in the user's own units.

    def __post_init__(self) -> None:
        self._schedules()

    def search(self, run: Run) -> None:
        rule, judge = Thermostat(self.step_size is None, self.beta is None), Judge(run)
        stepper = Stepper(run.passes.oracle, rule, run.key, self._schedules())
        stepper.bookmark = run.bookmark

        def make(index: int, rng: np.random.Generator) -> Searcher:
            walker = Walker(run, judge, index, chooses_step=rule.chooses_step)
            if rule.chooses_step or rule.chooses_beta:
                return Annealer(run, walker, rng)
            return _Wanderer(run, walker, rng, index)

        if not run.has_begun:
            run.rank_starts()
            run.perform(judge.consider())  # `x0` may meet the target.
        pursue(run, make, stints=MinibatchEngine(stepper, run.passes))

    def _schedules(self) -> tuple[Schedule, Schedule]:
        step_size, beta = (1.0 if given is None else given for given in (self.step_size, self.beta))
        return read_schedule("step_size", step_size), read_schedule("beta", beta)


class _Wanderer:
    """Steps without end, from a new start after each divergence."""

    def __init__(self, run: Run, walker: Walker, rng: np.random.Generator, index: int) -> None:
        self._run, self._walker, self._rng = run, walker, rng
        walker.place(run.starts[index % len(run.starts)] if run.starts else run.space.draw(rng))

    def step(self) -> Chain[None]:
        if not (yield from self._walker.walk()):
            self._walker.place(self._run.space.draw(self._rng))
