"""The longest time scale of a chain, by Lanczos iteration on its inverse."""

import math
from collections.abc import Callable

import numpy as np
from scipy.linalg import eigh_tridiagonal

from driftopt.analysis.grid.chain import Chain
from driftopt.analysis.grid.elimination import Stage, eliminate, solve
from driftopt.analysis.grid.energy import GridError

_MOST_ITERATIONS = 1000
# Without BLAS, a larger grid in three dimensions would take many minutes.
_MOST_WIDE_NODES = 15_000
# How near to the end of their range times may come, as a logarithm, before digits are lost.
_HEADROOM = 60


def log_relaxation_time(chain: Chain, tolerance: float) -> float:
    """The logarithm of one over the spectral gap."""
    root = np.exp((chain.log_weights - chain.log_weights.max()) / 2)
    # A leak at one node changes the solution for a source of mean zero only by a constant.
    leaks = np.arange(len(root)) == root.argmax()
    root /= np.linalg.norm(root)
    for dtype in (np.float64, np.longdouble):  # The second is slow, and on x86 reaches 1e4932.
        with np.errstate(all="ignore"):
            factors = eliminate(chain.plan, chain.rates.astype(dtype), leaks.astype(dtype))
            stages = [stage.symmetric() for stage in factors]
            log_time = log_longest_time(
                stages, tolerance, len(root), lambda x: x - root * (root @ x)
            )
        if log_time < math.inf:
            return log_time + math.log(chain.tick)
        if len(chain.axes) == 3 and len(root) > _MOST_WIDE_NODES:
            break
    raise GridError(
        f"The Poincaré constant is about 1e{np.log10(np.finfo(dtype).max):.0f} or more, which is "
        "out of range here. Its logarithm grows like beta times the barrier, so lower beta."
    )


def log_longest_time(
    stages: list[Stage],
    tolerance: float,
    count: int,
    project: Callable[[np.ndarray], np.ndarray] = lambda x: x,
) -> float:
    """The logarithm of the largest eigenvalue of the inverse, given its symmetric stages.

    ARPACK takes twenty solves where a barrier needs three, and takes no wide floats.
    """
    vector = project(np.random.default_rng(0).normal(size=count))
    vector /= np.linalg.norm(vector)
    image = project(solve(stages, vector))
    unit = np.abs(image).max()
    if not np.log(unit) < np.log(np.finfo(image.dtype).max) - _HEADROOM:
        return math.inf
    previous, diagonal, beside, values = np.zeros(count), [], [0.0], []
    for last in range(_MOST_ITERATIONS):
        image = (image / unit).astype(float) - beside[-1] * previous
        diagonal.append(image @ vector)
        image = project(image - diagonal[-1] * vector)
        (value,), shape = eigh_tridiagonal(diagonal, beside[1:], False, "i", (last, last), False)
        values.append(value)
        beside.append(float(np.linalg.norm(image)))
        if beside[-1] * abs(shape[-1, 0]) <= tolerance * value:
            break
        previous, vector = vector, image / beside[-1]
        image = project(solve(stages, vector))
    else:  # In a dense cluster of modes the value settles long before the residual does.
        if value - values[last // 2] > tolerance * value:
            raise GridError(
                "The slowest modes lie too close together to separate, as on a very long slope. "
                "Raise rtol, or give tighter bounds."
            )
    return float(np.log(unit)) + math.log(value)
