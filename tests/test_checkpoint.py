"""Saved results, and searches that are interrupted and taken up again."""

import errno
import json
import os
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import driftopt
from driftopt import GLD, SGLD, Hopping, Status, minimize
from driftopt.objective import journal
from driftopt.search.saving import checkpoint, identity

BOX = [(-4, 6)] * 3
ROWS = np.random.default_rng(0).normal(size=(200, 3))


def rastrigin(x, xp=np):
    return xp.sum(x**2 + 10 * (1 - xp.cos(2 * np.pi * x)))


def with_gradient(x):
    return rastrigin(x), 2 * x + 20 * np.pi * np.sin(2 * np.pi * x)


def compiled(x):
    return rastrigin(x, jnp)


def on_batches(x, batch):
    return compiled(x) + jnp.mean((batch - x) ** 2)


SEARCHES = {
    "differences": {"fun": rastrigin},
    "jac": {"fun": with_gradient, "jac": True, "method": Hopping(keep=3)},
    "lanes": {"fun": with_gradient, "jac": True, "chains": 3},
    "vectorized": {"fun": lambda x: np.apply_along_axis(rastrigin, 0, x), "vectorized": True},
    "compiled": {"fun": compiled},
    "islands": {"fun": compiled, "chains": 3},
    "GLD": {"fun": compiled, "method": GLD(polish=True), "max_evals": 9000},
    "plain GLD": {"fun": with_gradient, "jac": True, "method": GLD(), "max_evals": 1500},
    "SGLD": {"fun": on_batches, "data": ROWS, "chains": 2},
    "scheduled SGLD": {"fun": on_batches, "data": ROWS, "method": SGLD(lambda t: 1 / (300 + t), 1)},
}


class Crash(BaseException):
    pass


@pytest.fixture
def path(tmp_path):
    return tmp_path / "search.zip"


@pytest.fixture
def eager(monkeypatch):
    """Snapshots at every chance, and files only when the search ends."""
    monkeypatch.setattr(checkpoint, "PERIOD", 0)
    monkeypatch.setattr(checkpoint, "THRIFT", 0)
    monkeypatch.setattr(checkpoint.Checkpoint, "_write_if_due", lambda self: None)


def search(fun=rastrigin, **settings):
    return minimize(fun, **{"bounds": BOX, "rng": 1, "max_evals": 3000} | settings)


def essence(result):
    minima = [(m.fun, m.found, np.array(m.positions).tolist()) for m in result.minima]
    return result.x.tolist(), result.fun, result.nfev, result.status, result.evidence, minima


def crash_after(nfev):
    def callback(intermediate_result):
        if intermediate_result.nfev >= nfev:
            raise Crash

    return callback


@pytest.mark.parametrize("name", SEARCHES)
@pytest.mark.usefixtures("eager")
def test_a_resumed_search_ends_as_one_that_was_never_interrupted(name, path):
    whole = search(**SEARCHES[name])
    for share in (0.2, 0.45, 0.7):
        with pytest.raises(Crash):
            search(**SEARCHES[name], checkpoint=path, callback=crash_after(share * whole.nfev))
        assert driftopt.load(path).status == Status.INTERRUPTED
    assert essence(search(**SEARCHES[name], checkpoint=path)) == essence(whole)
    assert essence(driftopt.load(path)) == essence(whole)
    assert essence(search(**SEARCHES[name], checkpoint=path)) == essence(whole)


def test_a_python_objective_is_not_asked_again_what_it_has_answered(path, monkeypatch):
    monkeypatch.setattr(journal, "LEAST_SECONDS", 0)
    calls = []

    def failing(x):
        calls.append(x)
        if len(calls) in (500, 1100):
            raise KeyboardInterrupt
        return rastrigin(x)

    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            search(failing, checkpoint=path)
    result = search(failing, checkpoint=path)
    assert essence(result) == essence(search())
    assert len(calls) - result.nfev < 20  # Each resume examines the objective afresh.


@pytest.mark.parametrize("name", ["differences", "compiled", "islands", "GLD", "SGLD"])
def test_a_larger_budget_continues_a_finished_search(name, path):
    first = search(**SEARCHES[name] | {"max_evals": 300}, checkpoint=path)
    second = search(**SEARCHES[name] | {"max_evals": 900}, checkpoint=path)
    assert first.status == second.status == Status.MAX_EVALS
    assert 800 < second.nfev <= 900
    assert second.fun <= first.fun + 1e-12
    assert second.history.fun[0] == first.history.fun[0]


def test_a_lower_target_continues_it_too(path):
    first = search(compiled, target=5, checkpoint=path)
    second = search(compiled, target=1e-9, max_evals=50_000, checkpoint=path)
    assert first.status == second.status == Status.TARGET
    assert (first.fun > 1e-9, second.nfev > first.nfev) == (True, True)


def test_time_adds_up_over_resumes(path):
    first = search(method=GLD(1e-3, 1), max_evals=None, max_time=0.3, checkpoint=path)
    assert (
        search(method=GLD(1e-3, 1), max_evals=None, max_time=0.3, checkpoint=path).nfev
        == first.nfev
    )


@pytest.mark.parametrize("change", ["version", "method", "saved result"])
def test_other_chains_go_on_from_the_saved_minima(change, path, monkeypatch):
    first = search(max_evals=1000, checkpoint=path)
    if change == "version":
        monkeypatch.setattr(identity, "_code", lambda: "later")
    if change == "saved result":
        first.save(path)
    method = Hopping(keep=1 + (change == "method"))
    second = search(max_evals=1100, method=method, checkpoint=path)
    assert second.nfev == 1100
    assert second.fun <= first.fun
    assert {m.fun for m in first.minima[1:4]} <= {m.fun for m in second.minima}


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"fun": lambda x: 2 * rastrigin(x)}, "the objective now gives"),
        ({"fun": lambda x: rastrigin(x - 1)}, "the objective now gives"),
        ({"bounds": [(-4, 7)] * 3}, "other bounds"),
        ({"bounds": [(-4, 6)] * 2}, "3 coordinates"),
    ],
)
def test_a_checkpoint_of_another_problem_is_refused_and_kept(settings, reason, path):
    search(checkpoint=path)
    before = path.read_bytes()
    with pytest.raises(ValueError, match=f"another problem.*{reason}"):
        search(**settings, checkpoint=path)
    assert path.read_bytes() == before


def test_other_data_is_noticed(path):
    search(on_batches, data=ROWS, max_evals=300, checkpoint=path)
    with pytest.raises(ValueError, match="another problem, model or data"):
        search(on_batches, data=ROWS + 0.01, checkpoint=path)


def with_format(path, number):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("result.json", json.dumps({"format": number}))


def with_a_flipped_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:-40]), "damaged"),
        (with_a_flipped_bit, "damaged"),
        (lambda path: path.write_text("my notes"), "no file of driftopt's"),
        (lambda path: with_format(path, 2), "format 2.*upgrade"),
    ],
)
def test_a_file_that_cannot_be_read_is_refused_and_kept(spoil, message, path):
    search(max_evals=200, checkpoint=path)
    spoil(path)
    before = path.read_bytes()
    for call in (lambda: driftopt.load(path), lambda: search(checkpoint=path)):
        with pytest.raises(ValueError, match=message):
            call()
    assert path.read_bytes() == before


def test_a_path_that_cannot_be_written_is_refused_before_any_call(tmp_path):
    for path in (tmp_path, tmp_path / "missing" / "search.zip"):
        with pytest.raises(ValueError, match="folder that exists"):
            search(pytest.fail, checkpoint=path)


def test_a_full_disk_leaves_the_last_checkpoint_and_loses_no_result(path, monkeypatch):
    search(max_evals=300, checkpoint=path)
    before = path.read_bytes()

    def full(*_arguments, **_keywords):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(np, "save", full)
    with pytest.warns(RuntimeWarning, match="No space left"):
        assert search(max_evals=600, checkpoint=path).nfev == 600
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


SIGNALLED = """
import os, sys, numpy as np, driftopt
from driftopt.search.saving import checkpoint
checkpoint.PERIOD, checkpoint.THRIFT = float(sys.argv[3]), 0
calls = []
def rastrigin(x):
    calls.append(x)
    if len(calls) == 150:
        os.kill(os.getpid(), int(sys.argv[2]))
    return np.sum(x**2 + 10 * (1 - np.cos(2 * np.pi * x)))
driftopt.minimize(rastrigin, bounds=[(-4, 6)] * 3, rng=1, max_evals=3000, checkpoint=sys.argv[1])
"""


@pytest.mark.parametrize(
    ("number", "period", "code"), [(signal.SIGTERM, 1e9, 143), (signal.SIGKILL, 0, -9)]
)
def test_a_signal_loses_nothing(number, period, code, path):
    command = [sys.executable, "-c", SIGNALLED, path, str(int(number)), str(period)]
    assert subprocess.run(command, check=False).returncode == code
    assert driftopt.load(path).nfev == 149
    assert essence(search(checkpoint=path)) == essence(search())


def test_a_result_comes_back_whole(path):
    x0 = {
        "rates": [np.ones((2, 1)), 3.0],
        "name": "fit",
        "mask": np.array([True, False]),
        "more": (np.float32([1, 2]), None),
    }
    fun = lambda p: rastrigin(p["rates"][0]) + (p["rates"][1] - 1) ** 2 + rastrigin(p["more"][0])
    result = minimize(fun, x0, method=Hopping(keep=2), max_evals=2000)
    result.save(path)
    loaded = driftopt.load(path)
    assert loaded.keys() == result.keys()
    for name in result.keys() - {"minima"}:
        np.testing.assert_equal(loaded[name], result[name])
    np.testing.assert_equal([*map(vars, loaded.minima)], [*map(vars, result.minima)])
    assert repr(loaded) == repr(result)


def test_a_model_comes_back_as_its_arrays_or_like_x0(path):
    model = eqx.nn.MLP(3, 1, 2, 1, key=jax.random.key(0))
    loss = lambda model, batch: jnp.mean(jax.vmap(model)(batch) ** 2)
    result = minimize(loss, model, data=ROWS, method=SGLD(lambda t: 0.01, 1e3), max_evals=50)
    result.save(path)
    weight = result.x.layers[1].weight
    np.testing.assert_array_equal(driftopt.load(path).x["layers.1.weight"], weight, strict=True)
    assert eqx.tree_equal(driftopt.load(path, like=model).x, result.x)


def test_loading_never_unpickles(path):
    search(max_evals=50).save(path)
    with zipfile.ZipFile(path, "a") as archive, archive.open("more.npy", "w") as member:
        np.save(member, np.array([print], object))
    with pytest.raises(ValueError, match="damaged"):
        driftopt.load(path)


def test_a_file_of_format_1_opens_and_resumes(path):
    path.write_bytes(Path(__file__).with_name("format-1.zip").read_bytes())
    result = driftopt.load(path)
    assert (result.status, result.nfev, result.method) == (Status.MAX_EVALS, 300, Hopping())
    assert [m.fun for m in result.minima] == pytest.approx([rastrigin(m.x) for m in result.minima])
    assert result.fun == result.history.fun[-1] == pytest.approx(rastrigin(result.x))
    assert search(checkpoint=path, max_evals=400).fun <= result.fun


def test_a_float32_fit_to_other_data_is_refused(path):
    line = lambda x, y: jnp.mean((x[0] + x[1] * jnp.arange(5, dtype="f4") - y).astype("f4") ** 2)
    y = np.float32(100 + 100 * np.arange(5))
    minimize(line, [0.0, 0.0], args=(y,), checkpoint=path)
    with pytest.raises(ValueError, match="another problem"):
        minimize(line, [0.0, 0.0], args=(y + 1,), checkpoint=path)


def test_a_noisy_objective_is_told_from_another(path):
    rng = np.random.default_rng(0)
    noisy = lambda centre: lambda x: 1000 + np.sum((x - centre) ** 2) + 0.01 * rng.normal()
    first = search(noisy(1), max_evals=500, checkpoint=path)
    assert search(noisy(1), max_evals=900, checkpoint=path).nfev > first.nfev
    with pytest.raises(ValueError, match="another problem"):
        search(noisy(-2), checkpoint=path)


def test_a_search_that_found_nothing_does_not_stand_in_the_way(path):
    search(lambda x: np.nan, max_evals=100, checkpoint=path)
    assert search(max_evals=100, checkpoint=path).fun < np.inf


@pytest.mark.parametrize("start", [{"x0": [0.0] * 3}, {"starts": [[3.0] * 3, [0.0] * 3]}])
def test_a_better_start_is_taken_up(start, path):
    needle = lambda x: rastrigin(x - 1) - 50 * (np.abs(x).max() < 1e-3)
    assert search(needle, checkpoint=path).fun > -1
    assert search(needle, **start, max_evals=3100, checkpoint=path).fun < -40


@pytest.mark.parametrize("less", [{"max_evals": 1}, {"max_time": 1e-3}, {"target": 1e9}, {}])
def test_a_call_that_asks_for_no_more_leaves_the_file_alone(less, path, monkeypatch):
    first = search(compiled, max_evals=50_000, checkpoint=path)
    before = path.read_bytes()
    monkeypatch.setattr(identity, "_code", lambda: "later")
    second = search(compiled, **{"max_evals": 50_000} | less, checkpoint=path)
    assert (second.fun, second.nfev, second.evidence) == (first.fun, first.nfev, first.evidence)
    assert path.read_bytes() == before


def test_a_failure_before_the_resume_offers_no_worse_result(path):
    search(max_evals=500, checkpoint=path)
    calls = []

    def failing(x):
        calls.append(x)
        return rastrigin(x) if len(calls) < 3 else 1 / 0

    with pytest.raises(ZeroDivisionError) as caught:
        search(failing, checkpoint=path)
    assert not hasattr(caught.value, "result")


def test_a_remark_does_not_outlive_its_cause(path):
    assert "still choosing" in search(method=GLD(), max_evals=30, checkpoint=path).message
    assert "still choosing" not in search(method=GLD(), checkpoint=path).message
