"""`diagnose`: check the arguments, then gather what the other analyses say about one function."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from driftopt import checks
from driftopt.analysis.diagnosis.advice import advise
from driftopt.analysis.diagnosis.scales import lattice, measure_scales
from driftopt.analysis.diagnosis.terrain import default_target, find_barrier, starts_of
from driftopt.analysis.diagnosis.trials import Setting, Trials
from driftopt.analysis.estimate import Estimate
from driftopt.analysis.hitting.race import Course
from driftopt.analysis.landscape import Landscape
from driftopt.api.consultation import Consultation
from driftopt.api.diagnosis import Diagnosis
from driftopt.api.minimize import minimize
from driftopt.api.simulate import read_gradients
from driftopt.objective.domain import read_domain
from driftopt.objective.layout import Layout
from driftopt.search.result import Result, Status

# The default budget, in the work of `Course` for a compiled objective, and else in plain calls.
_WORK, _CALLS = 2**37, 10**6
_LEAST_BUDGET = 10_000
_BOTTOMS = 4


def diagnose(
    fun: Callable[..., Any],
    x0: Any = None,
    *,
    bounds: Any = None,
    target: float | None = None,
    beta: float | None = None,
    step_size: float | None = None,
    scale: Any = None,
    args: Any = (),
    jac: Callable[..., Any] | bool | None = None,
    jit: bool | None = None,
    budget: float | None = None,
    rng: Any = None,
) -> Diagnosis:
    """Find how long Langevin dynamics needs to reach a target, at which settings, and why.

    >>> import jax.numpy as jnp
    >>> well = lambda w: jnp.square(w**2 - 1) + 0.3 * w
    >>> found = diagnose(well, 1.0, target=-0.2, rng=0)
    >>> print(f"{found.barrier.value:.2f}", found.steps.kind)
    0.72 estimated
    >>> minimize(well, 1.0, method=found.method, target=-0.2, rng=0).success
    True

    Args:
        fun: The objective. Arguments that are not listed here are as in `minimize`.
        x0: Where every chain starts. Without it they start anywhere within `bounds`.
        target: A value of the objective. By default it is halfway from the lowest minimum to the
            next or, if there is only one, 1% of the way from there to the start.
        beta: Forecast for this inverse temperature, besides the fastest.
        step_size: Keep to this step size.
        budget: About the most Langevin steps to take, over all chains. The default is up to a
            few minutes' worth. Easy problems take far less.
    """
    given = {"beta": beta, "step_size": step_size}
    beta, step_size = (None if v is None else checks.positive(k, v) for k, v in given.items())
    target = None if target is None else checks.finite("target", target)
    budget = None if budget is None else checks.count("budget", budget, least=_LEAST_BUDGET)
    rng, calling = checks.generator(rng), {"args": args, "jac": jac, "jit": jit}
    region = {"x0": x0, "bounds": bounds, "scale": scale}
    keywords = {"fun": fun, "rng": rng} | calling | region
    search = _search(keywords, target)

    domain = read_domain(**region)
    landscape = Landscape(fun, domain, **calling)
    draw = starts_of(landscape, rng)
    starts = draw(64).astype(float)
    heights = landscape.values(starts)
    levels = [search.fun, *(minimum.fun for minimum in search.minima if minimum.converged)]
    typical = float(np.median(heights))
    target = default_target(levels, typical) if target is None else target
    _check_target(target, search, heights)
    bottoms = _bottoms(search, target, domain.layout)

    oracle, _ = read_gradients(fun, replace(domain, starts=bottoms), **calling)
    course = Course(oracle, domain, target)
    usual = _WORK // course.work if course.is_compiled else _CALLS // oracle.gradient_cost
    budget = budget or max(usual, _LEAST_BUDGET)
    trials = Trials(course, landscape, target - search.fun, draw, rng, budget)
    with np.errstate(all="ignore"):  # Unstable settings are tried on purpose.
        scales = measure_scales(trials, bottoms)
        barrier = find_barrier(trials, scales, bottoms)
        climb = barrier.value if barrier.value < math.inf else 0
        settings = lattice(trials, scales, max(typical - search.fun, climb))
        highest = Setting(scales.stable_step, 16 * scales.cold_beta)
        fastest, advice = advise(trials, settings, highest, step_size, beta)

    # The size of the minimizer is no guide to the scale: it may be 1e-17.
    about = {"x0": search.x, "scale": domain.layout.unflatten(landscape.scale)}
    others = Consultation(landscape, keywords | about, trials.dimension)
    assumptions = others.assumptions()
    return Diagnosis(
        advice=advice,
        fastest=fastest,
        stable_step_size=scales.stable_step,
        target=target,
        minimum=Estimate(search.fun, -math.inf, search.fun, "upper bound"),
        x=search.x,
        dimension=trials.dimension,
        random_starts=bool(np.ptp(starts, axis=0).any()),
        compiled=course.is_compiled,
        barrier=barrier,
        poincare=others.poincare(advice.beta, trials.budget),
        assumptions=assumptions,
        guarantee=others.guarantee(assumptions, trials.eps, starts, bottoms),
        omissions=others.omissions,
        search_evaluations=search.nfev,
        trial_steps=trials.spent,
    )


def _search(keywords: dict[str, Any], target: float | None) -> Result:
    """The global minimum, as far as `minimize` can tell."""
    search = minimize(**keywords, progress=False)
    if target is not None and target < search.fun < math.inf:  # The user may know better.
        further = minimize(**keywords, target=target, progress=False)
        spent = search.nfev + further.nfev
        if further.success:
            search = minimize(**keywords | {"x0": further.x}, progress=False)
            spent += search.nfev
        search.nfev = spent
    if search.status not in (Status.EVIDENCE, Status.MAX_EVALS):
        raise ValueError(f"There is no minimum to aim for. {search.message}")
    if search.noise:
        raise ValueError(
            "The objective gives a different value on each call, so it has no fixed target to hit. "
            "Fix its seed, or give hitting_times the noise as grad_noise."
        )
    return search


def _bottoms(search: Result, target: float, layout: Layout) -> np.ndarray:
    """The lowest point, and a few other minimizers that are well inside the target."""
    deep = [found for found in search.minima if target - found.fun >= (target - search.fun) / 4]
    points = search.x, *(x for found in deep for x in found.positions)
    distinct = dict.fromkeys(tuple(layout.flatten(x, "x")) for x in points)
    return np.array(list(distinct)[:_BOTTOMS], float)


def _check_target(target: float, search: Result, heights: np.ndarray) -> None:
    if np.mean(heights <= target) > 0.9:
        raise ValueError(
            f"The chains would start at a value of {np.median(heights):.6g}, already within the "
            f"target of {target:.6g}. Give a lower target, or the x0 from which you would search."
        )
    if target <= search.fun:
        raise ValueError(
            f"target is {target!r}, and the least value that {search.nfev:,} evaluations found is "
            f"{search.fun:.10g}. Give a target above it, or leave target out."
        )
