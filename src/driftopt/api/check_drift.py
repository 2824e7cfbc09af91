"""`check_drift`: check the arguments, then search for points that refute a potential."""

from collections.abc import Callable
from typing import Any

import numpy as np

from driftopt import checks
from driftopt.analysis.drift import Drift, DriftSearch, of_function, of_grid
from driftopt.analysis.grid.potential import GridPotential
from driftopt.analysis.landscape import Landscape
from driftopt.analysis.potential import Potential
from driftopt.objective.domain import read_domain


def check_drift(
    fun: Callable[..., Any],
    phi: Callable[[Any], Any],
    *,
    beta: float,
    rate: float,
    target: float,
    bounds: Any = None,
    x0: Any = None,
    starts: Any = None,
    scale: Any = None,
    args: Any = (),
    jac: Callable[..., Any] | bool | None = None,
    jit: bool | None = None,
    samples: int = 2000,
    rng: Any = None,
) -> Drift:
    """Search outside the target for points that keep `phi` from being a potential at `rate`.

    A potential has `phi >= 1` and `<grad fun, grad phi> - Laplacian(phi) / beta >= rate * phi`
    there. Sampling can refute that, and cannot prove it.

    >>> bowl, phi = lambda w: w**2 / 2, lambda w: 1 + w**2
    >>> drift = check_drift(bowl, phi, beta=10, rate=0.5, target=0.1, x0=1.0, rng=0)
    >>> print(drift.refuted, round(drift.best_rate, 3), abs(drift.point).round(3))
    True 0.167 0.447

    Args:
        fun: The objective, with `args`, `jac` and `jit` as in `minimize`.
        phi: A function of the point alone, or what `lyapunov_potential` solved on a grid.
        bounds: With `x0`, `starts` and `scale`, where to look. One of our own potentials brings
            its own, and is checked as far as its grid reaches.
        samples: How many points to draw, before the worst are followed further.
    """
    beta, rate = checks.positive("beta", beta), checks.positive("rate", rate)
    target, samples = checks.finite("target", target), checks.count("samples", samples, least=100)
    if isinstance(phi, Potential) and not isinstance(phi, GridPotential):
        raise TypeError(
            "phi was estimated by simulation, so it has no derivatives to check; give a formula, "
            "or a potential that was solved on a grid."
        )
    if isinstance(phi, Potential) and x0 is None and bounds is None and starts is None:
        domain = phi.domain
    else:
        domain = read_domain(x0, bounds, starts, scale)
    landscape = Landscape(fun, domain, args=args, jac=jac, jit=jit)
    if isinstance(phi, GridPotential):
        if (size := phi.domain.layout.size) != landscape.dimension:
            raise ValueError(f"phi takes {size} coordinates, and x0 has {landscape.dimension}.")
        candidate, slack = of_grid(phi), 0.0
    else:
        own = Landscape(checks.function("phi", phi), domain)
        candidate, slack = of_function(own), 32 * own.epsilon
    search = DriftSearch(landscape, candidate, beta, target, checks.generator(rng))
    with np.errstate(all="ignore"):  # The search goes where phi may overflow.
        return search.run(rate, samples, slack)
