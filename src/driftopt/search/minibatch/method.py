"""Stochastic gradient Langevin dynamics, the paper's second algorithm, as a search method."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from driftopt.dynamics.schedule import Schedule, read_schedule
from driftopt.dynamics.stepper import Stepper
from driftopt.search.engines.minibatch import MinibatchEngine
from driftopt.search.evidence import Evidence
from driftopt.search.minibatch.annealing import Annealer
from driftopt.search.minibatch.chain import Judge, Walker
from driftopt.search.minibatch.thermostat import Thermostat
from driftopt.search.run import Chain, Run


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
        passes, judge = run.objective.passes, Judge(run)
        assert passes is not None
        rule = Thermostat(self.step_size is None, self.beta is None)
        engine = MinibatchEngine(Stepper(passes.oracle, rule, run.key, self._schedules()), passes)
        evidence, starts = Evidence(run.minima.tol), iter(run.space.starts)
        chains = []
        for index, rng in enumerate(run.rng.spawn(run.chains)):
            walker = Walker(run, judge, index, chooses_step=rule.chooses_step)
            if rule.chooses_step or rule.chooses_beta:
                chains.append(Annealer(run, walker, judge, evidence, rng).search(starts))
            else:
                chains.append(_wander(run, walker, rng, index))
        run.perform(judge.consider())  # `x0` may meet the target.
        run.drive(chains, stints=engine)

    def _schedules(self) -> tuple[Schedule, Schedule]:
        step_size, beta = (1.0 if given is None else given for given in (self.step_size, self.beta))
        return read_schedule("step_size", step_size), read_schedule("beta", beta)


def _wander(run: Run, walker: Walker, rng: np.random.Generator, index: int) -> Chain[None]:
    """Steps without end, from a new start after each divergence."""
    starts = run.space.starts
    walker.place(starts[index % len(starts)] if len(starts) else run.space.draw(rng))
    while True:
        if not (yield from walker.walk()):
            walker.place(run.space.draw(rng))
