"""Theorem 10's rate never exceeds the critical rate. Nor, in fact, does four times that rate."""

import itertools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

import driftopt
from benchmarks.claims import plots
from benchmarks.claims.wells import Trap, funnel
from benchmarks.tables import figure, markdown
from driftopt import theory


class Case(NamedTuple):
    family: str
    landscape: str
    beta: float
    eps: float
    poincare: float
    mass: float
    rate: float
    critical_rate: float
    error: float  #: Relative, of `margin`.

    @property
    def margin(self):
        return self.critical_rate / self.rate

    @property
    def holds(self):
        """The theorem's claim must hold despite the error. The factor 4 is met to within it."""
        return self.margin * (1 - self.error) >= 1 and self.margin * (1 + self.error) >= 4


def wells(w):
    return jnp.sum((w**2 - 1) ** 2)


def tilted(w):
    return wells(w) + 0.3 * jnp.sum(w)


def rugged(rng):
    """A bowl plus four random waves."""
    heights, phases = rng.uniform(0, 0.3, 4), rng.uniform(0, 2 * np.pi, 4)
    frequencies = rng.uniform(1, 8, 4)
    return lambda w: jnp.sum(w**2) / 2 + jnp.sum(heights * jnp.cos(frequencies * w + phases))


CONVEX = {f"funnel, s = {s}": funnel(s) for s in (0, 0.5, 1)} | {"quartic": funnel(3)}
BARRIERS = {
    "equal wells": wells,
    "tilted wells": tilted,
    "Lipschitz trap": Trap(0, 0.5).fun,
    "smooth trap": Trap(1, 0.5).fun,
}
PLANES = {
    "oblique bowl": lambda w: (w[0] + w[1]) ** 2 + (w[0] - w[1]) ** 2 / 10,
    "bent wells": lambda w: tilted(w[0]) + (w[1] - w[0] ** 2 / 2) ** 2,
    "four wells": tilted,
}


def measure(seed):
    rng = np.random.default_rng(seed)
    random = {f"rugged {number}": rugged(rng) for number in range(8)}
    on_line = list(itertools.product((0.3, 1, 3, 10, 30), (0.01, 0.1, 0.5)))
    return [
        *solved("Convex, 1-D", CONVEX, 1, on_line),
        *solved("Two wells, 1-D", BARRIERS, 1, on_line),
        *solved("Random, 1-D", random, 1, on_line),
        *solved("2-D", PLANES, 2, list(itertools.product((1, 4, 10), (0.1, 0.5)))),
        *bowls(),
    ]


def solved(family, landscapes, dimension, settings):
    for name, fun in landscapes.items():
        lowest = _lowest(fun, dimension)
        for beta, eps in settings:
            phi = driftopt.lyapunov_potential(
                fun,
                beta=beta,
                target=lowest + eps,
                x0=np.full(dimension, 0.5),
                max_nodes=40_000,
            )
            error = phi.critical_rate_error / phi.critical_rate + phi.mass_error / phi.mass
            error += phi.poincare.relative_error
            found = phi.poincare.value, phi.mass, phi.rate, phi.critical_rate, error
            yield Case(family, name, beta, eps, *found)


def bowls():
    """Beyond the reach of a grid, by closed forms."""
    for dimension, beta, share in itertools.product((3, 10, 100), (0.1, 10), (0.25, 0.5, 1)):
        eps = share * dimension / beta
        bowl = theory.Quadratic(beta=beta, eps=eps, dimension=dimension)
        gibbs = {"poincare": bowl.poincare_constant, "mass": bowl.mass}
        found = *gibbs.values(), theory.lyapunov_rate(beta=beta, **gibbs), bowl.critical_rate
        yield Case("Bowls, to 100-D", f"bowl, d = {dimension}", beta, eps, *found, 1e-9)


def _lowest(fun, dimension):
    """Close to the minimum, and never below it, so that no target is empty."""
    axis = np.linspace(-3, 3, 1201)
    points = np.stack(np.meshgrid(*[axis] * dimension), axis=-1).reshape(-1, dimension)
    return float(jax.jit(jax.vmap(fun))(points).min())


def _families(cases):
    return {name: list(group) for name, group in itertools.groupby(cases, lambda c: c.family)}


def tables(cases):
    rows = []
    for name, group in (_families(cases) | {"All": cases}).items():
        least, median, most = np.quantile([case.margin for case in group], [0, 0.5, 1])
        error = max(case.error for case in group)
        rows.append(
            [name, len(group), f"{least:.3f}", figure(median), f"{most:.1e}", f"{error:.0e}"]
        )
    header = ["Landscapes", "Cases", "Least", "Median", "Most", "Largest relative error"]
    return ["The critical rate over Theorem 10's.", markdown(header, rows)]


def draw(cases):
    drawing, (by_constant, by_mass) = plots.panels(2)
    for name, group in _families(cases).items():
        margins = [case.margin for case in group]
        style = {"label": name, "s": 12, "alpha": 0.7, "linewidths": 0}
        by_constant.scatter([case.poincare for case in group], margins, **style)
        by_mass.scatter([case.mass for case in group], margins, **style)
    for panel in by_constant, by_mass:
        panel.axhline(1, color="black", linewidth=1)
        panel.axhline(4, color="black", linewidth=1, linestyle=":")
        panel.set_yscale("log")
    by_constant.set(
        xscale="log", xlabel="Poincaré constant", ylabel="Critical rate over Theorem 10's"
    )
    by_mass.set(xlabel="Mass of the target")
    plots.add_legend(drawing)
    return drawing
