"""`GLD` against `simulate`, the paper's update, and landscapes whose curvature is known."""

import math

import jax.numpy as jnp
import numpy as np
import pytest
from landscapes import BOX, CENTRE, DEEP, LOWEST, SHALLOW, bowl, noisy, wells, wells_gradient

from driftopt import GLD, Status, minimize, simulate

START = np.array([1.0, 0.5])
TRAP = np.full(2, SHALLOW)
HOT = GLD(step_size=0.01, beta=3)
SEEDS = range(3)


def stepped(method, gradient=wells_gradient, fun=None, **keywords):
    """The result, and each point at which the method asked for a gradient."""
    points, fun = [], fun or wells(np)

    def jac(x):
        points.append(x)
        return gradient(x)

    result = minimize(fun, jac=jac, method=method, **{"x0": START, "rng": 0} | keywords)
    # The first gradients, near the start but not on it, only check `jac`.
    first = next(i for i, point in enumerate(points) if (point == START).all())
    return result, np.array(points[first:])


def kicks(steps):
    """The standard normals of seed 0: the steps of a walk with no drift."""
    walk = simulate(
        np.sum, START, jac=np.zeros_like, step_size=1, beta=2, steps=steps, record_every=1, rng=0
    )
    return np.diff(walk.path[:, 0], axis=0)


def free_steps(path, method, gradient):
    """Where the paper's update leads from each point of the path but the last."""
    noise = math.sqrt(2 * method.step_size / method.beta) * kicks(len(path) - 1)
    return path[:-1] - method.step_size * gradient(path[:-1]) + noise


def test_each_step_is_the_papers_update():
    _, path = stepped(HOT, max_evals=200)
    assert len(path) > 180
    np.testing.assert_allclose(path[1:], free_steps(path, HOT, wells_gradient), atol=1e-13)


@pytest.mark.parametrize("chains", [1, 3])
def test_a_python_objective_takes_the_steps_of_simulate(chains):
    _, points = stepped(HOT, max_evals=200, chains=chains)
    settings = {"step_size": 0.01, "beta": 3, "steps": 200, "record_every": 1, "rng": 0}
    path = simulate(wells(np), START, jac=wells_gradient, chains=chains, **settings).path
    assert len(points) > 180
    np.testing.assert_allclose(points, path.reshape(-1, 2)[: len(points)], atol=1e-12)


@pytest.mark.parametrize("chains", [1, 3])
def test_a_compiled_objective_keeps_the_best_point_on_the_path_of_simulate(chains):
    for rng in SEEDS:
        result = minimize(wells(jnp), START, method=HOT, max_evals=9000, chains=chains, rng=rng)
        settings = {"step_size": 0.01, "beta": 3, "steps": 9000, "record_every": 1, "rng": rng}
        path = simulate(wells(jnp), START, chains=chains, **settings).path.reshape(-1, 2)
        assert (result.path, result.method) == ("compiled", HOT)
        assert 8990 < result.nit < 9000
        best = min(path[: result.nit], key=wells(np))
        np.testing.assert_allclose(result.x, best, atol=1e-8)
        assert result.fun == pytest.approx(wells(np)(result.x), abs=1e-14)


def test_the_answer_is_the_best_point_and_not_the_last():
    values = []
    fun = lambda x: values.append(wells(np)(x)) or values[-1]
    result, path = stepped(HOT, fun=fun, max_evals=500)
    assert result.fun == min(values) == wells(np)(result.x)
    assert result.fun < max(map(wells(np), path[-10:]))


def test_heat_gets_it_out_of_a_trap_and_cold_does_not():
    keywords = {"target": LOWEST + 0.05, "max_evals": 200_000}
    hot = minimize(wells(jnp), TRAP, method=HOT, rng=0, **keywords)
    assert (hot.success, hot.status) == (True, Status.TARGET)
    assert hot.fun <= LOWEST + 0.05
    cold = minimize(wells(jnp), TRAP + 0.2, method=GLD(0.01, math.inf), **keywords)
    assert (cold.success, cold.status) == (False, Status.MAX_EVALS)
    np.testing.assert_allclose(cold.x, TRAP, atol=1e-7)


def test_chains_begin_at_the_starts():
    starts = [TRAP + 0.1, -TRAP, TRAP]
    result = minimize(
        wells(jnp), starts=starts, chains=3, method=GLD(0.01, math.inf), max_evals=3e3
    )
    np.testing.assert_allclose(result.x, [DEEP, DEEP], atol=1e-7)


def test_the_chosen_settings_are_reported_and_fit_the_wells(xp):
    for rng in SEEDS:
        result = minimize(wells(xp), bounds=[(-5, 5)] * 2, method=GLD(), max_evals=1500, rng=rng)
        # The curvature is 8.9 in the deep well and 7.1 in the other, and the barrier is about 1.
        assert 0.4 / 8.9 < result.method.step_size < 0.6 / 7
        assert 1 < result.method.beta < 30
        assert f"step_size={result.method.step_size}" in repr(result)
        assert "took no Langevin step" not in result.message


def test_it_usually_leaves_a_trap_with_the_settings_that_it_chooses():
    """It fails only if all six pilots end in the trap, about one time in a thousand."""
    runs = [
        minimize(wells(jnp), TRAP, bounds=BOX, method=GLD(), target=LOWEST + 0.01, rng=rng)
        for rng in range(20)
    ]
    assert sum(run.success for run in runs) >= 15


def test_the_message_says_so_if_a_pilot_descent_ends_the_search():
    result = minimize(bowl(jnp), START, method=GLD(), target=1e-6, rng=0)
    assert (result.status, result.nit, result.method) == (Status.TARGET, 0, GLD())
    assert "took no Langevin step" in result.message


def test_the_chosen_step_is_half_of_one_over_the_greatest_curvature():
    curvatures = np.logspace(0, 4, 10)
    fun = lambda x: jnp.sum(curvatures * x**2) / 2
    for rng in SEEDS:
        result = minimize(fun, np.ones(10), method=GLD(), max_evals=5000, rng=rng)
        assert result.method.step_size == pytest.approx(0.5 / 1e4, rel=0.1)


@pytest.mark.parametrize("power", [1, 2, 4], ids=["kink", "bowl", "flat bottom"])
def test_the_chosen_settings_give_a_chain_that_roams_near_the_minimum(power):
    fun = lambda x: np.sum(np.abs(x) ** power)
    jac = lambda x: power * np.sign(x) * np.abs(x) ** (power - 1)
    chosen = minimize(fun, bounds=[(-50, 50)] * 2, jac=jac, method=GLD(), max_evals=3000, rng=0)
    settings = {"step_size": chosen.method.step_size, "beta": chosen.method.beta}
    run = simulate(fun, chosen.x, jac=jac, steps=1000, record_every=1, rng=0, **settings)
    assert 0.2 < run.path.std() < 5


def test_a_chosen_step_is_not_used_on_the_steep_wall_where_x0_is():
    result = minimize(wells(jnp), [30.0, 30.0], scale=2, method=GLD(), max_evals=5000, rng=0)
    assert result.nonfinite == 0
    assert "began again" not in result.message


def scaled_wells(x, gain, offset, unit):
    return gain * wells(jnp)(x / unit) + offset


@pytest.mark.parametrize(
    ("gain", "offset", "unit"),
    [(1e-12, 0, 1), (1e12, 0, 1), (1, 1e6, 1), (1, 0, 1e-6), (1, 0, 1e6)],
)
def test_the_choice_follows_the_units(gain, offset, unit):
    def chosen(*args):
        bounds = np.array(BOX) * args[-1]
        args = tuple(map(float, args))
        return minimize(scaled_wells, bounds=bounds, args=args, method=GLD(), max_evals=3e3, rng=0)

    usual, scaled = chosen(1, 0, 1).method, chosen(gain, offset, unit).method
    assert scaled.step_size * gain / unit**2 == pytest.approx(usual.step_size, rel=0.01)
    assert scaled.beta * gain == pytest.approx(usual.beta, rel=0.01)


@pytest.mark.parametrize("given", [{"step_size": 0.003}, {"beta": 7.0}])
def test_a_given_setting_is_kept_while_the_other_is_chosen(given):
    method = minimize(wells(jnp), START, method=GLD(**given), max_evals=2000, rng=0).method
    assert vars(method).items() >= given.items()
    assert 0 < method.step_size < math.inf
    assert 0 < method.beta < math.inf


@pytest.mark.parametrize(
    ("fun", "lowest"), [(lambda x: 1.0, 1), (np.sum, -4)], ids=["flat", "ramp"]
)
def test_it_can_choose_where_there_is_no_curvature(fun, lowest):
    result = minimize(fun, bounds=BOX, method=GLD(), max_evals=1000, rng=0)
    assert result.fun == lowest
    assert 0 < result.method.step_size < math.inf
    assert 0 < result.method.beta < math.inf


@pytest.mark.parametrize("boundary", ["reflect", "clip"])
def test_a_step_out_of_the_box_is_mirrored_or_ends_on_the_face(boundary):
    method = GLD(0.01, 3, boundary=boundary)
    _, path = stepped(method, bounds=[(0.4, 1.1)] * 2, max_evals=300)
    free = free_steps(path, method, wells_gradient)
    face = free.clip(0.4, 1.1)
    assert (free != face).sum() > 10
    expected = 2 * face - free if boundary == "reflect" else face
    np.testing.assert_allclose(path[1:], expected, atol=1e-13)


def test_a_fixed_coordinate_stays_where_it_is():
    _, path = stepped(HOT, bounds=[(1, 1), (None, None)], max_evals=100)
    assert set(path[:, 0]) == {1.0}
    assert len(set(path[:, 1])) == len(path)


def test_max_drift_caps_the_pull_of_the_gradient_and_not_the_noise():
    method = GLD(0.01, 3, max_drift=0.005)
    _, path = stepped(method, max_evals=200)
    assert np.abs(wells_gradient(path)).max() > 0.5
    tamed = lambda x: wells_gradient(x).clip(-0.5, 0.5)
    np.testing.assert_allclose(path[1:], free_steps(path, method, tamed), atol=1e-13)


@pytest.mark.parametrize(
    ("budget", "status"),
    [({"max_evals": 1500}, Status.MAX_EVALS), ({"max_time": 1}, Status.MAX_TIME)],
)
def test_a_polish_finds_the_bottom_within_the_budget(xp, budget, status):
    method = GLD(0.1, 3, polish=True)
    minimize(bowl(xp), START, method=method, max_evals=100)  # Compiling would use up max_time.
    result = minimize(bowl(xp), START, method=method, rng=0, **budget)
    np.testing.assert_allclose(result.x, CENTRE, atol=1e-7)
    assert result.status == status
    assert result.nfev <= budget.get("max_evals", math.inf)
    assert result.minima[0].converged


def test_only_the_polish_reaches_a_tight_target():
    def status(polish):
        method = GLD(0.1, 3, polish=polish)
        return minimize(bowl(jnp), START, method=method, target=1e-14, max_evals=999, rng=0).status

    assert (status(False), status(True)) == (Status.MAX_EVALS, Status.TARGET)


def test_a_diverging_chain_begins_again_and_the_message_says_so():
    result = minimize(wells(jnp), [3.0, 3.0], method=GLD(0.2, 3), max_evals=3000, rng=0)
    assert result.nonfinite > 0
    assert result.message.count("lower step_size or set max_drift") == 1
    assert result.fun <= wells(np)(np.full(2, 3.0))
    tamed = minimize(wells(jnp), [3.0, 3.0], method=GLD(0.2, 3, max_drift=0.3), max_evals=3000)
    assert tamed.nonfinite == 0


def test_a_chain_that_runs_away_without_overflowing_is_noticed_too():
    result = minimize(bowl(jnp), START, method=GLD(1.5, 3), max_evals=3000, rng=0)
    assert result.status == Status.MAX_EVALS
    assert "lower step_size" in result.message


@pytest.mark.parametrize("method", [GLD(), HOT])
def test_an_objective_without_a_floor_is_called_unbounded(method):
    result = minimize(lambda x: -jnp.sum(x**2), START, method=method, rng=0)
    assert (result.success, result.status) == (False, Status.UNBOUNDED)


@pytest.mark.parametrize("method", [GLD(), HOT, GLD(0.01, 3, polish=True)])
def test_an_objective_that_is_nan_everywhere_ends_with_that_status(xp, method):
    result = minimize(bowl(xp), START, args=(CENTRE * np.nan,), method=method, max_evals=200)
    assert (result.success, result.status) == (False, Status.NO_FINITE_VALUE)
    assert 0 < result.nonfinite == result.nfev <= 200


@pytest.mark.parametrize("method", [GLD(), GLD(0.1, 30)])
def test_nan_at_x0_and_in_part_of_the_box_never_wins(method):
    fun = lambda x: bowl(np)(x) if x[0] < 0.5 else math.nan
    result = minimize(fun, START, bounds=BOX, method=method, target=0.01, rng=0)
    assert result.success
    assert result.nonfinite > 0
    assert result.fun == fun(result.x)


def test_a_noisy_objective_is_judged_on_a_mean():
    fun = noisy(bowl(np), 0.01)
    result = minimize(fun, START, method=GLD(0.1, 100), target=0.05, max_evals=5000, rng=0)
    assert result.status == Status.TARGET
    assert result.fun == pytest.approx(bowl(np)(result.x), abs=5 * 0.01 / math.sqrt(32))


@pytest.mark.parametrize("method", [GLD(polish=True), GLD(0.01, 3, polish=True), HOT])
@pytest.mark.parametrize("max_evals", [1, 2, 7, 50, 100, 333])
def test_max_evals_is_a_hard_limit(method, max_evals):
    calls = []
    fun = lambda x: calls.append(x) or wells(np)(x)
    plain = minimize(fun, START, method=method, max_evals=max_evals, rng=0)
    assert plain.nfev == len(calls) <= max_evals
    compiled = minimize(wells(jnp), START, method=method, max_evals=max_evals, rng=0)
    assert compiled.nfev <= max_evals
    for result in (plain, compiled):
        assert result.status == Status.MAX_EVALS
        assert result.fun <= wells(np)(START)


def test_a_callback_stops_it_without_a_polish():
    method = GLD(0.01, 3, polish=True)
    result = minimize(wells(jnp), START, method=method, callback=lambda x: True, rng=0)
    assert (result.status, result.nit) == (Status.CALLBACK, 1000)
    assert result.nfev < 1005


def test_a_seed_repeats_the_choice_and_the_search():
    first, second = (minimize(wells(jnp), TRAP, method=GLD(), max_evals=3e3, rng=4) for _ in "12")
    assert (first.method, first.fun, first.nit) == (second.method, second.fun, second.nit)


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        ({"step_size": 0}, ValueError, "step_size is 0"),
        ({"step_size": math.inf}, ValueError, "step_size is inf"),
        ({"step_size": lambda t: 0.1}, TypeError, "step_size must be a number"),
        ({"beta": -1}, ValueError, "beta is -1"),
        ({"beta": math.nan}, ValueError, "beta is NaN"),
        ({"max_drift": 0}, ValueError, "max_drift is 0"),
        ({"boundary": "wrap"}, ValueError, 'give "reflect" or "clip"'),
        ({"temperature": 1}, TypeError, "temperature"),
    ],
)
def test_a_bad_setting_is_named(settings, error, message):
    with pytest.raises(error, match=message):
        GLD(**settings)
