"""The Hessian of the Lagrangian, as far as a quench has learned it."""

import numpy as np

# Powell's damping: one step may lower the curvature along itself to this share, and no further.
_DAMPING = 0.2
# A step that finds less curvature than expected lowers all of it, to this share at the least.
_FIRST_SHRINK, _SHRINK = 0.1, 0.5
# A failed step raises all of it, by at most this many times the curvature along itself.
_STIFFENING = 10.0
# The share of the greatest curvature that is remembered from one step to the next.
_DECAY = 0.7
# The least curvature: of the greatest along each axis, and of what stops a step at the radius.
_RIDGE, _FLOOR = 1e-12, 1e-6


class Curvature:
    """Damped BFGS, for what the Gauss-Newton matrix of a fit or a spring leaves out."""

    def __init__(self, guess: float, size: int) -> None:
        self._matrix = guess * np.eye(size)
        self.typical = self.greatest = guess
        self.is_tested = False  # Whether the last step bore out the forecast.
        self._updates = 0

    @np.errstate(all="ignore")
    def hessian(self, known: np.ndarray | float, steepness: float) -> np.ndarray:
        """`steepness` is the slope over the radius."""
        hessian = self._matrix + known
        hessian.flat[:: len(hessian) + 1] += _RIDGE * hessian.diagonal() + _FLOOR * steepness
        return hessian

    @np.errstate(all="ignore")
    def stiffen(self, step: np.ndarray, shortfall: float) -> None:
        """Take in a step that gained less than was promised."""
        if shortfall < np.inf:
            extra = min(2 * shortfall, _STIFFENING * (step @ self._matrix @ step))
            self._matrix.flat[:: len(step) + 1] += max(extra / (step @ step), 0)

    @np.errstate(all="ignore")
    def learn(self, step: np.ndarray, change: np.ndarray, known: np.ndarray | float) -> None:
        """Take in the change of the gradient over a step, less the part that is `known`."""
        matrix = self._matrix
        modelled = matrix @ step
        seen, expected = step @ change, step @ modelled
        if not (0 < expected < np.inf and np.isfinite(change @ change)):
            return
        certain = np.sum(step * np.dot(known, step))
        self.is_tested = seen + certain >= _DAMPING * (expected + certain)
        if self._updates:
            factor = min(max(seen / expected, _SHRINK), 1)
        else:
            factor = max(seen / expected, _FIRST_SHRINK)
        matrix, modelled, expected = factor * matrix, factor * modelled, factor * expected
        if seen < 0:  # Powell's mixture would make other directions ever stiffer.
            change, seen = _DAMPING * modelled, _DAMPING * expected
        elif seen < _DAMPING * expected:
            weight = (1 - _DAMPING) * expected / (expected - seen)
            change, seen = weight * change + (1 - weight) * modelled, _DAMPING * expected
        matrix += np.outer(change, change / seen) - np.outer(modelled, modelled / expected)
        if np.isfinite(matrix).all() and (matrix.diagonal() > 0).all():
            self._matrix, self.typical = matrix, (seen + certain) / (step @ step)
            self.greatest = max(self.typical, _DECAY * self.greatest * (self._updates > 0))
            self._updates += 1
