"""The kinds of function that users bring, and the right outcome for each."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from landscapes import BOX, CENTRE, DEEP, LOWEST, bowl, noisy, watched, wells, wells_gradient
from numpy.testing import assert_allclose, assert_array_equal

from driftopt import Status, minimize
from driftopt.objective.sines import computed_once


def assert_solves_wells(result, atol=1e-6):
    assert result.status == Status.EVIDENCE
    assert_allclose(result.x, DEEP, atol=atol)


def test_the_array_library_decides_the_path(xp):
    result = minimize(wells(xp), bounds=BOX)
    assert_solves_wells(result)
    assert result.fun == pytest.approx(LOWEST, abs=1e-13)
    way = ("compiled", "autodiff") if xp is jnp else ("python", "finite differences")
    assert (result.path, result.gradient, result.precision) == (*way, "float64")
    assert (result.noise, result.nonfinite) == (0, 0)


def test_jit_overrides_the_choice_of_path():
    plain = minimize(wells(jnp), [-1, -1], jit=False, target=LOWEST + 1e-12)
    forced = minimize(lambda x: ((x - CENTRE) ** 2).sum(), [1, 1], jit=True, target=1e-12)
    assert (plain.success, plain.path) == (True, "python")
    assert (forced.success, forced.path) == (True, "compiled")


def test_jac_true_takes_one_call_for_both_from_a_calculator_with_state():
    class Calculator:
        calls = 0
        forces = np.zeros((2, 1))  # It reuses this array.

        def __call__(self, x):
            self.calls += 1
            self.forces[:] = wells_gradient(x)
            return wells(np)(x), self.forces

    calculator = Calculator()
    result = minimize(calculator, np.ones((2, 1)), jac=True)
    assert_solves_wells(result)
    assert result.nfev == result.njev == calculator.calls
    assert (result.path, result.gradient) == ("python", "jac")


def test_a_jac_function_gets_args_and_is_counted():
    jac, gradients = watched(lambda x, centre: 2 * (x - centre))
    result = minimize(bowl(np), [1, 1], args=(np.array([4.0, 5.0]),), jac=jac)
    assert_allclose(result.x, [4, 5], atol=1e-10)
    assert result.njev == len(gradients) > 0


def test_a_jac_works_with_fixed_and_logarithmic_coordinates():
    centre = np.array([1e-3, 0.0, 0.5])
    bounds = [(1e-6, 1), (2, 2), (-1, 1)]
    result = minimize(bowl(np), bounds=bounds, args=centre, jac=lambda x, c: 2 * (x - c))
    assert_allclose(result.x, [1e-3, 2, 0.5], atol=1e-6)


def test_a_vectorized_objective_gets_points_along_the_last_axis(xp):
    fun, batches = watched(lambda x: xp.sum((x**2 - 1) ** 2 + 0.3 * x, axis=0))
    result = minimize(fun, bounds=BOX, vectorized=True)
    assert_solves_wells(result)
    rows, columns = np.transpose([batch.shape for batch in batches])
    assert set(rows) == {2}
    assert columns.sum() == result.nfev
    assert xp is jnp or columns.max() > 1


def test_a_vectorized_objective_may_return_its_gradients():
    fun = lambda x: (np.sum((x**2 - 1) ** 2 + 0.3 * x, axis=0), wells_gradient(x))
    assert_solves_wells(minimize(fun, bounds=BOX, vectorized=True, jac=True))


@pytest.mark.parametrize("max_evals", [5, 6, 101, 102, 103])
def test_the_last_batch_is_cut_to_fit_the_budget(max_evals):
    fun, batches = watched(lambda x: np.sum(x**4, axis=0))
    result = minimize(fun, bounds=BOX, vectorized=True, max_evals=max_evals)
    assert sum(batch.shape[1] for batch in batches) == result.nfev == max_evals


@pytest.mark.parametrize(("factor", "offset"), [(1e-12, 0.0), (1e12, 0.0), (1.0, 1e6)])
def test_the_units_of_the_objective_change_neither_answer_nor_cost(xp, factor, offset):
    fun = lambda x, factor, offset: factor * wells(xp)(x) + offset
    changed, plain = (
        [minimize(fun, bounds=BOX, args=args, rng=seed) for seed in range(3)]
        for args in ((factor, offset), (1.0, 0.0))
    )
    for result in changed:
        # Values near 1e6 are rounded to 1e-10, which hides a change of 1e-5 in x.
        assert_solves_wells(result, atol=2e-5 if offset else 1e-6)
    assert 1 / 3 < sum(r.nfev for r in changed) / sum(r.nfev for r in plain) < 3


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("x0", [[-0.5, 1.0], [1.5, 1.5]], ids=["x0-defined", "x0-undefined"])
def test_undefined_values_never_win_and_are_counted(xp, bad, x0):
    fun, points = watched(lambda x, bad: xp.where(x[0] > 0, bad, wells(xp)(x)))
    result = minimize(fun, x0, bounds=BOX, args=bad)
    assert_solves_wells(result)
    assert result.nonfinite == sum(point[0] > 0 for point in points) > 0


def test_a_masked_value_is_undefined():
    fun = lambda x: np.ma.masked if x[0] > 0 else 5 + wells(np)(x)
    assert_solves_wells(minimize(fun, bounds=BOX))


def test_a_flat_penalty_around_x0_does_not_pass_for_low_precision():
    result = minimize(lambda x: 1e10 if x[0] > 0 else wells(np)(x), [1.5, 1.5], bounds=BOX)
    assert_solves_wells(result)
    assert result.precision == "float64"


def test_a_gradient_that_is_nan_at_x0_does_not_stop_the_search():
    result = minimize(lambda x: jnp.linalg.norm(x) + bowl(jnp)(x, np.array([2, 0])), [0, 0])
    assert result.success
    assert_allclose(result.x, [1.5, 0], atol=1e-6)


def test_overlapping_atoms_do_not_blow_up(xp):
    def dimer(x):
        inverse = (x[0] - x[1]) ** -6
        return xp.sum(4 * (inverse**2 - inverse))

    result = minimize(dimer, [0.0, 0.1], target=-1 + 1e-12)  # The first gradient is 5e14.
    assert abs(result.x[0] - result.x[1]) == pytest.approx(2 ** (1 / 6), abs=1e-6)


@pytest.mark.parametrize("reduction", ["sum", "max"])
def test_a_kink_ends_by_itself_at_its_tip(xp, reduction):
    result = minimize(lambda x: getattr(xp, reduction)(xp.abs(x - CENTRE)), bounds=BOX)
    assert result.status == Status.EVIDENCE
    assert_allclose(result.x, CENTRE, atol=1e-6)


def test_a_constant_ends_by_itself(xp):
    result = minimize(lambda x: xp.asarray(3.0), bounds=BOX)
    assert (result.status, result.fun, len(result.minima)) == (Status.EVIDENCE, 3, 1)


def test_a_staircase_of_integers_ends_by_itself_on_its_lowest_step(xp):
    convert = int if xp is np else lambda value: value.astype(int)
    result = minimize(lambda x: convert(10 * bowl(xp)(x)), bounds=BOX)
    assert (result.status, result.fun) == (Status.EVIDENCE, 0)
    assert type(result.fun) is float


@pytest.mark.parametrize(
    "wrap",
    [float, np.array, np.atleast_1d, np.atleast_2d, lambda value: [value], jnp.atleast_1d],
    ids=["float", "0-d", "1-d", "2-d", "list", "jax"],
)
def test_one_number_is_accepted_in_any_wrapping(wrap):
    result = minimize(lambda x: wrap(((x - CENTRE) ** 2).sum()), [1, 1], target=1e-12)
    assert type(result.fun) is float
    assert_allclose(result.x, CENTRE, atol=1e-6)


def test_changing_the_argument_is_harmless(xp):
    def fun(x):
        x -= CENTRE
        return xp.sum(x**2)

    assert_allclose(minimize(fun, [1, 1], target=1e-12).x, CENTRE, atol=1e-6)


def test_an_argument_that_is_kept_never_changes():
    kept, copies = [], []

    def fun(x):
        kept.append(x)
        copies.append(x.copy())
        return wells(np)(x)

    minimize(fun, bounds=BOX, max_evals=300)
    assert_array_equal(kept, copies)


@pytest.mark.parametrize("wrap", [np.float32, float, lambda value: 0.1 + float(value)])
@pytest.mark.parametrize("factor", [1, 1e9])
def test_numpy_code_in_float32_is_differenced_at_that_precision(wrap, factor):
    result = minimize(lambda x: wrap(factor * wells(np)(x.astype(np.float32))), [1.7, 0.4])
    assert_solves_wells(result, atol=1e-3)
    assert wrap is not np.float32 or result.precision == "float32"


def test_a_float32_scan_is_compiled_at_its_own_precision():
    def fun(x):
        add = lambda total, term: (total + term, None)
        return jax.lax.scan(add, jnp.float32(0), (x**2 - 1) ** 2 + 0.3 * x)[0]

    result = minimize(fun, jnp.ones(2))
    assert_solves_wells(result, atol=1e-3)
    assert (result.path, result.precision) == ("compiled", "float32")


def test_a_float32_convolution_keeps_to_the_bounds_as_float32_rounds_them():
    kernel = jnp.ones((1, 1, 1), jnp.float32)
    fun, points = watched(lambda x: -jax.lax.conv(x[None, None], kernel, (1,), "SAME").sum())
    result = minimize(fun, [0, 0], bounds=[(-0.1, 0.1)] * 2, max_evals=200)
    assert result.path == "compiled"
    assert_allclose(result.x, 0.1, rtol=1e-6)
    assert np.abs(np.float32(points[1:])).max() <= np.float32(0.1)


def test_a_fixed_jax_key_draws_the_numbers_that_the_caller_would_see():
    draw = lambda: jax.random.normal(jax.random.key(1), (2,))
    result = minimize(lambda x: bowl(jnp)(x, draw()), [0, 0], target=1e-10)
    assert_allclose(result.x, draw(), atol=1e-5)


def test_code_that_needs_jax_arrays_gets_them():
    result = minimize(lambda x: bowl(jnp)(x.at[0].add(1)), [1, 1], target=1e-12)
    assert result.path == "compiled"
    assert_allclose(result.x, CENTRE - [1, 0], atol=1e-6)


def test_a_python_if_takes_both_branches(xp):
    def fun(x):
        return bowl(xp)(x) if x[1] < 0 else 1 + bowl(xp)(x)

    result = minimize(fun, [1, 1], target=1e-12)
    assert_allclose(result.x, CENTRE, atol=1e-6)
    assert result.path == "python"
    assert ("not compiled" in result.message) == (xp is jnp)


def test_the_math_module_works():
    result = minimize(lambda x: math.sin(x[0]) + math.cos(x[1]), bounds=[(0, 6)] * 2)
    assert_allclose(result.x, [1.5 * math.pi, math.pi], atol=1e-6)


def test_numpy_code_that_would_trace_still_sees_every_call():
    log = []

    def fun(x):
        log.append(x)
        return (x**2).sum()

    assert minimize(fun, [1, 1], max_evals=50).nfev == len(log) == 50
    assert all(type(x) is np.ndarray for x in log)


@pytest.mark.parametrize("kind", [float, np.atleast_1d])
def test_a_changed_global_is_seen_by_the_next_call(xp, kind):
    settings = {}
    fun = lambda x: bowl(xp)(x, settings["centre"])
    for centre in (0.5, -1.5):
        settings["centre"] = kind(centre)
        assert_allclose(minimize(fun, [1, 1], target=1e-12).x, centre, atol=1e-6)


def test_a_loop_that_jax_cannot_differentiate_is_differenced():
    def fun(x):
        return bowl(jnp)(jax.lax.while_loop(lambda y: y[0] > 100, lambda y: y / 2, x))

    result = minimize(fun, [1, 1], target=1e-12)
    assert_allclose(result.x, CENTRE, atol=1e-6)
    assert result.gradient == "finite differences"


def lying(x, lie, offset=0.0):
    """Its trace is lower than its plain calls by `lie`."""
    return jnp.sum(x**12 + x**2) + offset - lie * isinstance(x, jax.core.Tracer)


@pytest.mark.parametrize(
    ("x0", "lie", "offset", "target"),
    [
        ([1, 1], 1.0, 0.0, None),
        ([1, 1], 1.0, 0.0, -0.5),
        ([1, 1], 1e-6, 0.0, None),
        ([1, 1], 1e-3, 1e6, None),
        ([9, 9], 1e-3, 0.0, None),
    ],
    ids=["plainly", "with-target", "slightly", "beside-an-offset", "after-huge-values"],
)
def test_a_trace_that_lies_gives_no_success(x0, lie, offset, target):
    result = minimize(lying, x0, args=(lie, offset), target=target)
    assert (result.success, result.status) == (False, Status.MISMATCH)
    assert result.fun == result.history.fun[-1]
    assert result.fun >= offset


@pytest.mark.parametrize("max_evals", range(1, 6))
def test_no_budget_is_too_small_to_catch_a_lie(max_evals):
    result = minimize(lying, [0, 0], args=(1.0, 0.0), target=-0.5, max_evals=max_evals)
    assert not result.success
    assert result.fun >= 0


def test_a_lie_is_caught_where_jax_compiles_only_the_values():
    fun = lambda x: lying(jax.lax.while_loop(lambda y: y[0] > 100, lambda y: y / 2, x), 1.0)
    assert minimize(fun, [1, 1], target=-0.5).status == Status.MISMATCH


@pytest.mark.parametrize("size", [1.0, 1e6])
@pytest.mark.parametrize("x0", [[0, 0], [1, 1]], ids=["from-the-minimum", "from-afar"])
def test_rounding_in_terms_that_cancel_is_no_lie(size, x0):
    def fun(x, size):
        # As if compiled code summed in another order, and so ended one rounding lower.
        rounding = 2.0**-52 * size * isinstance(x, jax.core.Tracer)
        return jax.lax.optimization_barrier(size + jnp.sum(x**2)) - size - rounding

    assert minimize(fun, x0, args=size).status == Status.EVIDENCE


def test_a_function_that_changes_during_the_search_gives_no_success():
    fun, points = watched(lambda x: bowl(np)(x) + (len(points) > 300))
    result = minimize(fun, bounds=BOX, max_evals=3000)
    assert not result.success


DEVIATION = 0.1
MEAN_ERROR = 5 * DEVIATION / math.sqrt(32)  # Five standard errors of a mean of 32 calls.


@pytest.mark.parametrize("max_evals", [100, 3000])
def test_noise_is_reported_and_fun_is_an_honest_mean(xp, max_evals):
    result = minimize(noisy(bowl(xp), DEVIATION), bounds=BOX, max_evals=max_evals)
    assert DEVIATION / 5 < result.noise < 3 * DEVIATION
    assert "fun is a mean" in str(result)
    assert result.fun == pytest.approx(bowl(np)(result.x), abs=MEAN_ERROR)
    assert result.fun == result.minima[0].fun == result.history.fun[-1]
    assert result.nfev <= max_evals


@pytest.mark.parametrize("seed", range(5))
def test_a_noisy_search_ends_by_itself_in_the_deepest_well(seed):
    result = minimize(noisy(wells(np), DEVIATION), bounds=BOX, rng=seed)
    assert result.status == Status.EVIDENCE
    assert wells(np)(result.x) < LOWEST + DEVIATION


def test_a_cloud_that_the_budget_cuts_short_is_no_minimum():
    result = minimize(noisy(bowl(np), DEVIATION), bounds=BOX, target=-1, max_evals=10_000)
    assert max(bowl(np)(minimum.x) for minimum in result.minima) < DEVIATION


@pytest.mark.parametrize("x0", [CENTRE, [2, 2]], ids=["from-the-minimum", "from-afar"])
def test_a_target_that_only_luck_can_reach_is_not_reached(x0):
    result = minimize(noisy(bowl(np), DEVIATION), x0, target=-DEVIATION, max_evals=5000)
    assert (result.success, result.status) == (False, Status.MAX_EVALS)


def test_a_lucky_first_draw_does_not_meet_the_target():
    fun, points = watched(noisy(lambda x: bowl(np)(x) - 10 * (len(points) == 1), DEVIATION))
    assert not minimize(fun, CENTRE, target=-1, max_evals=200).success


def test_a_noisy_target_is_met_by_the_mean():
    result = minimize(noisy(bowl(np), DEVIATION), [2, 2], target=DEVIATION)
    assert result.status == Status.TARGET
    assert result.fun <= DEVIATION
    assert bowl(np)(result.x) < DEVIATION + MEAN_ERROR


@pytest.mark.parametrize("max_evals", range(3, 13))
def test_the_luckiest_draw_does_not_win_on_a_tiny_budget(max_evals):
    fun, points = watched(lambda x: -1.0 if len(points) == 2 else 1 + len(points) / 1000)
    result = minimize(fun, bounds=BOX, max_evals=max_evals)
    assert result.fun > -0.5
    assert len(points) == result.nfev <= max_evals


def test_noise_in_a_count_is_noticed_though_draws_repeat():
    fun, points = watched(lambda x: (10 + len(points) % 5 // 4) / 30)
    assert minimize(fun, bounds=BOX, max_evals=20).noise > 0


def test_noise_and_undefined_values_go_together():
    fun = noisy(lambda x: np.nan if x[0] > 0.3 else bowl(np)(x), DEVIATION)
    result = minimize(fun, bounds=BOX, max_evals=3000)
    assert result.x[0] <= 0.3
    assert result.fun == pytest.approx(bowl(np)(result.x), abs=MEAN_ERROR)


def test_an_objective_may_itself_call_minimize():
    def profile(a):
        inner = lambda b: ((b[0] - a[0]) ** 2 + (a[0] - 1) ** 2, 2 * (b - a[0]))
        return minimize(inner, [0.0], jac=True, max_evals=20, rng=0).fun

    result = minimize(profile, [3.0], target=1e-10, rng=0)
    np.testing.assert_allclose(result.x, [1], atol=1e-5)


def test_sines_that_are_computed_once_give_the_same_value_and_gradient():
    def nested(x):
        return jnp.sum(jnp.sin(x[0] * jax.jit(jnp.cos)(x + jnp.sin(x))) ** 2)

    with jax.enable_x64(True):
        x, both = jnp.linspace(0.3, 2, 5), jax.value_and_grad(nested)
        traced = jax.make_jaxpr(both)(x)
        rewritten = computed_once(traced.jaxpr)
        found = jax.jit(lambda x: jax.core.eval_jaxpr(rewritten, traced.consts, x))(x)
        assert "lone_cos" in str(rewritten)
        for ours, theirs in zip(found, both(x), strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=1e-13)
