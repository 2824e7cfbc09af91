"""`scipy_method`, through the real `scipy.optimize.minimize` and the solvers that nest it."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import optimize, sparse
from scipy.optimize import Bounds, LinearConstraint, NonlinearConstraint, OptimizeWarning

import driftopt
from driftopt import Status, scipy_method

minimize = partial(optimize.minimize, method=scipy_method)
DEEP, _, SHALLOW = np.sort(np.roots([4, 0, -4, 0.3]).real)  # Where one coordinate is flat.


def wells(x, tilt=0.3):
    return ((x**2 - 1) ** 2 + tilt * x).sum()


def slope(x, tilt=0.3):
    return 4 * x * (x**2 - 1) + tilt


class Recorded:
    def __init__(self, fun):
        self.fun, self.points = fun, []

    def __call__(self, x, *args):
        self.points.append(x.copy())
        return self.fun(x, *args)


def test_leaves_the_basin_where_scipys_default_stays():
    fun = Recorded(wells)
    result = minimize(fun, [1, 1])
    assert optimize.minimize(wells, [1, 1]).x == pytest.approx([SHALLOW] * 2, abs=1e-4)
    assert isinstance(result, optimize.OptimizeResult)
    assert result.success
    assert result.x == pytest.approx([DEEP] * 2, abs=1e-6)
    assert result.nfev == len(fun.points)
    assert result.funl[:2] == pytest.approx(
        [wells(np.array([DEEP, x])) for x in (DEEP, SHALLOW)], abs=1e-6
    )
    assert [wells(x) for x in result.xl] == pytest.approx(result.funl)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_callers_array_survives_an_objective_that_writes_to_its_argument(dtype):
    def spoiling(x):
        value = wells(x)
        x[:] = np.nan
        return np.array([[value]])

    x0 = np.ones(2, dtype)
    assert minimize(spoiling, x0, bounds=[(-2.1, 0.7)] * 2).x == pytest.approx([DEEP] * 2, abs=1e-6)
    assert x0.tolist() == [1, 1]


@pytest.mark.parametrize(
    ("fun", "jac", "gradient"),
    [
        (wells, slope, "jac"),
        (lambda x, tilt: (wells(x, tilt), slope(x, tilt)), True, "jac"),
        (wells, "3-point", "finite differences"),
    ],
)
def test_args_and_each_form_of_jac(fun, jac, gradient):
    fun = Recorded(fun)
    result = minimize(fun, [-1, -1], args=-0.3, jac=jac, hess=optimize.BFGS())
    assert result.x == pytest.approx([-DEEP] * 2, abs=1e-6)
    assert (result.gradient, result.nfev) == (gradient, len(fun.points))


def test_jac_true_reaches_the_function_behind_scipys_cache():
    both = lambda x: (wells(jnp.asarray(x)), slope(x))
    result = minimize(both, [1, 1], jac=True, options={"jit": True})
    assert result.path == "compiled"
    assert result.x == pytest.approx([DEEP] * 2, abs=1e-6)


@pytest.mark.parametrize(
    ("bounds", "lower", "upper", "answer"),
    [
        ([(0, None), (None, 3)], [0, -np.inf], [np.inf, 3], [SHALLOW, DEEP]),
        ([(0, 2), (0.5, 0.5)], [0, 0.5], [2, 0.5], [SHALLOW, 0.5]),
        ([(0, 2)], 0, 2, [SHALLOW] * 2),
        (Bounds(0, 2, keep_feasible=True), 0, 2, [SHALLOW] * 2),
        (Bounds([-2, 0]), [-2, 0], np.inf, [DEEP, SHALLOW]),
    ],
)
def test_bounds_hold_though_x0_is_outside_them(bounds, lower, upper, answer):
    fun = Recorded(wells)
    assert minimize(fun, [-4, 4], bounds=bounds).x == pytest.approx(answer, abs=1e-6)
    assert (np.clip(fun.points, lower, upper) == fun.points).all()


@pytest.mark.parametrize(
    ("bounds", "complaint"), [([(0, 1)] * 3, "3 pairs"), ([(1, 0)] * 2, "lower <= upper")]
)
def test_bad_bounds_are_refused(bounds, complaint):
    with pytest.raises(ValueError, match=complaint):
        minimize(wells, [0, 0], bounds=bounds)


@pytest.mark.parametrize(
    "constraints",
    [
        {"type": "ineq", "fun": lambda x, least: x[0] - least, "args": (0,)},
        [NonlinearConstraint(lambda x: x[0] ** 3 + x[0], 0, np.inf)],
        LinearConstraint(sparse.csr_array([[1.0, 0]]), lb=0),
    ],
    ids=["dict", "nonlinear", "sparse"],
)
def test_constraints_are_passed_on(constraints):
    result = minimize(wells, [-1, 1], constraints=constraints)
    assert result.x == pytest.approx([SHALLOW, DEEP], abs=1e-5)
    assert result.maxcv == 0


@pytest.mark.parametrize("options", [{}, {"maxiter": 1000}])
def test_both_forms_of_callback_and_stop_iteration(options):
    seen = []

    def by_result(intermediate_result):
        seen.append(intermediate_result.x)
        assert intermediate_result.fun == wells(intermediate_result.x)
        if len(seen) == 2:
            raise StopIteration

    def by_point(xk):
        seen.append(xk.copy())
        xk[:] = np.nan
        if len(seen) == 2:
            raise StopIteration

    for callback in by_result, by_point:
        seen.clear()
        scipys = optimize.minimize(wells, [2, 1], callback=callback)
        seen.clear()
        result = minimize(wells, [2, 1], callback=callback, options=options)
        assert (result.success, result.status) == (scipys.success, scipys.status) == (False, 99)
        assert "StopIteration" in result.message
        assert result.x.tolist() == seen[1].tolist()


def test_maxiter_is_a_limit_and_no_success():
    seen = []
    result = minimize(wells, [1, 1], callback=seen.append, options={"maxiter": 3})
    assert (result.nit, len(seen), result.success) == (3, 3, False)
    assert (result.status, result.message) == (Status.MAX_EVALS, "Stopped at maxiter.")


@pytest.mark.parametrize("name", ["max_evals", "maxfev", "maxfun"])
def test_each_name_of_the_budget(name):
    fun = Recorded(wells)
    assert not minimize(fun, [1, 1], options={name: 40}).success
    assert len(fun.points) == 40


def test_tol_merges_minima():
    assert len(minimize(wells, [1, 1]).funl) > 1
    assert len(minimize(wells, [1, 1], tol=5).funl) == 1


def test_rng_and_seed():
    def points(**options):
        minimize(fun := Recorded(wells), [1, 1], options={"maxfev": 60, **options})
        return np.array(fun.points).tolist()

    assert points(rng=1) == points(seed=1) == points(rng=np.random.default_rng(1)) != points(rng=2)
    assert points(seed=np.random.RandomState(1)) == points(seed=np.random.RandomState(1))
    with pytest.raises(TypeError, match="rng and seed"):
        points(rng=1, seed=1)


def test_vectorized_points_are_columns_even_when_they_form_a_square():
    centre, shapes = np.array([[1.0], [-2.0]]), set()

    def bowl(x):
        shapes.add(x.shape)
        return ((x - centre) ** 2).sum(axis=0)

    assert minimize(bowl, [0, 0], options={"vectorized": True}).x == pytest.approx([1, -2])
    assert (2, 2) in shapes


def test_workers_may_be_a_map_over_threads_with_jac_true():
    both = lambda x: (wells(x), slope(x))
    alone = minimize(both, [1, 1], jac=True, options={"rng": 0, "chains": 2})
    with ThreadPoolExecutor(2) as pool:
        options = {"rng": 0, "chains": 2, "workers": pool.map}
        shared = minimize(both, [1, 1], jac=True, options=options)
    assert (shared.x.tolist(), shared.nfev) == (alone.x.tolist(), alone.nfev)


@pytest.mark.parametrize(("slip", "meant"), [("max_eval", "max_evals"), ("traget", "target")])
def test_a_misspelt_option_stops_before_any_evaluation(slip, meant):
    with pytest.raises(TypeError, match=f"did you mean '{meant}'"):
        minimize(fun := Recorded(wells), [1, 1], options={slip: 100})
    assert not fun.points


def test_another_solvers_option_warns_at_the_callers_line():
    with pytest.warns(OptimizeWarning, match="ftol") as caught:
        assert minimize(wells, [1, 1], options={"ftol": 1e-9}).success
    assert [warning.filename for warning in caught] == [__file__]


def test_the_result_prints_pickles_and_saves(capsys, tmp_path):
    method = driftopt.Hopping(keep=2)
    result = minimize(wells, [1, 1], options={"disp": True, "method": method})
    assert capsys.readouterr().out == f"{pickle.loads(pickle.dumps(result))}\n"
    result.save(tmp_path / "result.zip")
    assert driftopt.load(tmp_path / "result.zip").method == result.method == method


def test_inside_basinhopping_whose_steps_leave_the_bounds():
    fun = Recorded(wells)
    inner = {"method": scipy_method, "bounds": [(-1.1, 1.1)] * 2}
    result = optimize.basinhopping(fun, [1, 1], 2, stepsize=5, minimizer_kwargs=inner, rng=0)
    assert result.x == pytest.approx([DEEP] * 2, abs=1e-6)
    assert (result.minimization_failures, result.nfev) == (0, len(fun.points))


@pytest.mark.parametrize("polish", [scipy_method, minimize], ids=["itself", "through-minimize"])
def test_as_the_polish_of_differential_evolution(polish):
    rough = partial(optimize.differential_evolution, wells, [(-3, 3)] * 2, maxiter=1, rng=0)
    assert rough(polish=False).x != pytest.approx([DEEP] * 2, abs=1e-3)
    assert rough(polish=polish).x == pytest.approx([DEEP] * 2, abs=1e-6)
