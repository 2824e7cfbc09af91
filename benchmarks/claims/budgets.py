"""Theorem 15's budget reaches the target with probability 0.8.

Its steps are too small to run. At that size the chain is the diffusion, so the claim is that the
budget lasts longer than the diffusion takes.
"""

import itertools
import math
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

import driftopt
from benchmarks.claims import plots
from benchmarks.claims.wells import METHODS, SIGMA, Trap, funnel
from benchmarks.tables import ABSENT, markdown
from driftopt import theory

EPS, START, PROBABILITY = 0.1, 2.0, 0.8
FINE_STEP, USUAL_STEP = 1e-3, 0.1


class Case(NamedTuple):
    landscape: str
    s: float
    dimension: int
    method: str
    beta: float
    budget: theory.Budget
    time: float  #: No less than the diffusion needs, to hit with the theorem's probability.
    usual_steps: float | None = None  #: The steps that do the same at `USUAL_STEP`.
    refuted: bool = False  #: Whether the potential on which the budget rests has a fault.

    @property
    def log10_time_margin(self):
        return self.budget.log10_steps + self.budget.log10_step_size - math.log10(self.time)

    @property
    def holds(self):
        return self.log10_time_margin >= 0 and not self.refuted


def potential(w):
    """Its first three derivatives are below it in norm, so A = p = 1."""
    return jnp.exp((jnp.sqrt(1 + jnp.sum(w**2)) - 1) / 4)


def measure(seed):
    rng = np.random.default_rng(seed)
    sizes = itertools.product((0, 0.5, 1), (1, 10, 100))
    funnels = [case for s, dimension in sizes for case in on_funnel(s, dimension, rng)]
    return funnels + [on_trap(Trap(s, barrier)) for s in (0, 1) for barrier in (0.05, 0.5)]


def on_funnel(s, dimension, rng):
    fun, x0 = funnel(s), np.full(dimension, START / math.sqrt(dimension))
    L = 2 ** (1 - s)
    beta = theory.sufficient_beta(eps=EPS, dimension=dimension, L=L, second_moment=1)
    # The measure is log-concave with E|w|**2 below 0.02, which puts its constant far below 2.
    gibbs = {"beta": beta, "poincare": 2, "mass": 0.5}
    where = {"x0": x0, "target": EPS, "beta": beta, "rng": rng}
    drift = driftopt.check_drift(fun, potential, rate=theory.lyapunov_rate(**gibbs), **where)

    for method, noise in METHODS.items():
        sigma = SIGMA if noise else 0
        # The noise takes up to sigma * |w| from the pull, which half of m and this b cover.
        pull = {"m": 0.5, "b": 1} if noise else {"m": 1, "b": 1}
        constants = theory.Constants(L=L, s=s, gamma=1 + s, sigma=sigma, G0=sigma, A=1, p=1, **pull)
        budget = theory.budget(
            constants, dimension=dimension, phi0=float(potential(x0)), start_norm=START, **gibbs
        )
        fine, usual = (
            driftopt.hitting_times(fun, step_size=step, grad_noise=noise, max_steps=10**5, **where)
            for step in (FINE_STEP, USUAL_STEP)
        )
        needed = fine.quantile(PROBABILITY).high, float(usual.steps_for(PROBABILITY))
        yield Case("Funnel", s, dimension, method, beta, budget, *needed, drift.refuted)


def on_trap(trap):
    """No chain would cross in our lifetime, so solve for the mean, and use Markov's inequality."""
    L, start = 2 ** (1 - trap.s), trap.upper_well
    beta = theory.sufficient_beta(eps=EPS, dimension=1, L=L, second_moment=1)
    phi = driftopt.lyapunov_potential(trap.fun, beta=beta, target=EPS, x0=start)
    # The budget's duration depends on neither A nor these m and b, and is shortest at p = 1.
    budget = theory.budget(
        theory.Constants(L=L, s=trap.s, m=0.5, b=start**2 / 2, A=1, p=1, estimated=True),
        dimension=1,
        beta=beta,
        poincare=phi.poincare,
        mass=phi.mass - phi.mass_error,
        phi0=float(phi(start)),
        start_norm=start,
    )
    mean = float(phi.mean_hitting_time(start) + phi.mean_hitting_time_error(start))
    return Case(f"Trap {trap.barrier}", trap.s, 1, "GLD", beta, budget, mean / (1 - PROBABILITY))


def tables(cases):
    header = ["Landscape", "s", "d", "Method", "beta", "Time needed", "Margin in time"]
    header += ["Step size", "Budget", f"Steps of {USUAL_STEP}", "Margin in steps"]
    return ["Theorem 15 beside what is needed.", markdown(header, map(_row, cases))]


def _row(case):
    budget, steps = case.budget, [ABSENT] * 4
    if case.usual_steps:
        steps = [_power(budget.log10_step_size), _power(budget.log10_steps)]
        steps += [
            f"{case.usual_steps:.0f}",
            _power(budget.log10_steps - math.log10(case.usual_steps)),
        ]
    time = f"{case.time:.3g}", _power(case.log10_time_margin)
    return [case.landscape, case.s, case.dimension, case.method, f"{case.beta:,.0f}", *time, *steps]


def _power(exponent):
    return f"10^{exponent:.1f}"


def draw(cases):
    drawing, row = plots.panels(3)
    funnels = [case for case in cases if case.usual_steps]
    top = 10 ** (max(case.budget.log10_steps for case in funnels) + 1)
    for panel, (s, group) in zip(row, itertools.groupby(funnels, lambda c: c.s), strict=True):
        group = list(group)
        series = {
            "Theorem 15's budget": [case.budget.steps for case in group],
            "Needed at its step size": [case.time / case.budget.step_size for case in group],
            f"Needed at a step size of {USUAL_STEP}": [case.usual_steps for case in group],
        }
        names = [f"{case.method}\n{case.dimension}" for case in group]
        for label, steps in series.items():
            panel.bar(names, steps, label=label, width=0.7)
        panel.set(title=f"s = {s}", xlabel="Method and dimension", yscale="log", ylim=(1, top))
        panel.tick_params(axis="x", labelsize=8)
        panel.set_axisbelow(True)
    row[0].set_ylabel(f"Steps, for a probability of {PROBABILITY}")
    plots.add_legend(drawing)
    return drawing
