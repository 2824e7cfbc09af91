"""`diagnose`, against fresh runs of `minimize`, a grid of settings, and known barriers."""

import functools
import itertools
import math
import pickle

import jax.numpy as jnp
import numpy as np
import pytest

import driftopt
from driftopt import diagnose, theory

WELLS = driftopt.problems.get("tilted-well:1").fun
# The tilted well's trap and the pass out of it, and the mean time from the trap to 0.1 at beta 30.
TRAP, TRAP_VALUE, PASS_VALUE = 0.9601495555191055, 0.599574964772179, 1.31671048645957
BARRIER, COLD_MEAN_TIME = PASS_VALUE - TRAP_VALUE, 2671843776.68552


def valley(w):
    """The tilted well, bent so that a straight path climbs far above the pass."""
    return WELLS(w[0]) + 3 * jnp.sum((w[1:] - w[0] ** 2) ** 2)


def bowl(w):
    return jnp.sum(w**2) / 2


REGIONS = {"x0": {"x0": [TRAP, 1.0]}, "bounds": {"bounds": [(-2, 2), (-1, 3)]}}


@functools.cache
def of_valley(region):
    return diagnose(valley, **REGIONS[region], target=0.05, rng=0)


def words(found):
    return " ".join(str(found).split())


@pytest.mark.parametrize("region", REGIONS)
def test_minimize_behaves_as_the_advice_predicts(region):
    found, runs = of_valley(region), 120
    settings = REGIONS[region] | {"method": found.method, "target": found.target}
    steps = np.array([driftopt.minimize(valley, **settings, rng=i).nit - 1 for i in range(runs)])
    assert np.mean(steps <= found.steps.value) > 0.95 - 3 * math.sqrt(0.95 * 0.05 / runs)
    assert abs(steps.mean() - found.advice.mean_steps.value) < 4 * steps.std() / math.sqrt(runs)


@pytest.mark.filterwarnings("ignore:.*ended on NaN")
def test_no_setting_of_a_grid_is_much_faster():
    found = of_valley("x0")
    settings = {"target": found.target, "chains": 300, "max_steps": int(found.steps.value / 1.5)}
    for step_size, beta in itertools.product(0.05 / 2.0 ** np.arange(4), 2.0 ** np.arange(-3, 5)):
        hits = driftopt.hitting_times(
            valley, **REGIONS["x0"], **settings, step_size=step_size, beta=beta
        )
        assert hits.censored.mean() > 0.05


def test_the_barrier_is_that_of_the_pass_and_not_of_a_straight_path():
    found = diagnose(valley, np.ones(6), budget=10**6)
    assert found.barrier.kind == "upper bound"
    assert found.barrier.value == pytest.approx(BARRIER, rel=0.01)
    assert found.target == pytest.approx(TRAP_VALUE / 2)
    assert found.poincare.kind == "lower bound"


def test_a_beta_too_cold_to_run_is_extrapolated_and_says_so():
    found = diagnose(WELLS, [TRAP], target=0.1, beta=30, step_size=0.02, budget=4e8)
    assert found.method == driftopt.GLD(0.02, 30)
    assert found.steps.kind == "extrapolated"
    assert COLD_MEAN_TIME / 0.02 in found.advice.mean_steps
    assert math.log(20) * COLD_MEAN_TIME / 0.02 in found.steps
    assert found.steps.high / found.steps.low < 1000
    assert BARRIER in found.advice.activation
    assert "hotter runs" in words(found)


@pytest.mark.parametrize("beta", [0.001, 6])
def test_a_beta_within_reach_is_measured(beta):
    found = diagnose(WELLS, [TRAP], target=0.1, beta=beta)
    assert (found.method.beta, found.steps.kind) == (beta, "estimated")
    assert not found.advice.hits.censored.mean() > 0.05


def test_a_target_out_of_reach_gets_a_bound_and_the_default_method():
    found = diagnose(WELLS, [TRAP], target=1e-15, budget=10**5)
    assert found.trial_steps < 1.05e5
    assert (found.method, found.steps.kind) == (None, "lower bound")
    assert "No setting" in words(found)


def test_theorem_15_is_bounded_from_below_on_a_bowl():
    found = diagnose(bowl, [2.0], target=0.1)
    assert found.barrier.value == 0
    assert found.stable_step_size == pytest.approx(2)
    assert found.poincare.value == pytest.approx(1 / found.method.beta, rel=0.02)
    constants = theory.Constants(L=1, s=1, m=1, b=1, A=1, p=0)
    known = {"dimension": 1, "beta": 173.8, "poincare": 1 / 173.8, "mass": 0.5, "phi0": 1}
    full = theory.budget(constants, **known, start_norm=2).log10_steps
    assert full - 2 < found.guarantee.log10_steps < full
    assert found.log10_slack > 10
    assert "uncertified" in words(found)


def test_theorem_15_promises_nothing_for_a_quartic():
    found = of_valley("x0")
    assert found.assumptions.holder.refuted
    assert (found.guarantee, found.log10_slack) == (None, None)
    assert "Nothing. It needs Assumption 2" in words(found)


def test_units_and_offsets_change_nothing():
    usual = diagnose(WELLS, [TRAP], target=0.1)
    scaled = diagnose(lambda w: 1e12 * (WELLS(1e6 * w) + 1e3), [TRAP / 1e6], target=1e15 + 1e11)
    assert scaled.barrier.value == pytest.approx(1e12 * BARRIER, rel=1e-3)
    assert 1 / 1.5 < scaled.steps.value / usual.steps.value < 1.5


def test_a_plain_function_is_never_called_outside_its_bounds():
    def guarded(w):
        assert -2 <= w["a"] <= 2
        return (w["a"] ** 2 - 1) ** 2 + 0.3 * w["a"]

    found = diagnose(guarded, {"a": 1.0}, bounds=[(-2, 2)], budget=10_000)
    assert (found.compiled, found.assumptions) == (False, None)
    assert found.x["a"] == pytest.approx(-1.0355787, abs=1e-4)
    assert "plain Python" in words(found)


def test_a_seed_repeats_it_and_it_can_be_pickled():
    again = diagnose(valley, **REGIONS["x0"], target=0.05, rng=0)
    assert str(pickle.loads(pickle.dumps(again))) == str(of_valley("x0"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"target": -1, "bounds": [(0.9, 1)]}, "least value"),
        ({"target": 5}, "already within"),
        ({"target": math.nan}, "target is NaN"),
        ({"beta": 0}, "beta is 0"),
        ({"budget": 10}, "budget is 10"),
        ({"x0": None}, "nowhere to start"),
        ({"x0": [3.0], "step_size": 5}, "diverged"),
        ({"fun": lambda w: np.sum(w)}, "no minimum"),
        ({"fun": lambda w: 0.0}, "already within"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        diagnose(**{"fun": WELLS, "x0": [TRAP]} | change)


def test_a_minimizer_that_is_nearly_zero_sets_no_scale():
    found = diagnose(lambda w: jnp.sum(w**4), [3.0], budget=10**5, rng=0)
    assert found.poincare.kind == "solved"
    assert found.assumptions.holder.refuted
