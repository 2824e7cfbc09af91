"""`check_one_step` and `check_moments`: check the arguments, simulate, and compare."""

from collections.abc import Callable
from operator import itemgetter
from typing import Any

import jax
import numpy as np
from numpy.linalg import norm

from driftopt import checks, theory
from driftopt.analysis.lemmas import (
    Inequalities,
    Steps,
    moment_inequalities,
    one_step_inequalities,
)
from driftopt.analysis.potential import Potential
from driftopt.api.check_assumptions import read_potential
from driftopt.api.simulate import simulate
from driftopt.objective.domain import read_domain

# With fewer chains than this, a normal interval for a third moment is too narrow.
_LEAST_CHAINS = 100
_RECORDS = 50


def check_one_step(
    fun: Callable[..., Any],
    phi: Callable[[Any], Any],
    starts: Any,
    *,
    theta: theory.Theta,
    rate: float,
    step_size: float,
    beta: float,
    sigma: float | None = None,
    chains: int = 10_000,
    rng: Any = None,
    **options: Any,
) -> Inequalities:
    """Check Lemmas 16 to 19 on single steps of `simulate`. Each entry is for one of `starts`.

    The inequalities on `theta(phi)` are reported as changes from its value at the start.

    Args:
        fun: The objective.
        phi: The potential: a function of the point that JAX can differentiate.
        starts: Points outside the target, along a leading axis.
        theta: `theory.Theta`, with the potential's A and p.
        rate: The potential's rate.
        step_size: That of the steps, as is `beta`.
        sigma: The constant of Assumption 4. With it, Lemma 18's two moments are checked too.
        chains: How many steps to take from each start.
        rng: A seed or a `numpy.random.Generator`.
        options: For `simulate`: `args`, `jac`, `jit`, `data`, `batch_size` and `grad_noise`.
    """
    if not isinstance(theta, theory.Theta):
        raise TypeError(f"theta is {theta!r}; give driftopt.theory.Theta(A=..., p=...).")
    step_size, beta = checks.positive("step_size", step_size), checks.positive("beta", beta)
    rate, chains = (
        checks.positive("rate", rate),
        checks.count("chains", chains, least=_LEAST_CHAINS),
    )
    domain = read_domain(None, starts=starts)
    layout, points = domain.layout, domain.starts
    # Asking a solved potential for its error also extends its grid to the starts.
    errors = np.zeros(len(points))
    if isinstance(phi, Potential):
        errors += phi.error(layout.unflatten(points))
    potential = read_potential(phi, domain)
    if not (values := potential.values(points)).min() >= 1:
        raise ValueError(
            f"phi is {values.min():g} at start {values.argmin()}, and the lemmas need 1 or more; "
            "give starts outside the target."
        )
    seed = int(checks.generator(rng).integers(2**63))

    def one_step(step_size: float, beta: float) -> np.ndarray:
        run = simulate(
            fun,
            starts=layout.unflatten(points),
            step_size=step_size,
            beta=beta,
            steps=1,
            chains=chains * len(points),
            rng=seed,
            **options,
        )
        if run.diverged.any():
            raise ValueError("The gradient is not finite at one of starts; leave that one out.")
        return layout.flatten(run.x, "x", batch=True).reshape(chains, *points.shape).swapaxes(0, 1)

    # A cold step of size 1, on the same seed, shows the gradient that each chain used.
    gradients = points[:, None] - one_step(1, np.inf)
    noisy = any(options.get(name) is not None for name in ("data", "grad_noise"))
    steps = Steps(points, one_step(step_size, beta), gradients, step_size, beta, noisy)
    found = one_step_inequalities(potential, errors, steps, theta, rate, sigma)
    return Inequalities({inequality.name: inequality for inequality in found})


def check_moments(
    fun: Callable[..., Any],
    x0: Any,
    *,
    constants: Any,
    beta: float,
    steps: int,
    step_size: float | None = None,
    minimizer_norm: float = 0.0,
    chains: int = 1000,
    rng: Any = None,
    **options: Any,
) -> Inequalities:
    """Check Lemma 20 on a run of `simulate`. Entry i is for step `i * max(1, steps // 50)`.

    Args:
        fun: The objective.
        x0: Where every chain starts.
        constants: `theory.Constants` with s > 0, or what `check_assumptions` returns.
        beta: The inverse temperature.
        steps: How many steps each chain takes.
        step_size: By default, the largest that the lemma allows.
        minimizer_norm: The distance from the origin to a global minimizer.
        chains: How many chains to run.
        rng: A seed or a `numpy.random.Generator`.
        options: For `simulate`: `args`, `jac`, `jit`, `data`, `batch_size` and `grad_noise`.
    """
    domain = read_domain(x0)
    steps, chains = (
        checks.count("steps", steps),
        checks.count("chains", chains, least=_LEAST_CHAINS),
    )
    bounds = theory.moment_bounds(
        constants,
        dimension=domain.layout.size,
        beta=beta,
        start_norm=float(norm(domain.starts[0])),
        minimizer_norm=minimizer_norm,
    )
    if bounds.s == 0:
        raise ValueError("s is 0, and Lemma 20 is about s > 0: there is nothing to check.")
    step_size = bounds.max_step_size if step_size is None else step_size
    if checks.positive("step_size", step_size) > bounds.max_step_size:
        raise ValueError(
            f"step_size is {step_size:g}, and with these constants Lemma 20 holds only up to "
            f"{bounds.max_step_size:g}; leave step_size out."
        )
    every = max(1, steps // _RECORDS)
    settings: dict[str, Any] = {
        "step_size": step_size,
        "beta": beta,
        "steps": steps,
        "chains": chains,
        "rng": rng,
    }
    run = simulate(fun, x0, record_every=every, **settings, **options)
    times = step_size * np.arange(0, steps + 1, every)
    records = (jax.tree.map(itemgetter(i), run.path) for i in range(len(times)))
    with np.errstate(all="ignore"):  # A chain that diverged makes the lemma fail.
        norms = [norm(domain.layout.flatten(x, "x", batch=True), axis=1) for x in records]
        found = moment_inequalities(np.array(norms), times, bounds)
        return Inequalities({inequality.name: inequality for inequality in found})
