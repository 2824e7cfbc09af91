"""Run one solver on one fit, count its evaluations and take its CPU time."""

import math
import time

import jax
import jax.numpy as jnp
import numpy as np

import driftopt
from benchmarks.fits import peers
from benchmarks.meter import Finished, Meter
from benchmarks.runner import DRIFTOPT, timed
from benchmarks.store import Run

BUDGET = 100_000
# Stands for a residual that overflowed, which would make SciPy raise and MINPACK stop.
FAILED = 1e50


class Residuals:
    """A fit's residuals for the peers: NumPy's, or if `exact` compiled with their Jacobian."""

    def __init__(self, fit, exact):
        self.values, self.jacobian, self.compile_seconds = fit.residuals(np), None, 0.0
        if exact:
            functions = fit.residuals(jnp), jax.jacfwd(fit.residuals(jnp))
            compiled = (jax.jit(function).lower(fit.lower).compile() for function in functions)
            (self.values, self.jacobian), self.compile_seconds = timed(list, compiled)


class FitMeter(Meter):
    """Takes search coordinates. With an exact Jacobian, calls in a row at one point count once.

    It also ends the run once that has passed both the evaluations and the seconds of `allowance`.
    """

    def __init__(self, fit, residuals, allowance):
        super().__init__(residuals, fit.target, BUDGET)
        self.fit = fit
        self.exact = residuals.jacobian is not None
        self._allowed, self._deadline = allowance[0], time.process_time() + allowance[1]
        self._point = self._residuals = None

    def residuals(self, z):
        if self.evaluations >= self._allowed and time.process_time() >= self._deadline:
            raise Finished
        if not (self.exact and z.tobytes() == self._point):
            residuals = np.asarray(self.objective.values(self.fit.parameters(z)))
            value = residuals @ residuals
            self._record(value, 1)
            self._point = z.tobytes()
            self._residuals = residuals if value < FAILED**2 else np.full_like(residuals, FAILED)
        return self._residuals.copy()

    def jacobian(self, z):
        failed = self.residuals(z)[0] == FAILED
        x = self.fit.parameters(z)
        jacobian = np.asarray(self.objective.jacobian(x)) * np.where(self.fit.logarithmic, x, 1)
        return np.zeros_like(jacobian) if failed else jacobian

    def gradient(self, z):
        return 2 * self.residuals(z) @ self.jacobian(z)


def peer_runs(peer, fit, residuals, seeds, rival=(math.inf, math.inf)):
    """Yield a run for each seed.

    `rival` holds the expected evaluations and seconds to beat. Once the peer would lose on both
    even if all its other runs hit for free, those are cut off.
    """
    allowance = seeds * np.array(rival)
    for seed in range(seeds):
        meter = FitMeter(fit, residuals, allowance)
        _, seconds = timed(peers.search, peer, meter, seed)
        allowance -= meter.evaluations, seconds
        yield _run(
            peer, fit, seed, meter.best, meter.evaluations, seconds, residuals.compile_seconds
        )


def is_cut_off(run):
    return run.solver != DRIFTOPT and not run.hit and run.evaluations < BUDGET


def driftopt_runs(fit, exact, seeds):
    """Yield a warm run for each seed. All that it does after it reaches the target counts too."""
    least_squares = driftopt.least_squares  # It loads on first use, which no clock should see.
    settings = {"bounds": fit.bounds, "target": fit.target, "max_evals": BUDGET, "progress": False}
    plain, calls = fit.residuals(np), 0

    def counted(x):
        nonlocal calls
        calls += 1
        return plain(x)

    def solve(seed):
        nonlocal calls
        calls, x0 = 0, fit.parameters(fit.start(seed))
        with np.errstate(all="ignore"):
            return timed(least_squares, residuals, x0, **settings, rng=seed)

    residuals = fit.residuals(jnp) if exact else counted
    _, cold = solve(0)
    for seed in range(seeds):
        result, seconds = solve(seed)
        if seed == 0:
            startup = max(cold - seconds, 0.0)
        best, evaluations = np.sum(plain(result.x) ** 2), result.nfev if exact else calls
        yield _run(DRIFTOPT, fit, seed, best, evaluations, seconds, startup)


def _run(solver, fit, seed, best, evaluations, seconds, startup):
    hit, gap = bool(best <= fit.target), float(best - fit.optimum)
    return Run(fit.name, solver, seed, hit, gap, int(evaluations), seconds, startup)
