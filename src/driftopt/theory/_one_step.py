"""Lemmas 16, 17 and 19: one step lowers a concave function of the potential."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from driftopt import checks
from driftopt.theory._ranges import at_least, within


@dataclass(frozen=True, kw_only=True)
class Theta:
    """Lemma 16's concave function, which gives `theta(Phi)` bounded derivatives.

    It is 0 at 0, and its slope is `1 / (A * (1 + z)**p)`, with the constants of Assumption 1.

    >>> theta = Theta(A=2, p=0.5)
    >>> print(theta(3), theta.derivative(3), theta.C)
    1.0 0.25 7.0

    With `any_degree`, p may exceed 1, and the slope is `1 / rho`, for `rho = 2 * A * (1 + z)**p`.
    If `rho_k` bounds the kth derivative of Phi, then rho must be at least each `rho_k`, `rho_1**3`
    and `rho_1 * rho_2`.
    """

    A: float
    p: float
    any_degree: bool = False

    def __post_init__(self) -> None:
        within("A", self.A, 1)
        within("p", self.p, 0, np.inf if self.any_degree else 1)

    def __call__(self, z: Any) -> Any:
        # Box-Cox passes through p = 1, where the power becomes a logarithm, without cancelling.
        return special.boxcox1p(at_least("The potential", z), 1 - self.p) * self.derivative(0)

    def derivative(self, z: Any) -> Any:
        scale = 2 * self.A if self.any_degree else self.A
        return (1 + at_least("The potential", z)) ** -self.p / scale

    @property
    def C(self) -> float:
        """The most that the third derivative of `theta(Phi)` can be."""
        A, p = self.A, self.p
        return p**2 + 4 * p + 1 if self.any_degree else A * p * A * (p + 1) + 3 * A * p + 1

    def first_order_bound(self, phi: Any, *, slope: Any, distance: Any) -> Any:
        """The most that `theta(Phi(w + u))` can be.

        Args:
            phi: `Phi(w)`.
            slope: `<grad Phi(w), u>`.
            distance: `|u|`.
        """
        return self(phi) + self.derivative(phi) * slope + at_least("distance", distance) ** 2 / 2

    def second_order_bound(self, phi: Any, *, slope: Any, curvature: Any, distance: Any) -> Any:
        """Like `first_order_bound`, given also the `curvature`, `<Hess Phi(w) u, u>`."""
        remainder = self.C / 6 * at_least("distance", distance) ** 3
        return self(phi) + self.derivative(phi) * (slope + curvature / 2) + remainder

    def gradient_bound(self, phi: Any) -> Any:
        """The most that `|grad Phi|` can be where the potential is `phi`."""
        return np.sqrt(2 * self(phi)) / self.derivative(phi)


def one_step_bound(
    phi: Any,
    *,
    theta: Theta,
    rate: float,
    step_size: float,
    beta: float,
    dimension: int,
    second_moment: Any,
    third_moment: Any,
) -> Any:
    """Lemmas 17 and 19: the most that `E theta(Phi)` can be, one step from outside the target.

    Args:
        phi: The potential before the step.
        theta: Built from the potential's A and p.
        rate: The potential's rate.
        step_size: That of the step, as are `beta` and `dimension`.
        second_moment: `E|g|**2` of the gradient that the step uses. For GLD, `|grad F|**2`.
        third_moment: `E|g|**3`. For SGLD, `noisy_gradient_moments` bounds both.
    """
    phi, eta = at_least("phi, outside the target,", phi, 1), checks.positive("step_size", step_size)
    spread = eta * checks.count("dimension", dimension) / checks.positive("beta", beta)
    error = (
        eta**2 / 2 * at_least("second_moment", second_moment)
        + 2 * theta.C / 3 * eta**3 * at_least("third_moment", third_moment)
        + 2 * theta.C * spread**1.5
    )
    return theta(phi) - eta * checks.positive("rate", rate) * phi * theta.derivative(phi) + error
