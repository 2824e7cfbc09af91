"""The closed forms of Chen, Sekhari and Sridharan's analysis of Langevin dynamics, without JAX.

Results carry the numbers of "Langevin Dynamics: A Unified Perspective on Optimization via Lyapunov
Potentials". As there, the minimum of F is 0, and the target is the set where F <= eps. Times and
rates are those of `dw = -grad F dt + sqrt(2 / beta) dB`, so n steps last `n * step_size`.

>>> from driftopt import theory
>>> beta = theory.sufficient_beta(eps=0.1, dimension=1, L=1, second_moment=1)
>>> bowl = theory.Quadratic(beta=beta, eps=0.1)
>>> print(f"{beta:.1f} {bowl.mean_hitting_time(2.0):.2f}")
173.8 1.48
"""

from driftopt.theory._budget import Budget, budget, repeats
from driftopt.theory._complexity import Complexity, complexity_table, log10_complexity
from driftopt.theory._constants import Constants
from driftopt.theory._growth import gradient_bound, log_radial_integral, power_bound, value_bound
from driftopt.theory._lyapunov import (
    critical_rate_lower_bound,
    lyapunov_rate,
    lyapunov_rate_range,
    mean_hitting_time_bound,
    survival_bound,
)
from driftopt.theory._moments import MomentBounds, moment_bounds
from driftopt.theory._noise import (
    gaussian_third_moment,
    noise_level,
    noisy_gradient_bound,
    noisy_gradient_moments,
    stationary_variance,
)
from driftopt.theory._one_step import Theta, one_step_bound
from driftopt.theory._poincare import (
    KramersEstimate,
    poincare_absolute_value,
    poincare_quadratic,
    poincare_separable,
    poincare_two_wells,
    poincare_upper_bound,
)
from driftopt.theory._quadrature import gibbs_mass, mean_hitting_time
from driftopt.theory._solvable import AbsoluteValue, Quadratic
from driftopt.theory._temperature import (
    mass_lower_bound,
    mean_value_bound,
    second_moment_bound,
    sharp_mean_value_bound,
    sufficient_beta,
)

__all__ = [
    "AbsoluteValue",
    "Budget",
    "Complexity",
    "Constants",
    "KramersEstimate",
    "MomentBounds",
    "Quadratic",
    "Theta",
    "budget",
    "complexity_table",
    "critical_rate_lower_bound",
    "gaussian_third_moment",
    "gibbs_mass",
    "gradient_bound",
    "log10_complexity",
    "log_radial_integral",
    "lyapunov_rate",
    "lyapunov_rate_range",
    "mass_lower_bound",
    "mean_hitting_time",
    "mean_hitting_time_bound",
    "mean_value_bound",
    "moment_bounds",
    "noise_level",
    "noisy_gradient_bound",
    "noisy_gradient_moments",
    "one_step_bound",
    "poincare_absolute_value",
    "poincare_quadratic",
    "poincare_separable",
    "poincare_two_wells",
    "poincare_upper_bound",
    "power_bound",
    "repeats",
    "second_moment_bound",
    "sharp_mean_value_bound",
    "stationary_variance",
    "sufficient_beta",
    "survival_bound",
    "value_bound",
]
