"""`hitting_times`, against recorded paths, closed forms and solved values of the diffusion."""

import functools
import math

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import driftopt
from driftopt import HittingTimes, hitting_times, simulate
from driftopt.analysis.hitting import race

TILTED = driftopt.problems.get("tilted-well:1").fun
ROWS = np.random.default_rng(0).normal(size=(40, 2))


def bowl(w, xp=jnp):
    return xp.sum(w**2) / 2


def vee(w):
    return jnp.abs(w)


def spread(w, rows, xp=jnp):
    return xp.mean(xp.sum((w - rows) ** 2, axis=1)) / 2


def read_off(values, target):
    """From the values along a path, the step of each chain's hit, and whether it had none."""
    inside = values <= target
    return np.where(inside.any(axis=0), inside.argmax(axis=0), len(values) - 1), ~inside.any(axis=0)


def from_times(times, horizon=1e9):
    censored = times > horizon
    steps = np.ceil(np.minimum(times, horizon) * 1000).astype(int)
    times = np.where(censored, math.inf, times)
    return HittingTimes(steps, censored, np.zeros_like(censored), times, horizon)


# The dynamics


@pytest.mark.parametrize(
    "change",
    [
        {},
        {"grad_noise": 2.0},
        {"x0": np.float32([2, -1])},
        {"x0": None, "starts": [[2.0, -1.0], [0.0, 0.1], [3.0, 3.0]]},
        {"step_size": lambda t: 0.2 / (1 + t) ** 0.5, "beta": np.linspace(1, 9, 40)},
    ],
    ids=["plain", "grad_noise", "float32", "starts", "schedules"],
)
def test_steps_are_those_of_simulates_path(xp, change):
    fun = functools.partial(bowl, xp=xp)
    settings = {"x0": [2.0, -1.0], "step_size": 0.05, "beta": 4, "chains": 12, "rng": 1} | change
    hits = hitting_times(fun, **settings, target=0.08, max_steps=40)
    path = simulate(fun, **settings, steps=40, record_every=1).path
    steps, censored = read_off((path**2).sum(axis=2) / 2, 0.08)
    assert 0 < censored.sum() < 12
    np.testing.assert_array_equal(hits.steps, steps)
    np.testing.assert_array_equal(hits.censored, censored)


def test_chains_keep_their_noise_when_they_are_packed_into_narrower_tiles(monkeypatch):
    monkeypatch.setattr(race, "_COMPILE_WORK", 2**16)
    settings = {"step_size": 0.03, "beta": 3, "chains": 700, "rng": 2}
    hits = hitting_times(TILTED, [0.96], **settings, target=0.1, max_steps=2000)
    path = simulate(TILTED, [0.96], **settings, steps=2000, record_every=1).path[..., 0]
    steps, _ = read_off((path**2 - 1) ** 2 + 0.3 * path + 0.30542848374391596, 0.1)
    np.testing.assert_array_equal(hits.steps, steps)


def test_bounds_reflect_as_in_minimize():
    where = {"x0": [0.9, 0.9], "bounds": [(0, 1), (-1, 1)], "target": 0.001}
    for seed in range(3):
        hits = hitting_times(
            bowl, **where, step_size=0.1, beta=1, chains=1, max_steps=9999, rng=seed
        )
        result = driftopt.minimize(bowl, **where, method=driftopt.GLD(0.1, 1), rng=seed)
        assert hits.steps[0] + 1 == result.nit


def test_a_pytree_is_a_vector():
    settings = {"target": 0.1, "step_size": 0.1, "beta": 5, "chains": 9, "max_steps": 99, "rng": 0}
    tree = hitting_times(lambda p: bowl(p["a"]) + bowl(p["b"]), {"a": 1.0, "b": [2.0]}, **settings)
    np.testing.assert_array_equal(tree.steps, hitting_times(bowl, [1.0, 2.0], **settings).steps)


def test_chains_that_have_hit_cost_no_more_calls():
    calls = []

    def counted(w):
        calls.append(w)
        return float(w**2 / 2), w

    settings = {"target": 0.01, "step_size": 0.1, "beta": 1, "chains": 30, "max_steps": 10**6}
    hits = hitting_times(counted, 2.0, jac=True, **settings)
    assert 0 <= len(calls) - (hits.steps + 1).sum() <= 3


def test_new_settings_need_no_compiling(compilations):
    hitting_times(bowl, 2.0, target=0.1, step_size=0.1, beta=5, max_steps=500)
    compilations.clear()
    hitting_times(bowl, 3.0, target=0.2, step_size=0.2, beta=6, max_steps=900)
    assert compilations == []


def test_times_follow_a_schedule_of_step_sizes():
    sizes = np.linspace(0.3, 0.1, 50)
    hits = hitting_times(bowl, 2.0, target=0.1, step_size=sizes, beta=5, max_steps=50)
    np.testing.assert_allclose(hits.times, sizes.cumsum()[hits.steps - 1])
    assert hits.horizon == pytest.approx(sizes.sum())
    with pytest.raises(ValueError, match="schedule"):
        _ = hits.tail_rate


# Minibatches


@pytest.mark.parametrize("data", [{"data": ROWS, "batch_size": 1}, {"data": ROWS[:, None]}])
def test_with_data_the_target_is_judged_on_the_full_loss(xp, data):
    """Single rows often have a loss below this target, and the whole never has."""
    if "batch_size" not in data:
        data = {"data": [(rows,) for rows in data["data"]]}
    loss = lambda w, rows: spread(w, rows[0] if type(rows) is tuple else rows, xp)
    least = spread(ROWS.mean(axis=0), ROWS, np)
    settings = {"step_size": 0.2, "beta": 20, "chains": 3, "max_steps": 80} | data
    assert hitting_times(loss, [1.0, 1.0], target=least - 0.01, **settings).censored.all()
    assert not hitting_times(loss, [1.0, 1.0], target=least + 0.1, **settings).censored.any()


def test_minibatch_times_have_the_law_of_simulates():
    settings = {"step_size": 0.1, "beta": 50, "chains": 1500, "data": ROWS, "batch_size": 2}
    target = spread(ROWS.mean(axis=0), ROWS, np) + 0.01
    hits = hitting_times(spread, [2.0, 2.0], **settings, target=target, max_steps=120)
    path = simulate(spread, [2.0, 2.0], **settings, steps=120, record_every=1).path
    steps, _ = read_off(((path - ROWS.mean(axis=0)) ** 2).sum(axis=2) / 2, 0.01)
    assert stats.ks_2samp(hits.steps, steps, method="asymp").pvalue > 0.001


def test_a_source_without_end_is_refused():
    endless = (np.ones((5000, 2)) for _ in iter(int, 1))
    with pytest.raises(ValueError, match="no full loss"):
        hitting_times(spread, [0.0, 0.0], target=0, step_size=1, beta=1, max_steps=9, data=endless)


# The diffusion's values, solved to ten digits: the mean, the critical rate, and E exp(rate * tau).

SOLVED = {
    "ou, beta 10": (
        (bowl, 2.0, 10, 0.1, 0.002),
        (1.34444998527109, 2.53719553080394),
        {0.0105338: 1.01427641261179, 0.5: 2.02515967715244, 2.0: None},
    ),
    "ou, beta 1": (
        (bowl, 3.0, 1, 0.5, 0.002),
        (0.880444819972425, 2.0),
        {0.0853362: 1.07921088011185, 0.5: 1.62205729749565, 1.6: None},
    ),
    "radial, d 10": (
        (bowl, 3 * np.eye(10)[0], 20, 0.5, 0.002),
        (1.31031416338233, 4.90414578947659),
        {0.00606717: 1.00798315941361, 0.5: 1.9470016041538, 3.9: None},
    ),
    "abs": ((vee, 2.0, 5, 0.2, 0.002), (1.8, 1.25), {0.1: 1.2017173143186, 1.0: None}),
    "tilted, beta 4": (
        (TILTED, 0.9601495555191055, 4, 0.1, 0.005),
        (24.5287398891738, 0.0422922299431605),
        {0.006411: 1.18537298299971, 0.034: None},
    ),
    "tilted, beta 10": (
        (TILTED, 0.9601495555191055, 10, 0.1, 0.02),
        (1639.62656952423, 0.000610371728301281),
        {0.0001275: 1.26425170205184, 0.00049: None},
    ),
}
RUNS = 10


@functools.cache
def independent_runs(name):
    fun, x0, beta, target, step_size = SOLVED[name][0]
    chains = 60 if name == "tilted, beta 10" else 300
    settings = {"target": target, "beta": beta, "step_size": step_size, "max_steps": 10**7}
    hits = hitting_times(fun, x0, **settings, chains=RUNS * chains, continuous=True, rng=0)
    return [from_times(times) for times in hits.times.reshape(RUNS, -1)]


def assert_covered(truth, estimates):
    """Right 95% intervals miss in more than three runs of ten once in a thousand times."""
    assert sum(truth not in estimate for estimate in estimates) <= 3


@pytest.mark.parametrize("name", SOLVED)
def test_intervals_hold_the_diffusions_values(name):
    _, (mean, critical), moments = SOLVED[name]
    runs = independent_runs(name)
    assert_covered(mean, [run.mean_time for run in runs])
    assert_covered(critical, [run.tail_rate for run in runs])
    for rate, moment in moments.items():
        if moment:
            assert_covered(moment, [run.exponential_moment(rate) for run in runs])
        else:  # It is finite, but has no variance.
            with pytest.raises(ValueError, match="critical rate"):
                from_times(np.concatenate([run.times for run in runs])).exponential_moment(rate)


def test_the_correction_removes_the_error_of_checking_only_at_steps():
    settings = {"target": 0.2, "step_size": 0.01, "beta": 5, "chains": 200_000, "max_steps": 10**5}
    hits = hitting_times(vee, 2.0, **settings, continuous=True)
    error = hits.mean_time.high - hits.mean_time.value
    assert abs(hits.mean_time.value - 1.8) < 2 * error
    assert hits.steps.mean() * 0.01 > 1.8 + 8 * error


def test_a_correction_that_is_not_small_is_refused():
    with pytest.raises(ValueError, match="too coarse"):
        hitting_times(bowl, 2.0, target=-0.01, step_size=0.5, beta=1, max_steps=99, continuous=True)


# The statistics


@pytest.mark.parametrize("chains", [30, 300])
@pytest.mark.parametrize("horizon", [1e9, 2.0])
def test_intervals_cover_95_times_in_100(chains, horizon):
    samples = np.random.default_rng(0).exponential(size=(1000, chains))
    runs = [from_times(times, horizon) for times in samples]
    shares = [
        np.mean([1 in run.mean_time for run in runs]),
        np.mean([math.log(2) in run.quantile(0.5) for run in runs]),
        np.mean([math.log(20) in run.quantile(0.95) for run in runs]),
    ]
    if chains > 30:
        shares.append(np.mean([1 in run.tail_rate for run in runs]))
        shares.append(np.mean([1.25 in run.exponential_moment(0.2) for run in runs]))
    assert min(shares) > 0.95 - 3 * math.sqrt(0.95 * 0.05 / 1000)


def test_intervals_are_no_wider_than_they_need_be():
    mean = from_times(np.random.default_rng(0).exponential(size=10_000)).mean_time
    assert mean.high - mean.low == pytest.approx(2 * 1.96 / 100, rel=0.05)


def test_survival_and_quantiles_are_those_of_the_sample():
    hits = from_times(np.array([1.0, 2.0, 3.0, 9.0]), horizon=4)
    np.testing.assert_array_equal(hits.survival([0, 1, 2.5, 4, 5]), [1, 0.75, 0.5, 0.25, np.nan])
    assert (hits.quantile(0.5).value, hits.steps_for(0.75).value) == (2, 3000)
    assert hits.quantile(0.9).kind == "lower bound"


def test_a_barrier_that_no_chain_crosses_gives_only_bounds():
    hits = hitting_times(TILTED, 0.96, target=0.1, step_size=0.01, beta=30, max_steps=1000)
    assert hits.censored.all()
    assert str(hits.mean_time) == "at least 10"
    assert 2671843776.68552 in hits.mean_time
    assert hits.exponential_moment(9.218e-11).kind == hits.steps_for(0.95).kind == "lower bound"
    assert 1.32677122773835 in hits.exponential_moment(9.218e-11)
    with pytest.raises(ValueError, match="only a bound"):
        float(hits.mean_time)
    with pytest.raises(ValueError, match="Only 0 of 1,000"):
        _ = hits.tail_rate


def test_a_trap_that_holds_a_few_chains_gives_no_tail_rate():
    hits = hitting_times(TILTED, 0.0, target=0.1, step_size=0.01, beta=30, max_steps=3000)
    assert 0.05 < hits.censored.mean() < 0.4
    with pytest.raises(ValueError, match="trap"):
        _ = hits.tail_rate


def test_diverged_chains_never_hit(xp):
    quartic = lambda w: xp.sum(w**4)
    with np.errstate(all="ignore"), pytest.warns(RuntimeWarning, match="5 of 5 chains"):
        hits = hitting_times(quartic, 9.0, target=1, step_size=1, beta=1, chains=5, max_steps=10**9)
    assert hits.diverged.all()
    assert hits.censored.all()
    assert hits.mean_time.kind == "lower bound"
    with pytest.raises(ValueError, match="diverged"):
        _ = hits.tail_rate


def test_a_start_in_the_target_takes_no_time():
    hits = hitting_times(bowl, 0.0, target=0, step_size=0.1, beta=1, max_steps=9)
    assert (float(hits.mean_time), float(hits.exponential_moment(1e9))) == (0, 1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"target": math.nan}, "target is NaN"),
        ({"target": -math.inf}, "target is -inf"),
        ({"max_steps": 0}, "max_steps is 0"),
        ({"max_steps": 2**32}, "noise repeats"),
        ({"chains": 0.5}, "chains is 0.5"),
        ({"step_size": -1}, "step_size is -1"),
        ({"x0": None}, "either x0"),
        ({"bounds": [(3, 4)]}, "outside its bounds"),
    ],
)
def test_bad_arguments_are_named(change, message):
    settings = {"x0": [2.0], "target": 0.1, "step_size": 0.1, "beta": 1, "max_steps": 9}
    with pytest.raises(ValueError, match=message):
        hitting_times(bowl, **settings | change)


@pytest.mark.parametrize("call", [lambda h: h.quantile(95), lambda h: h.exponential_moment(-1)])
def test_bad_questions_are_refused(call):
    with pytest.raises(ValueError, match="give a"):
        call(from_times(np.ones(3)))


def test_a_tail_rate_that_is_still_rising_is_a_lower_bound():
    """Cold chains slide down together, and have all hit long before the slowest mode is left."""
    settings = {"step_size": 1e-3, "beta": 400, "chains": 4000, "max_steps": 10**4}
    tail = hitting_times(lambda w: jnp.sum(w**2) / 2, 6.0, target=0.5, **settings, rng=0).tail_rate
    assert tail.kind == "lower bound"
    assert 100 in tail  # The critical rate is a little above beta * slope**2 / 4.


def test_steps_that_float32_would_round_away_are_refused():
    far = lambda w: jnp.square(w - 1e6) / 2
    with pytest.raises(ValueError, match="as float64"):
        hitting_times(far, np.float32(1e6 + 2), target=0.1, step_size=0.01, beta=10, max_steps=99)
