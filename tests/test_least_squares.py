"""`least_squares`, against closed forms and SciPy."""

from concurrent.futures import ThreadPoolExecutor

import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, sparse
from scipy.integrate import solve_ivp
from scipy.optimize import Bounds

import driftopt
from driftopt import Status, least_squares

T = np.sort(np.random.default_rng(0).uniform(0, 10, 40))
NOISE = np.random.default_rng(1).normal(0, 0.05, 40)
WAVE = 2 * np.sin(7 * T) + NOISE
BOX = [(0, 5), (0, 12)]
DESIGN = np.column_stack([np.ones(40), T])
LINE = DESIGN @ [1, -2] + NOISE
TIGHT = {"ftol": 1e-14, "xtol": 1e-14, "gtol": 1e-14}


def wave(p, y=WAVE, xp=np):
    return p[0] * xp.sin(p[1] * T) - y


def wave_jacobian(p):
    return np.column_stack([np.sin(p[1] * T), p[0] * T * np.cos(p[1] * T)])


def line(p):
    return DESIGN @ p - LINE


def regression(design, y):
    x, (total,), *_ = np.linalg.lstsq(design, y)
    return x, np.linalg.inv(design.T @ design) * total / (len(y) - len(x))


BEST, COVARIANCE = optimize.curve_fit(
    lambda t, a, w: a * np.sin(w * t), T, WAVE, [2, 7], jac=lambda t, *p: wave_jacobian(p), **TIGHT
)


def assert_is_the_wave(fit):
    assert fit.x == pytest.approx(BEST, rel=1e-7)
    assert fit.covariance == pytest.approx(COVARIANCE, rel=1e-5)
    assert fit.undetermined == []


def test_a_poor_guess_ends_at_the_fit_that_scipy_finds_from_the_truth(xp):
    fit = least_squares(lambda p: wave(p, xp=xp), [1, 1], bounds=BOX)
    assert fit.status == Status.EVIDENCE
    assert fit.path == ("compiled" if xp is jnp else "python")
    assert_is_the_wave(fit)
    assert fit.residuals == pytest.approx(wave(fit.x), abs=1e-12)
    assert fit.fun == pytest.approx(fit.residuals @ fit.residuals)
    assert fit.stderr == pytest.approx(np.sqrt(COVARIANCE.diagonal()), rel=1e-5)


@pytest.mark.parametrize(
    ("residuals", "keywords"),
    [
        (wave, {"jac": wave_jacobian}),
        (wave, {"jac": lambda p: sparse.csr_array(wave_jacobian(p))}),
        (lambda p: (wave(p), wave_jacobian(p)), {"jac": True}),
        (lambda p: p[0] * np.sin(p[1] * T[:, None]) - WAVE[:, None], {"vectorized": True}),
        (lambda p: wave(p).reshape(5, 8), {}),
        (lambda p: wave(p).tolist(), {}),
        (lambda p: wave(p)[:20] + 1j * wave(p)[20:], {}),
        (lambda p: np.ma.masked_invalid(np.append(wave(p), np.nan)), {}),
        (lambda p: np.ma.masked_invalid(np.append(wave(p), np.nan) if p[0] < 3 else np.nan), {}),
        (lambda p, out=np.empty(40): np.copyto(out, wave(p)) or out, {}),  # noqa: B008
        (lambda p: wave(p) if p[1] > 5 else np.nan, {}),
        (lambda p: np.where(T * p[0] > 21, np.nan, wave(p)), {}),
        (lambda p: 1e-12 * wave(p), {}),
        (lambda p: 1e12 * wave(p), {}),
        (wave, {"chains": 3}),
    ],
)
def test_every_form_of_the_same_residuals_gives_the_same_fit(residuals, keywords):
    assert_is_the_wave(least_squares(residuals, [1, 1], bounds=BOX, max_evals=1500, **keywords))


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.integers(1, 5))
def test_a_linear_model_gets_the_closed_form_whatever_its_units(seed, size):
    rng = np.random.default_rng(seed)
    design, y = rng.normal(size=(30, size)), rng.normal(size=30)
    units = 10.0 ** rng.uniform(-6, 6, size)
    x, covariance = regression(design, y)
    fit = least_squares(lambda p: design @ (p / units) - y, units, max_evals=400)
    assert fit.x / units == pytest.approx(x, abs=1e-6)
    assert fit.covariance / np.outer(units, units) == pytest.approx(covariance, abs=1e-6)


@pytest.mark.parametrize("size", [1e8, 1e15])
def test_data_that_dwarf_the_guess_are_fitted(size):
    fit = least_squares(lambda p: DESIGN @ p - size * LINE, [1, 1], max_evals=3000)
    assert fit.x / size == pytest.approx(regression(DESIGN, LINE)[0])


def test_a_line_against_unix_time_ends_on_evidence():
    design = DESIGN * [1, 60] + [0, 1.7e9]
    fit = least_squares(lambda p: design @ p - LINE, [1, 1], jac=lambda p: design)
    x, covariance = regression(DESIGN, LINE)
    assert fit.success
    assert [60 * fit.x[1], 60 * fit.stderr[1]] == pytest.approx(
        [x[1], covariance[1, 1] ** 0.5], 1e-5
    )


@pytest.mark.parametrize("decimals", [4, 6])
def test_a_model_that_prints_few_decimals_gets_its_error_bars(decimals):
    model = lambda t, height, rate, offset: height * np.exp(-rate * t) + offset
    y = model(T, 2, 1, 0) + NOISE
    fit = least_squares(lambda p: model(T, *p).round(decimals) - y, np.ones(3), max_evals=3000)
    covariance = optimize.curve_fit(model, T, y, [2, 1, 0])[1]
    assert fit.stderr == pytest.approx(np.sqrt(covariance.diagonal()), rel=0.03)


def test_a_checkpoint_of_a_fit_serves_no_other_kind_of_call(tmp_path):
    common = {"bounds": BOX, "checkpoint": tmp_path / "fit.zip"}
    least_squares(wave, **common, max_evals=200)
    with pytest.raises(ValueError, match="least_squares"):
        driftopt.minimize(lambda p: np.sum(wave(p) ** 2), **common)
    with pytest.raises(ValueError, match="number of residuals"):
        least_squares(lambda p: np.append(wave(p), 0), **common)


def test_a_narrow_peak_far_from_zero_gets_its_error_bars():
    t = 1e6 + np.linspace(-5, 5, 40)
    model = lambda t, height, centre: height * np.exp(-((t - centre) ** 2))
    y = model(t, 3, 1e6) + NOISE
    fit = least_squares(lambda p: model(t, *p) - y, [2, 1e6 + 0.3], max_evals=600)
    _, covariance = optimize.curve_fit(model, t - 1e6, y, [3, 0.01])
    assert fit.stderr == pytest.approx(np.sqrt(covariance.diagonal()), rel=1e-3)


def test_four_peaks_are_found_from_bounds_alone():
    t = np.linspace(0, 100, 120)
    model = lambda p: p[:4] @ np.exp(-(((t - p[4:8, None]) / p[8:, None]) ** 2))
    truth = np.array([5, 3, 8, 1.5, 20, 27, 60, 85, 3, 2, 4, 2])
    y = model(truth) + np.random.default_rng(0).normal(0, 0.1, 120)
    best = 2 * optimize.least_squares(lambda p: model(p) - y, truth, **TIGHT).cost
    bounds = [(0, 20)] * 4 + [(0, 100)] * 4 + [(0.5, 20)] * 4
    fit = least_squares(lambda p: model(p) - y, bounds=bounds, target=best * (1 + 1e-6))
    assert fit.success
    assert np.sort(fit.x[4:8]) == pytest.approx(truth[4:8], abs=0.3)


def test_runs_agree_though_an_adaptive_solver_makes_the_sum_jump():
    def decay(k):
        return solve_ivp(lambda _, u: -k[0] * u**2, (0, 10), [3.0], t_eval=T).y[0]

    y = 3 / (1 + 3 * 0.4 * T) + NOISE / 10
    fit = least_squares(lambda k: decay(k) - y, bounds=[(0.1, 1)])
    assert fit.status == Status.EVIDENCE
    assert fit.x == pytest.approx([0.4], abs=0.01)


def test_of_fits_that_tie_it_returns_the_one_by_the_guess():
    t = np.arange(20.0)
    for seed in range(3):
        fit = least_squares(
            lambda p: np.cos(p[0] * t) - np.cos(t) - NOISE[:20], [1.02], scale=30, rng=seed
        )
        assert len(fit.minima[0].positions) > 1
        assert fit.x == pytest.approx([1], abs=0.01)


def test_bounds_are_never_crossed_and_are_met_exactly():
    seen = []
    fit = least_squares(
        lambda p: seen.append(p) or line(p), bounds=[(2, 3), (-5, 5)], max_evals=500
    )
    assert fit.x[0] == 2
    assert fit.x[1:] == pytest.approx(regression(T[:, None], LINE - 2)[0])
    assert np.min(seen, axis=0)[0] == 2
    assert fit.nfev == len(seen) <= 500


def test_a_fixed_parameter_has_no_error_and_costs_no_freedom():
    fit = least_squares(line, bounds=[(1, 1), (-5, 5)], max_evals=300)
    assert fit.stderr == pytest.approx([0, regression(T[:, None], LINE - 1)[1].item() ** 0.5])


def test_errors_are_in_the_users_units_where_the_search_uses_logarithms():
    fit = least_squares(lambda p: line(p * [1, -1]), bounds=[(1e-6, 1e6)] * 2, max_evals=500)
    assert fit.stderr == pytest.approx(np.sqrt(regression(DESIGN, LINE)[1].diagonal()))


@pytest.mark.parametrize(
    "combine", [lambda a, b: a * b, lambda a, b: a + b, lambda a, b: a + 0 * b]
)
def test_parameters_that_the_data_cannot_tell_apart_are_named(combine, xp):
    def residuals(p):
        return xp.asarray(p["offset"]) + combine(*p["slope"]) * T - LINE

    fit = least_squares(residuals, {"offset": 0.0, "slope": [1.0, 2.0]}, max_evals=500)
    names = ["slope[0]", "slope[1]"][combine(1, 2) == 1 :]
    assert fit.undetermined == names
    assert ", ".join(names) in fit.message
    assert fit.stderr["slope"][1] == np.inf
    assert fit.stderr["offset"] == pytest.approx(regression(DESIGN, LINE)[1][0, 0] ** 0.5)


def test_an_error_bar_wider_than_the_bounds_is_none():
    fit = least_squares(
        lambda p: line(p[:2]) + 1e-9 * p[2] * np.cos(T), bounds=[(-5, 5)] * 3, max_evals=500
    )
    assert fit.undetermined == ["x[2]"]


def test_fewer_residuals_than_parameters_are_solved_and_get_no_error_bars():
    fit = least_squares(lambda p: [p[0] + p[1] - 3, p[2] - 1], [0, 0, 0])
    assert fit.success
    assert [fit.x[0] + fit.x[1], fit.x[2]] == pytest.approx([3, 1])
    assert fit.undetermined == ["x[0]", "x[1]"]
    assert np.isnan(fit.stderr[2])
    assert "more residuals than parameters" in fit.message


def test_a_singular_jacobian_at_an_exact_fit_still_ends_on_evidence():
    def powell(p):
        return [p[0] + 10 * p[1], p[2] - p[3], (p[1] - 2 * p[2]) ** 2, (p[0] - p[3]) ** 2]

    fit = least_squares(powell, [3, -1, 0, 1])
    assert fit.success
    assert fit.x == pytest.approx(np.zeros(4), abs=1e-5)


def test_residuals_in_steps_are_fitted_without_a_jacobian():
    fit = least_squares(lambda p: np.round(p) - [3, -7, 1], bounds=[(-20, 20)] * 3, target=0)
    assert fit.success


def test_float32_residuals_get_the_fit_to_their_precision():
    fit = least_squares(lambda p: wave(p.astype("f")).astype("f"), [1, 1], bounds=BOX)
    assert fit.success
    assert fit.stderr == pytest.approx(np.sqrt(COVARIANCE.diagonal()), rel=1e-2)
    assert np.all(np.abs(fit.x - BEST) < 0.1 * fit.stderr)


def test_random_residuals_get_no_error_bars():
    rng = np.random.default_rng(0)
    fit = least_squares(lambda p: line(p) + rng.normal(0, 0.1, 40), [0, 0], max_evals=3000)
    assert fit.x == pytest.approx([1, -2], abs=0.2)
    assert np.isnan(fit.stderr).all()
    assert "random" in fit.message


def test_residuals_that_are_never_finite_say_so():
    fit = least_squares(lambda p: T * np.nan, [1, 1], max_evals=100)
    assert (fit.success, fit.status) == (False, Status.NO_FINITE_VALUE)


@pytest.mark.parametrize("budget", [1, 2, 5, 9, 20, 40])
def test_the_budget_is_hard_and_error_bars_are_right_or_absent(budget):
    calls = []
    fit = least_squares(lambda p: calls.append(p) or line(p), [0, 0], max_evals=budget)
    assert fit.nfev == len(calls) <= budget
    if np.isnan(fit.stderr).any():
        assert "before standard errors" in fit.message
    else:
        expected = np.linalg.inv(DESIGN.T @ DESIGN) * np.sum(line(fit.x) ** 2) / 38
        assert fit.covariance == pytest.approx(expected, rel=1e-5)


def test_new_data_compile_nothing(compilations):
    def fit(y):
        return least_squares(lambda p, y: wave(p, y, jnp), bounds=BOX, args=(y,), max_evals=500)

    fit(WAVE)
    compilations.clear()
    assert fit(3 * np.sin(4 * T)).x == pytest.approx([3, 4])
    assert compilations == []


@pytest.mark.parametrize("jac", [None, wave_jacobian])
def test_workers_and_a_resume_change_nothing(jac, tmp_path):
    common = {"bounds": BOX, "jac": jac, "rng": 0, "chains": 2, "max_evals": 900}
    alone = least_squares(wave, **common)
    with ThreadPoolExecutor(2) as pool:
        shared = least_squares(wave, **common, workers=pool)

    calls = iter(range(300))
    interrupting = lambda p: wave(p) if next(calls, None) is not None else 1 / 0
    with pytest.raises(ZeroDivisionError):
        least_squares(interrupting, **common, checkpoint=tmp_path / "fit.zip")
    resumed = least_squares(wave, **common, checkpoint=tmp_path / "fit.zip")
    for other in shared, resumed, driftopt.load(tmp_path / "fit.zip"):
        assert (other.fun, other.nfev, other.njev) == (alone.fun, alone.nfev, alone.njev)
        for field in "x", "residuals", "covariance", "stderr":
            assert np.array_equal(other[field], alone[field])


@pytest.mark.parametrize(
    "bounds",
    [
        [(2, 3), (-5, 5)],
        ([2, -5], [3, 5]),
        (np.array([2, -5]), np.array([3, 5])),
        [[2, 3], [-5, 5]],
        ([2, -5], 5),
        ([2, None], [None, None]),
        Bounds([2, -5], [3, 5]),
    ],
)
def test_bounds_may_be_pairs_or_sides(bounds):
    fit = least_squares(line, [2.5, 0], bounds=bounds, max_evals=300)
    assert fit.x == pytest.approx([2, regression(T[:, None], LINE - 2)[0][0]])


@pytest.mark.parametrize(
    ("bounds", "corner"),
    [
        ([(0, 1), (5, 5)], [1, 5]),
        ([(0, 1), (2, 3)], [1, 3]),
        (([0, 1], [2, 3]), [2, 3]),
        ([[0, 0], [9, 9]], [9, 9]),
    ],
)
def test_bounds_that_read_both_ways_follow_how_they_are_written(bounds, corner):
    assert least_squares(lambda p: p - 20, bounds=bounds, max_evals=200).x.tolist() == corner


@pytest.mark.parametrize(
    ("residuals", "keywords", "error", "words"),
    [
        (lambda p: wave(p)[p[0] < T], {}, ValueError, "numbers, and .* before"),
        (lambda p: T[:0], {}, ValueError, "0 numbers"),
        (lambda p: None, {}, TypeError, "return statement"),
        (lambda p: (wave(p), wave_jacobian(p)), {}, TypeError, "jac=True"),
        (wave, {"jac": lambda p: wave_jacobian(p).T}, ValueError, r"give \(40, 2\)"),
        (wave, {"jac": lambda p: -wave_jacobian(p)}, ValueError, "jac disagrees"),
        (wave, {"jac": lambda p: wave_jacobian(p) * [0.5, 1]}, ValueError, "jac disagrees"),
        (wave, {"x0": None, "bounds": ((0, 1), (5, 5))}, ValueError, "pairs, or"),
        (wave, {"max_nfev": 9}, TypeError, "max_evals"),
        (wave, {"method": driftopt.GLD()}, ValueError, "GLD"),
        (wave, {"data": T}, ValueError, "args"),
        (wave, {"x0": None, "bounds": [[0, 1], [2, 3]]}, ValueError, "pairs, or"),
        (lambda p: p, {"x0": np.ones(6000), "bounds": None}, ValueError, "limit is 5,000"),
    ],
)
def test_bad_input_is_named(residuals, keywords, error, words):
    with pytest.raises(error, match=words):
        least_squares(residuals, **{"x0": [1, 1], "bounds": BOX} | keywords)
