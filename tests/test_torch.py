"""`driftopt.torch.SGLD` in one process: its dynamics, and its duties as an optimizer."""

import copy
import io
import math
import pickle
import random
import subprocess
import sys

import jax.numpy as jnp
import numpy as np
import pytest
import torch
from scipy import stats
from torch.optim import lr_scheduler

import driftopt
from driftopt.torch import SGLD, blocks, noise

HALVES = [torch.bfloat16, torch.float16]
DTYPES = [torch.float32, torch.float64, *HALVES]


def weights(*shapes, dtype=torch.float32, fill=0.0):
    """Parameters whose gradients are zero."""
    params = [torch.full(shape, fill, dtype=dtype, requires_grad=True) for shape in shapes]
    for param in params:
        param.grad = torch.zeros_like(param)
    return params


def kicks(optimizer):
    """How one step moves each parameter."""
    params = [param for group in optimizer.param_groups for param in group["params"]]
    before = [param.detach().clone() for param in params]
    optimizer.step()
    return [param.detach() - old for param, old in zip(params, before, strict=True)]


def assert_variance(samples, expected):
    """Within five standard errors, for independent normal samples."""
    found = samples.detach().double().var().item()
    assert found == pytest.approx(expected, rel=5 * math.sqrt(2 / samples.numel()))


def assert_independent(*samples):
    matrix = np.corrcoef([sample.flatten().double().numpy() for sample in samples])
    assert np.abs(matrix - np.eye(len(samples))).max() < 5 / math.sqrt(samples[0].numel())


def network(dtype=torch.float32):
    torch.manual_seed(0)
    layers = torch.nn.Linear(3, 8), torch.nn.Tanh(), torch.nn.Linear(8, 1)
    return torch.nn.Sequential(*layers).to(dtype)


def loss_of(model):
    inputs = torch.linspace(-1, 1, 12).reshape(4, 3).to(model[0].weight.dtype)
    return (model(inputs) - 1).square().mean()


def train(model, optimizer, steps, scheduler=None):
    for _ in range(steps):
        optimizer.zero_grad()
        loss_of(model).backward()
        optimizer.step()
        if scheduler:
            scheduler.step()
    return torch.nn.utils.parameters_to_vector(model.parameters()).detach()


@pytest.fixture(autouse=True)
def repeatable(monkeypatch):
    """One thread, for tests that run side by side, and a fixed stream for `seed=None`."""
    torch.set_num_threads(1)
    monkeypatch.setattr("secrets.randbits", random.Random(0).getrandbits)


class TestDynamics:
    @pytest.mark.parametrize("dtype", DTYPES)
    @pytest.mark.parametrize(
        ("k", "beta", "lr", "gradient_variance", "expected"),
        [
            (1, 10, 0.1, 0, 0.10526315789474),
            (4, 2, 0.4, 0, 0.625),
            (1, 1, 1.9, 0, 20.0),
            (1, 10, 0.1, 2, 0.21052631578947),
        ],
    )
    def test_stationary_variance(self, k, beta, lr, gradient_variance, expected, dtype):
        (w,) = weights((200_000,), dtype=dtype)
        optimizer, generator = SGLD([w], lr, beta), torch.Generator().manual_seed(0)
        for _ in range(50):
            w.grad = k * w.detach()
            if gradient_variance:
                w.grad += gradient_variance**0.5 * torch.randn(w.shape, generator=generator)
            optimizer.step()
        assert_variance(w, expected)

    @pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (np.float64, 1e-13)])
    def test_agrees_with_simulate_on_the_same_noise(self, dtype, tolerance, monkeypatch):
        x0, lr, beta, steps = np.linspace(-1, 1, 7, dtype=dtype), 0.02, 3.0, 30
        run = {"step_size": lr, "beta": beta, "steps": steps, "record_every": 1, "rng": 0}
        free = driftopt.simulate(lambda x: 0 * x.sum() * jnp.ones(()), np.zeros_like(x0), **run)
        normals = iter(np.diff(free.path[:, 0], axis=0) / math.sqrt(2 * lr / beta))
        monkeypatch.setattr(
            noise.TableNoise, "fill", lambda _, out: out.copy_(torch.tensor(next(normals)))
        )
        path = driftopt.simulate(lambda x: jnp.sum((x**2 - 1) ** 2), x0, **run).path[:, 0]
        w = torch.tensor(x0, requires_grad=True)
        optimizer = SGLD([w], lr, beta)
        for expected in path[1:]:
            optimizer.zero_grad()
            ((w**2 - 1) ** 2).sum().backward()
            optimizer.step()
            np.testing.assert_allclose(w.detach(), expected, rtol=0, atol=tolerance)

    def test_infinite_beta_is_sgd(self):
        ours, theirs = network(), network()
        assert torch.equal(
            train(ours, SGLD(ours.parameters(), 0.1, math.inf), 5),
            train(theirs, torch.optim.SGD(theirs.parameters(), 0.1), 5),
        )

    @pytest.mark.parametrize("dtype", DTYPES)
    def test_every_number_moves_once_however_the_blocks_fall(self, dtype, monkeypatch):
        monkeypatch.setattr(blocks, "_CPU_BLOCK", 50)
        monkeypatch.setattr(noise.TableNoise, "fill", lambda _, out: out.fill_(3))
        rng = np.random.default_rng(0)
        for _ in range(30):
            shapes = [tuple(rng.integers(12, size=rng.integers(4))) for _ in range(6)]
            params = weights(*shapes, dtype=dtype, fill=1)
            for param in params:
                param.grad = torch.tensor(rng.integers(-9, 9, param.shape), dtype=dtype)
            for param, kick in zip(params, kicks(SGLD(params, 0.5, 4)), strict=True):
                assert torch.equal(kick, 0.5 * 3 - 0.5 * param.grad)


class TestNoise:
    @pytest.mark.parametrize(
        "stream", [noise.TableNoise(torch.float32), noise.DeviceNoise(torch.device("cpu"))]
    )
    def test_is_normal_into_the_tails_and_fixed_by_its_key(self, stream):
        first, again = torch.empty(2, 2**23)
        for out in (first, again):
            stream.seek((0, 1))
            stream.fill(out)
        assert torch.equal(first, again)
        outer = [3, 3.05, 3.1, 3.15, 3.3, 3.6, 4, 4.5, np.inf]
        edges = np.r_[-np.flip(outer), np.linspace(-2.9, 2.9, 59), outer]
        expected = np.diff(stats.norm.cdf(edges)) * len(first)
        assert stats.chisquare(np.histogram(first.numpy(), edges)[0], expected).pvalue > 1e-4
        assert_independent(*(first[lag : lag + 10**6] for lag in (0, 1, 2, 3, 4, 2**17)))

    def test_the_table_and_its_tails_have_the_moments_of_a_normal(self):
        body = noise._MEDIANS[noise._TAIL_SLICES :].double().numpy()
        share = noise._TAIL_SLICES / noise._SLICES
        tail = stats.truncnorm(stats.norm.isf(share / 2), np.inf)
        assert body.mean() == pytest.approx(0, abs=1e-12)
        for power, expected in [(2, 1), (4, 3)]:
            found = (1 - share) * np.mean(body**power) + share * tail.moment(power)
            assert found == pytest.approx(expected, rel=1e-6)

    def test_is_independent_between_steps_tensors_dtypes_groups_and_seeds(self):
        samples = []
        for seed in (0, 1, 2**32, 2**64, None, None):
            mixed = weights((5000,), (5000,)) + weights((5000,), dtype=torch.float64)
            optimizer = SGLD([{"params": mixed}, {"params": weights((5000,))}], 1, 1, seed=seed)
            samples += kicks(optimizer) + kicks(optimizer)
        assert_independent(*samples)

    def test_neither_reads_nor_moves_a_global_generator(self):
        def global_states():
            legacy = np.random.get_state()  # noqa: NPY002
            return pickle.dumps((torch.get_rng_state().tolist(), legacy, random.getstate()))

        def kick(seed, global_seed):
            torch.manual_seed(global_seed)
            before = global_states()
            (moved,) = kicks(SGLD(weights((100,)), 1, 1, seed=seed))
            assert global_states() == before
            return moved

        assert torch.equal(kick(5, 0), kick(5, 1))
        assert not torch.equal(kick(None, 0), kick(None, 0))


@pytest.mark.parametrize("dtype", HALVES)
class TestHalfPrecision:
    def test_steps_far_below_the_rounding_add_up(self, dtype):
        (w,) = weights((3,), dtype=dtype, fill=1)
        w.grad += 1
        optimizer = SGLD([w], 2**-13, math.inf)
        for _ in range(2**9):
            optimizer.step()
        assert w.tolist() == [1 - 2**-4] * 3

    def test_noise_below_the_rounding_gives_the_right_variance(self, dtype):
        unit, lr = torch.finfo(dtype).eps, 0.005
        variance = (2 * unit) ** 2  # So a step is a fifth of the spacing of numbers near 1.5.
        (w,) = weights((20_000,), dtype=dtype, fill=1.5)
        optimizer = SGLD([w], lr, 2 / (variance * (2 - lr)))
        for _ in range(700):
            w.grad = w.detach() - 1.5
            optimizer.step()
        assert_variance(optimizer.state[w]["master"], variance)
        assert_variance(w, variance + unit**2 / 12)

    def test_edits_between_steps_are_kept(self, dtype):
        (w,) = weights((2,), dtype=dtype, fill=1000)
        w.grad += 1
        optimizer = SGLD([w], 0.125, math.inf)
        optimizer.step()
        w.data[0] = 0
        optimizer.step()
        assert optimizer.state[w]["master"].tolist() == [-0.125, 999.75]

    def test_a_resting_parameter_keeps_its_master(self, dtype):
        params = weights((1,), (1,), dtype=dtype, fill=1)
        optimizer = SGLD(params, 2**-14, math.inf)
        for turn in range(6):
            optimizer.zero_grad()
            params[turn % 2].sum().backward()
            optimizer.step()
        assert [optimizer.state[w]["master"].item() for w in params] == [1 - 3 * 2**-14] * 2


class TestParameters:
    def test_groups_have_their_own_settings_at_every_step(self):
        first, second = weights((50_000,), (50_000,))
        optimizer = SGLD([first], 0.5, 1)
        assert_variance(kicks(optimizer)[0], 1)
        optimizer.add_param_group({"params": second, "lr": 2, "beta": torch.tensor(0.5)})
        optimizer.param_groups[0]["beta"] = 100
        for kick, expected in zip(kicks(optimizer), (0.01, 8), strict=True):
            assert_variance(kick, expected)

    def test_one_without_a_gradient_stays(self):
        params = weights((9,), (9,))
        optimizer = SGLD(params, 1, 1)
        for resting in (0, 1, 0):
            for index, param in enumerate(params):
                param.grad = None if index == resting else torch.zeros(9)
            moved = kicks(optimizer)
            assert not moved[resting].any()
            assert moved[1 - resting].all()
        optimizer.zero_grad()
        assert not torch.cat(kicks(optimizer)).any()

    @pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
    def test_a_sparse_gradient_acts_like_a_dense_one(self, dtype):
        def step(sparse):
            torch.manual_seed(0)
            table = torch.nn.Embedding(50_000, 4, sparse=sparse, dtype=dtype)
            table(torch.tensor([1, 1, 49_999])).sum().backward()
            SGLD(table.parameters(), 0.5, 100, seed=0).step()
            return table.weight

        torch.testing.assert_close(step(sparse=True), step(sparse=False))

    def test_a_complex_number_is_two_real_ones(self):
        (z,) = weights((50_000,), dtype=torch.complex64)
        optimizer = SGLD([z], 0.4, 2)
        for _ in range(20):
            optimizer.zero_grad()
            (2 * (z.conj() * z).real).sum().backward()
            optimizer.step()
        assert_variance(z.real, 0.625)
        assert_variance(z.imag, 0.625)
        assert_independent(z.detach().real, z.detach().imag)

    @pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
    @pytest.mark.parametrize(
        "view",
        [lambda a: a, lambda a: a.permute(2, 0, 1), lambda a: a[:, ::2]],
        ids=["contiguous", "permuted", "with gaps"],
    )
    @pytest.mark.parametrize("gradient_transposed", [False, True])
    def test_any_strides(self, view, gradient_transposed, dtype):
        whole = torch.zeros(70, 60, 80, dtype=dtype)
        w = view(whole).requires_grad_()
        grad = (torch.arange(w.numel()) % 7).to(dtype)
        w.grad = (
            grad.view(w.shape[::-1]).permute(2, 1, 0) if gradient_transposed else grad.view_as(w)
        )
        SGLD([w], 0.5, 1).step()
        assert_variance(w.float() + 0.5 * w.grad, 1)
        assert whole.count_nonzero() == w.count_nonzero()

    def test_a_gradient_may_have_another_dtype(self):
        for dtype, grad_dtype in [(torch.bfloat16, torch.float32), (torch.float32, torch.bfloat16)]:
            w = torch.zeros(3, dtype=dtype, requires_grad=True)
            w.grad_dtype = grad_dtype
            w.grad = torch.ones(3, dtype=grad_dtype)
            assert kicks(SGLD([w], 0.5, 1e30))[0].tolist() == [-0.5] * 3

    def test_a_parameter_may_be_reshaped_between_steps(self):
        (w,) = weights((2, 2))
        optimizer = SGLD([w], 1, 1e30)
        for reshape in (torch.t, torch.t, lambda data: data[:1]):
            optimizer.step()
            w.data = reshape(w.data)
            w.grad = torch.arange(1.0, w.numel() + 1).view_as(w)
            torch.testing.assert_close(kicks(optimizer)[0], -w.grad)

    def test_a_model_may_be_cast_between_steps(self):
        model = network()
        optimizer = SGLD(model.parameters(), 0.1, 1e6)
        for dtype in (torch.float32, torch.bfloat16, torch.float64, torch.float16, torch.float32):
            before = train(model.to(dtype), optimizer, 0)
            assert 0 < (train(model, optimizer, 1) - before).abs().max() < 0.5

    @pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
    def test_autograd_notices_the_step_and_gradients_stay(self, dtype):
        (w,) = weights((3,), dtype=dtype)
        loss = (w * w).sum()
        SGLD([w], 1, 1).step()
        assert not w.grad.any()
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()


class TestTrainingLoop:
    @pytest.mark.parametrize("lr", [0.5, torch.tensor(0.5)], ids=["float", "tensor"])
    @pytest.mark.parametrize(
        "schedule",
        [
            lambda optimizer: lr_scheduler.LinearLR(optimizer, 1, 0, total_iters=4),
            lambda optimizer: lr_scheduler.CosineAnnealingLR(optimizer, 4),
            lambda optimizer: lr_scheduler.OneCycleLR(optimizer, 1, 10, cycle_momentum=False),
            lambda optimizer: lr_scheduler.CyclicLR(optimizer, 0.1, 1, 2, cycle_momentum=False),
        ],
    )
    def test_the_noise_follows_a_scheduler(self, schedule, lr):
        optimizer = SGLD(weights((20_000,)), copy.deepcopy(lr), 2)
        scheduler = schedule(optimizer)
        for _ in range(6):
            assert_variance(kicks(optimizer)[0], float(scheduler.get_last_lr()[0]))
            scheduler.step()

    def test_a_closure_gives_the_gradient_and_the_loss(self):
        (w,) = weights((1,), fill=3)

        def closure():
            loss = w.square().sum()
            loss.backward()
            return loss

        with torch.no_grad():
            assert SGLD([w], 0.25, math.inf).step(closure) == 9
        assert w.item() == 1.5

    def test_grad_scaler_leaves_the_noise_unscaled_and_skips_overflows(self):
        scaled, plain = network(), network()
        optimizer, scaler = SGLD(scaled.parameters(), 0.1, 10, seed=0), torch.amp.GradScaler("cpu")
        for factor in (1, math.inf, 1, 1):
            optimizer.zero_grad()
            scaler.scale(factor * loss_of(scaled)).backward()
            scaler.step(optimizer)
            scaler.update()
        expected = train(plain, SGLD(plain.parameters(), 0.1, 10, seed=0), 3)
        assert torch.equal(train(scaled, optimizer, 0), expected)

    def test_a_compiled_step_draws_fresh_noise(self):
        ours, theirs = weights((9,), (9,))
        compiled = torch.compile(SGLD([ours], 1, 1, seed=0).step, backend="eager")
        eager = SGLD([theirs], 1, 1, seed=0).step
        for _ in range(3):
            compiled()
            eager()
        assert torch.equal(ours, theirs)

    @pytest.mark.parametrize("dtype", DTYPES)
    @pytest.mark.parametrize("steps", [0, 3])
    def test_resumes_exactly(self, dtype, steps):
        def begin(lr, beta):
            model = network(dtype)
            optimizer = SGLD(model.named_parameters(), lr, beta)
            return model, optimizer, lr_scheduler.ExponentialLR(optimizer, 0.9)

        original, resumed, file = begin(np.float64(0.01), np.int64(50)), begin(1, 1), io.BytesIO()
        train(*original[:2], steps, original[2])
        torch.save([part.state_dict() for part in original], file)
        file.seek(0)
        train(*resumed[:2], 2)
        for part, state in zip(resumed, torch.load(file, weights_only=True), strict=True):
            part.load_state_dict(state)
        assert torch.equal(train(*original[:2], 4, original[2]), train(*resumed[:2], 4, resumed[2]))

    @pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
    @pytest.mark.parametrize("clone", [copy.deepcopy, lambda it: pickle.loads(pickle.dumps(it))])
    def test_a_copy_continues_alike(self, clone, dtype):
        model = network(dtype)
        optimizer = SGLD(model.parameters(), 0.01, 50)
        train(model, optimizer, 2)
        twin = clone((model, optimizer))
        assert torch.equal(train(model, optimizer, 3), train(*twin, 3))


class TestBadInput:
    @pytest.mark.parametrize(
        ("setting", "error"),
        [
            ({"lr": -1}, ValueError),
            ({"lr": math.inf}, ValueError),
            ({"lr": math.nan}, ValueError),
            ({"lr": "0.1"}, TypeError),
            ({"lr": torch.ones(2)}, TypeError),
            ({"beta": 0}, ValueError),
            ({"beta": math.nan}, ValueError),
            ({"beta": (0.9, 0.999)}, TypeError),
            ({"seed": 0.5}, TypeError),
        ],
    )
    def test_a_bad_setting_is_named(self, setting, error):
        (name,) = setting
        with pytest.raises(error, match=f"^{name} "):
            SGLD(weights((1,)), **{"lr": 1, "beta": 1} | setting)
        with pytest.raises(error, match=f"^{name} "):
            SGLD([{"params": weights((1,))} | setting], 1, 1)

    def test_a_setting_that_turns_bad_moves_nothing(self):
        params = weights((1,), (1,))
        optimizer = SGLD([{"params": param} for param in params], 1, 1)
        optimizer.param_groups[1]["beta"] = -1
        with pytest.raises(ValueError, match="beta is -1"):
            optimizer.step()
        assert not torch.cat(params).any()

    def test_another_optimizers_state(self):
        params = weights((1,))
        with pytest.raises(ValueError, match="another kind of optimizer"):
            SGLD(params, 1, 1).load_state_dict(torch.optim.Adam(params).state_dict())

    def test_float8(self):
        with pytest.raises(TypeError, match="cast it to float32"):
            SGLD(weights((1,), dtype=torch.float8_e4m3fn), 1, 1).step()


def test_imports():
    script = """
import sys, driftopt
assert "torch" not in sys.modules
sys.modules["torch"] = None
try:
    driftopt.torch
except ImportError as error:
    print(error)
del sys.modules["torch"]
driftopt.torch.SGLD, driftopt.torch.value_and_grad
assert "jax" not in sys.modules
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    (line,) = done.stdout.splitlines()
    assert 'pip install ".[torch]"' in line
