"""The plots hold the right data, and can be drawn whatever the result."""

import dataclasses
import io
import math
import subprocess
import sys

import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from scipy.optimize import Bounds

import driftopt
from driftopt import Estimate, HittingTimes, Minimum, Result, Simulation, Status, plot
from driftopt.search.result import History

well = lambda w: np.sum((w**2 - 1) ** 2 + 0.3 * w)


@pytest.fixture
def ax():
    return Figure().add_subplot()


def drawn(ax):
    """The axes once they are rendered, which is when a bad scale or label shows."""
    ax.figure.savefig(io.BytesIO(), format="png", dpi=30)
    return ax


def heights(ax, values):
    """Where values fall on the y axis, from 0 at its foot to 1 at its top."""
    points = np.column_stack([np.full(len(values), ax.get_xlim()[0]), values])
    return ax.transAxes.inverted().transform(ax.transData.transform(points))[:, 1]


def result_of(values, **fields):
    """A search that improved at each evaluation, and then went on for as long again."""
    nfev = np.arange(len(values)) + 1
    history = History(nfev, nfev / 8, np.array(values, float))
    usual = {"nfev": 2 * len(values), "seconds": len(values) / 4, "status": Status.MAX_EVALS}
    return Result(usual | {"history": history, "minima": []} | fields)


def hits_of(steps, max_steps):
    censored = np.isinf(steps := np.array(steps, float))
    counted = np.minimum(steps, max_steps).astype(int)
    return HittingTimes(counted, censored, np.zeros_like(censored), steps / 2, max_steps / 2)


def test_only_plots_load_matplotlib_and_only_new_figures_load_pyplot():
    code = (
        "import sys, driftopt; driftopt.minimize, driftopt.diagnose;"
        "assert 'matplotlib' not in sys.modules;"
        "import driftopt.plot, driftopt.report; assert 'matplotlib.pyplot' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_without_axes_each_call_opens_a_figure():
    pyplot.switch_backend("agg")
    first, second = (plot.convergence(result_of([2, 1])) for _ in range(2))
    assert pyplot.get_fignums() == [first.figure.number, second.figure.number]
    pyplot.close("all")


def test_convergence_runs_to_the_end_of_the_search(ax):
    result = result_of([5, -1, -3])
    assert plot.convergence(result, ax=ax, label="mine", ds="steps-post") is ax
    plot.convergence(result, against="seconds", optimum=-4, ax=ax)
    plain, above = ax.lines
    assert plain.get_xydata().tolist() == [[1, 5], [2, -1], [3, -3], [6, -3]]
    assert above.get_xydata().tolist() == [[0.125, 9], [0.25, 3], [0.375, 1], [0.75, 1]]
    assert plain.get_label() == "mine"


@pytest.mark.parametrize(
    "values",
    [
        [1e12, -90, -100, -105, -107, -108],
        [1e306, 1e200, 1e100, 1e50, 3],
        [1e3, 1, 1e-3, 1e-6, 0],
        [1e3, 1, 1e-3, 1e-6, 1e-9],
        [1e3, 1e-30, 1e-60, 1e-320],
        [-1e300, -2e300, -3e300],
        [1e9 + 2, 1e9 + 1, 1e9],
    ],
    ids=str,
)
def test_the_scale_shows_every_value_apart_from_the_next(ax, values):
    drawn(plot.convergence(result_of(values), ax=ax))
    places = heights(ax, values)
    assert 0 < places[-1] < 0.1
    assert 0.9 < places[0] < 1 + 1e-9
    assert (-np.diff(places) > 0.005).all()
    if ax.get_yscale() == "function":
        labels = [tick.get_text().replace("\N{MINUS SIGN}", "-") for tick in ax.get_yticklabels()]
        np.testing.assert_allclose(list(map(float, labels)), ax.get_yticks(), rtol=1e-12)


@pytest.mark.parametrize("values", [[0.0], [1e200], [3, -math.inf], [1.7e308, 1]], ids=str)
def test_a_single_finite_value_is_in_view(ax, values):
    (place,) = heights(drawn(plot.convergence(result_of(values), ax=ax)), [min(values, key=abs)])
    assert 0 < place < 1


@pytest.mark.parametrize("function", [plot.convergence, plot.minima])
@pytest.mark.parametrize(
    ("result", "reason"),
    [(result_of([]), "No finite value"), (result_of([1], status=Status.INFEASIBLE), "constraints")],
    ids=["empty", "infeasible"],
)
def test_a_failed_search_says_why_there_is_no_line(ax, function, result, reason):
    drawn(function(result, ax=ax))
    assert not ax.lines
    assert reason in ax.texts[0].get_text()


def test_long_histories_and_many_residuals_make_small_vector_files():
    rng, file = np.random.default_rng(0), io.StringIO()
    result = result_of(1 / np.arange(1, 200_000), residuals=rng.normal(size=50_000))
    left, right = Figure().subplots(1, 2)
    plot.convergence(result, ax=left)
    plot.residuals(result, ax=right).figure.savefig(file, format="svg")
    assert len(file.getvalue()) < 300_000


def test_minima_are_ranked_and_counted_and_rough_ones_are_hollow(ax):
    found = [Minimum(None, -2.0, [], 1200, True), Minimum(None, 1.0, [], 3, False)]
    dots, holes = drawn(plot.minima(result_of([-2], minima=found), ax=ax)).lines
    assert dots.get_xydata().tolist() == [[1, -2], [2, 1]]
    assert holes.get_xydata().tolist() == [[2, 1]]
    assert [text.get_text() for text in ax.texts] == ["1,200", "3"]


@pytest.mark.parametrize("unit", [1, 1e200])
def test_residuals_lie_over_a_band_of_their_root_mean_square(ax, unit):
    fit = result_of([50], residuals=np.array([1.0, -7.0]) * unit)
    drawn(plot.residuals(fit, [0.5, 2], ax=ax))
    assert ax.lines[0].get_xydata().tolist() == [[0.5, unit], [2, -7 * unit]]
    assert ax.patches[0].get_y() == pytest.approx(-5 * unit)


def test_a_curve_carries_its_paths_and_minima(ax):
    def inside(w):
        assert abs(w[0]) <= 2
        return well(w)

    best = Minimum(None, -0.3, [np.array([-1.0])], 1, True)
    result = result_of([], minima=[best])
    drawn(plot.landscape(inside, [(-2, 2)], paths=[1, 9, 0], result=result, points=5, ax=ax))
    curve, trail, *_, star = (line.get_xydata() for line in ax.lines)
    np.testing.assert_allclose(curve, [[-2, 8.4], [-1, -0.3], [0, 1], [1, 0.3], [2, 9.6]])
    np.testing.assert_allclose(trail, [[1, 0.3], [9, np.nan], [0, 1]])
    np.testing.assert_allclose(star, [[-1, -0.3]])
    assert ax.get_xlim() == (-2, 2)


def test_a_map_of_a_slice_is_darkest_at_its_minimum(ax):
    bowl = lambda p: (p["$a_$"] - 1) ** 2 + (p["c"] + 2) ** 2 + p["b"]
    bounds = Bounds({"$a_$": -3.0, "b": 7.0, "c": -4.0}, {"$a_$": 3.0, "b": 7.0, "c": 4.0})
    (shades,) = drawn(plot.landscape(bowl, bounds, points=25, ax=ax)).collections
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("$a_$", "c")
    assert shades.levels[0] == pytest.approx(7)
    assert shades.get_paths()[0].contains_points([(1, -2), (-2, 1)]).tolist() == [True, False]


def test_each_chain_of_a_simulation_is_a_path(ax):
    path = np.arange(12.0).reshape(3, 2, 2)
    run = Simulation(path[-1], path, np.arange(3), np.zeros(2, bool))
    plot.landscape(well, [(-2, 2)] * 2, paths=run, points=4, ax=ax)
    assert [line.get_xydata().tolist() for line in ax.lines[::3]] == path.swapaxes(0, 1).tolist()
    with pytest.raises(ValueError, match="the Simulation itself"):
        plot.landscape(well, [(-2, 2)] * 2, paths=path)
    with pytest.raises(ValueError, match="record_every"):
        plot.landscape(well, [(0, 1)], paths=dataclasses.replace(run, path=None, path_steps=None))


@pytest.mark.parametrize(("value", "words"), [(np.nan, "no finite value"), (2.0, "is 2.")])
def test_a_map_with_nothing_to_shade_says_so(ax, value, words):
    drawn(plot.landscape(lambda x: value, [(0, 1)] * 2, points=3, ax=ax))
    assert words in ax.texts[0].get_text()


def test_a_potential_is_drawn_with_its_target(ax):
    # At this rate the potential of the bowl is 10 w^2 - 1, outside the target.
    phi = driftopt.lyapunov_potential(lambda w: w**2 / 2, beta=10, target=0.1, rate=2, x0=2.0)
    curve, target = drawn(plot.potential(phi, [(-2, 2)], points=11, ax=ax)).lines
    w = curve.get_xdata()
    np.testing.assert_allclose(curve.get_ydata(), np.maximum(10 * w**2 - 1, 1), rtol=1e-4)
    np.testing.assert_allclose(target.get_xdata(), [-0.4, 0, 0.4])
    with pytest.raises(ValueError, match="finite on every side"):
        plot.potential(phi)


def test_survival_ends_where_the_run_did(ax):
    hits = hits_of([2, 2, 6, math.inf], max_steps=10)
    plot.survival(hits, ax=ax)
    time, steps = drawn(plot.survival(hits, against="steps", ax=ax)).lines
    assert time.get_xydata().tolist() == [[0, 1], [1, 0.5], [3, 0.25], [5, 0.25]]
    assert steps.get_xdata().tolist() == [0, 2, 6, 10]
    assert ax.get_yscale() == "log"


@pytest.mark.parametrize(("steps", "shares"), [([math.inf] * 2, [1, 1]), ([3], [1, 0]), ([0], [])])
def test_survival_when_no_chain_hits_or_all_do(ax, steps, shares):
    drawn(plot.survival(hits_of(steps, max_steps=10), ax=ax))
    assert [share for line in ax.lines for share in line.get_ydata()] == shares


def test_a_bound_on_a_time_is_never_drawn_as_a_measurement(ax):
    runs = {
        4: Estimate(50, 40, math.inf, "lower bound"),
        1: hits_of([2, 4, 6], max_steps=10),
        9: Estimate(1e9, 1e8, 1e10, "extrapolated"),
        99: Estimate(math.inf, 1e200, math.inf, "extrapolated"),
    }
    measured, *others = drawn(plot.time_against_beta(runs, ax=ax)).lines
    assert measured.get_xydata().tolist() == [[1, 2]]
    assert {line.get_label(): line.get_xydata().tolist() for line in others} == {
        "Extrapolated": [[9, 1e9]],
        "At least": [[4, 40], [99, 1e200]],
    }


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: plot.convergence("run.zip"), "result is a str"),
        (lambda: plot.convergence(result_of([1]), against="hops"), "'evaluations' or 'seconds'"),
        (lambda: plot.minima(result_of([1]), ax=Figure()), "one Matplotlib Axes"),
        (lambda: plot.residuals(result_of([1])), "from least_squares"),
        (lambda: plot.residuals(result_of([1], residuals=np.ones(3)), [1, 2]), "each of the 3"),
        (lambda: plot.landscape(well, [(0, 1)] * 3), "leave 3 coordinates free"),
        (lambda: plot.landscape(well, [(0, None)]), "finite on every side"),
        (lambda: plot.potential(well), "what lyapunov_potential returns"),
        (lambda: plot.survival([1, 2]), "what hitting_times returns"),
        (lambda: plot.time_against_beta({1: 2.0}), "or an Estimate"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
