"""`simulate` with minibatches and gradient noise, and the forms that `data` may take."""

import itertools
import math
import tracemalloc

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from driftopt import simulate

# Stiffness, beta, step size, the variance of the gradient's noise, and the stationary variance.
VARIANCES = [
    (1, 10, 0.1, 0, 2 / 19),
    (4, 2, 0.4, 0, 0.625),
    (1, 1, 1.9, 0, 20.0),
    (1, 10, 0.1, 2, 4 / 19),
    (4, 2, 0.4, 2, 1.125),
]
CHAINS = 20_000
DESCENT = {"beta": math.inf, "rng": 0}


def centre(w, batch):
    return jnp.mean((w - jnp.asarray(batch)) ** 2) / 2


def batch_means(data, **settings):
    """With a step of 1 on `centre`, each position is the mean of the last batch."""
    run = simulate(centre, 0.0, data=data, step_size=1, record_every=1, **DESCENT, **settings)
    return run.path[1:].round(9)


@pytest.mark.parametrize(("k", "beta", "step_size", "noise", "variance"), VARIANCES)
@pytest.mark.parametrize("source", ["deviation", "function", "rows"])
def test_stationary_variance(source, k, beta, step_size, noise, variance):
    settings = {"step_size": step_size, "beta": beta, "steps": 150, "chains": CHAINS, "rng": 0}
    if source == "rows":
        rows = np.tile([-2.0, 2.0], 50) * math.sqrt(noise)
        loss = lambda w, batch: k * w**2 / 2 + w * jnp.mean(batch)
        run = simulate(loss, 0.0, data=rows, batch_size=4, **settings)
    else:
        signs = lambda key, w: math.sqrt(noise) * jax.random.rademacher(key, ())
        grad_noise = signs if source == "function" else math.sqrt(noise)
        run = simulate(lambda w: k * jnp.square(w) / 2, 0.0, grad_noise=grad_noise, **settings)
    assert run.x.var() == pytest.approx(variance, rel=4 * math.sqrt(2 / CHAINS))


def test_each_step_of_each_chain_draws_its_own_rows_uniformly():
    rows = batch_means(np.arange(10.0), batch_size=1, steps=3000, chains=4)
    counts = np.bincount(rows.astype(int).ravel())
    assert np.abs(counts - 1200).max() < 4 * math.sqrt(1200 * 0.9)
    series = np.hstack([rows[:-1], rows[1:]]).T
    assert np.abs(np.corrcoef(series) - np.eye(8)).max() < 4 / math.sqrt(3000)


def test_a_batch_of_all_rows_gives_the_exact_gradient():
    rows, settings = np.arange(7.0), {"step_size": 0.1, "beta": 3, "steps": 50, "rng": 1}
    exact = simulate(lambda w: centre(w, rows), 0.0, **settings)
    assert simulate(centre, 0.0, data=rows, batch_size=7, **settings).x == pytest.approx(exact.x)


@pytest.mark.parametrize("chains", [1, 3])
def test_numpy_code_meets_the_same_batches_and_noise(chains):
    rng = np.random.default_rng(0)
    data = {"x": rng.normal(size=(50, 3)), "y": rng.normal(size=50)}
    loss = lambda w, b, ridge, xp=np: xp.mean((b["x"] @ w - b["y"]) ** 2) + ridge * w @ w
    jac = lambda w, b, ridge: 2 * b["x"].T @ (b["x"] @ w - b["y"]) / 5 + 2 * ridge * w
    settings = {"data": data, "batch_size": 5, "args": (0.1,), "grad_noise": 0.3, "rng": 2}
    settings |= {"step_size": 0.05, "beta": 5, "steps": 30, "chains": chains}
    compiled = simulate(lambda *a: loss(*a, jnp), np.ones(3), **settings).x
    assert simulate(loss, np.ones(3), jac=jac, **settings).x == pytest.approx(compiled)
    assert simulate(loss, np.ones(3), **settings).x == pytest.approx(compiled, abs=1e-7)


def test_gradient_noise_may_depend_on_a_pytree_position():
    noise = lambda key, w: {"a": w["a"] * jax.random.normal(key, (2,)), "b": 0 * w["b"]}
    flat = lambda w: 0 * jnp.sum(w["a"] + w["b"])
    x0 = {"a": np.float32([1, 3]), "b": np.float32(2)}
    run = simulate(flat, x0, grad_noise=noise, step_size=1, steps=1, chains=CHAINS, **DESCENT)
    assert run.x["a"].dtype == np.float32
    assert run.x["a"].std(axis=0) == pytest.approx([1, 3], rel=4 / math.sqrt(2 * CHAINS))
    assert (run.x["b"] == 2).all()


def test_a_source_is_read_in_order_and_again_when_it_ends():
    class Loader:
        def __iter__(self):
            buffer = np.zeros(2)
            for value in (1, 2):
                buffer[:] = value
                yield buffer
            yield np.array([7.0])

    assert batch_means(Loader(), steps=7).ravel().tolist() == [1, 2, 7, 1, 2, 7, 1]
    assert np.sort(batch_means(Loader(), steps=3, chains=2)).tolist() == [[1, 2], [1, 2], [7, 7]]


def test_every_chain_sees_all_of_a_source():
    means = batch_means([(np.full(2, float(i)),) for i in range(4)], steps=400, chains=4)
    assert means.mean(axis=0) == pytest.approx([1.5] * 4, abs=4 * math.sqrt(1.25 / 400))


def test_an_iterator_serves_until_it_runs_dry():
    batches = lambda: (np.full(2, float(i)) for i in range(5))
    assert batch_means(batches(), steps=5).ravel().tolist() == [0, 1, 2, 3, 4]
    with pytest.raises(ValueError, match="ran dry"):
        batch_means(batches(), steps=6)
    assert batch_means(itertools.cycle(batches()), steps=12)[-1] == 1


@pytest.mark.parametrize("order", ["C", "F"])
def test_a_mapped_file_is_not_read_into_memory(tmp_path, order):
    shape = 2_000_000, 4
    np.lib.format.open_memmap(tmp_path / "x.npy", "w+", float, shape, order == "F")[:] = 3
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    batch_means(mapped[:100], batch_size=8, steps=5)  # Compiles.
    tracemalloc.start()
    means = batch_means(mapped, batch_size=8, steps=5)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (means == 3).all()
    assert peak < mapped.nbytes / 20


def test_other_data_of_any_length_compiles_nothing(compilations):
    batch_means(np.ones(100), batch_size=4, steps=5)
    compilations.clear()
    assert (batch_means(np.full(3000, 2.0), batch_size=4, steps=5) == 2).all()
    assert not compilations


@pytest.mark.parametrize(
    "data",
    [[2, 2, 2], [[2.0], [2.0]], jnp.full(3, 2), np.full(3, 2, np.uint8), np.full(3, 2, ">f8")],
    ids=["list", "nested list", "jax", "bytes", "big-endian"],
)
def test_rows_as_users_hold_them(data):
    assert (batch_means(data, batch_size=2, steps=2) == 2).all()


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        ({"data": (np.ones(5), np.ones(4))}, ValueError, r"\[0\] has 5, \[1\] has 4"),
        ({"data": np.ones((0, 3))}, ValueError, "data is empty"),
        ({"data": {}}, ValueError, "data is empty"),
        ({"data": []}, ValueError, "data is empty"),
        ({"data": iter([])}, ValueError, "yields no batch"),
        ({"data": np.ones(5), "batch_size": 0}, ValueError, "batch_size is 0"),
        ({"data": np.ones(5), "batch_size": 6}, ValueError, "only 5 rows"),
        ({"batch_size": 2}, ValueError, "there is no data"),
        ({"data": {"x": np.ones(5), "rate": 0.1}}, TypeError, r"\['rate'\] is 0.1.*args"),
        ({"data": "rows.csv"}, TypeError, "not a dense array"),
        ({"data": list(zip(np.ones((5, 2)), np.ones(5), strict=True))}, TypeError, "whole columns"),
        ({"data": [np.ones(5), np.ones(5)]}, ValueError, "columns or batches"),
        ({"data": iter([np.ones(5)]), "batch_size": 5}, TypeError, "and no batch_size"),
        ({"data": np.ones(5), "grad_noise": -1}, ValueError, "standard deviation"),
        ({"data": np.ones(5), "grad_noise": lambda k, x: jnp.ones(2)}, ValueError, "grad_noise"),
    ],
)
def test_bad_input(settings, error, message):
    with pytest.raises(error, match=message):
        simulate(centre, 0.0, step_size=0.1, beta=1, steps=3, **settings)


def test_gradient_noise_that_ignores_its_key_is_refused():
    draw = lambda key, x, rng=np.random.default_rng(0): rng.normal()  # noqa: B008
    with pytest.raises(ValueError, match="from the key"):
        simulate(jnp.square, 0.0, grad_noise=draw, step_size=0.1, beta=1, steps=3)


def test_a_loss_for_each_row_is_refused(xp):
    with pytest.raises(ValueError, match="mean of the rows"):
        simulate(lambda w, b: xp.square(w - b), 0.0, data=np.ones(5), step_size=1, beta=1, steps=1)
