"""The run loop: budgets, counts, seeds, callbacks, and what a run shows and leaves behind."""

import collections
import gc
import random
import re
import time

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from landscapes import BOX, CENTRE, DEEP, LOWEST, SHALLOW, bowl, noisy, watched, wells
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import OptimizeResult

from driftopt import Hopping, Status, minimize
from driftopt.checks import generator


@pytest.mark.parametrize("max_evals", [1, 2, 3, 7, 100, 1e3])
def test_max_evals_is_never_exceeded_and_gives_the_best_so_far(xp, max_evals):
    fun, points = watched(wells(xp))
    result = minimize(fun, bounds=BOX, target=-10, max_evals=max_evals)
    assert (result.success, result.status) == (False, Status.MAX_EVALS)
    assert len(points) == result.nfev <= max_evals
    assert result.fun == pytest.approx(min(map(wells(np), points)), abs=1e-14)
    assert result.fun == pytest.approx(wells(np)(result.x), abs=1e-14)


@pytest.mark.parametrize("target", [None, LOWEST + 1e-9])
def test_nfev_is_the_number_of_calls_of_a_whole_search(xp, target):
    fun, points = watched(wells(xp))
    result = minimize(fun, bounds=BOX, target=target)
    assert result.status == (Status.EVIDENCE if target is None else Status.TARGET)
    assert result.nfev == len(points)
    assert 0 < result.njev < result.nfev if xp is jnp else result.njev == 0


def test_the_search_stops_at_the_first_value_that_meets_the_target(xp):
    fun, points = watched(wells(xp))
    result = minimize(fun, [2, 2], bounds=BOX, target=1.0)
    first = next(i for i, x in enumerate(points, 1) if wells(np)(x) <= 1)
    assert result.fun <= 1
    assert result.nfev == first + 1  # One more call checks the answer.


def test_an_x0_that_meets_the_target_returns_at_once(xp, compilations):
    fun = lambda x: xp.sum(x**2)
    with jax.enable_x64(True):
        fun(np.ones(7))
    compilations.clear()
    result = minimize(fun, np.ones(7), target=7)
    assert (result.status, result.fun, result.nit) == (Status.TARGET, 7, 0)
    assert result.nfev <= 3
    assert not compilations


@pytest.mark.parametrize("deviation", [0, 0.1], ids=["exact", "noisy"])
def test_max_time_ends_within_one_evaluation_of_the_time(deviation):
    def slow(x):
        time.sleep(0.02)
        return wells(np)(x)

    minimize(wells(np), bounds=BOX, max_evals=10)  # Compiling is not what is being limited.
    fun, points = watched(noisy(slow, deviation))
    result = minimize(fun, bounds=BOX, max_time=0.5)
    assert (result.success, result.status) == (False, Status.MAX_TIME)
    assert result.nfev == len(points) <= 0.5 / 0.02 + 1
    assert result.fun == pytest.approx(wells(np)(result.x), abs=5 * deviation)


def test_max_time_alone_lifts_the_default_budget_and_ends_a_compiled_search():
    result = minimize(wells(jnp), bounds=BOX, target=-10, max_time=0.2)
    assert result.status == Status.MAX_TIME
    assert result.fun == pytest.approx(wells(np)(result.x), abs=1e-14)


def test_a_time_too_short_for_anything_still_evaluates_x0(xp):
    result = minimize(bowl(xp), [1.3, 0.3], max_time=1e-9)
    assert (result.status, result.nfev) == (Status.MAX_TIME, 1)
    assert result.fun == pytest.approx(2)


def test_several_chains_find_the_minimum_and_repeat(xp):
    fun, _ = watched(wells(xp))
    first, second = (minimize(fun, bounds=BOX, chains=3, rng=0) for _ in range(2))
    assert first.status == Status.EVIDENCE
    assert_allclose(first.x, DEEP, atol=1e-6)
    assert (first.nfev, first.x.tolist()) == (second.nfev, second.x.tolist())


@pytest.mark.parametrize("max_evals", [2, 7, 500])
def test_several_chains_keep_to_the_budget_and_the_bounds(xp, max_evals):
    fun, points = watched(wells(xp))
    result = minimize(fun, bounds=[(1, 2)] * 2, chains=3, max_evals=max_evals)
    assert_array_equal(np.clip(points, 1, 2), points)
    assert len(points) == result.nfev <= max_evals


def summary(result):
    return result.x.tolist(), result.fun, result.nfev, result.nit, result.history.fun.tolist()


def test_a_seed_repeats_a_run_whoever_looks_on(xp):
    run = lambda **extra: summary(minimize(wells(xp), bounds=BOX, max_evals=600, **extra))
    expected = run(rng=0)
    assert run(rng=0) == expected
    assert run(rng=np.random.default_rng(0)) == expected
    assert run(rng=0, progress=True, callback=lambda x: x.fill(0)) == expected
    assert run(rng=1) != expected
    assert run() != run()


def test_without_a_seed_each_run_draws_fresh_entropy():
    assert generator(None).random() != generator(None).random()


def test_no_global_generator_is_touched(xp):
    state = lambda: (random.getstate(), str(np.random.get_state()))  # noqa: NPY002
    before = state()
    minimize(wells(xp), bounds=BOX, max_evals=300)
    assert state() == before


@pytest.mark.parametrize("x64", [False, True])
def test_the_callers_jax_settings_stay_as_they_were(xp, x64):
    seen = set()
    with jax.enable_x64(x64):
        before = dict(jax.config.values)
        look = lambda x: seen.add(jax.config.jax_enable_x64)
        result = minimize(wells(xp), bounds=BOX, max_evals=300, callback=look)
        with pytest.raises(ZeroDivisionError):
            minimize(lambda x: 1 / 0, bounds=BOX)
        assert jax.config.values == before
    assert seen == {x64}
    assert result.precision == "float64"


def test_a_second_call_compiles_nothing(xp, compilations):
    minimize(wells(xp), bounds=BOX, rng=0)
    compilations.clear()
    minimize(wells(xp), [3, 4], rng=1, target=-0.6, max_evals=999, max_time=60)
    assert compilations == []
    jax.jit(lambda x: x)(1.0)
    assert compilations, "the fixture must be able to see a compilation"


def test_two_hundred_fits_share_one_compilation_and_keep_no_arrays(compilations):
    def fit(centre):
        result = minimize(bowl(jnp), [0, 0], args=(centre,), target=1e-12)
        assert_allclose(result.x, centre, atol=1e-6)

    def objects():
        gc.collect()
        return len(gc.get_objects())

    centres = np.random.default_rng(0).normal(size=(200, 2))
    fit(CENTRE)
    compilations.clear()
    for centre in centres[:100]:
        fit(centre)
    halfway = objects()
    for centre in centres[100:]:
        fit(centre)
    assert compilations == []
    assert objects() - halfway < 100  # Not even one for each fit.


def test_a_callback_gets_the_best_x_after_each_iteration(xp):
    seen = collections.deque()  # Its `append` has no signature to inspect.
    result = minimize(wells(xp), bounds=BOX, max_evals=500, callback=seen.append)
    assert len(seen) == result.nit > 1
    assert np.diff([*map(wells(np), seen), result.fun]).max() < 1e-14


def test_a_callback_may_ask_for_an_intermediate_result(xp):
    seen = []

    def callback(*, intermediate_result):
        seen.append(intermediate_result)

    fun, points = watched(wells(xp))
    result = minimize(fun, bounds=BOX, max_evals=500, callback=callback)
    assert [state.nit for state in seen] == list(range(1, result.nit + 1))
    for state in seen:
        assert isinstance(state, OptimizeResult)
        assert state.fun == pytest.approx(wells(np)(state.x), abs=1e-14)
        assert state.fun == pytest.approx(min(map(wells(np), points[: state.nfev])), abs=1e-14)


@pytest.mark.parametrize(
    "stop",
    [lambda x: True, lambda x: x[0] < 99, lambda x: next(iter(()))],
    ids=["True", "numpy-True", "StopIteration"],
)
def test_a_callback_stops_the_search(xp, stop):
    result = minimize(wells(xp), bounds=BOX, callback=stop)
    assert (result.success, result.status, result.nit) == (False, Status.CALLBACK, 1)


def test_a_callback_that_returns_a_count_does_not_stop_the_search():
    result = minimize(wells(np), bounds=BOX, max_evals=200, callback=lambda x: 12)
    assert result.status == Status.MAX_EVALS


def test_a_callback_can_stop_a_noisy_search_from_its_first_iteration():
    result = minimize(noisy(bowl(np), 0.1), bounds=BOX, callback=lambda x: True)
    assert (result.status, result.nit) == (Status.CALLBACK, 1)


def test_the_history_is_the_best_value_against_the_calls_made(xp):
    fun, points = watched(wells(xp))
    result = minimize(fun, [2, 2], bounds=BOX)
    nfev, seconds, values = result.history
    best = np.minimum.accumulate(list(map(wells(np), points)))
    assert_allclose(values, best[nfev - 1], atol=1e-14)
    assert (nfev[0], values[-1]) == (1, result.fun)
    assert (np.diff(nfev) > 0).all()
    assert (np.diff(values) < 0).all()
    assert (np.diff([0, *seconds, result.seconds]) >= 0).all()


def test_minima_are_the_distinct_values_best_first(xp):
    result = minimize(wells(xp), bounds=BOX, method=Hopping(keep=3))
    places = np.array([[DEEP, DEEP], [DEEP, SHALLOW], [SHALLOW, SHALLOW]])
    assert_allclose([m.fun for m in result.minima[:3]], list(map(wells(np), places)), atol=1e-12)
    assert_array_equal(result.minima[0].x, result.x)
    mirrored = sorted(position.tolist() for position in result.minima[1].positions)
    assert_allclose(mirrored, [[DEEP, SHALLOW], [SHALLOW, DEEP]], atol=1e-2)


def test_tol_makes_near_values_one_minimum(xp):
    assert len(minimize(wells(xp), bounds=BOX, tol=2).minima) == 1


def test_the_result_prints_as_a_short_summary():
    result = minimize(wells(np), bounds=BOX)
    assert isinstance(result, OptimizeResult)
    rows = dict(line.strip().split(": ", 1) for line in str(result).splitlines())
    assert list(rows) == ["success", "fun", "x", "evidence", "minima", "cost", "method", "path"]
    assert re.match(r"True\. \d+ of \d+ independent runs", rows["success"])
    assert float(rows["fun"]) == pytest.approx(LOWEST, abs=1e-11)
    assert rows["cost"].startswith(f"{result.nfev:,} evaluations")
    assert rows["path"] == "python, finite differences, float64"


@pytest.mark.parametrize("x0", [np.ones((50, 50)), {str(i): np.ones(9) for i in range(99)}])
def test_a_large_x_does_not_flood_the_summary(x0):
    assert len(str(minimize(lambda x: 0.0, x0, max_evals=1))) < 700


@pytest.fixture
def terminal(monkeypatch):
    """Decides whether Rich takes standard error for a terminal."""
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "100")
    monkeypatch.setenv("NO_COLOR", "1")  # Rich then draws only the finished part of a bar.
    for name in ("FORCE_COLOR", "TTY_COMPATIBLE", "TTY_INTERACTIVE"):
        monkeypatch.delenv(name, raising=False)
    return lambda: monkeypatch.setenv("TTY_COMPATIBLE", "1")


def test_nothing_is_printed_outside_a_terminal(xp, terminal, capfd):
    minimize(wells(xp), bounds=BOX, max_evals=100)
    assert capfd.readouterr() == ("", "")


def test_progress_shows_in_a_terminal_unless_it_is_turned_off(terminal, capsys):
    terminal()
    minimize(wells(np), bounds=BOX, max_evals=100, progress=False)
    assert capsys.readouterr() == ("", "")
    result = minimize(lambda x: print("called") or wells(np)(x), bounds=BOX, max_evals=100)
    out, err = capsys.readouterr()
    assert out == "called\n" * 100
    assert f"best {result.fun:.10g}" in err
    assert "100 evaluations" in err


@pytest.mark.parametrize(
    ("limits", "filled"),
    [
        ({"max_time": 0.05, "target": -10}, 20),
        ({"max_time": 1e6, "target": 100}, 0),
        ({"max_evals": 50}, 20),
    ],
)
def test_the_bar_shows_the_share_of_the_budget_spent(terminal, capsys, limits, filled):
    minimize(wells(np), bounds=BOX, progress=True, **limits)
    assert capsys.readouterr().err.count("━") == filled
