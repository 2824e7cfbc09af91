"""The quench of a fit: Levenberg-Marquardt within the bounds. Lengths are in widths.

Between hops it only has to choose a basin, so it ends early and keeps off the bounds: an amplitude
that is exactly 0 hides the other parameters of its peak. A polish, `leg.central`, does neither.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.polynomial import Polynomial
from scipy.linalg.lapack import dposv

from driftopt.objective.objective import Objective
from driftopt.search.legs.leg import ANY_FINITE_VALUE, Leg
from driftopt.search.legs.quench import RUNAWAY
from driftopt.search.quenches.probes import Reading, Rest, Slope, fine_step, measure, slope
from driftopt.search.run import Chain


class _Style(NamedTuple):
    damping: float  # At first, as a share of each axis's curvature.
    reach: float  # The share of the way to a bound that one step may go.
    least_gain: float  # The share of the value that an iteration must gain,
    calm: int  # or it ends after this many in a row that do not.


_HOP, _POLISH = _Style(0.02, 0.9, 1e-3, 1), _Style(1e-10, 1.0, 1e-12, 2)
# It gives up when this many more iterations like the last would not make it matter.
_PATIENCE = 10.0
# After so many iterations it is crawling, and must be on its way to the best value yet.
_CRAWL, _CRAWL_PATIENCE = 20, 300.0
# What is left to gain in the end is taken to be this many times the last gain.
_SHORTFALL = 3.0
# A correction for the curve of a valley is trusted up to this share of its step.
_LONGEST_BEND = 0.5
# How near a polish comes to a minimum, in widths.
_RESOLUTION = 1e-11
# Between hops it stays this far from a bound, so that the polish gains by going there exactly.
_CLEARANCE = 1e-9
# A shorter step only chases an exact fit at the origin down to underflow.
_NO_STEP = 1e-18
# The share of an axis's curvature that its damping remembers from one Jacobian to the next.
_MEMORY = 0.25
_MOST_DAMPING = 1e30
# The share of a sum of squares that a model may lose to terms that cancel.
_CANCELLATION = 1e-10
# Roughness is measured at these multiples of an error bar, taken to be at most so many widths.
_LINE, _NEARBY = np.linspace(0, 2, 13)[1:], 1e-2
# The lowest dip of a rough function may be so many times as deep as the jumps on one line.
_JUMPS = 4.0
# Where the data dwarf the model, differences round to 0. A polish then tries these, in widths.
_BLIND_STEPS = 1e-2, 1e4, 1e10, 1e16
_LEAST_DAMPING = 1e-16


def levenberg(objective: Objective, leg: Leg) -> Chain[Rest]:
    here = yield from measure(leg.start, ANY_FINITE_VALUE)
    if here.value == math.inf:
        return Rest(here.z, math.inf)
    style = _POLISH if leg.central else _HOP
    descent, calm, gain = _Descent(objective, here, style), 0, 0.0
    for iteration in range(leg.steps):
        before = descent.here.value
        yield from descent.iterate(central=leg.central)
        value = descent.here.value
        gain = before - value
        enough = max(leg.tolerance, style.least_gain * value, (value - leg.bar) / _PATIENCE)
        if iteration >= _CRAWL:
            behind = value - objective.ledger.value
            enough = max(enough, behind / _CRAWL_PATIENCE, descent.rounding())
        calm = calm + 1 if gain <= min(enough, (value - leg.goal) / _PATIENCE) else 0
        if descent.is_timid and value < leg.bar and iteration < _CRAWL:
            calm = 0
        # A polish's first differences are one-sided, and may mislead it.
        if calm >= style.calm or not (gain or (leg.central and not iteration)):
            break
    here = descent.here
    error = _SHORTFALL * min(gain, style.least_gain * here.value)
    if descent.stiffness:
        error += descent.rounding() + ((yield from descent.roughness()) if leg.central else 0.0)
    return Rest(here.z, here.value, math.inf, descent.stiffness, gain, error, resolution=0.0)


class _Descent:
    """A point, and the linear model of the residuals there."""

    def __init__(self, objective: Objective, here: Reading, style: _Style) -> None:
        self.here, self.stiffness = here, 0.0
        self._objective, self._space = objective, objective.space
        self._damping, self._reach = style.damping, style.reach
        # The greatest curvature of late, so that an axis that has gone flat stays damped.
        self._scale = np.zeros(len(here.z))
        self.is_timid = False  # Whether the last step went so well that a longer one was due.

    def iterate(self, *, central: bool) -> Chain[None]:
        """Take a Jacobian, and go as far down as it leads."""
        objective, before = self._objective, self.here.value
        if central and not objective.has_gradient:
            _, residuals, jacobian = yield from self._fine_differences()
        else:
            _, residuals, jacobian = yield from slope(objective, self.here)
        if not self._adopt(residuals, jacobian):
            return
        step = yield from self._step()
        # A differenced Jacobian is dear, so it is used again while that is the cheaper way down.
        rate = (before - self.here.value) / objective.gradient_cost
        while step is not None and not (central or objective.has_gradient):
            self._update(step)
            step = yield from self._step_again(rate)

    @np.errstate(all="ignore")
    def rounding(self) -> float:
        """That of the value. Residuals are rounded as the model's values are, which are larger."""
        here, curvatures, epsilon = self.here, self._normal.diagonal(), self._objective.epsilon
        blur = 8 * epsilon * math.sqrt(curvatures @ (here.z / self._space.width) ** 2)
        error = blur * (blur + math.sqrt(here.value / len(self._residuals)))
        # At the origin there is no rounding, and exact fits differ by where they stopped.
        error += np.sort(curvatures)[(len(curvatures) - 1) // 2] * max(_RESOLUTION, epsilon) ** 2
        return _CANCELLATION * here.value + (float(error) if error < math.inf else 0.0)

    def roughness(self) -> Chain[float]:
        """How far the value jumps within an error bar, as it does if a solver adapts its steps."""
        here, space, curvatures = self.here, self._space, self._normal.diagonal()
        variance = here.value / len(self._residuals)
        with np.errstate(all="ignore"):
            reach = np.where(curvatures > 0, np.sqrt(variance / curvatures), 0).clip(0, _NEARBY)
        line = here.z + _LINE[:, None] * space.inward(here.z) * reach * space.width
        rises = (yield space.clip(line)) - here.value
        if not np.isfinite(rises).all():
            return 0.0
        jump = np.ptp(rises - Polynomial.fit(_LINE, rises, 5)(_LINE))
        # Fits that the data can tell apart never count as one.
        return float(min(_JUMPS * jump, _JUMPS * variance, here.value / 10))

    def _fine_differences(self) -> Chain[Slope]:
        objective, here, width = self._objective, self.here, self._space.width
        if self.stiffness:
            step = fine_step(objective, here, self._jacobian / width)
            found = yield from slope(objective, here, central=True, step=step)
        else:
            found = yield from slope(objective, here)
        for widths in _BLIND_STEPS:
            if not found.jacobian.any():
                found = yield from slope(objective, here, step=widths * width)
        return found

    def _step(self) -> Chain[np.ndarray | None]:
        """Damp more and more until a step gains. None means that nothing is left to gain."""
        here, first, growth = self.here, self._damping, 2.0
        step, promise = self._propose(self._gradient)
        # Damping can hide a weak direction, until what a step gains is lost in rounding.
        if promise < _HOP.least_gain * here.value:
            least = 30 * self.rounding()
            while self._damping > _LEAST_DAMPING and 0 <= promise < least:
                self._damping /= 100
                step, promise = self._propose(self._gradient)
        while self._damping < _MOST_DAMPING:
            if 0 <= promise <= self._objective.epsilon * here.value or abs(step).max() < _NO_STEP:
                break
            if promise > 0:
                there = yield from self._try(step)
                if there.value >= here.value and (bent := self._bent(step, there)) is not None:
                    step, there = bent, (yield from self._try(bent))
                if there.value < here.value:
                    kept = min((here.value - there.value) / promise, 1)
                    self._damping *= max(1 / 5, 1 - (2 * kept - 1) ** 3)  # Nielsen's rule.
                    self.here, self.is_timid = there, kept > 0.9
                    return step
            self._damping, growth = max(self._damping, _LEAST_DAMPING) * growth, 2 * growth
            step, promise = self._propose(self._gradient)
        self._damping = first
        return None

    def _step_again(self, least_gain: float) -> Chain[np.ndarray | None]:
        step, promise = self._propose(self._gradient)
        if not promise > least_gain:
            return None
        there = yield from self._try(step)
        if (gain := self.here.value - there.value) > 0:
            self.here = there
            self._damping /= 2 if gain > 0.75 * promise else 1
        return step if gain > least_gain else None

    def _try(self, step: np.ndarray) -> Chain[Reading]:
        space = self._space
        return measure(space.clip(self.here.z + step * space.width), self.here.value)

    @np.errstate(all="ignore")
    def _adopt(self, residuals: np.ndarray, jacobian: np.ndarray) -> bool:
        """Whether the Jacobian has a slope to follow."""
        self._model(residuals, jacobian * self._space.width)
        curvatures = self._normal.diagonal()
        if not 0 < (greatest := float(curvatures.max())) < 1e290:
            return False
        self.stiffness = 2 * greatest
        self._scale = np.maximum(self._scale * _MEMORY, curvatures)
        return True

    @np.errstate(all="ignore")
    def _update(self, step: np.ndarray) -> None:
        """Broyden's least change to the Jacobian that explains the step just taken."""
        residuals, weights = self._residuals_of(self.here), step * self._scale
        surprise = residuals - self._residuals - self._jacobian @ step
        self._model(residuals, self._jacobian + np.outer(surprise, weights / (weights @ step)))

    def _model(self, residuals: np.ndarray, jacobian: np.ndarray) -> None:
        self._residuals, self._jacobian = residuals, jacobian
        self._normal, self._gradient = jacobian.T @ jacobian, residuals @ jacobian

    @np.errstate(all="ignore")
    def _bent(self, step: np.ndarray, there: Reading) -> np.ndarray | None:
        """A failed step shows how the valley curves. This is the step that allows for that."""
        curve = self._residuals_of(there) - self._residuals - self._jacobian @ step
        bent, _ = self._propose(self._gradient + curve @ self._jacobian)
        is_slight = (bent - step) ** 2 @ self._scale < _LONGEST_BEND**2 * step**2 @ self._scale
        rest = self._residuals + curve + self._jacobian @ bent
        return bent if is_slight and rest @ rest < self.here.value else None

    @np.errstate(all="ignore")
    def _propose(self, gradient: np.ndarray) -> tuple[np.ndarray, float]:
        """The damped step and what the model promises for it, or NaN if there is no such step."""
        space, z = self._space, self.here.z
        low, high = ((side - z) / space.width for side in (space.lower, space.upper))
        diagonal = self._damping * self._scale + (self._scale < 1e-280)
        if self._reach < 1:  # Coleman and Li's term, which slows an axis as it nears its bound.
            diagonal += np.abs(gradient) / (np.where(gradient > 0, -low, high) + 1e-12)
            low = np.minimum(self._reach * low + _CLEARANCE, 0)
            high = np.maximum(self._reach * high - _CLEARANCE, 0)
        else:  # A hair further than the bound, so that rounding cannot leave it short.
            low, high = (1 + 1e-9) * low, (1 + 1e-9) * high
        step = _boxed_minimum(self._normal + np.diag(diagonal), gradient, low, high)
        if not np.abs(step).max() < RUNAWAY:
            return step, math.nan
        return step, float(-step @ (2 * gradient + self._normal @ step))

    def _residuals_of(self, reading: Reading) -> np.ndarray:
        assert reading.slopes is not None
        return reading.slopes[: len(self._residuals)]


def _boxed_minimum(
    matrix: np.ndarray, gradient: np.ndarray, low: np.ndarray, high: np.ndarray
) -> np.ndarray:
    """Minimize a quadratic. Each axis that would leave the box is held, and the rest go again."""
    held = ((low >= 0) & (gradient > 0)) | ((high <= 0) & (gradient < 0))
    step = np.zeros(len(gradient))
    while True:
        if held.any():
            fixed, free = step * held, ~held
            system = matrix * (free & free[:, None]) + np.diag(held)
            _, step, failed = dposv(system, np.where(held, fixed, -gradient - matrix @ fixed))
        else:
            _, step, failed = dposv(matrix, -gradient)
        if failed:
            return step * np.nan
        outside = (step < low) | (step > high)
        if not outside.any():
            return step
        held, step = held | outside, step.clip(low, high)
