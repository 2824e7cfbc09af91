"""`check_assumptions`: check the arguments, then search for refuting points."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from driftopt import checks
from driftopt.analysis.assumptions.findings import Assumptions, Finding
from driftopt.analysis.assumptions.survey import Sample, survey
from driftopt.analysis.landscape import Landscape
from driftopt.analysis.potential import Potential
from driftopt.dynamics.gradient_noise import GradientNoise
from driftopt.objective.data import read_data
from driftopt.objective.domain import Domain, read_domain, refuse_bounds_as_x0
from driftopt.objective.function import read_function
from driftopt.objective.oracle import Oracle
from driftopt.objective.space import Space


def check_assumptions(
    fun: Callable[..., Any],
    x0: Any = None,
    *,
    bounds: Any = None,
    scale: Any = None,
    args: Any = (),
    jac: Callable[..., Any] | bool | None = None,
    jit: bool | None = None,
    data: Any = None,
    batch_size: int | None = None,
    grad_noise: Any = None,
    phi: Callable[[Any], Any] | None = None,
    rng: Any = None,
) -> Assumptions:
    """Estimate the constants of Assumptions 1 to 5, searching for points that refute each.

    "Supported" means that the search failed: sampling can refute, and cannot prove.

    >>> found = check_assumptions(lambda w: (w**2 - 1) ** 2, 0.5, rng=0)
    >>> found.holder.status, found.dissipativity.status
    ('refuted', 'supported')

    Args:
        fun: The objective, with `args`, `jac` and `jit` as in `minimize`.
        x0: With `bounds` and `scale`, where to look most closely. The assumptions are about all of
            space, so `fun` is also called far outside the bounds.
        data: With `batch_size`, the minibatches of `simulate`, for Assumptions 4 and 5.
        grad_noise: The noise that `simulate` adds to gradients, for the same two.
        phi: A potential, for Assumption 1: a function of the point that JAX can differentiate.
        rng: A seed or a `numpy.random.Generator`.
    """
    refuse_bounds_as_x0(x0)
    domain = _unbounded(read_domain(x0, bounds, scale=scale))
    rng, data = checks.generator(rng), read_data(data, batch_size)
    function = read_function(fun, domain.layout, args, jac)
    sample = data and Sample(data, rng)
    noise = batches = None
    if data or grad_noise is not None:
        oracle = Oracle(function, domain, data, domain.starts[0], jit)
        noise = None if grad_noise is None else GradientNoise(grad_noise, oracle.function)
        batches = (oracle, sample) if sample else None
    args = (sample.rows, *function.args) if sample else function.args
    landscape = Landscape(fun, domain, args=args, jac=jac, jit=jit)
    potential = None if phi is None else read_potential(phi, domain)
    with np.errstate(all="ignore"):  # The search goes looking for overflow.
        found = survey(
            landscape,
            has_gradient=bool(function.jac),
            phi=potential,
            phi_is_solved=isinstance(phi, Potential),
            batches=batches,
            noise=noise,
            rng=rng,
        )

    def shaped(finding: Finding) -> Finding:
        point, partner = (
            None if flat is None else domain.layout.unflatten(flat)
            for flat in (finding.point, finding.partner)
        )
        return replace(finding, point=point, partner=partner)

    return Assumptions(*map(shaped, found))


def _unbounded(domain: Domain) -> Domain:
    """The domain without its bounds, which leave behind a centre and a scale."""
    if (domain.lower == domain.upper).any():
        raise ValueError(
            "bounds fix a coordinate, but the assumptions are about all of space; give a function "
            "of the free coordinates only."
        )
    space, everywhere = Space(domain), np.full(domain.layout.size, np.inf)
    boxed = np.isclose(space.width, domain.upper - domain.lower)
    centre = np.where(boxed, space.middle, domain.starts[0] if len(domain.starts) else space.middle)
    return Domain(domain.layout, -everywhere, everywhere, centre[None], space.width / 2)


def read_potential(phi: Any, domain: Domain) -> Landscape:
    advice = (
        "phi must be a function that JAX can differentiate; write it with jax.numpy, or have "
        "lyapunov_potential solve it on a grid."
    )
    try:
        potential = Landscape(checks.function("phi", phi), domain, jit=True)
    except TypeError as error:
        raise TypeError(advice) from error
    if not potential.differentiable:
        raise TypeError(advice)
    return potential
