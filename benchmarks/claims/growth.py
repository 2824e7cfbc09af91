"""Hitting times grow with d, 1 / eps and the Poincaré constant within Theorems 6 to 8."""

import itertools
import math
from typing import NamedTuple

import numpy as np
from scipy import stats

import driftopt
from benchmarks.claims import plots
from benchmarks.claims.wells import METHODS, Trap, funnel
from benchmarks.tables import figure, markdown
from driftopt import theory

CHAINS, PROBABILITY, MAX_STEPS = 500, 0.8, 10**7
EPS, DIMENSION, TRAP_STEP = 0.1, 8, 0.01
CLASSES = {"Lipschitz": 0, "smooth": 1}
# Those that give Poincaré constants from about 2 to 200.
BARRIERS = {0: np.linspace(0.27, 0.5, 7), 1: np.linspace(0.1, 0.33, 7)}
VARIABLES = "d", "C_PI", "1/eps"  # In the order of a row's exponents in `complexity_table`.


class Point(NamedTuple):
    dimension: int
    poincare: float  #: The theorems count one below 1, such as a funnel's, as 1.
    eps: float
    step_size: float
    steps: driftopt.Estimate


class Sweep(NamedTuple):
    variable: str
    smoothness: str
    method: str
    points: list[Point]

    @property
    def sizes(self):
        index = VARIABLES.index(self.variable)
        return np.array([(p.dimension, p.poincare, 1 / p.eps)[index] for p in self.points])

    @property
    def steps(self):
        return np.array([float(point.steps) for point in self.points])

    @property
    def exponent(self):
        """The interval is from the residuals, so it also widens if the growth is not a power."""
        line = stats.linregress(np.log(self.sizes), np.log(self.steps))
        reach = stats.t.ppf(0.975, len(self.points) - 2) * line.stderr
        return driftopt.Estimate(line.slope, line.slope - reach, line.slope + reach)

    @property
    def proven(self):
        """The theorem's row of Table 1 at each point."""
        tables = (
            theory.complexity_table(
                dimension=point.dimension,
                poincare=point.poincare,
                eps=point.eps,
                s=CLASSES[self.smoothness],
                stochastic=self.method == "SGLD",
            )
            for point in self.points
        )
        return [row for table in tables for row in table if row.route == "hitting time"]

    @property
    def proven_exponents(self):
        return sorted({row.exponents[VARIABLES.index(self.variable)] for row in self.proven})

    @property
    def holds(self):
        return self.exponent.high <= max(self.proven_exponents)


def measure(seed):
    rng = np.random.default_rng(seed)
    sweeps = {
        "d": lambda s, noise: [on_funnel(s, noise, 2**k, EPS, rng) for k in range(2, 9)],
        "1/eps": lambda s, noise: [
            on_funnel(s, noise, DIMENSION, EPS / 2**k, rng) for k in range(7)
        ],
        "C_PI": lambda s, noise: [on_trap(Trap(s, h), noise, rng) for h in BARRIERS[s]],
    }
    return [
        Sweep(variable, smoothness, method, sweeps[variable](CLASSES[smoothness], METHODS[method]))
        for variable, smoothness, method in itertools.product(sweeps, CLASSES, METHODS)
    ]


def on_funnel(s, noise, dimension, eps, rng):
    # With unequal axes and scattered starts, no step size lands on the minimum in one step.
    fun = funnel(s, axes=np.linspace(0.5, 1, dimension))

    def steps(step_size, max_steps):
        directions = stats.uniform_direction.rvs(dimension, CHAINS, random_state=rng)
        starts = directions * rng.uniform(2, 3, (CHAINS, 1))
        settings = {"step_size": step_size, "max_steps": max_steps, "grad_noise": noise}
        return _steps(fun, starts, eps, rng=rng, **settings)

    step_size = fastest_step_size(steps)
    # A fresh run, since the winner of a contest was partly lucky.
    return Point(dimension, 1, eps, step_size, steps(step_size, MAX_STEPS))


def on_trap(trap, noise, rng):
    """The step size is small and fixed, because a tuned one would leap over the barrier."""
    constant = driftopt.poincare_constant(trap.fun, beta=_beta(1, EPS), x0=trap.upper_well)
    settings = {"step_size": TRAP_STEP, "max_steps": MAX_STEPS, "grad_noise": noise}
    steps = _steps(trap.fun, np.full((CHAINS, 1), trap.upper_well), EPS, rng=rng, **settings)
    return Point(1, constant.value, EPS, TRAP_STEP, steps)


def fastest_step_size(steps):
    """The best power of sqrt(2) below 2, where a bowl turns unstable. Each run caps the next."""
    best, cap = None, 16
    while best is None:
        if (cap := 4 * cap) > MAX_STEPS:
            raise RuntimeError(f"No step size reaches the target in {MAX_STEPS:,} steps.")
        for step_size in (2 ** (k / 2) for k in itertools.count(1, -1)):
            if step_size * cap < 1:  # The target is more than a unit of time away.
                break
            if (found := steps(step_size, cap)).kind == "estimated":
                best, cap = step_size, math.ceil(found.value)
    return best


def _beta(dimension, eps):
    """Of the order that the theorems take. It puts half of the mass or more on each target here."""
    return 2 * dimension / eps


def _steps(fun, starts, eps, **settings):
    beta = _beta(starts.shape[1], eps)
    hits = driftopt.hitting_times(fun, starts=starts, target=eps, beta=beta, **settings)
    return hits.steps_for(PROBABILITY)


def tables(sweeps):
    header = ["With", "Function", "Method", "Range", "Step size", "Steps", "Exponent", "Proven"]
    return ["The growth of the steps that 80% of chains need.", markdown(header, map(_row, sweeps))]


def _row(sweep):
    step_sizes = [point.step_size for point in sweep.points]
    fit = sweep.exponent
    return [
        sweep.variable,
        sweep.smoothness,
        sweep.method,
        *map(_span, (sweep.sizes, step_sizes, sweep.steps)),
        f"{fit.value:z.2f} ({fit.low:z.2f} to {fit.high:z.2f})",
        _span(sweep.proven_exponents),
    ]


def _span(numbers):
    return " to ".join(dict.fromkeys(map(figure, (numbers[0], numbers[-1]))))


def draw(sweeps):
    drawing, row = plots.panels(3)
    groups = itertools.groupby(sweeps, lambda sweep: sweep.variable)
    for panel, (variable, group) in zip(row, groups, strict=True):
        group = list(group)
        for sweep in group:
            ends = np.array([(point.steps.low, point.steps.high) for point in sweep.points]).T
            label = f"{sweep.method}, {sweep.smoothness}"
            errors = abs(ends - sweep.steps)
            panel.errorbar(sweep.sizes, sweep.steps, errors, marker="o", markersize=3, label=label)
        # The theorems give no constant, so the curve starts from the slowest measurement.
        slowest = max(group, key=lambda sweep: sweep.steps[0])
        order = np.array([row.log10_evaluations for row in slowest.proven])
        proven = slowest.steps[0] * 10 ** (order - order[0])
        panel.plot(slowest.sizes, proven, "k--", linewidth=1, label="Proven growth")
        panel.set(xlabel=variable, xscale="log", yscale="log")
    row[0].set_ylabel(f"Steps, for a probability of {PROBABILITY}")
    plots.add_legend(drawing)
    return drawing
