"""`minimize` with data: `SGLD` with given settings, and choosing its own."""

import itertools
import math

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from flax import linen, nnx
from scipy.optimize import lsq_linear

import driftopt
from driftopt import SGLD, Status, minimize, problems, simulate

RNG = np.random.default_rng(0)
X = RNG.normal(size=(500, 4))
Y = X @ [1.0, -2.0, 0.5, 3.0] + RNG.normal(size=500)
FIT = np.linalg.lstsq(X, Y)[0]
X0 = np.zeros(4)


def squares(w, batch, xp=jnp):
    return xp.mean((batch[0] @ w - batch[1]) ** 2)


def with_gradient(w, batch):
    residuals = batch[0] @ w - batch[1]
    return np.mean(residuals**2), 2 * batch[0].T @ residuals / len(residuals)


def full(w):
    return squares(w, (X, Y), np)


def fit(fun=squares, x0=X0, data=(X, Y), **settings):
    return minimize(fun, x0, data=data, **settings)


LEAST = full(FIT)


@pytest.mark.parametrize(
    "method", [None, SGLD(step_size=0.05), SGLD(beta=50), driftopt.Hopping()], ids=repr
)
def test_it_finds_the_least_squares_fit_and_ends_by_itself(method):
    result = fit(method=method)
    assert result.status == Status.EVIDENCE
    assert result.x == pytest.approx(FIT, abs=1e-6)
    assert result.fun == pytest.approx(full(result.x), rel=1e-13)
    assert (result.path, result.gradient) == ("compiled", "autodiff")


@pytest.mark.parametrize(("factor", "offset"), [(1e-12, 0), (1e12, 0), (1, 1e6), (1, -50)])
def test_the_units_of_the_loss_do_not_matter(factor, offset):
    result = fit(
        lambda w, b, factor, offset: factor * squares(w, b) + offset, args=(factor, offset)
    )
    assert result.success
    assert result.x == pytest.approx(FIT, abs=1e-4)


def test_the_units_of_the_features_do_not_matter():
    units = np.array([1e-3, 1, 30, 1e3])
    assert fit(data=(X * units, Y)).x * units == pytest.approx(FIT, abs=1e-5)


def test_it_leaves_spurious_minima_and_saddles():
    tilts = 0.3 + X - X.mean(axis=0)
    wells = lambda w, batch: jnp.sum((w**2 - 1) ** 2) + jnp.mean(batch @ w)
    deepest = np.roots([4, 0, -4, 0.3]).min()
    assert fit(wells, np.ones(4), tilts).x == pytest.approx([deepest] * 4, abs=1e-6)
    assert fit(wells, X0, 0 * tilts, target=1e-9).success


@pytest.mark.parametrize(
    "problem",
    [
        problems.matrix_square_root(),
        problems.matrix_completion(),
        problems.phase_retrieval(ratio=6),
        problems.dictionary_learning(),
    ],
    ids=lambda problem: problem.name,
)
def test_the_applications_recover_their_planted_truth(problem):
    start = problem.start()
    result = fit(problem.loss, start, problem.data, target=1e-9)
    assert result.success
    assert problem.error(start) > 0.3
    assert problem.error(result.x) < 1e-3


def test_given_settings_take_the_steps_of_simulate():
    settings = {"step_size": lambda t: 0.02 / (1 + t / 50), "beta": np.linspace(1e3, 1e4, 40)}
    result = fit(method=SGLD(**settings), max_evals=80, rng=3)
    settings["beta"] = np.pad(settings["beta"], (0, result.nit - 40), "edge")
    run = simulate(squares, X0, data=(X, Y), steps=result.nit, record_every=1, rng=3, **settings)
    assert np.abs(run.path[30:, 0] - result.x).max(axis=1).min() < 1e-12
    assert result.status == Status.MAX_EVALS


@pytest.mark.parametrize("method", [None, SGLD(0.05, 100)], ids=repr)
def test_a_lucky_batch_never_wins(method):
    # Most batches of two rows fall below this target, which the full data cannot meet.
    result = fit(batch_size=2, method=method, target=0.99 * LEAST, max_evals=20_000)
    assert not result.success
    assert result.fun == pytest.approx(full(result.x), rel=1e-13)
    assert result.history.fun.min() >= LEAST - 1e-12


def test_evaluations_and_passes_are_counted_and_judging_is_a_bounded_share():
    sizes = []
    counted = lambda w, batch: sizes.append(len(batch[1])) or with_gradient(w, batch)
    result = fit(counted, jac=True, method=SGLD(0.01, 1e4), target=0.99 * LEAST, max_evals=3000)
    assert result.nfev == len(sizes) <= 3000
    assert result.passes == pytest.approx(sum(sizes) / 500)
    assert 0.75 * result.nfev < result.nit


@pytest.mark.parametrize("max_evals", [33, 50, 333, 1200])
def test_max_evals_is_a_hard_limit(max_evals, xp):
    result = fit(lambda w, b: squares(w, b, xp), max_evals=max_evals)
    assert result.nfev <= max_evals
    assert result.status == Status.MAX_EVALS
    assert result.fun == pytest.approx(full(result.x), rel=1e-13)
    assert result.fun <= full(X0) + 1e-12


def test_a_start_that_meets_the_target_costs_about_one_pass():
    result = fit(x0=FIT, target=3 * LEAST)
    assert (result.x == FIT).all()
    assert result.passes < 1.1


@pytest.mark.parametrize("method", [SGLD(5, 100), SGLD(0.97, 100), SGLD(step_size=5)], ids=repr)
def test_a_diverged_chain_is_reported_and_never_returned(method):
    result = fit(method=method, max_evals=2000)
    assert "too large a step_size" in result.message
    assert not result.success
    assert result.fun <= full(X0) + 1e-12


def test_a_loss_that_is_undefined_in_places():
    rows = RNG.normal(300, 20, 1000)
    likelihood = lambda w, b: jnp.log(w[1]) + jnp.mean((b - w[0]) ** 2) / (2 * w[1] ** 2)
    assert fit(likelihood, [1.0, 1.0], rows).x == pytest.approx([rows.mean(), rows.std()])


def test_an_unbounded_loss_is_reported():
    assert fit(lambda w, b: jnp.mean(b[0] @ w) + w[0]).status == Status.UNBOUNDED


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_bounds_hold_in_the_dtype_of_x0(dtype):
    lower, upper = np.array([-0.1, -1.1, 0.25, -9]), np.array([0.7, 9, 0.25, 9])

    def watched(w, batch):
        assert w.dtype == dtype
        assert ((lower <= w) & (w <= upper)).all()
        return with_gradient(w, batch)

    result = fit(watched, dtype([0, 0, 0.25, 0]), jac=True, bounds=np.c_[lower, upper])
    assert result.x.dtype == dtype
    assert result.x == pytest.approx(lsq_linear(X, Y, (lower, upper + 1e-12)).x, abs=1e-3)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("row", [3, 499])
def test_a_row_that_spoils_the_loss_is_named(row, bad):
    data = X, np.where(np.arange(500) == row, bad, Y)
    with pytest.raises(ValueError, match=f"Row {row} of data holds NaN or infinity"):
        fit(data=data)
    with pytest.raises(ValueError, match=f"Row {row} of data holds NaN or infinity"):
        simulate(squares, X0, data=data, step_size=0.01, beta=1, steps=300)


def test_missing_numbers_that_the_loss_masks_are_fine():
    missing = np.arange(500) % 7 == 0

    def masked(w, batch):
        known = ~jnp.isnan(batch[1])
        return jnp.mean(known * (batch[0] @ w - jnp.where(known, batch[1], 0)) ** 2)

    result = fit(masked, data=(X, np.ma.masked_array(Y, missing)))
    assert result.x == pytest.approx(np.linalg.lstsq(X[~missing], Y[~missing])[0], abs=1e-6)


def loader(**settings):
    dataset = torch.utils.data.TensorDataset(torch.tensor(X), torch.tensor(Y))
    generator = torch.Generator().manual_seed(0)
    return torch.utils.data.DataLoader(dataset, 64, generator=generator, **settings)


@pytest.mark.parametrize(
    "source",
    [lambda: loader(shuffle=True), lambda: list(loader()), lambda: iter(loader())],
    ids=["DataLoader", "list", "iterator"],
)
def test_a_source_with_a_short_last_batch_is_judged_on_all_its_rows(source):
    result = fit(data=source(), target=LEAST + 1e-3)
    assert result.success
    assert result.fun == pytest.approx(full(result.x), rel=1e-13)


def test_a_source_too_large_to_keep_is_read_again():
    class Repeats:
        def __len__(self):
            return 300

        def __iter__(self):  # The first rows alone would give another fit.
            return ((X, Y + (1 if i < 150 else -1) * X[:, 0]) for i in range(300))

    result = fit(data=Repeats(), max_evals=1500)
    assert result.fun == pytest.approx(full(result.x) + np.mean(X[:, 0] ** 2), rel=1e-12)


def test_an_endless_source_is_judged_on_one_fixed_sample():
    def endless():
        rng = np.random.default_rng(1)
        while True:
            x = rng.normal(size=(256, 4))
            yield x, x @ FIT + rng.normal(size=256)

    result = fit(data=endless(), max_evals=2500)
    sample = [np.concatenate(part) for part in zip(*itertools.islice(endless(), 256), strict=True)]
    assert result.fun == pytest.approx(squares(result.x, sample, np), rel=1e-12)
    assert "first 65,536 rows" in result.message
    assert result.x == pytest.approx(FIT, abs=0.02)


def test_a_torch_model_trains_on_a_data_loader():
    model = torch.nn.Linear(4, 1, bias=False)

    def loss(parameters, batch):
        predicted = torch.func.functional_call(model, parameters, batch[0].float())
        return torch.mean((predicted[:, 0] - batch[1]) ** 2)

    fun, x0 = driftopt.torch.value_and_grad(loss), dict(model.named_parameters())
    result = fit(fun, x0, loader(shuffle=True), jac=True, target=LEAST + 0.01)
    assert result.success
    assert full(result.x["weight"][0]) < LEAST + 0.0101


def equinox_model():
    return eqx.nn.MLP(4, "scalar", 8, 1, key=jax.random.key(0)), lambda m, x: jax.vmap(m)(x)


def linen_model():
    model = linen.Sequential([linen.Dense(8), linen.relu, linen.Dense(1)])
    return model.init(jax.random.key(0), X[:1]), lambda p, x: model.apply(p, x)[:, 0]


def nnx_model():
    rngs = nnx.Rngs(0)
    model = nnx.Sequential(nnx.Linear(4, 8, rngs=rngs), nnx.relu, nnx.Linear(8, 1, rngs=rngs))
    return model, lambda m, x: m(x)[:, 0]


@pytest.mark.parametrize("make", [equinox_model, linen_model, nnx_model])
def test_models_go_straight_in(make):
    model, apply = make()
    loss = lambda model, batch: jnp.mean((apply(model, batch[0]) - batch[1]) ** 2)
    result = fit(loss, model, target=1.1 * LEAST)
    assert (result.success, result.path, result.precision) == (True, "compiled", "float32")
    assert type(result.x) is type(model)
    assert loss(result.x, (X, Y)) == pytest.approx(result.fun, rel=1e-5)


def test_a_loss_of_operators_alone_is_compiled_for_jax_arrays():
    loss = lambda w, batch: ((batch[0] @ w - batch[1]) ** 2).mean()
    assert fit(loss, jnp.zeros(4), target=LEAST + 0.1).gradient == "autodiff"


@pytest.mark.parametrize("chains", [1, 3])
def test_a_seed_fixes_the_result(chains):
    first = fit(rng=5, chains=chains, max_evals=3000)
    second = fit(rng=5, chains=chains, max_evals=3000, callback=lambda x: None)
    assert (first.x.tolist(), first.nfev) == (second.x.tolist(), second.nfev)


def test_new_data_compiles_nothing(compilations):
    fit(target=LEAST + 0.1)
    compilations.clear()
    assert fit(data=(X[::-1].copy(), Y[::-1].copy()), target=LEAST + 0.1).success
    assert not compilations


def test_a_callback_or_the_clock_ends_it_with_a_judged_point():
    stopped = fit(callback=lambda intermediate_result: intermediate_result.nit > 40)
    timed = fit(method=SGLD(0.01, 1e3), max_time=0.2)
    assert (stopped.status, timed.status) == (Status.CALLBACK, Status.MAX_TIME)
    for result in (stopped, timed):
        assert result.fun == pytest.approx(full(result.x), rel=1e-13)


def test_an_interruption_keeps_the_progress():
    def interrupt(intermediate_result):
        if intermediate_result.nit > 60:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as caught:
        fit(callback=interrupt)
    assert full(caught.value.result.x) < full(X0) / 2
    assert "No point was judged" in caught.value.result.message


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: minimize(full, X0, method=SGLD()), "use driftopt.GLD"),
        (lambda: fit(max_evals=20), "more than 32"),
        (lambda: fit(vectorized=True), "does not go with data"),
        (lambda: fit(lambda w, b: (b[0] @ w - b[1]) ** 2), "mean of the rows"),
        (lambda: SGLD(step_size=0), "step_size is 0"),
        (lambda: SGLD(beta=[1, -1]), "beta at step 1"),
        (lambda: fit(method=SGLD(lambda t: math.nan, 1)), "step_size at step 0"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("times", [1_700_000_000_000 + np.arange(500), 1.7e9 + np.arange(500.0)])
def test_timestamps_keep_their_digits_beside_float32_parameters(times):
    loss = lambda w, b: jnp.mean((w * ((b[0] - times[0]) / 500) - b[1]) ** 2)
    result = fit(loss, np.float32(0), (times, np.arange(500) / 250), target=1e-9)
    assert result.success
    assert result.x == pytest.approx(2, abs=1e-4)


def test_the_luckiest_pass_of_a_random_loss_never_wins():
    rng = np.random.default_rng(0)

    def dropout(w, batch):
        return with_gradient(w, (batch[0] * (rng.random(batch[0].shape) < 0.8) / 0.8, batch[1]))

    x, y = X[:100], Y[:100]
    ridge = 0.25 * np.mean(x**2, axis=0)
    expected = lambda w: squares(w, (x, y), np) + ridge @ w**2
    least = expected(np.linalg.solve(x.T @ x / 100 + np.diag(ridge), x.T @ y / 100))
    result = fit(dropout, data=(x, y), jac=True, target=0.9 * least, max_evals=6000)
    assert not result.success
    assert result.fun == pytest.approx(expected(result.x), rel=0.06)
    assert "random" in result.message


def test_runs_that_agree_early_do_not_end_the_search():
    rows = np.r_[RNG.normal(0, 0.1, 100), RNG.normal(4, 0.1, 200)]
    loss = lambda w, batch: jnp.mean(1 - jnp.exp(-((batch - w) ** 2)))
    results = [fit(loss, 0.0, rows, rng=seed, max_evals=30_000) for seed in range(6)]
    assert all(result.x == pytest.approx(4, abs=0.1) for result in results)


@pytest.mark.parametrize("method", [None, SGLD(0.05, 10)], ids=repr)
def test_the_answer_is_never_worse_than_a_start(method):
    assert fit(x0=FIT, method=method, max_evals=300).fun <= LEAST + 1e-12
    assert fit(starts=[X0, FIT], method=method, target=LEAST + 1e-9, max_evals=300).success


def test_sorted_rows_are_judged_in_mixed_batches():
    rows = np.sort(Y)
    spread = lambda w, batch: (w - jnp.std(batch)) ** 2
    assert fit(spread, 0.0, rows).x == pytest.approx(rows.std(), rel=0.03)


def test_a_source_whose_passes_differ_is_not_fitted_on_one_of_them():
    class Augmented:
        rng = np.random.default_rng(0)

        def __iter__(self):
            yield X[:20], X[:20] @ FIT + self.rng.normal(size=20)

    result = fit(data=Augmented(), max_evals=5000)
    assert "on a sample" in result.message
    assert not result.success


def test_other_methods_and_sources_name_the_row_too():
    y = np.where(np.arange(500) == 370, np.nan, Y)
    batches = [(X[a:b], y[a:b]) for a, b in itertools.pairwise([0, 150, 250, 400, 500])]
    for settings in ({"data": batches}, {"data": (X, y), "method": driftopt.Hopping()}):
        with pytest.raises(ValueError, match="Row 370 "):
            fit(**settings)


def test_columns_that_are_not_plain_numbers():
    assert fit(data=(X.astype(object), Y), target=LEAST + 0.1).path == "compiled"
    with pytest.raises(TypeError, match=r"data\[2\] has dtype <U1"):
        fit(data=(X, Y, np.full(500, "a")))
