"""What `minimize` does when the call is wrong, or the problem has no answer."""

import traceback

import numpy as np
import pytest
from landscapes import BOX, DEEP, bowl, noisy, watched, wells, wells_gradient
from numpy.testing import assert_allclose
from scipy.optimize import Bounds

from driftopt import GLD, Hopping, Status, minimize

NAN, INF = np.nan, np.inf


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"bounds": [(0, 1), (3, 2)]}, ValueError, r"bounds at coordinate 1 .*3.0, 2.0.*give"),
        ({"bounds": [(0, 1), (INF, INF)]}, ValueError, r"bounds at coordinate 1 .*inf.*give"),
        ({"bounds": [(0, 1), (NAN, 1)]}, ValueError, r"bounds has NaN at coordinate 1; use None"),
        ({"bounds": [(0, 1)] * 3}, ValueError, r"bounds has 3 pairs, but x0 has 2 .*give"),
        ({"bounds": [(0, 1)]}, ValueError, r"bounds has 1 pair.*, but x0 has 2 .*give"),
        ({"bounds": Bounds([0] * 3, [1] * 3)}, ValueError, r"bound has shape \(3,\).*give \(2,\)"),
        ({"bounds": [(0, 1, 2)] * 2}, ValueError, r"bounds is \[\(0, 1, 2\).*give"),
        ({"bounds": [(0, 1), (0,)]}, ValueError, r"bounds is .*give"),
        ({"bounds": 5}, ValueError, r"bounds is 5; give"),
        ({"bounds": [(2, 3)] * 2}, ValueError, r"x0 is 1.0 at coordinate 0, outside .*move it"),
        ({"x0": [1, NAN]}, ValueError, r"x0 is nan at coordinate 1; give"),
        ({"x0": [INF, 1]}, ValueError, r"x0 is inf at coordinate 0; give"),
        ({"x0": [1j, 1]}, TypeError, r"x0 is complex; search"),
        ({"x0": []}, ValueError, r"x0 holds no numbers: it is \[\]. Give"),
        ({"x0": "one"}, ValueError, r"x0 holds no numbers: it is 'one'. Give"),
        ({"x0": None}, ValueError, r"give x0, bounds, or both"),
        ({"x0": None, "starts": []}, ValueError, r"starts is \[\]; give"),
        ({"x0": None, "starts": 3.0}, ValueError, r"starts is 3.0; give"),
        ({"starts": [1, 2]}, ValueError, r"starts has shape \(2,\).*leading axis"),
        ({"starts": [[1, 2], [3]]}, ValueError, r"starts .*give"),
        ({"starts": [[1, NAN]]}, ValueError, r"starts is nan at coordinate 1; give"),
        ({"starts": [[1, 5]], "bounds": BOX}, ValueError, r"starts is 5.0 .*outside"),
        ({"scale": 0}, ValueError, r"scale is 0.0 .*give"),
        ({"scale": [1, 2, 3]}, ValueError, r"scale has shape \(3,\).*give"),
        ({"scale": "wide"}, ValueError, r"scale is 'wide'; give"),
        ({"max_evals": 0}, ValueError, r"max_evals is 0; give a whole number, 1 or more"),
        ({"max_evals": 2.5}, ValueError, r"max_evals is 2.5; give a whole number"),
        ({"max_evals": "9"}, TypeError, r"max_evals must be a number, but it is '9'"),
        ({"max_time": -1}, ValueError, r"max_time is -1; give a number above 0"),
        ({"target": NAN}, ValueError, r"target is NaN; give"),
        ({"tol": -1}, ValueError, r"tol is -1; give"),
        ({"chains": 0}, ValueError, r"chains is 0; give"),
        ({"rng": "seed"}, TypeError, r"rng is 'seed'; give"),
        ({"method": "BFGS"}, TypeError, r"method is 'BFGS'; give driftopt.Hopping"),
        ({"method": GLD}, TypeError, r"method is .*GLD.*; give driftopt.Hopping"),
        ({"jac": "yes"}, TypeError, r"jac is 'yes'; give"),
        ({"callback": 3}, TypeError, r"callback is 3; give"),
        ({"callback": lambda x, f, context: None}, TypeError, r"callback takes \(x, f, context\)"),
        ({"fun": 3.0}, TypeError, r"fun is 3.0; give the function itself"),
        ({"maxiter": 10}, TypeError, r"unexpected keyword argument 'maxiter'"),
    ],
    ids=lambda value: "-".join(value) if isinstance(value, dict) else "",
)
def test_a_wrong_argument_is_named_before_any_evaluation(arguments, error, message):
    fun, points = watched(bowl(np))
    with pytest.raises(error, match=message):
        minimize(**{"fun": fun, "x0": [1, 1]} | arguments)
    assert not points


@pytest.mark.parametrize("value", [0, -1])
@pytest.mark.parametrize(("method", "name"), [(GLD, "step_size"), (GLD, "beta"), (Hopping, "keep")])
def test_a_setting_that_is_not_positive_is_refused(method, name, value):
    with pytest.raises(ValueError, match=f"{name} is {value}; give"):
        method(**{name: value})


@pytest.mark.parametrize(
    ("fun", "error", "message"),
    [
        (lambda x: x, ValueError, r"shape \(2,\).*least_squares"),
        (lambda x: x.sum() * 1j, TypeError, r"2\.?j.*not a real number"),
        (lambda x: None, TypeError, r"returned None"),
        (lambda x: "low", TypeError, r"'low', which is not a real number"),
        (lambda x: (x.sum(), x), TypeError, r"pair.*jac=True"),
        (lambda x: [x.sum(), x], TypeError, r"pair.*jac=True"),
        (lambda x: (x.sum(), x, x), TypeError, r"not a real number"),
    ],
    ids=["vector", "complex", "None", "text", "tuple", "list", "triple"],
)
def test_a_value_that_is_not_one_real_number_is_named(xp, fun, error, message):
    with pytest.raises(error, match=message):
        minimize(lambda x: fun(xp.asarray(x)), [1, 1])


def test_an_objective_that_is_not_really_vectorized_is_told_so():
    with pytest.raises(ValueError, match=r"vectorized=True.*each of the 2 points"):
        minimize(lambda x: np.sum(x**2), [1, 1], vectorized=True)


@pytest.mark.parametrize(
    ("jac", "error", "message"),
    [
        (True, TypeError, r"must return \(value, gradient\)"),
        (lambda x: None, TypeError, r"gradient came back as None"),
        (lambda x: np.ones(3), ValueError, r"gradient has shape \(3,\)"),
    ],
)
def test_a_gradient_of_the_wrong_form_is_named(jac, error, message):
    with pytest.raises(error, match=message):
        minimize(bowl(np), [1, 1], jac=jac)


def test_jit_true_says_why_it_cannot_compile():
    with pytest.raises(TypeError, match=r"jit=True, but .*leave jit out"):
        minimize(lambda x: float(x[0]), [1, 1], jit=True)


@pytest.mark.parametrize(
    ("bug", "error", "message"),
    [
        (lambda x: x[5], IndexError, "out of bounds"),
        (lambda x: x.lenght, AttributeError, "'numpy.ndarray' object has no attribute 'lenght'"),
        (lambda x: x @ np.ones(3), ValueError, "mismatch"),
        (lambda x: {}["rate"], KeyError, "rate"),
    ],
    ids=["index", "attribute", "shape", "key"],
)
def test_a_bug_in_the_objective_is_raised_at_once_with_its_traceback(xp, bug, error, message):
    fun, points = watched(lambda x: xp.sum(bug(x)))
    with pytest.raises(error, match=message) as caught:
        minimize(fun, [1, 1])
    assert traceback.extract_tb(caught.tb)[-1].filename == __file__
    assert caught.value.__context__ is None
    assert len(points) == 1


def failing(fun, error, when):
    """`fun`, but it raises `error` as soon as `when(points)` holds."""

    def checked(x):
        if when(points):
            raise error
        return fun(x)

    spy, points = watched(checked)
    return spy, points


@pytest.mark.parametrize("kind", [ZeroDivisionError, KeyboardInterrupt, StopIteration])
@pytest.mark.parametrize("calls", [1, 2, 200])
def test_a_late_exception_carries_the_best_result_so_far(kind, calls):
    error = kind()
    fun, points = failing(wells(np), error, lambda points: len(points) > calls)
    with pytest.raises(kind) as caught:
        minimize(fun, bounds=BOX)
    assert caught.value is error
    result = error.result
    assert (result.success, result.status, result.nfev) == (False, Status.INTERRUPTED, calls)
    assert result.fun == wells(np)(result.x) == min(map(wells(np), points[:calls]))
    assert "`result`" in error.__notes__[0]


def test_stop_iteration_while_a_noisy_point_is_judged_reaches_the_caller():
    # Nothing else calls one point twenty times in a row.
    judging = lambda points: len(points) > 20 and np.array_equal(points[-1], points[-20])
    error = StopIteration("out of samples")
    fun, _ = failing(noisy(bowl(np), 0.1), error, judging)
    with pytest.raises(StopIteration) as caught:
        minimize(fun, bounds=BOX)
    assert caught.value is error


def test_ctrl_c_between_slices_carries_the_best_result_so_far(xp):
    def interrupt(intermediate_result):
        if intermediate_result.nit >= 5:
            raise KeyboardInterrupt

    fun, points = watched(wells(xp))
    with pytest.raises(KeyboardInterrupt) as caught:
        minimize(fun, bounds=BOX, callback=interrupt)
    assert caught.value.result.fun == pytest.approx(min(map(wells(np), points)), abs=1e-14)


@pytest.mark.parametrize("bad", [NAN, INF])
def test_no_finite_value_anywhere_is_said_so(xp, bad):
    result = minimize(bowl(xp), bounds=BOX, args=np.full(2, bad), max_evals=300)
    assert (result.success, result.status) == (False, Status.NO_FINITE_VALUE)
    assert result.nonfinite == result.nfev
    assert (result.minima, len(result.history.fun)) == ([], 0)
    assert "NaN or +inf everywhere" in str(result)


@pytest.mark.parametrize("power", [1, 2, 3])
def test_an_objective_without_a_floor_is_said_to_be_unbounded(xp, power):
    def fun(x, power):
        with np.errstate(over="ignore"):
            return -xp.sum(xp.abs(x) ** power)

    result = minimize(fun, [1, 1], args=float(power))
    assert (result.success, result.status) == (False, Status.UNBOUNDED)


@pytest.mark.parametrize("x0", [[0, 0], [1, 1]])
def test_minus_infinity_is_unbounded(xp, x0):
    def fun(x):
        with np.errstate(divide="ignore"):
            return xp.sum(xp.log(x))

    result = minimize(fun, x0, bounds=[(0, 2)] * 2)
    assert (result.success, result.status, result.fun) == (False, Status.UNBOUNDED, -INF)


@pytest.mark.parametrize("factor", [-1, 0, 3])
def test_a_jac_that_is_plainly_wrong_is_refused(factor):
    with pytest.raises(ValueError, match=r"jac disagrees with fun.*Correct jac"):
        minimize(wells(np), [1.5, 1.5], jac=lambda x: factor * wells_gradient(x))


@pytest.mark.parametrize(
    "jac",
    [lambda x: wells_gradient(x) - 0.3, lambda x: wells_gradient(x) * [1, 0.0]],
    ids=["a-term-is-missing", "an-axis-is-missing"],
)
def test_a_jac_that_is_wrong_elsewhere_gives_no_false_success(jac):
    result = minimize(wells(np), [1.9, 1.0], jac=jac, max_evals=5000)
    assert not result.success or np.allclose(result.x, DEEP, atol=1e-4)


def test_a_right_jac_is_not_refused_at_a_kink_or_a_corner():
    for x0 in ([0, 0], [2, 2], [-2, 0]):
        result = minimize(lambda x: np.abs(x).sum(), x0, bounds=BOX, jac=np.sign, target=1e-6)
        assert_allclose(result.x, 0, atol=1e-6)
