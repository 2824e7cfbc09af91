"""Convex quadratic programs, by Lawson and Hanson's least-distance programming.

With the Hessian factored away, the step is the shortest vector in a polyhedron, and the dual of
that is a non-negative least-squares problem. A good guess at the active rows saves solving it.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs, dtrtri
from scipy.optimize import nnls

# Up to so many rows enter the dual at once. Of more, only those that turn out to be broken do.
_FEW_ROWS = 64
# A row that is broken by this share of the solution's length is met, as far as rounding lets.
_ROUNDING = 1e-13
# Rounds of guessing the active rows from the last guess.
_GUESSES = 4


class Solution(NamedTuple):
    """If the rows cannot all be met, the step comes near to them, and the caller must check."""

    step: np.ndarray
    multipliers: np.ndarray  # The rows times these add up to the gradient after the step.
    sides: np.ndarray  # 1 where a row is at its least, -1 at its most, and otherwise 0.


class Program:
    """Minimizes `gradient @ step + step @ hessian @ step / 2` with `rows @ step` in a range.

    Rows that are parallel to within the angle `blur` act as one, as redundant constraints must
    although their Jacobians have errors.
    """

    @np.errstate(all="ignore")
    def __init__(self, hessian: np.ndarray, rows: np.ndarray, blur: float) -> None:
        factor, failed = dpotrf(hessian, lower=True, clean=True)
        if failed:  # Rounding has cost it its definiteness.
            factor = np.diag(np.sqrt(np.abs(hessian.diagonal())))
        self._root, self._blur = dtrtri(factor, lower=True)[0].T, blur
        rows = rows @ self._root
        norms = np.sqrt(np.einsum("ij,ij->i", rows, rows))
        self._is_flat = ~((norms > 0) & (norms < math.inf))
        rows[self._is_flat], norms[self._is_flat] = 0, 1
        self._rows, self._norms = rows / norms[:, None], norms

    @np.errstate(all="ignore")
    def solve(
        self, gradient: np.ndarray, least: np.ndarray, most: np.ndarray, guess: np.ndarray
    ) -> Solution:
        """`guess` is the `sides` of a similar solution, or zeros."""
        free, least, most = -gradient @ self._root, least / self._norms, most / self._norms
        least[self._is_flat], most[self._is_flat] = -math.inf, math.inf
        is_range = least < most
        sides = np.where(is_range, guess * ~self._is_flat, 1)
        suspects = sides != 0
        for _ in range(_GUESSES):
            point, weights = self._on(sides, free, least, most)
            broken = self._broken(point, free, least, most)
            wrong = (weights * sides < 0) & is_range
            if not (broken.any() or wrong.any()):
                return Solution(self._root @ point, weights / self._norms, sides)
            are_at_odds = (broken * sides).any()
            sides = np.where(broken, broken, sides * ~wrong)
            if are_at_odds or np.count_nonzero(sides) > len(free):
                break
            suspects |= broken != 0
        sides = self._find_sides(suspects, free, least, most)
        point, weights = self._on(sides, free, least, most)
        return Solution(self._root @ point, weights / self._norms, sides)

    def _on(
        self, sides: np.ndarray, free: np.ndarray, least: np.ndarray, most: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The point nearest to `free` on these sides, and the multipliers there."""
        (active,), weights = sides.nonzero(), np.zeros(len(sides))
        if not len(active):
            return free, weights
        rows, levels = self._rows[active], np.where(sides > 0, least, most)[active]
        gram = rows @ rows.T
        gram.flat[:: len(active) + 1] += self._blur**2
        factor, point = dpotrf(gram)[0], free
        for _ in range(3):  # Each round takes out most of the bias and rounding of the last.
            point = point + dpotrs(factor, levels - rows @ point)[0] @ rows
        weights[active] = dpotrs(factor, rows @ (point - free))[0]
        return point, weights

    def _broken(
        self, point: np.ndarray, free: np.ndarray, least: np.ndarray, most: np.ndarray
    ) -> np.ndarray:
        """1 for each row that is too low, and -1 for each that is too high."""
        levels, slack = self._rows @ point, _ROUNDING * math.sqrt(point @ point + free @ free)
        return np.subtract(levels < least - slack, levels > most + slack, dtype=int)

    def _find_sides(
        self, suspects: np.ndarray, free: np.ndarray, least: np.ndarray, most: np.ndarray
    ) -> np.ndarray:
        """The active rows, from the dual of ever more rows."""
        rows, size = np.concatenate([self._rows, -self._rows]), len(free)
        gaps = np.concatenate([least, -most]) - rows @ free
        unit = max(gaps.max(), 1e-300)
        gaps /= unit
        chosen = (gaps > -math.inf) & (np.tile(suspects, 2) | (len(gaps) <= _FEW_ROWS))
        weights, excess = np.zeros(len(gaps)), gaps
        while unit < math.inf:
            worst = np.where(chosen, 0, -excess).argsort()[: size + _FEW_ROWS]
            chosen[worst[excess[worst] > 0]] = True
            count = np.count_nonzero(chosen)
            dual = np.vstack([gaps[chosen], rows[chosen].T, self._blur * np.eye(count)])
            if not (count and np.isfinite(dual).all()):
                break
            weights[chosen], distance = nnls(dual, np.eye(1, len(dual))[0], maxiter=100 * count)
            excess = gaps - rows @ (weights @ rows / distance**2) - _ROUNDING
            # So far a solution means that the rows are at odds, and more cannot help.
            if distance < 10 * self._blur or not (excess[~chosen] > 0).any():
                break
        low, high = np.split(weights, 2)
        return np.where(least < most, np.sign(low - high), 1).astype(int)
