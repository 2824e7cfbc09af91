"""The noise stream against known answers and sampling theory.

Every statistical bound is one that a perfect generator breaks less than once in a million tries.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.extend.random import threefry_2x32
from scipy import stats

from driftopt import checks
from driftopt.dynamics.noise import gaussian, new_key, threefry

FALSE_ALARM = 1e-6
SIDE = 2048


def key_of(seed):
    return new_key(checks.generator(seed))


@jax.jit
def table(key, first_step=0, first_index=0):
    """Noise with a row for each step and a column for each index."""
    count = jnp.arange(SIDE, dtype=jnp.uint32)
    return gaussian(key, (jnp.uint32(first_step) + count)[:, None], jnp.uint32(first_index) + count)


@pytest.fixture(scope="module")
def noise():
    return np.asarray(table(key_of(0)), float)


def z_limit(comparisons=1):
    return stats.norm.isf(FALSE_ALARM / 2 / comparisons)


def assert_independent(a, b):
    """Neither the numbers nor their sizes are correlated."""
    for x, y in ((a, b), ((a**2 - 1) / math.sqrt(2), (b**2 - 1) / math.sqrt(2))):
        assert abs(np.mean(x * y)) * math.sqrt(x.size) < z_limit(2)


@pytest.mark.parametrize(
    ("counter", "key", "expected"),
    [
        ((0, 0), (0, 0), (0x9D1C5EC6, 0x8BD50731)),
        ((0xFFFFFFFF, 0xFFFFFFFF), (0xFFFFFFFF, 0xFFFFFFFF), (0xFD36D048, 0x2D17272C)),
        ((0x243F6A88, 0x85A308D3), (0x13198A2E, 0x03707344), (0xBA3E4725, 0xF27D669E)),
    ],
)
def test_threefry_gives_the_known_answers_of_random123(counter, key, expected):
    output = threefry(jnp.array(key, jnp.uint32), *jnp.array(counter, jnp.uint32))
    assert tuple(map(int, output)) == expected


def test_twenty_rounds_are_the_threefry_of_jax():
    counters = np.random.default_rng(0).integers(2**32, size=(2, 100), dtype=np.uint32)
    key = jnp.asarray(key_of(1))
    ours = threefry(key, *jnp.asarray(counters), rounds=20)
    np.testing.assert_array_equal(np.concatenate(ours), threefry_2x32(key, counters.ravel()))


def test_the_normals_are_box_muller_to_float32_precision(noise):
    count = jnp.arange(SIDE, dtype=jnp.uint32)
    a, b = map(np.asarray, jax.jit(threefry)(key_of(0), count[:64, None], count))
    uniform = ((a >> 1) + 0.5) / 2**31
    exact = np.sqrt(-2 * np.log(uniform)) * np.sin(np.pi * b.view(np.int32) / 2**32)
    # Squares are compared, because the root magnifies the rounding of a uniform number near 1.
    np.testing.assert_allclose(noise[:64] * abs(noise[:64]), exact * abs(exact), 2e-6, 2e-7)


@pytest.mark.parametrize("power", [1, 2, 3, 4, 5, 6])
def test_the_moments_are_those_of_a_standard_normal(noise, power):
    expected = stats.norm.moment(power)
    error = math.sqrt((stats.norm.moment(2 * power) - expected**2) / noise.size)
    assert abs(math.prod([noise] * power).mean() - expected) < z_limit() * error


def test_every_slice_of_the_distribution_has_its_share(noise):
    counts = np.bincount(np.searchsorted(stats.norm.ppf(np.arange(1, 256) / 256), noise.ravel()))
    assert stats.chisquare(counts).pvalue > FALSE_ALARM


def test_both_tails_have_their_weight_out_to_five_sigma():
    levels, blocks = (3, 4, 4.5, 5), 64  # About 77 numbers are due beyond five sigma on each side.
    extremes = []
    for block in range(blocks):
        numbers = np.asarray(table(key_of(2), block * SIDE))
        extremes.append(numbers[~(np.abs(numbers) <= levels[0])])
    extremes = np.concatenate(extremes)
    assert np.isfinite(extremes).all()
    for level in levels:
        low, high = stats.binom.interval(
            1 - FALSE_ALARM / 8, blocks * SIDE**2, stats.norm.sf(level)
        )
        assert low <= (extremes > level).sum() <= high
        assert low <= (extremes < -level).sum() <= high


@pytest.mark.parametrize("lag", [1, 2, 3, 32, 1024])
def test_steps_are_independent(noise, lag):
    assert_independent(noise[:-lag], noise[lag:])


@pytest.mark.parametrize("lag", [1, 2, 3, 32, 1024])
def test_coordinates_and_chains_are_independent(noise, lag):
    """The next coordinate is one index on, and the next chain is a dimension on."""
    assert_independent(noise[:, :-lag], noise[:, lag:])


def test_no_lag_in_steps_and_indices_together_is_correlated(noise):
    correlation = np.fft.irfft2(np.abs(np.fft.rfft2(noise)) ** 2).ravel()[1:] / noise.size
    # The three lags that are their own mirror image have twice the variance.
    assert np.sort(np.abs(correlation))[-4] * SIDE < z_limit(noise.size)


def test_a_step_cannot_stand_in_for_an_index(noise):
    above = np.triu_indices(SIDE, k=1)
    assert_independent(noise[above], noise.T[above])


@pytest.mark.parametrize("counters", [(2**31, 0), (0, 2**31), (2**32 - SIDE, 2**32 - SIDE)])
def test_the_high_bits_of_the_counters_matter(noise, counters):
    assert_independent(noise, np.asarray(table(key_of(0), *map(np.uint32, counters)), float))


@pytest.mark.parametrize("seed", [1, 2, 2**32])
def test_nearby_seeds_are_independent(noise, seed):
    assert_independent(noise, np.asarray(table(key_of(seed)), float))


@pytest.mark.parametrize("flip", [(1, 0), (0, 1), (2**31, 0), (0, 2**31)])
def test_keys_that_differ_in_one_bit_are_independent(noise, flip):
    assert_independent(noise, np.asarray(table(key_of(0) ^ np.uint32(flip)), float))


def test_the_noise_is_the_same_in_64_bit_mode(noise):
    with jax.enable_x64(True):
        np.testing.assert_array_equal(table(key_of(0)), noise)
