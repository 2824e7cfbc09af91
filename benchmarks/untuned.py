"""Problems from applications, held out while driftopt's defaults were tuned.

They stay a fair test only as long as no setting is chosen by looking at them.
"""

import itertools

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.runner import Task
from benchmarks.tuned import BUDGET
from driftopt.problems import Problem


def tasks():
    families = (predator_prey, thin_film, spectrum, crystal, xy_magnet, disc_packing, strassen)
    # On these the peers' local search would otherwise stop in the right basin, short of the target.
    strictness = {thin_film: 100, spectrum: 100}
    return [Task(family(), BUDGET, strictness=strictness.get(family, 1)) for family in families]


def predator_prey():
    """Four rates and two initial populations of the Lotka-Volterra equations, from five cycles."""
    step, steps = 0.4, 80

    def log_populations(w):
        birth, predation, death, growth = w[:4]

        def advance(state, _):  # Symplectic Euler, whose orbits stay closed at this step.
            prey, predators = state
            prey += step * (birth - predation * _capped_exp(predators))
            predators += step * (growth * _capped_exp(prey) - death)
            return (prey, predators), prey

        return jax.lax.scan(advance, (w[4], w[5]), length=steps)[1]

    planted = np.array([1.3, 0.7, 0.9, 0.5, 1.4, 0.2])
    lower, upper = [0.1] * 4 + [-1] * 2, [3] * 4 + [2] * 2
    return _fit("predator-prey", log_populations, planted, lower, upper, tolerance=1e-6)


def thin_film():
    """The thicknesses in nanometres of a six-layer coating on glass, from its reflectance."""
    wavenumbers = 2 * np.pi / np.linspace(400, 800, 48)
    indices = np.array([1.52, 2.35, 1.38, 2.1, 1.46, 2.35, 1.38, 1.0])  # From glass to air.
    fresnel = (indices[1:] - indices[:-1]) / (indices[1:] + indices[:-1])

    def reflectance(thicknesses):
        delays = jnp.exp(2j * jnp.outer(indices[1:-1] * thicknesses, wavenumbers))
        amplitude = fresnel[0]
        for interface, delay in zip(fresnel[1:], delays, strict=True):
            amplitude = (interface + amplitude * delay) / (1 + interface * amplitude * delay)
        return amplitude.real**2 + amplitude.imag**2

    planted = np.array([212.0, 95.0, 331.0, 148.0, 67.0, 274.0])
    return _fit("thin-film", reflectance, planted, [10] * 6, [400] * 6, tolerance=1e-7)


def spectrum():
    """Seven Lorentzian lines on a flat background, by the Poisson likelihood of the counts."""
    channels = np.arange(200.0)
    heights = [900, 140, 420, 60, 1500, 250, 90]
    centres = [31, 39, 74, 102, 131, 138, 177]
    widths = [2.5, 1.8, 4.0, 1.5, 3.0, 2.2, 1.2]
    planted = np.array([*heights, *centres, *widths, 20.0])

    def rates(w):
        height, centre, width = jnp.reshape(w[:-1], (3, -1, 1))
        return w[-1] + jnp.sum(height / (1 + ((channels - centre) / width) ** 2), axis=0)

    counts = np.asarray(rates(planted))

    def fun(w):
        expected = rates(w)
        return jnp.mean(expected - counts * jnp.log(expected))

    return Problem(
        name="spectrum",
        fun=fun,
        lower=np.append(np.repeat([0, 0, 0.5], 7), 1),
        upper=np.append(np.repeat([2000, 200, 10], 7), 100.0),
        optimum=float(fun(planted)),
        source="exact: each channel's term is least where its rate equals its count",
        tolerance=1e-4,
        minimizer=planted,
    )


def crystal():
    """The positions of eight atoms in a planar unit cell, from diffraction intensities alone."""
    reflections = np.array([hk for hk in itertools.product(range(-4, 5), repeat=2) if hk > (0, 0)])
    electrons = np.array([16, 8, 8, 7, 6, 6, 6, 6]) / 25
    falloff = np.exp(-0.03 * np.sum(reflections**2, axis=1))

    def intensities(w):
        phases = 2 * np.pi * jnp.reshape(w, (-1, 2)) @ reflections.T
        return falloff * ((electrons @ jnp.cos(phases)) ** 2 + (electrons @ jnp.sin(phases)) ** 2)

    planted = np.random.default_rng(0).uniform(size=16)
    return _fit("crystal", intensities, planted, [0] * 16, [1] * 16, tolerance=1e-7, bounded=False)


def xy_magnet(side=14):
    """Planar spins on a torus with random couplings, which pin vortices, in a random gauge."""
    rng = np.random.default_rng(0)
    couplings = rng.uniform(0.1, 1.9, (2, side, side))
    ground_state = rng.uniform(-np.pi, np.pi, (side, side))

    def fun(w):
        angles = jnp.reshape(w, (side, side)) - ground_state
        twists = jnp.stack([angles - jnp.roll(angles, 1, axis) for axis in (0, 1)])
        return -jnp.sum(couplings * jnp.cos(twists))

    return Problem(
        name="xy-magnet",
        fun=fun,
        lower=np.full(side**2, -np.pi),
        upper=np.full(side**2, np.pi),
        bounded=False,
        optimum=-couplings.sum(),
        source="exact: one state satisfies every bond",
        tolerance=1e-3,
        minimizer=ground_state.ravel(),
    )


def disc_packing(discs=12, container=29.2):
    """Discs of radius 1, 2, 3 and so on in a circular container, by their squared overlaps."""
    radii = np.arange(1.0, discs + 1)
    first, second = np.triu_indices(discs, k=1)

    def fun(w):
        centres = jnp.reshape(w, (discs, 2))
        overlaps = radii[first] + radii[second] - _lengths(centres[first] - centres[second])
        overhangs = _lengths(centres) + radii - container
        return jnp.sum(jax.nn.relu(overlaps) ** 2) + jnp.sum(jax.nn.relu(overhangs) ** 2)

    return Problem(
        name="disc-packing",
        fun=fun,
        lower=np.full(2 * discs, -container),
        upper=np.full(2 * discs, container),
        source="exact: non-negative, and packings without overlap exist",
        tolerance=1e-6,
    )


def strassen():
    """A network of seven product units that multiplies two 2 by 2 matrices."""
    identity = np.eye(2)
    product = np.einsum("ab,cd,ef->afbcde", identity, identity, identity).reshape(4, 4, 4)

    def fun(w):
        left, right, output = jnp.reshape(w, (3, 4, 7))
        network = jnp.sum(left[:, None, None] * right[:, None] * output, axis=-1)
        return jnp.sum((network - product) ** 2)

    return Problem(
        name="strassen",
        fun=fun,
        lower=np.full(84, -1.5),
        upper=np.full(84, 1.5),
        source="exact: Strassen's algorithm needs only weights of -1, 0 and 1",
        tolerance=1e-6,
    )


def _fit(name, model, planted, lower, upper, **keywords):
    """The mean squared misfit of `model` to its own output at `planted`."""
    data = np.asarray(model(planted))
    return Problem(
        name=name,
        fun=lambda w: jnp.mean((model(w) - data) ** 2),
        lower=np.array(lower, float),
        upper=np.array(upper, float),
        source="exact: a sum of squares that vanishes at the planted parameters",
        minimizer=planted,
        **keywords,
    )


def _capped_exp(x):
    """The exponential, levelled off so that wild parameters give a large misfit, not overflow."""
    return jnp.exp(jnp.minimum(x, 4.0))


def _lengths(vectors):
    return jnp.sqrt(jnp.sum(vectors**2, axis=1) + 1e-30)  # Differentiable at zero length.
