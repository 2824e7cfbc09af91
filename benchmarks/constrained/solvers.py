"""Each solver runs until a meter sees it evaluate a feasible point that reaches the target."""

import contextlib
import functools
import time
import warnings
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy import optimize

import driftopt
from benchmarks.meter import Finished

#: A point counts as feasible within this. driftopt holds itself to 1e-9.
FEASIBLE = 1e-6


class Run(NamedTuple):
    hit: bool
    evaluations: int
    seconds: float


class Meter:
    """Counts the distinct points at which the objective, a constraint or a slope is evaluated."""

    def __init__(self, problem, budget, *, slopes):
        self.problem, self.budget, self.hit = problem, budget, False
        self.points = set()
        self._objective = problem.objective()
        self.gradient, jacobian = None, "2-point"
        if slopes:
            self.gradient, jacobian = map(self._counted, _slopes(problem))
        rows, lower, upper = problem.constraints()
        self.constraint = optimize.NonlinearConstraint(self._counted(rows), lower, upper, jacobian)

    def objective(self, x):
        self._count(x)
        value = self._objective(x)
        if value <= self.problem.target and self.problem.violation(x) <= FEASIBLE:
            self.hit = True
            raise Finished
        return value

    def as_dicts(self):
        """For SLSQP, which would convert a `NonlinearConstraint` to these at more cost."""
        given, dicts = self.constraint, []
        for kind, rows in {"eq": given.lb == 0, "ineq": given.lb < 0}.items():
            if rows.any():
                jac = {"jac": lambda x, r=rows: -given.jac(x)[r]} if callable(given.jac) else {}
                dicts.append({"type": kind, "fun": lambda x, r=rows: -given.fun(x)[r]} | jac)
        return dicts

    def _counted(self, function):
        def counted(x):
            self._count(x)
            return np.array(function(x))

        return counted

    def _count(self, x):
        if len(self.points) >= self.budget:
            raise Finished
        self.points.add(x.tobytes())


@functools.cache
def _slopes(problem):
    """The gradient and the constraints' Jacobian, compiled before any clock starts."""
    pair = jax.grad(problem.objective(jnp)), jax.jacfwd(problem.constraints(jnp)[0])
    return [jax.jit(slope).lower(np.array(problem.point, float)).compile() for slope in pair]


def hopping(meter, rng):
    problem = meter.problem
    driftopt.minimize(
        meter.objective,
        bounds=problem.bounds,
        jac=meter.gradient,
        constraints=meter.constraint,
        target=problem.target,
        max_evals=10**9,
        rng=rng,
    )


def slsqp(meter, rng, *, ftol):
    lower, upper = np.transpose(meter.problem.bounds)
    while True:
        optimize.minimize(
            meter.objective,
            rng.uniform(lower, upper),
            method="SLSQP",
            jac=meter.gradient,
            bounds=meter.problem.bounds,
            constraints=meter.as_dicts(),
            options={"ftol": ftol, "maxiter": 200},
        )


def evolution(meter, rng, **settings):
    """Again whenever it ends. Equalities are bands as wide as counts as feasible."""
    given = meter.constraint
    band = optimize.NonlinearConstraint(given.fun, given.lb - FEASIBLE, FEASIBLE)
    while True:
        optimize.differential_evolution(
            meter.objective, meter.problem.bounds, constraints=band, rng=rng, **settings
        )


_SLSQP_POLISH = functools.partial(optimize.minimize, method="SLSQP")
#: Each peer with the settings that are tried. The best on each problem is the one that counts.
SOLVERS = {
    "driftopt": [hopping],
    "SLSQP": [functools.partial(slsqp, ftol=ftol) for ftol in (1e-6, 1e-9)],
    "DE": [
        functools.partial(evolution, popsize=5, tol=1e-6, polish=False),
        functools.partial(evolution, popsize=5, maxiter=30, polish=_SLSQP_POLISH),
    ],
}


def runs(solver, problem, seeds, allotment, *, slopes):
    """A run for each seed, until they have spent the `allotment` of evaluations between them."""
    done = []
    while len(done) < seeds and allotment > 0:
        meter = Meter(problem, allotment, slopes=slopes)
        began = time.perf_counter()
        with warnings.catch_warnings(action="ignore"), contextlib.suppress(Finished):
            solver(meter, np.random.default_rng(len(done)))
        done.append(Run(meter.hit, len(meter.points), time.perf_counter() - began))
        allotment -= len(meter.points)
    return done
