"""lmfit's models: through `lmfit_minimize`, and through lmfit's own door to SciPy."""

import time
from concurrent.futures import ThreadPoolExecutor

import lmfit
import numpy as np
import pytest

import driftopt
from driftopt import lmfit_minimize, scipy_method

T = np.linspace(0, 10, 60)
Y = 2 * np.sin(5 * T) + 1 + np.random.default_rng(0).normal(0, 0.1, 60)


def residual(params, t=T, *, y=Y):
    return params["height"] * np.sin(params["rate"] * t) + params["base"] - y


def guess(rate=1.0):
    """Their order is not the alphabet's, so that a mix-up of columns shows."""
    return lmfit.create_params(
        rate={"value": rate, "min": 0, "max": 8},
        base={"value": 1, "vary": False},
        height={"value": 1, "min": 0},
        period={"expr": "2 * pi / (rate + 1)"},
    )


@pytest.fixture(scope="module")
def truth():
    """lmfit's own local fit, from the right basin."""
    return lmfit.minimize(residual, guess(rate=5))


def assert_same_fit(fit, truth):
    for name, expected in truth.params.items():
        assert fit.params[name].value == pytest.approx(expected.value, rel=1e-6)
        assert fit.params[name].stderr == pytest.approx(expected.stderr, rel=1e-3)
    assert fit.covar == pytest.approx(truth.covar, rel=1e-2)


def test_a_poor_guess_gives_the_fit_that_lmfit_gives_from_a_good_one(truth):
    params, seen = guess(), []

    def watched(params, t, *, y):
        seen.append(params.valuesdict())
        return residual(params, t, y=y)

    fit = lmfit_minimize(watched, params, args=[T], kws={"y": Y})
    assert lmfit.minimize(residual, params).chisqr > 100 * truth.chisqr
    assert fit.success
    assert fit.errorbars
    assert_same_fit(fit, truth)
    for name in "chisqr", "redchi", "aic", "bic", "nfree", "var_names":
        assert getattr(fit, name) == pytest.approx(getattr(truth, name))
    assert fit.params["rate"].correl == pytest.approx(truth.params["rate"].correl, rel=1e-2)
    assert "driftopt" in lmfit.fit_report(fit)
    assert params.valuesdict() == guess().valuesdict()
    assert fit.nfev == len(seen)
    assert all(0 <= p["rate"] <= 8 and p["height"] >= 0 and p["base"] == 1 for p in seen)
    assert all(p["period"] == 2 * np.pi / (p["rate"] + 1) for p in seen)


def test_the_jacobians_columns_are_in_lmfits_order(truth):
    def jacobian(params):
        phase = params["rate"] * T
        return np.transpose([params["height"] * T * np.cos(phase), np.sin(phase)])

    fit = lmfit_minimize(residual, guess(), jac=jacobian, max_evals=1000)
    assert fit.search.gradient == "jac"
    assert_same_fit(fit, truth)


def test_starts_and_scale_are_given_by_name():
    seen = []

    def watched(params):
        seen.append((params["height"].value, params["rate"].value))
        return residual(params)

    hints = {"starts": {"height": [2], "rate": [5]}, "scale": {"height": 3, "rate": 1}}
    lmfit_minimize(watched, guess(), max_evals=80, **hints)
    assert (2, 5) in seen


def test_threads_do_not_share_parameters():
    def yielding(params):
        time.sleep(1e-4)
        return residual(params)

    options = {"chains": 2, "rng": 0, "max_evals": 300}
    alone = lmfit_minimize(residual, guess(), **options)
    with ThreadPoolExecutor(2) as pool:
        shared = lmfit_minimize(yielding, guess(), workers=pool, **options)
    assert shared.search.history.fun.tolist() == alone.search.history.fun.tolist()


def test_a_checkpoint_resumes(truth, tmp_path):
    path = tmp_path / "fit.zip"
    assert not lmfit_minimize(residual, guess(), checkpoint=path, max_evals=50).success
    for _ in "to the end", "after the end":
        assert_same_fit(lmfit_minimize(residual, guess(), checkpoint=path, max_evals=2000), truth)
    assert driftopt.load(path).x["rate"] == pytest.approx(truth.params["rate"].value)


def test_a_parameter_that_the_data_do_not_determine_is_named():
    params = guess(rate=5)
    params.add("unused", 3, min=0, max=5)
    fit = lmfit_minimize(residual, params, max_evals=300)
    assert (fit.search.undetermined, fit.errorbars) == (["unused"], False)
    assert fit.params["unused"].stderr == np.inf
    assert 0 < fit.params["rate"].stderr < 0.01
    assert "unused" in lmfit.fit_report(fit)


@pytest.mark.parametrize(
    ("params", "keywords", "error", "complaint"),
    [
        ({"rate": 1}, {}, TypeError, "lmfit.Parameters"),
        (guess(), {"bounds": [(0, 1)] * 2}, TypeError, "params holds"),
        (guess(), {"scale": {"rate": 1}}, ValueError, "give it for"),
        (guess(), {"max_nfev": 100}, TypeError, "max_evals"),
        (lmfit.create_params(rate={"value": 1, "vary": False}), {}, ValueError, "vary=True"),
        (lmfit.create_params(rate={"max": 1}), {}, ValueError, "'rate' has no finite value"),
    ],
)
def test_bad_input(params, keywords, error, complaint):
    with pytest.raises(error, match=complaint):
        lmfit_minimize(residual, params, **keywords)


def test_scalar_minimize_finds_the_fit_and_keeps_its_own_attributes(truth):
    options = {"target": truth.chisqr * (1 + 1e-8)}
    fit = lmfit.Minimizer(residual, guess()).scalar_minimize(method=scipy_method, options=options)
    assert (fit.success, fit.aborted, fit.method) == (True, False, scipy_method)
    assert fit.params.valuesdict() == pytest.approx(truth.params.valuesdict(), rel=1e-5)
    assert fit.residual == pytest.approx(residual(fit.params))


@pytest.mark.parametrize("options", [{}, {"options": {"rng": 0, "max_evals": 10**6}}])
def test_scalar_minimize_ends_within_max_nfev_at_the_best_point(options):
    values = []
    watch = lambda params, count, residuals: values.append(residuals @ residuals)
    minimizer = lmfit.Minimizer(residual, guess(), iter_cb=watch, calc_covar=False)
    fit = minimizer.scalar_minimize(method=scipy_method, max_nfev=80, **options)
    assert (fit.success, fit.aborted, len(values)) == (False, False, 80)
    assert fit.chisqr == pytest.approx(min(values))


def test_scalar_minimize_lets_lmfits_abort_through():
    minimizer = lmfit.Minimizer(residual, guess(), iter_cb=lambda p, count, r: count == 20)
    assert minimizer.scalar_minimize(method=scipy_method).aborted


def test_scalar_minimize_refuses_workers():
    minimizer = lmfit.Minimizer(residual, guess())
    with pytest.raises(ValueError, match="lmfit_minimize"):
        minimizer.scalar_minimize(method=scipy_method, options={"workers": 2})
