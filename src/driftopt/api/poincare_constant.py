"""`poincare_constant`: check the arguments, then solve on a grid or simulate."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from driftopt import checks
from driftopt.analysis.gibbs import Sampler, lower_bound
from driftopt.analysis.grid.constant import solve_constant
from driftopt.analysis.grid.convergence import Effort
from driftopt.analysis.grid.survey import survey
from driftopt.analysis.landscape import Landscape
from driftopt.analysis.poincare import PoincareConstant
from driftopt.objective.domain import Domain, read_domain

type Method = Literal["grid", "simulation"] | None

# By dimension. The limits keep memory to about 2 GB.
_RTOL = {1: 1e-6, 2: 1e-3, 3: 1e-2}
_MAX_NODES = {1: 300_000, 2: 400_000, 3: 120_000}


def poincare_constant(
    fun: Callable[..., Any],
    *,
    beta: float,
    bounds: Any = None,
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
    chains: int | None = None,
    steps: int | None = None,
    rng: Any = None,
) -> PoincareConstant:
    """The least C with `Var f <= C * E |grad f|**2` under `exp(-beta * fun)`.

    The diffusion forgets its start in a time of `beta * C`.

    >>> constant = poincare_constant(lambda w: (w**2 - 1) ** 2, beta=30, x0=0.0)
    >>> print(f"{constant.value:.6g}", constant.kind)
    2.00406e+11 solved

    Args:
        fun: The objective, with `args`, `jac`, `jit` and `vectorized` as in `minimize`.
        bounds: Walls that reflect. Without them the measure is on all of space.
        x0: The shape of a point, and with `scale`, where to begin looking.
        starts: Points in wells that a scan could miss, for a grid.
        method: By default a grid in up to three dimensions, and else a simulation, which can only
            give a lower bound.
        rtol: The relative error at which a grid is fine enough: by default 1e-6, 1e-3 or 1e-2 in
            one, two or three dimensions. If `max_nodes` comes first, `error` is larger.
        chains: With `steps` and `rng`, the size and seed of a simulation.
    """
    beta, domain = checks.positive("beta", beta), read_domain(x0, bounds, starts, scale)
    effort = read_effort(domain, method, rtol, max_nodes)
    landscape = Landscape(fun, domain, args=args, jac=jac, jit=jit, vectorized=vectorized)
    with np.errstate(all="ignore"):  # Far from the wells, overflow is expected.
        if effort:
            return solve_constant(survey(landscape, beta), effort)
        return lower_bound(read_sampler(landscape, beta, rng, chains, steps).runs())


def read_effort(domain: Domain, method: Method, rtol: Any, max_nodes: Any) -> Effort | None:
    """How fine a grid is to be, or None for a simulation."""
    if method not in (None, "grid", "simulation"):
        raise ValueError(f"method is {method!r}; give 'grid' or 'simulation', or leave it out.")
    dimension = int((domain.lower < domain.upper).sum())
    if not dimension:
        raise ValueError("bounds fix every coordinate; give at least one of them room.")
    if method == "grid" and dimension not in _RTOL:
        raise ValueError(
            f"A grid in {dimension} dimensions is too large; three is the most. Leave method out "
            "for a simulation."
        )
    if method == "simulation" or dimension not in _RTOL:
        return None
    return Effort(
        _RTOL[dimension] if rtol is None else checks.positive("rtol", rtol),
        _MAX_NODES[dimension] if max_nodes is None else checks.count("max_nodes", max_nodes),
    )


def read_sampler(
    landscape: Landscape, beta: float, rng: Any, chains: Any = None, steps: Any = None
) -> Sampler:
    usual = (256, 4000) if landscape.differentiable else (64, 200)
    chains, steps = usual[0] if chains is None else chains, usual[1] if steps is None else steps
    chains, steps = checks.count("chains", chains, least=64), checks.count("steps", steps, least=16)
    return Sampler(landscape, beta, chains, steps, checks.generator(rng))
