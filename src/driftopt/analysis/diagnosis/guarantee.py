"""The fewest steps that Theorem 15 could promise for a function."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from driftopt import theory
from driftopt.analysis.poincare import PoincareConstant


@dataclass(frozen=True)
class Guarantee:
    """Theorem 15's terms for a chance of 80%, with each unknown at its most favourable."""

    beta: float  #: Lemma 14's, from the estimated constants.
    log10_steps: float  #: A lower bound on the theorem's budget.
    log10_step_size: float  #: An upper bound on its step size.
    poincare: PoincareConstant | None  #: At `beta`, if a grid gave it.


def best_guarantee(
    constants: theory.Constants,
    poincare_at: Callable[[float], PoincareConstant | None],
    *,
    dimension: int,
    eps: float,
    start_norm: float,
    minimizer_norm: float,
) -> Guarantee:
    """The budget only grows with A, p, the potential at the start and the Poincaré constant."""
    # So cold a Gibbs measure sits at the minimizer. The lemma puts a floor under its moment.
    beta = theory.sufficient_beta(
        eps=eps, dimension=dimension, L=constants.L, second_moment=max(minimizer_norm**2, 1e-300)
    )
    poincare = poincare_at(beta)
    budget = theory.budget(
        replace(constants, A=1.0, p=0.0),
        dimension=dimension,
        beta=beta,
        poincare=poincare or math.ulp(1),
        mass=1,
        phi0=1,
        start_norm=start_norm,
        minimizer_norm=minimizer_norm,
    )
    return Guarantee(beta, budget.log10_steps, budget.log10_step_size, poincare)
