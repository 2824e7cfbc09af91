"""Fits to exact data from planted parameters, so that the least misfit is zero."""

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from driftopt.problems._problem import PLANTED, Problem, Vector, check_size, cube


def fm_sound() -> Problem:
    """Match a frequency-modulated sound with three nested oscillators (CEC 2011, problem 1)."""
    times = 2 * np.pi * np.arange(101) / 100
    planted = np.array([1.0, 5.0, -1.5, 4.8, 2.0, 4.9])
    sound = np.zeros_like(times)
    for amplitude, frequency in planted.reshape(3, 2)[::-1]:
        sound = amplitude * np.sin(frequency * times + sound)

    def fun(w: jax.Array) -> jax.Array:
        inner = w[4] * jnp.sin(w[5] * times)
        middle = w[2] * jnp.sin(w[3] * times + inner)
        return jnp.sum((w[0] * jnp.sin(w[1] * times + middle) - sound) ** 2)

    return Problem(
        name="fm-sound",
        fun=fun,
        lower=np.full(6, -6.4),
        upper=np.full(6, 6.35),
        source=PLANTED,
        tolerance=1e-4,
        minimizer=planted,
    )


def sinusoids(components: int = 6, seed: int = 0) -> Problem:
    """Fit the amplitudes, frequencies and phases of a sum of sinusoids to irregular samples."""
    check_size("components", components)
    rng = np.random.default_rng(seed)
    times = rng.uniform(0, 10, 20 * components)
    amplitudes = rng.uniform(0.5, 2, components)
    # One frequency to a band: a close pair would make the fit ill conditioned, not rugged.
    frequencies = 1 + 18 * (np.arange(components) + rng.uniform(0.2, 0.8, components)) / components
    phases = rng.uniform(-np.pi, np.pi, components)
    samples = amplitudes @ np.sin(np.outer(frequencies, times) + phases[:, None])

    def fun(w: jax.Array) -> jax.Array:
        amplitude, frequency, phase = jnp.reshape(w, (3, components, 1))
        model = jnp.sum(amplitude * jnp.sin(frequency * times + phase), axis=0)
        return jnp.mean((model - samples) ** 2)

    return Problem(
        name=f"sinusoids:{components}",
        fun=fun,
        lower=np.repeat([0, 0, -2 * np.pi], components),
        upper=np.repeat([3, 20, 2 * np.pi], components),
        source=PLANTED,
        tolerance=1e-6,
        minimizer=np.concatenate([amplitudes, frequencies, phases]),
    )


def teacher_network(units: int = 8, seed: int = 0) -> Problem:
    """Recover the weights of a sum of tanh units with six inputs from 150 of its outputs."""
    check_size("units", units)
    rng = np.random.default_rng(seed)
    inputs = rng.standard_normal((6, 150))
    teacher = rng.standard_normal((units, 6)).clip(-3, 3)
    outputs = np.tanh(teacher @ inputs).sum(axis=0)

    def fun(w: jax.Array) -> jax.Array:
        student = jnp.reshape(w, teacher.shape)
        return jnp.mean((jnp.tanh(student @ inputs).sum(axis=0) - outputs) ** 2)

    return Problem(
        name=f"teacher-network:{units}",
        fun=fun,
        **cube(4, teacher.size),
        source=PLANTED,
        tolerance=1e-6,
        minimizer=teacher.ravel(),
    )


def sensor_network(sensors: int = 60, seed: int = 0) -> Problem:
    """Place sensors in the plane, given only the distances between near neighbours."""
    check_size("sensors", sensors, least=4)
    rng = np.random.default_rng(seed)
    # 0.24 for 60 sensors, shrinking at the rate that keeps a random network connected.
    reach = 0.24 * np.sqrt(np.log(sensors) / sensors / (np.log(60) / 60))
    while True:
        positions = rng.uniform(size=(sensors, 2))
        distances = np.linalg.norm(positions[:, None] - positions, axis=-1)
        first, second = np.nonzero(np.triu(distances < reach, k=1))
        if _is_rigid(positions, first, second):
            break
    measured = distances[first, second] ** 2

    def fun(w: jax.Array) -> jax.Array:
        points = jnp.reshape(w, (sensors, 2))
        squared = jnp.sum((points[first] - points[second]) ** 2, axis=1)
        return jnp.sum((squared - measured) ** 2)

    return Problem(
        name=f"sensor-network:{sensors}",
        fun=fun,
        lower=np.full(positions.size, -0.5),
        upper=np.full(positions.size, 1.5),
        bounded=False,
        source=PLANTED,
        tolerance=1e-7,
        minimizer=positions.ravel(),
    )


def _is_rigid(positions: Vector, first: NDArray[np.intp], second: NDArray[np.intp]) -> bool:
    """Whether every small motion, shifts and turns apart, changes the length of some link."""
    links = np.arange(first.size)
    stretch = np.zeros((links.size, *positions.shape))
    stretch[links, first] = positions[first] - positions[second]
    stretch[links, second] = -stretch[links, first]
    stretch = stretch.reshape(links.size, positions.size)
    return bool(np.linalg.matrix_rank(stretch) == positions.size - 3)
