"""`lyapunov_potential`: check the arguments, then solve on a grid or simulate."""

from collections.abc import Callable
from typing import Any

import numpy as np

from driftopt import checks
from driftopt.analysis.grid.potential import GridPotential
from driftopt.analysis.grid.survey import survey
from driftopt.analysis.hitting.times import HittingTimes
from driftopt.analysis.landscape import Landscape
from driftopt.analysis.potential import Potential
from driftopt.analysis.simulated_potential import SimulatedPotential
from driftopt.api.hitting_times import hitting_times
from driftopt.api.poincare_constant import Method, read_effort, read_sampler
from driftopt.objective.domain import read_domain


def lyapunov_potential(
    fun: Callable[..., Any],
    *,
    beta: float,
    target: float,
    bounds: Any = None,
    rate: float | None = None,
    x0: Any = None,
    starts: Any = None,
    scale: Any = None,
    args: Any = (),
    jac: Callable[..., Any] | bool | None = None,
    jit: bool | None = None,
    vectorized: bool = False,
    method: Method = None,
    rtol: float | None = None,
    max_nodes: int | None = None,
    chains: int = 1000,
    max_steps: int = 100_000,
    rng: Any = None,
) -> Potential:
    """The function `phi(w) = E exp(rate * tau)`, where tau is the time from `w` to the target.

    >>> phi = lyapunov_potential(lambda w: w**2 / 2, beta=10, target=0.1, rate=2, x0=2.0)
    >>> print(f"{phi(2.0):.4f} {phi.mean_hitting_time(2.0):.4f} {phi.critical_rate:.4f}")
    39.0000 1.3444 2.5372

    Args:
        fun: The objective. Arguments that are not listed here are as in `poincare_constant`.
        target: A value of the objective. The target set is where it is that or less.
        rate: Below the critical rate, or for a simulation below half of it. The default is
            Theorem 10's, `mass / (4 * beta * max(poincare_constant, 2))`.
        x0: With `starts`, points that a grid should reach from the first.
        chains: How many a simulation runs from each point. All must hit within `max_steps`.
    """
    beta, target = checks.positive("beta", beta), checks.finite("target", target)
    rate = None if rate is None else checks.positive("rate", rate)
    domain = read_domain(x0, bounds, starts, scale)
    effort = read_effort(domain, method, rtol, max_nodes)
    if vectorized and not effort:
        raise ValueError("A simulation calls the objective at single points; leave vectorized out.")
    landscape = Landscape(fun, domain, args=args, jac=jac, jit=jit, vectorized=vectorized)

    def race(point: np.ndarray, step_size: float, seed: int) -> HittingTimes:
        return hitting_times(
            fun,
            domain.layout.unflatten(point),
            target=target,
            step_size=step_size,
            beta=beta,
            max_steps=max_steps,
            chains=chains,
            continuous=True,
            bounds=bounds,
            args=args,
            jac=jac,
            jit=jit,
            rng=seed,
        )

    with np.errstate(all="ignore"):  # Far from the wells, overflow is expected.
        if effort:
            return GridPotential(survey(landscape, beta), target, rate, effort)
        return SimulatedPotential(read_sampler(landscape, beta, rng), race, target, rate)
