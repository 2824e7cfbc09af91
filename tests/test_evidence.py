"""What `result.evidence` counts, and that its bound holds."""

import jax.numpy as jnp
import numpy as np
import pytest

from driftopt import GLD, Evidence, minimize
from driftopt.search.evidence import Outcomes
from driftopt.search.minima import Bottom


def wells(x):
    return jnp.sum((x**2 - 1) ** 2 + 0.3 * x)


@pytest.mark.parametrize("chains", [1, 4])
def test_a_success_says_how_many_runs_agree(chains):
    result = minimize(wells, bounds=[(-3, 3)] * 3, chains=chains)
    evidence = result.evidence
    assert result.success
    assert 4 <= evidence.agreeing <= evidence.runs
    assert f"{evidence.agreeing} of {evidence.runs} independent runs" in result.message
    assert evidence.chance <= 1 / 4


def test_no_finished_run_is_no_evidence():
    assert minimize(wells, [1.0, 1.0], max_evals=20).evidence == Evidence(0, 0, 1.0)
    assert minimize(wells, [1.0, 1.0], method=GLD(), max_evals=500).evidence == Evidence(0, 0, 1.0)


@pytest.mark.parametrize("odds", [[0.2, 0.8], [0.05, 0.95], 4.0 ** np.arange(5), np.ones(5)])
def test_the_bound_holds_when_runs_go_on_until_they_agree(odds):
    rng, odds, trials = np.random.default_rng(0), np.divide(odds, np.sum(odds)), 1000
    chances = []
    for _ in range(trials):
        outcomes = Outcomes(0.0)
        while outcomes.agreeing < 4:
            outcomes.add(Bottom(np.zeros(1), int(np.searchsorted(odds.cumsum(), rng.random()))))
        chances.append(odds[: outcomes.best.value].sum())
    error = 3 * np.std(chances) / trials**0.5  # The third case attains the bound.
    assert np.mean(chances) - error <= outcomes.evidence_for(outcomes.best.value).chance
    assert outcomes.evidence_for(-1).agreeing == 0


def test_runs_that_looked_less_widely_do_not_tighten_the_bound():
    outcomes = Outcomes(0.0)
    for thorough in (False, False, True, True):
        outcomes.add(Bottom(np.zeros(1), 0.0, thorough=thorough))
    assert outcomes.evidence_for(0.0) == Evidence(runs=4, agreeing=4, chance=1 / 4)
