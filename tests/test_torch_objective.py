"""`driftopt.torch.value_and_grad`, alone and under `minimize` and `simulate`."""

import math
import pickle

import numpy as np
import pytest
import torch
from scipy.optimize import rosen, rosen_der

import driftopt
from driftopt.torch import value_and_grad


def rosenbrock(x):
    return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()


def rastrigin(x):
    return (x**2 + 10 - 10 * torch.cos(2 * math.pi * x)).sum()


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
def test_matches_scipy(mode):
    x = np.random.default_rng(0).normal(size=6)[::-1]
    x.flags.writeable = False
    with mode():
        value, gradient = pickle.loads(pickle.dumps(value_and_grad(rosenbrock)))(x)
    assert value == pytest.approx(rosen(x), rel=1e-14)
    np.testing.assert_allclose(gradient, rosen_der(x), rtol=1e-13)


def test_trees_and_further_arguments():
    def loss(x, batch, power):
        assert (batch["rows"].dtype, batch["picks"].dtype) == (torch.float64, torch.int64)
        assert (type(power), x["name"], batch["tag"].item()) == (int, "a", "b")
        return (batch["rows"][batch["picks"]] @ x["w"][0]).sum() + x["w"][1] ** power

    x = {"w": (np.ones(2), 3), "unused": np.ones((1, 2)), "name": "a"}
    batch = {"rows": np.float32([[1, 2], [3, 4]]), "picks": np.array([1, 1]), "tag": np.array("b")}
    value, gradient = value_and_grad(loss)(x, batch, 2)
    assert value == 23
    np.testing.assert_equal(gradient, {"w": ([6, 8], 6), "unused": [[0, 0]], "name": "a"})


@pytest.mark.parametrize("x0", [np.full(4, 3.0), torch.full((4,), 3.0)], ids=["array", "tensor"])
def test_finds_a_global_minimum(x0):
    result = driftopt.minimize(value_and_grad(rastrigin), x0, jac=True, target=1e-9)
    assert result.success
    np.testing.assert_allclose(result.x, 0, atol=1e-5)


@pytest.mark.parametrize("rows_as", [np.asarray, lambda a: torch.tensor(a, dtype=torch.float32)])
def test_fits_a_float32_model_and_leaves_it_alone(rows_as):
    rng = np.random.default_rng(0)
    rows, labels = rng.normal(size=(30, 3)), rng.normal(size=(30, 1))
    torch.manual_seed(0)
    model = torch.nn.Linear(3, 1)
    before = model.weight.tolist()

    def loss(params, rows, labels):
        return (torch.func.functional_call(model, params, rows) - labels).square().mean()

    result = driftopt.minimize(
        value_and_grad(loss), model.state_dict(), args=(rows_as(rows), labels), jac=True
    )
    expected = np.linalg.lstsq(np.c_[rows, np.ones(30)], labels)[0].ravel()
    assert result.success
    np.testing.assert_allclose(np.r_[result.x["weight"][0], result.x["bias"]], expected, atol=1e-3)
    assert (model.weight.tolist(), model.weight.grad) == (before, None)


def test_a_float32_model_gets_float32_inputs_and_gathers_no_gradient():
    model = torch.nn.Conv1d(1, 1, 2)
    value, gradient = value_and_grad(lambda x: model(x).sum())(np.ones((1, 2)))
    assert value.dtype == np.float32
    np.testing.assert_array_equal(gradient, model.weight.detach()[0])
    assert model.weight.grad is None


@pytest.mark.parametrize(
    "model",
    [torch.nn.LayerNorm(2), torch.nn.BatchNorm1d(2), torch.nn.LSTM(2, 2), torch.nn.PReLU()],
    ids=lambda model: type(model).__name__,
)
def test_each_way_of_refusing_float64(model):
    assert value_and_grad(lambda x: model(x)[0].sum())(np.eye(2))[0].dtype == np.float32


def test_a_list_of_numbers_is_a_vector():
    assert value_and_grad(lambda x: x @ x)([1, 2.0])[1].tolist() == [2, 4]


def test_a_given_dtype_holds():
    value, gradient = value_and_grad(torch.sum, dtype=torch.bfloat16)(np.array([1.001]))
    assert (value, gradient.tolist()) == (1, [1])


def test_simulate_takes_it():
    run = {"step_size": 1e-4, "beta": 5, "steps": 20, "rng": 0}
    ours = driftopt.simulate(value_and_grad(rosenbrock), np.zeros(3), jac=True, **run)
    theirs = driftopt.simulate(rosen, np.zeros(3), jac=rosen_der, **run)
    np.testing.assert_allclose(ours.x, theirs.x, rtol=1e-12)


def test_a_forbidden_point_needs_no_gradient():
    assert value_and_grad(lambda x: torch.tensor(math.inf))(np.ones(1))[0] == math.inf


@pytest.mark.parametrize(
    ("loss", "error", "message"),
    [
        (lambda x: x.sum().item(), TypeError, r"without \.item"),
        (lambda x: x**2, ValueError, "its mean or its sum"),
        (lambda x: x.detach().sum(), ValueError, "no gradient"),
        (lambda x: torch.ones((), requires_grad=True), ValueError, "functional_call"),
        (lambda x: x @ torch.ones(3).double(), RuntimeError, "size"),
        (3.0, TypeError, "give the function itself"),
    ],
)
def test_a_bad_loss_is_explained(loss, error, message):
    with pytest.raises(error, match=message):
        value_and_grad(loss)(np.ones(2))
