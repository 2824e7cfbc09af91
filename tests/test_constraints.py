"""Searches under constraints, against closed forms and SciPy."""

import itertools

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import optimize, sparse
from scipy.optimize import Bounds, LinearConstraint, NonlinearConstraint

import driftopt
from driftopt import Status, least_squares, minimize
from driftopt.search.quenches.qp import Program

INF, ROOT2 = np.inf, np.sqrt(2)
BOX, BRIEFLY = [(-2, 2)] * 2, {"max_evals": 400, "rng": 0}
total = lambda x: x.sum()
squares = lambda x: (x * x).sum()
DISC, CIRCLE = NonlinearConstraint(squares, -INF, 1), NonlinearConstraint(squares, 1, 1)


def solve(fun, constraints, optimum, within=1e-7, **settings):
    """The search must get this near to the optimum, and no further than this below it."""
    settings = {"bounds": BOX, "max_evals": 3000, "rng": 0} | settings
    result = minimize(fun, constraints=constraints, target=optimum + within, **settings)
    assert result.status == Status.TARGET
    assert result.fun == fun(result.x) >= optimum - within
    return result


def only_inside(x):
    return total(x) if squares(x) <= 1 else np.nan


@pytest.mark.parametrize("constraint", [DISC, CIRCLE], ids=["disc", "circle"])
def test_it_ends_on_evidence_at_the_optimum(constraint):
    result = minimize(total, bounds=BOX, constraints=constraint, jac=np.ones_like, rng=0)
    assert result.status == Status.EVIDENCE
    assert result.fun == pytest.approx(-ROOT2, abs=1e-8)
    assert result.maxcv == pytest.approx(max(squares(result.x) - 1, 0), abs=1e-15)
    assert result.maxcv <= 1e-9
    assert len(result.minima) == 1
    assert result.history.fun.max() <= ROOT2


# Each says that x + 2y >= 2, or = 2. The nearest such point to the origin is (0.4, 0.8).
line = lambda x: x[0] + 2 * x[1]
FORMS = {
    "linear": LinearConstraint([1, 2], 2),
    "sparse": LinearConstraint(sparse.csr_array([[1.0, 2.0], [1.0, 0.0]]), [2, -INF], [2, 1]),
    "two-sided": NonlinearConstraint(line, 2, 3),
    "vector": NonlinearConstraint(lambda x: [line(x), x[0]], [2, -1], INF),
    "jac": NonlinearConstraint(line, 2, 2, jac=lambda x: [1, 2]),
    "sparse jac": NonlinearConstraint(line, 2, 2, jac=lambda x: sparse.csr_array([[1.0, 2.0]])),
    "ineq": {"type": "ineq", "fun": lambda x: line(x) - 2},
    "eq": {"type": "eq", "fun": lambda x, b: line(x) - b, "jac": lambda x, b: [1, 2], "args": [2]},
    "array args": {"type": "eq", "fun": lambda x, a, b: line(x) - a - b, "args": np.ones(2)},
    "bounds": Bounds([0.4, 0.8], INF),
    "several": (DISC, {"type": "ineq", "fun": lambda x: line(x) - 2}, Bounds(0, 1)),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form(form):
    result = solve(squares, FORMS[form], 0.8)
    assert result.x == pytest.approx([0.4, 0.8], abs=1e-3)


@pytest.mark.parametrize("none", [(), [], None])
def test_no_constraints(none):
    assert "maxcv" not in minimize(squares, [1.0], constraints=none, max_evals=1)


@pytest.mark.parametrize(("outer", "inner"), [*itertools.product([jnp, np], repeat=2)])
def test_compiled_and_python_functions_mix(outer, inner):
    calls = []
    ring = NonlinearConstraint(lambda x: calls.append(x) or inner.sum(x**2), 1, 1)
    result = minimize(outer.sum, bounds=BOX, constraints=ring, max_evals=200, rng=0)
    assert result.fun == pytest.approx(-ROOT2, abs=1e-8)
    assert result.path == ("compiled" if outer is jnp else "python")
    assert (len(calls) < 20) == (inner is jnp)


def test_new_args_compile_nothing(compilations):
    for radius in (1.0, 1.5):
        del compilations[:]
        ring = {"type": "eq", "fun": lambda x, r: jnp.sum(x**2) - r**2, "args": (radius,)}
        solve(total, ring, -ROOT2 * radius)
    assert not compilations


def test_functions_get_the_structure_of_x0_and_may_change_it():
    def size(x):
        value = x["a"] ** 2 + squares(x["b"])
        x["b"][:] = np.nan
        return value

    slopes = lambda x: {"a": 2 * x["a"][None], "b": 2 * x["b"][None]}
    constraints = [NonlinearConstraint(size, 3, 3, jac=slopes), LinearConstraint([0, 1, -1], 0, 0)]
    x0 = {"a": 1.0, "b": np.array([1.0, 2.0])}
    result = solve(lambda x: x["a"] + x["b"].sum(), constraints, -3, x0=x0, bounds=None)
    assert result.x["b"] == pytest.approx([-1, -1], abs=1e-3)


def test_constraints_are_called_within_the_bounds():
    seen = []
    product = NonlinearConstraint(lambda x: seen.append(x) or x.prod(), 8, 8)
    bounds = [(1e-6, 1e6), (1e-6, 1), (2, 2)]
    solve(total, product, 7, bounds=bounds)
    lower, upper = np.transpose(bounds)
    assert ((lower <= seen) & (seen <= upper)).all()


AWKWARD = {
    "tiny": NonlinearConstraint(lambda x: 1e-12 * (squares(x) - 1), 0, 0),
    "huge": NonlinearConstraint(lambda x: 1e12 * (squares(x) - 1), 0, 0),
    "tiny limit": NonlinearConstraint(lambda x: np.exp(30 * squares(x) - 60), 0, np.exp(-30)),
    "explosive": NonlinearConstraint(lambda x: np.exp(40 * (squares(x) - 1)), -INF, 1),
    "redundant": NonlinearConstraint(
        lambda x: [squares(x), 3 * squares(x) - 2, squares(x) ** 2], 1, 1
    ),
    "opposed": [DISC, NonlinearConstraint(np.linalg.norm, 1, INF)],
    "kinked": NonlinearConstraint(lambda x: np.abs(x).max(), -INF, 1 / ROOT2),
    "NaN outside": NonlinearConstraint(lambda x: squares(x) if squares(x) < 2 else np.nan, 0, 1),
    "infinite inside": NonlinearConstraint(lambda x: INF if x[0] > 0 else 1 - squares(x), 0, INF),
}


@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_constraints(name):
    solve(total, AWKWARD[name], -ROOT2)


@pytest.mark.parametrize(
    ("fun", "margin", "low", "optimum"),
    [
        (total, lambda x: x.prod() - 1e-20, 1e-15, 2e-10),
        (lambda x: -x.prod(), lambda x: 2e-10 - total(x), 1e-15, -1e-20),
        (lambda x: squares(np.log10(x / [1e-11, 1e-13])), lambda x: x[1] - x[0], 1e-15, 2),
        (total, lambda x: 1e-8 - squares(x), -1, -ROOT2 * 1e-4),
    ],
)
def test_rows_still_bind_far_below_the_scale_of_the_region(fun, margin, low, optimum):
    constraint = {"type": "ineq", "fun": margin}
    result = minimize(fun, bounds=[(low, 1)] * 2, constraints=constraint, **BRIEFLY)
    assert result.fun / optimum == pytest.approx(1, abs=1e-6)


def test_a_small_budget_goes_to_feasible_points():
    settings = {"bounds": BOX, "constraints": CIRCLE, "rng": 0}
    assert minimize(total, max_evals=20, **settings).maxcv <= 1e-9
    assert "stopped at max_evals" in minimize(total, max_evals=1, **settings).message


def test_a_region_far_from_the_start():
    result = minimize(squares, [1.0, 1], constraints=LinearConstraint([1, 1], 1e12), **BRIEFLY)
    assert result.fun == pytest.approx(5e23)


def test_a_simulator_may_reuse_its_output():
    output = np.zeros(2)

    def simulate(x):
        output[:] = total(x), squares(x)
        return output

    solve(lambda x: simulate(x)[0], NonlinearConstraint(lambda x: simulate(x)[1:], 1, 1), -ROOT2)


def test_a_constraint_that_reads_what_the_objective_left_is_refused():
    sizes = [0.0]
    fun = lambda x: sizes.append(float(squares(x))) or total(x)
    with pytest.raises(ValueError, match="depend on x alone"):
        minimize(fun, bounds=BOX, constraints=NonlinearConstraint(lambda x: sizes[-1], 0, 1))


def test_a_lone_nan_at_the_start_stands_for_every_row():
    rows = lambda x: [squares(x), x[0] ** 2] if x[0] < 1.5 else np.nan
    solve(total, NonlinearConstraint(rows, 0, [1, 1]), -ROOT2, x0=[2.0, 0.0])


def test_float32_constraints_are_met_to_their_precision():
    solve(total, NonlinearConstraint(lambda x: squares(x.astype("f")), 1, 1), -ROOT2, 2e-5)


def test_an_objective_that_is_undefined_outside():
    result = solve(only_inside, DISC, -ROOT2, x0=[30.0, 10.0], bounds=None)
    assert result.maxcv == 0


def test_a_noisy_objective_on_an_equality():
    rng = np.random.default_rng(0)
    noisy = lambda x: total(x) + 0.01 * rng.standard_normal()
    result = minimize(noisy, bounds=BOX, constraints=CIRCLE, max_evals=1500, rng=0)
    assert result.maxcv <= 1e-9
    assert total(result.x) < -ROOT2 + 0.01


def test_two_hundred_coordinates():
    point = np.random.default_rng(0).standard_normal(200)
    shift = optimize.brentq(lambda shift: np.maximum(point - shift, 0).sum() - 50, -9, 9)
    optimum = squares(np.maximum(point - shift, 0) - point)
    simplex = LinearConstraint(np.ones(200), 50, 50)
    settings = {"jac": lambda x: 2 * (x - point), "bounds": [(0, 10)] * 200, "max_evals": 50}
    solve(lambda x: squares(x - point), simplex, optimum, **settings)


def test_hock_and_schittkowski_71():
    fun = lambda x: x[0] * x[3] * x[:3].sum() + x[2]
    constraints = NonlinearConstraint(lambda x: [x.prod(), squares(x)], [25, 40], [INF, 40])
    solve(fun, constraints, 17.0140173, 1e-6, bounds=[(1, 5)] * 4)


def test_many_minima_on_an_equality():
    angles = np.linspace(0, 2 * np.pi, 200_000)
    fun = lambda x: np.sin(20 * x[0]) + np.sin(23 * x[1]) + 0.3 * x[0]
    solve(fun, CIRCLE, fun(np.array([np.cos(angles), np.sin(angles)])).min(), 1e-6)


def test_a_region_in_many_pieces():
    """Discs around the integers. The nearest to (2.4, -1.3) is around (2, -1)."""
    discs = NonlinearConstraint(lambda x: squares(x - x.round()), -INF, 0.01)
    solve(lambda x: squares(x - [2.4, -1.3]), discs, 0.16, bounds=[(-9, 9)] * 2)


def test_more_equalities_than_coordinates():
    rows = lambda x: [squares(x) - 2, x[0] - x[1], x.prod() - 1, x[0] ** 3 - 1]
    solve(total, NonlinearConstraint(rows, 0, 0), 2)


def test_a_thousand_rows():
    """No quartic is nearer to t^5 than 1/16, by Chebyshev, whose extrema are on this grid."""
    grid = np.cos(np.linspace(0, np.pi, 501))
    powers = np.vander(grid, 5)
    rows = np.column_stack([np.concatenate([powers, -powers]), np.ones(1002)])
    above = LinearConstraint(rows, np.concatenate([grid**5, -(grid**5)]))
    solve(lambda x: x[5], above, 1 / 16, x0=np.zeros(6), bounds=None)


@pytest.mark.parametrize("size", [2, 10, 80])
def test_quadratic_programs_meet_the_conditions_of_optimality(size):
    rng = np.random.default_rng(size)
    for _ in range(10):
        root, rows = rng.standard_normal((size, size)), rng.standard_normal((2 * size, size))
        hessian, gradient = root @ root.T + np.eye(size), 30 * rng.standard_normal(size)
        rows[1] = 2 * rows[0]
        inside = rows @ rng.standard_normal(size)
        least, most = inside + [[-1], [1]] * rng.random((2, 2 * size)) * (np.arange(2 * size) > 1)
        program, guess = Program(hessian, rows, 1e-6), np.zeros(2 * size, int)
        step, multipliers, _ = program.solve(gradient, least, most, guess)
        assert gradient + hessian @ step == pytest.approx(multipliers @ rows, abs=1e-5)
        assert ((least - 1e-9 <= rows @ step) & (rows @ step <= most + 1e-9)).all()
        held = multipliers != 0
        assert (rows @ step)[held] == pytest.approx(np.where(multipliers > 0, least, most)[held])


@pytest.mark.parametrize(
    ("fun", "constraints", "least"),
    [
        (total, [DISC, NonlinearConstraint(lambda x: squares(x - [3, 0]), -INF, 1)], 1.25),
        (total, LinearConstraint([[1, 0], [10, 0]], [2, -INF], [INF, 10]), 10 / 11),
        (only_inside, LinearConstraint([1, 1], 5, 5), 1),
        (total, NonlinearConstraint(lambda x: np.nan, 0, 0), INF),
    ],
)
def test_constraints_that_nothing_meets(fun, constraints, least, tmp_path):
    result = minimize(fun, bounds=BOX, constraints=constraints, target=9, max_evals=400, rng=0)
    assert (result.success, result.status, result.fun) == (False, Status.INFEASIBLE, INF)
    assert result.maxcv == pytest.approx(least, rel=1e-6)
    assert not result.minima
    result.save(tmp_path / "result.zip")
    assert driftopt.load(tmp_path / "result.zip").maxcv == result.maxcv


def test_noise_does_not_make_a_point_feasible():
    rng = np.random.default_rng(0)
    noisy = lambda x: total(x) + rng.standard_normal()
    result = minimize(noisy, bounds=BOX, constraints=Bounds(3, 4), target=9, max_evals=300, rng=0)
    assert result.status == Status.INFEASIBLE


def test_a_start_below_the_target_counts_only_if_it_is_feasible():
    assert solve(total, DISC, -ROOT2, x0=[-2.0, -2.0]).maxcv <= 1e-9


def test_a_trace_that_misleads_denies_success():
    margin = lambda x: (1 if isinstance(x, np.ndarray) else 2) - jnp.sum(x**2)
    disc = {"type": "ineq", "fun": margin}
    assert minimize(total, bounds=BOX, constraints=disc, target=-1.9).status == Status.MISMATCH


def test_a_callback_sees_the_search_and_stops_it():
    seen = []
    result = minimize(total, bounds=BOX, constraints=DISC, callback=lambda x: not seen.append(x))
    assert result.status == Status.CALLBACK
    assert seen == [pytest.approx([-1 / ROOT2] * 2, abs=1e-4)]


SEARCH = {"bounds": BOX, "constraints": CIRCLE, "max_evals": 600, "rng": 0}
wavy = lambda x: np.sin(5 * x).sum() + x[0]
outcome = lambda result: (*result.x, result.fun, result.nfev, result.maxcv)


def test_workers_change_nothing():
    alone = minimize(wavy, chains=2, **SEARCH)
    assert outcome(minimize(wavy, chains=2, workers=map, **SEARCH)) == outcome(alone)


def test_an_interrupted_search_resumes(tmp_path):
    calls, path = itertools.count(), tmp_path / "search.zip"

    def fails_once(x):
        if next(calls) == 200:
            raise KeyboardInterrupt
        return wavy(x)

    with pytest.raises(KeyboardInterrupt):
        minimize(fails_once, checkpoint=path, **SEARCH)
    resumed = minimize(fails_once, checkpoint=path, **SEARCH)
    assert outcome(resumed) == outcome(minimize(wavy, **SEARCH)) == outcome(driftopt.load(path))


@pytest.mark.parametrize("other", [(), DISC, NonlinearConstraint(lambda x: squares(x) / 2, 1, 1)])
def test_a_checkpoint_refuses_other_constraints(other, tmp_path):
    settings = SEARCH | {"checkpoint": tmp_path / "search.zip", "max_evals": 50}
    minimize(wavy, **settings)
    with pytest.raises(ValueError, match="other constraints"):
        minimize(wavy, **settings | {"constraints": other})


def test_a_checkpoint_sees_a_change_far_below_the_scale_of_the_region(tmp_path):
    settings = BRIEFLY | {"bounds": [(1e-12, 1e3)] * 2, "checkpoint": tmp_path / "search.zip"}
    area = {"type": "ineq", "fun": lambda x, least: x.prod() - least}
    minimize(total, constraints=area | {"args": 2e-12}, **settings)
    with pytest.raises(ValueError, match="other constraints"):
        minimize(total, constraints=area | {"args": 1e-12}, **settings)


def test_a_checkpoint_keeps_the_work_before_a_feasible_point(tmp_path):
    calls, seen = [], []
    fun = lambda x: calls.append(x) or total(x)
    settings = {"bounds": BOX, "constraints": Bounds(3, 4), "checkpoint": tmp_path / "search.zip"}
    watch = lambda intermediate_result: seen.append(intermediate_result.fun)
    minimize(fun, max_evals=200, callback=watch, **settings)
    result = minimize(fun, max_evals=300, target=9, **settings)
    assert (result.status, result.nfev, result.maxcv) == (Status.INFEASIBLE, 300, 1)
    assert len(calls) < 320
    assert set(seen) == {INF}


def test_evidence_allows_for_what_the_tolerance_can_gain():
    steep = lambda x: 1e6 * (total(x) + ROOT2)
    result = minimize(steep, jac=lambda x: np.full(2, 1e6), **SEARCH | {"max_evals": 5000})
    assert result.status == Status.EVIDENCE


def test_a_fit_with_constraints(xp):
    times = np.linspace(0, 4, 30)
    data = 0.8 * np.exp(-0.5 * times) + 0.3 * np.exp(-3 * times)
    residuals = lambda x: x[0] * xp.exp(-x[1] * times) + x[2] * xp.exp(-x[3] * times) - data
    shares = LinearConstraint([1, 0, 1, 0], 1, 1)
    result = least_squares(
        residuals, [1.0] * 4, bounds=[(0, 9)] * 4, constraints=shares, max_evals=1000, rng=0
    )

    def reduced(y):
        return y[0] * np.exp(-y[1] * times) + (1 - y[0]) * np.exp(-y[2] * times) - data

    truth = optimize.least_squares(reduced, [0.8, 0.5, 3], ftol=1e-14, xtol=1e-14, gtol=1e-14)
    assert result.fun == pytest.approx(2 * truth.cost, rel=1e-6)
    assert result.maxcv <= 1e-9


SPECTRA = np.random.default_rng(0).random((8, 3))
MIXTURE = SPECTRA @ [0.2, 0.3, 0.5] + np.random.default_rng(1).normal(0, 0.01, 8)
WHOLE = LinearConstraint([1, 1, 1], 1, 1)


def unmix(spectra, constraints, bounds=(0, 1)):
    settings = {"bounds": [bounds] * 3, "constraints": constraints, "max_evals": 300, "rng": 0}
    return least_squares(lambda x: spectra @ x - MIXTURE, **settings)


@pytest.mark.parametrize(
    ("spectra", "constraints", "bounds"),
    [
        (SPECTRA, WHOLE, (0, 1)),
        (SPECTRA, WHOLE, (1e-6, 1)),
        (SPECTRA, [WHOLE, NonlinearConstraint(lambda x: np.exp(total(x) - 1), 1, 1)], (0, 1)),
        (SPECTRA * [2, 2, 0], WHOLE, (-3, 3)),
    ],
    ids=["plain", "decades", "redundant", "unseen by the data"],
)
def test_standard_errors_are_those_of_the_fit_without_the_last_share(spectra, constraints, bounds):
    result = unmix(spectra, constraints, bounds)
    shares = np.array([[1, 0], [0, 1], [-1, -1]])
    design = spectra @ shares
    (unexplained,) = np.linalg.lstsq(design, MIXTURE - spectra[:, 2])[1]
    truth = shares @ np.linalg.inv(design.T @ design) @ shares.T * unexplained / (8 - 2)
    assert result.covariance == pytest.approx(truth, rel=1e-5)
    assert "inequality" not in result.message


def test_equalities_determine_only_what_they_pin():
    twins = SPECTRA[:, [0, 0, 2]]
    result = unmix(twins, [WHOLE, DISC])
    assert result.undetermined == ["x[0]", "x[1]"]
    spread = np.sqrt(result.fun / (8 - 1) / squares(twins[:, 2] - twins[:, 0]))
    assert result.stderr[2] == pytest.approx(spread)
    assert "no account of inequality constraints" in result.message
    assert unmix(twins, Bounds(0.3, 0.3)).stderr == pytest.approx([0, 0, 0])


@pytest.mark.parametrize(
    "settings",
    [
        {"method": driftopt.GLD()},
        {"method": driftopt.SGLD(), "data": np.ones(64)},
        {"method": driftopt.Hopping(), "data": np.ones(64)},
    ],
)
def test_methods_that_cannot_honour_constraints_refuse(settings):
    with pytest.raises(ValueError, match="constraints do not go with"):
        minimize(lambda x, *batch: total(x), bounds=BOX, constraints=DISC, **settings)


def lengthening():
    calls = itertools.count()
    return lambda x: x[: 1 + (next(calls) > 20)]


def random():
    rng = np.random.default_rng(0)
    return lambda x: rng.random()


@pytest.mark.parametrize(
    ("constraints", "message"),
    [
        (squares, r"constraints is <function.*\"type\": \"ineq\""),
        ([DISC, "x > 0"], r"constraints\[1\] is 'x > 0'"),
        ({"type": "ineq", "func": squares}, "has the key 'func'"),
        ({"type": ">=", "fun": squares}, r"\['type'\] is '>='"),
        ({"type": "eq"}, "fun of constraints"),
        ({"type": "eq", "fun": squares, "jac": True}, "jac of constraints is True"),
        (LinearConstraint([1, 2, 3], 0, 1), r"A has shape \(1, 3\)"),
        (LinearConstraint([1, np.nan], 0, 1), "A holds NaN"),
        (LinearConstraint([1, 2], 0, 1, keep_feasible=True), "keep_feasible=True"),
        (NonlinearConstraint(squares, 2, 1), "lb = 2 and ub = 1"),
        (NonlinearConstraint(squares, None, 1), "give -inf or inf"),
        (NonlinearConstraint(squares, [0, 0], 1), r"lb is \[0, 0\]"),
        (NonlinearConstraint(lambda x: None, 0, 1), "returned None"),
        (NonlinearConstraint(lambda x: x[0] > 0, 0, 1), "returned bool"),
        (NonlinearConstraint(lambda x: x * 1j, 0, 1), "returned complex"),
        (NonlinearConstraint(lengthening(), 0, 1), "returned 2 numbers, and 1 before"),
        (NonlinearConstraint(random(), 0, 1), "at one point"),
        (NonlinearConstraint(squares, 0, 1, jac=lambda x: x), "disagrees"),
        (NonlinearConstraint(squares, 0, 1, jac=lambda x: np.ones(3)), r"shape \(3,\)"),
    ],
)
def test_bad_constraints_are_refused(constraints, message):
    with pytest.raises((TypeError, ValueError), match=message):
        minimize(total, bounds=BOX, constraints=constraints)


def test_too_many_coordinates_are_refused():
    with pytest.raises(ValueError, match="at most 1,000"):
        minimize(total, np.ones(1001), constraints=DISC)


@pytest.mark.parametrize("seed", range(3))
def test_an_entropy_that_is_nan_on_the_bounds_reaches_boltzmanns_distribution(seed):
    energies = np.arange(8.0)

    @np.errstate(all="ignore")
    def free_energy(p):
        return p @ (energies + np.log(p))

    lowest, whole = -np.log(np.exp(-energies).sum()), LinearConstraint(np.ones(8), 1, 1)
    result = minimize(
        free_energy,
        bounds=[(0, 10)] * 8,
        constraints=whole,
        target=lowest + 1e-6,
        max_evals=3000,
        rng=seed,
    )
    assert result.success
