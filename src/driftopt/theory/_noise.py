"""The two noises of a step: the Gaussian that is added, and the error in the gradient."""

import math
from typing import Any

import numpy as np
from scipy import special

from driftopt import checks
from driftopt.theory._ranges import at_least, probability, within


def stationary_variance(
    *, curvature: float, step_size: float, beta: float, noise_variance: float = 0.0
) -> float:
    """The variance at which the iterates settle on `F = curvature * w**2 / 2`.

    It exceeds the Gibbs measure's `1 / (beta * curvature)`, even with no noise in the gradient.
    """
    k, eta = checks.positive("curvature", curvature), checks.positive("step_size", step_size)
    if eta * k >= 2:
        raise ValueError(f"step_size is {eta:g}, and the iterates diverge from {2 / k:g} upwards.")
    heat = 2 / checks.positive("beta", beta, infinite=True)
    return (heat + eta * within("noise_variance", noise_variance, 0)) / (k * (2 - eta * k))


def gaussian_third_moment(dimension: int) -> float:
    """`E|xi|**3` for a standard Gaussian vector. It is above `dimension**1.5`."""
    return 2**1.5 * float(special.poch(checks.count("dimension", dimension) / 2, 1.5))


def noise_level(*, second_moment: Any, third_moment: Any) -> Any:
    """The least sigma of Assumption 4, given `E|n|**2` and `E|n|**3` of the gradient's noise."""
    second, third = at_least("second_moment", second_moment), at_least("third_moment", third_moment)
    return np.maximum(np.sqrt(second), np.cbrt(third / 2))


def noisy_gradient_moments(gradient_norm: Any, *, sigma: float) -> tuple[Any, Any]:
    """Lemma 18: bounds on `E|g|**2` and `E|g|**3`, where the exact gradient has the given norm."""
    norm, sigma = at_least("gradient_norm", gradient_norm), within("sigma", sigma, 0)
    return 2 * sigma**2 + 2 * norm**2, 8 * sigma**3 + 4 * norm**3


def noisy_gradient_bound(gradient_norm: Any, *, sigma: float, steps: float, delta: float) -> Any:
    """Lemma 18: a bound on `|g|` that holds at all of `steps` steps with probability `1 - delta`.

    It needs the tail `P(|n| >= t) <= exp(-t**2 / sigma**2)`, which the two moments do not imply.
    """
    log_ratio = math.log(within("steps", steps, 1)) - math.log(probability("delta", delta))
    return at_least("gradient_norm", gradient_norm) + within("sigma", sigma, 0) * log_ratio**0.5
