"""Fits with many local minima: a model, noisy data drawn from it, and wide bounds.

They were chosen by how restarted SciPy does on them, without a look at driftopt. `HELD_OUT` is
not for tuning.
"""

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import optimize

from benchmarks.fits import models

TOLERANCE = 1e-4  # Of the target, relative to the best known sum of squares.
DECADES = 1e3  # A positive range of this ratio or more is taken in logarithms, as driftopt does.
PHASE = (-2 * np.pi, 2 * np.pi)


@dataclass(eq=False)
class Fit:
    name: str
    model: Callable
    abscissae: np.ndarray
    noise: float
    truth: list[float]
    bounds: list[tuple[float, float]]

    def __post_init__(self):
        exact = self.model(np.array(self.truth, float), self.abscissae, np)
        self.data = np.random.default_rng(zlib.crc32(self.name.encode())).normal(exact, self.noise)
        self.lower, self.upper = np.array(self.bounds, float).T
        self.logarithmic = (self.lower > 0) & (self.upper / DECADES >= self.lower)

    def residuals(self, xp):
        """The residuals as a function of the parameters, in units of the noise."""
        return lambda p: (self.model(p, self.abscissae, xp) - self.data) / self.noise

    @cached_property
    def optimum(self):
        """The best known sum of squares: that of a local fit from the truth."""
        tight = {"x_scale": "jac", "ftol": 1e-14, "xtol": 1e-14, "gtol": 1e-14}
        bounds = self.lower, self.upper
        result = optimize.least_squares(self.residuals(np), self.truth, bounds=bounds, **tight)
        return 2 * result.cost

    @property
    def target(self):
        return self.optimum * (1 + TOLERANCE)

    @cached_property
    def box(self):
        """The bounds in search coordinates, which have logarithms for ranges that span decades."""
        box = np.array([self.lower, self.upper])
        return np.log(box, where=self.logarithmic, out=box)

    def parameters(self, z):
        """The parameters at the search coordinates `z`."""
        return np.exp(z, where=self.logarithmic, out=np.array(z))

    def start(self, seed):
        """Where every solver begins with this seed, in search coordinates."""
        return np.random.default_rng([seed, 2]).uniform(*self.box)


def _irregular(count, end):
    return np.sort(np.random.default_rng(count).uniform(0, end, count))


PROBLEMS = [
    Fit(
        "gaussians",
        models.gaussians,
        np.linspace(0, 100, 200),
        noise=0.1,
        truth=[5, 22, 3, 3, 30, 2.5, 8, 58, 4, 2, 69, 2, 1, 0.01],
        bounds=[(0, 20), (0, 100), (0.5, 20)] * 4 + [(-5, 5), (-0.1, 0.1)],
    ),
    Fit(
        "lorentzians",
        models.lorentzians,
        np.linspace(0, 100, 250),
        noise=0.1,
        truth=[4, 15, 1.5, 9, 41, 2, 5, 46, 1.5, 2, 72, 1, 6, 84, 3, 0.5],
        bounds=[(0, 20), (0, 100), (0.3, 15)] * 5 + [(-5, 5)],
    ),
    Fit(
        "voigts",
        models.pseudo_voigts,
        np.linspace(20, 60, 200),
        noise=1.0,
        truth=[100, 28, 0.6, 0.3, 45, 29.6, 0.6, 0.5, 60, 44, 0.8, 0.7, 15, 53, 0.5, 0.4, 20, -0.2],
        bounds=[(0, 300), (20, 60), (0.2, 8), (0, 1)] * 4 + [(-50, 50), (-1, 1)],
    ),
    Fit(
        "sinusoids",
        models.sinusoids,
        _irregular(100, 5),
        noise=0.2,
        truth=[2, 1.7, 0.4, 1.2, 4.3, -1.9, 0.8, 7.1, 2.5, 0.3],
        bounds=[(0, 5), (0, 10), PHASE] * 3 + [(-5, 5)],
    ),
    Fit(
        "ringdown",
        models.ringdown,
        np.linspace(0, 20, 250),
        noise=0.05,
        truth=[2, 0.05, 6.1, 0.5, 1, 0.1, 6.9, -1.2, 0.7, 0.04, 17.3, 2],
        bounds=[(0, 5), (0, 0.5), (0, 30), PHASE] * 3,
    ),
    Fit(
        "chirp",
        models.chirp,
        np.linspace(0, 10, 200),
        noise=0.3,
        truth=[1.5, 3.2, 0.9, 1],
        bounds=[(0, 5), (0, 10), (0, 3), PHASE],
    ),
    Fit(
        "orbit",
        models.radial_velocity,
        _irregular(60, 300),
        noise=3.0,
        truth=[23.7, 40, 0.45, 1.1, -2, 5],
        bounds=[(5, 100), (0, 200), (0, 0.9), PHASE, PHASE, (-100, 100)],
    ),
    Fit(
        "pump-probe",
        models.pump_probe,
        np.linspace(0, 40, 300),
        noise=0.02,
        truth=[3, 2.5, 1.5, 0.12, 0.15, 0.03, 9.3, 0.7],
        bounds=[(0, 10), (1e-3, 100)] * 2 + [(0, 5), (0, 0.3), (0, 20), PHASE],
    ),
    Fit(
        "kinetics",
        models.kinetics,
        1e-8 * 2.0 ** np.arange(38),
        noise=0.002,
        truth=[3000, 80, 2, 0.05, 300, 10, 0.3],
        bounds=[(1e-4, 1e6)] * 7,
    ),
    Fit(
        "predator-prey",
        models.predator_prey,
        np.linspace(0, 20, 81),
        noise=0.1,
        truth=[1.1, 0.4, 0.8, 0.15, 10, 2],
        bounds=[(0.05, 4), (1e-3, 10)] * 2 + [(0.1, 100)] * 2,
    ),
]

HELD_OUT = [
    Fit(
        "stars",
        models.stars,
        np.indices((20, 20), float).reshape(2, -1),
        noise=1.0,
        truth=[60, 5.2, 6.1, 35, 7.9, 8.3, 20, 14.6, 4.4, 12, 13.1, 15.7, 1.3, 10],
        bounds=[(0, 200), (0, 19), (0, 19)] * 4 + [(0.5, 5), (0, 50)],
    ),
    Fit(
        "reflectivity",
        models.reflectivity,
        np.linspace(0.02, 0.12, 100),
        noise=0.05,
        truth=[85, 210, 0.55, 1.6, 4],
        bounds=[(10, 300)] * 2 + [(0.1, 3)] * 2 + [(0, 15)],
    ),
    Fit(
        "resonators",
        models.admittance,
        np.geomspace(10, 1e4, 150),
        noise=0.02,
        truth=[1, 85, 3, 0.4, 520, 6, 0.7, 1100, 4],
        bounds=[(0, 5), (10, 1e4), (0.5, 20)] * 3,
    ),
    Fit(
        "pendulum",
        models.pendulum,
        np.linspace(0, 15, 101),
        noise=0.05,
        truth=[4, 0.15, 1.2, 3.1, 1.5, 0],
        bounds=[(0.1, 25), (0, 2), (0, 5), (0.1, 8), (-3, 3), (-3, 3)],
    ),
]
