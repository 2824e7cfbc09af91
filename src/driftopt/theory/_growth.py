"""Lemmas 24 to 27: how fast F and its gradient can grow."""

import math
from typing import Any

from driftopt import checks
from driftopt.theory._ranges import at_least, within


def gradient_bound(norm: Any, *, L: float, s: float, minimizer_norm: float = 0.0) -> Any:
    """Lemma 24: the most that `|grad F(w)|` can be where `|w|` is `norm`.

    It holds for the exact gradient only, since a noisy one need not vanish at the minimizer.
    """
    norm, L, s = at_least("norm", norm), checks.positive("L", L), within("s", s, 0, 1)
    reach = max(1, within("minimizer_norm", minimizer_norm, 0))
    return L * reach**s * (norm**s + (s > 0))


def value_bound(distance: Any, *, L: float, s: float, sharp: bool = False) -> Any:
    """Lemma 25: the most that F can be at `distance` from the minimizer.

    The `sharp` form has `L / (1 + s)` in place of L.
    """
    distance, L, s = at_least("distance", distance), checks.positive("L", L), within("s", s, 0, 1)
    return (L / (1 + s) if sharp else L) * distance ** (1 + s)


def log_radial_integral(M: float, *, s: float, dimension: int) -> float:
    """Lemma 26: the logarithm of the integral of `exp(-M * |w|**(1 + s))` over all of space."""
    M, s, d = checks.positive("M", M), within("s", s, 0, 1), checks.count("dimension", dimension)
    log_sphere = math.log(2) + d / 2 * math.log(math.pi) - math.lgamma(d / 2)
    return log_sphere + math.lgamma(d / (1 + s)) - math.log(1 + s) - d / (1 + s) * math.log(M)


def power_bound(z: Any, *, p: float) -> Any:
    """Lemma 27: `2 * (z + 1)**p`, which is at least `z**p + 1`."""
    return 2 * (at_least("z", z) + 1) ** within("p", p, 0)
