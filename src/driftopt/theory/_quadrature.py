"""Hitting times and masses of any F on a line, or of any F that depends only on the norm."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from driftopt import checks
from driftopt.theory._ranges import exp, within

type Profile = Callable[[np.ndarray], np.ndarray]

_NODES, _WEIGHTS = special.roots_sh_legendre(16)
_FIRST_PANELS, _MOST_PANELS = 128, 50_000
_NEGLIGIBLE = 50  # A density this many e-folds below the peak adds nothing.


def mean_hitting_time(
    fun: Profile, start: float, *, edge: float, beta: float, dimension: int = 1
) -> float:
    """The mean time that the diffusion takes from `start` to `edge`, by quadrature.

    A well is missed if it is narrower than about a hundredth of its distance from `start`.

    >>> print(f"{mean_hitting_time(np.abs, 2.0, edge=0.2, beta=5):.10f}")
    1.8000000000

    Args:
        fun: F, applied to each element of a NumPy array. In more dimensions than one, F as a
            function of the norm, and then `start` and `edge` are norms too.
        start: Where the diffusion starts, on either side of `edge`.
        edge: The point of the target that is nearest to the start.
        beta: The inverse temperature.
        dimension: The number of coordinates.
    """
    energy = _energy(fun, beta, dimension)
    start, edge = _position("start", start, dimension), _position("edge", edge, dimension)
    if start == edge:
        return 0.0
    between = _panels(energy, edge, start)
    left, right = between[:-1], between[1:]
    # The integrand is exp(energy(y)) times the weight of all that lies beyond y.
    behind = _log_tail(energy, start, math.copysign(1, start - edge), dimension)
    beyond = np.logaddexp.accumulate([behind, *_log_weight(energy, left, right)[:0:-1]])[::-1]

    def minus_log_integrand(y: np.ndarray) -> np.ndarray:
        return -energy(y) - np.logaddexp(_log_weight(energy, y, right[:, None]), beyond[:, None])

    return beta * exp(special.logsumexp(_log_weight(minus_log_integrand, left, right)))


def gibbs_mass(
    fun: Profile, interval: tuple[float, float], *, beta: float, dimension: int = 1
) -> float:
    """The Gibbs measure of an `interval`, with the other arguments as in `mean_hitting_time`."""
    energy = _energy(fun, beta, dimension)
    low, high = (_position("Each end of interval", end, dimension) for end in interval)
    if low >= high:
        raise ValueError(f"interval is {interval!r}, which is empty; give its lower end first.")
    outside = [_log_tail(energy, end, side, dimension) for end, side in ((low, -1), (high, 1))]
    return float(special.expit(_log_total(energy, low, high) - np.logaddexp(*outside)))


def _position(name: str, value: Any, dimension: int) -> float:
    return checks.finite(name, value) if dimension == 1 else within(name, value, 0)


def _energy(fun: Profile, beta: float, dimension: int) -> Profile:
    """Minus the logarithm of the density of w, or of its norm."""
    checks.function("fun", fun)
    beta, d = checks.positive("beta", beta), checks.count("dimension", dimension)

    def energy(w: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):  # The search for the tail goes far out.
            values = np.asarray(fun(w.ravel()))
            if values.shape != (w.size,) or values.dtype != np.float64:
                raise TypeError(
                    f"fun gave {values.dtype} of shape {values.shape} for {w.size} points; write "
                    "it with NumPy, so that it gives one float64 for each element of an array."
                )
            return beta * values.reshape(w.shape) - special.xlogy(d - 1, w)

    return energy


def _log_weight(energy: Profile, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The logarithm of the integral of `exp(-energy)` over each panel, by one Gauss rule."""
    width = (right - left)[..., None]
    weights = np.abs(width) * _WEIGHTS
    return special.logsumexp(-energy(left[..., None] + width * _NODES), b=weights, axis=-1)


def _panels(energy: Profile, first: float, last: float) -> np.ndarray:
    """The ends of panels, in order, on each of which the Gauss rule is right to rounding."""
    ends = np.linspace(first, last, _FIRST_PANELS + 1)
    left, right, found = ends[:-1], ends[1:], [ends]
    while left.size:
        middle = (left + right) / 2
        whole = _log_weight(energy, left, right)
        if not np.isfinite(whole).all():
            raise ValueError(f"fun is not finite near {middle[~np.isfinite(whole)][0]:g}.")
        halves = np.logaddexp(_log_weight(energy, left, middle), _log_weight(energy, middle, right))
        split = np.abs(whole - halves) > 1e-13 + 1e-14 * np.abs(whole)
        split &= np.abs(right - left) > 1e-12 * abs(last - first)
        left, right = np.r_[left[split], middle[split]], np.r_[middle[split], right[split]]
        found.append(middle[split])
        if sum(map(len, found)) > _MOST_PANELS:
            raise ValueError(
                f"beta * fun varies too fast from {first:g} to {last:g} to be integrated; "
                "lower beta, or check that fun is continuous and accurate to double precision."
            )
    ends = np.unique(np.concatenate(found))
    return ends if first < last else ends[::-1]


def _log_total(energy: Profile, first: float, last: float) -> float:
    ends = _panels(energy, first, last)
    return special.logsumexp(_log_weight(energy, ends[:-1], ends[1:]))


def _log_tail(energy: Profile, start: float, side: float, dimension: int) -> float:
    """The logarithm of the integral of `exp(-energy)` over all that is on one side of `start`."""
    if dimension > 1 and side < 0:
        return _log_total(energy, start, 0) if start else -math.inf
    distances = np.geomspace(1e-12, 1e15, 4000) * max(abs(start), 1)
    shares = np.log(distances) - energy(start + side * distances)
    matter = np.flatnonzero(shares >= np.fmax.reduce(shares) - _NEGLIGIBLE)
    if not matter.size or matter[-1] == len(distances) - 1 or np.isposinf(shares).any():
        raise ValueError(
            f"exp(-beta * fun) does not die out {'above' if side > 0 else 'below'} {start:g}, so "
            "the Gibbs measure cannot be normalized, or its tail is too heavy to integrate; fun "
            "must grow faster on that side."
        )
    return _log_total(energy, start, start + side * distances[matter[-1] + 1])
