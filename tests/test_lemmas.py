"""Lemmas 16 to 20 against simulation: where they hold, and where wrong constants break them."""

import jax.numpy as jnp
import numpy as np
import pytest

import driftopt
from driftopt import check_moments, check_one_step
from driftopt.theory import Constants, Theta

STARTS = np.array([[1.0, 1.0], [2.0, 0.0], [0.0, -1.2]])
SMOOTH = Constants(L=1, s=1, m=1, b=1)


def bowl(w):
    return jnp.sum(w**2) / 2


def one_step(**changes):
    """On the bowl at beta = 10, `|w|**2` is a potential of rate `2 - 0.4 / |w|**2`."""
    settings = {"theta": Theta(A=2, p=0.5), "rate": 1.7, "step_size": 1e-4, "beta": 10} | changes
    fun, starts = settings.pop("fun", bowl), settings.pop("starts", STARTS)
    return check_one_step(fun, lambda w: jnp.sum(w**2), starts, **settings)


def failing(found):
    return [name for name, inequality in found.items() if inequality.status == "fails"]


def test_one_step_of_gld():
    found = one_step()
    assert list(found)[3:] == ["Lemma 17"]
    assert found.hold
    # By Ito's formula, with theta(z) = sqrt(1 + z) - 1.
    z, drop = np.sum(STARTS**2, axis=1), found["Lemma 17"]
    expected = 1e-4 * ((0.2 - z) / (1 + z) ** 0.5 - 0.1 * z / (1 + z) ** 1.5)
    assert (abs(drop.measured - expected) < drop.error).all()
    assert (drop.error < 0.01 * abs(expected)).all()


def test_too_high_a_rate_fails_at_the_start_that_it_should():
    # With the slack that concavity gives, the three starts allow 1.87, 1.94 and 1.80.
    found = one_step(rate=1.84, step_size=1e-6)
    assert failing(found) == ["Lemma 17"]
    assert found["Lemma 17"].failures.tolist() == [2]
    assert "Lemma 17: fails" in str(found)


def test_too_small_an_a_breaks_lemma_16():
    phi = lambda w: 6 + 5 * jnp.sin(3 * w)
    check = lambda A: check_one_step(
        bowl, phi, np.linspace(0, 2, 9), theta=Theta(A=A, p=0), rate=1, step_size=0.01, beta=1
    )
    assert not any("Lemma 16" in name for name in failing(check(5 * 27)))
    assert sum("Lemma 16" in name for name in failing(check(1))) == 3


def test_one_step_of_sgld():
    found = one_step(grad_noise=1.0, sigma=2**0.5, rate=1.5)
    assert "Lemma 19" in found
    assert found.hold
    second = found["Lemma 18, second moment"]
    assert (abs(second.measured - (2 + np.sum(STARTS**2, axis=1))) < second.error).all()


def test_too_small_a_sigma_breaks_lemma_18():
    found = one_step(grad_noise=3.0, sigma=0.5, rate=1)
    assert failing(found) == ["Lemma 18, second moment", "Lemma 18, third moment"]


def test_minibatches():
    rows = np.array([[1.0, 0], [-1, 0], [0, 1], [0, -1]])
    loss = lambda w, batch: jnp.mean(jnp.sum((w - batch) ** 2, axis=1)) / 2
    assert one_step(fun=loss, data=rows, batch_size=2, sigma=1, rate=1.5).hold


def test_too_few_chains_decide_nothing():
    found = one_step(grad_noise=100.0, chains=100, step_size=1e-9, rate=1.5)
    assert found["Lemma 19"].status == "undecided"
    assert not found.hold


def test_a_solved_potential_meets_the_lemmas():
    well = lambda w: jnp.square(w**2 - 1) + 0.3 * w
    phi = driftopt.lyapunov_potential(well, beta=4, target=-0.2, x0=1.0)
    theta = Theta(A=5, p=0)  # Its third derivative peaks at 4.4, near the saddle.
    settings = {"theta": theta, "rate": phi.rate, "step_size": 1e-3, "beta": 4, "chains": 1000}
    assert check_one_step(well, phi, [-0.5, 0.1, 1.0], **settings).hold


def test_moments_of_a_smooth_function():
    found = check_moments(bowl, np.ones(2), constants=SMOOTH, beta=1, steps=100)
    assert found.hold
    second = found["Lemma 20, power 2s"]
    settled = 2 * driftopt.theory.stationary_variance(curvature=1, step_size=1 / 6, beta=1)
    expected = settled + (2 - settled) * (5 / 6) ** (2 * np.arange(0, 101, 2))
    assert (abs(second.measured - expected) <= second.error + 1e-12).all()


def test_moments_of_a_holder_function_with_noise():
    fun = lambda w: jnp.sum(w["a"] ** 2) ** 0.75 / 1.5
    constants = Constants(L=2**0.5, s=0.5, m=1, b=1, gamma=1.5, sigma=1)
    options = {"beta": 2, "steps": 200, "grad_noise": 0.5}
    assert check_moments(fun, {"a": np.ones(3)}, constants=constants, **options).hold


def test_estimated_constants_serve():
    fun = lambda w: bowl(w - 30)
    constants = driftopt.check_assumptions(fun, 0.0)
    options = {"beta": 1, "steps": 100, "minimizer_norm": 30}
    assert check_moments(fun, 0.0, constants=constants, **options).hold


def test_too_small_a_b_breaks_lemma_20():
    found = check_moments(lambda w: bowl(w - 30), 0.0, constants=SMOOTH, beta=1, steps=100)
    assert len(failing(found)) == 2


def test_chains_that_diverge_break_lemma_20():
    with pytest.warns(RuntimeWarning, match="NaN or infinity"):
        found = check_moments(lambda w: jnp.sum(w**4), 5.0, constants=SMOOTH, beta=1, steps=100)
    assert len(failing(found)) == 2


def test_bad_input():
    with pytest.raises(ValueError, match="outside the target"):
        one_step(starts=np.array([[0.1, 0.1]]))
    with pytest.raises(ValueError, match="100 or more"):
        one_step(chains=5)
    with pytest.raises(TypeError, match=r"theory\.Theta"):
        one_step(theta=(2, 0.5))
    with pytest.raises(ValueError, match=r"holds only up to 0\.166"):
        check_moments(bowl, 1.0, constants=SMOOTH, beta=1, steps=10, step_size=0.5)
    with pytest.raises(ValueError, match="nothing to check"):
        check_moments(bowl, 1.0, constants=Constants(L=1, s=0), beta=1, steps=10)
