"""One descent. Each step minimizes a quadratic model on the constraints' tangents, within a box.

The step is then bent back onto the constraints, which takes no call of the objective, and judged
by the objective plus weighted violations. Where the tangents leave no room, the quench first makes
for the feasible region.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from driftopt.objective.ledger import is_infeasible
from driftopt.objective.objective import Objective
from driftopt.search.legs.leg import ANY_FINITE_VALUE, Leg
from driftopt.search.legs.quench import RUNAWAY
from driftopt.search.quenches.probes import Reading, Rest, measure, slope
from driftopt.search.quenches.qp import Program, Solution
from driftopt.search.quenches.sqp.curvature import Curvature
from driftopt.search.quenches.sqp.region import Region, Site
from driftopt.search.quenches.sqp.restoration import restore
from driftopt.search.run import Chain

# Armijo's share of the promised decrease that a step must deliver.
_SUFFICIENT = 1e-4
# The radius after a step that delivered most of its promise, as a multiple of that step.
_GROWTH = 6.0
# The least and the greatest share of a failed step to try next.
_BACKTRACK = 0.1, 0.5
# A violation weighs this many times its multiplier, and at least this share of the slope.
_PENALTY, _LEAST_PENALTY = 1.5, 0.1
# A step is bent until its violations cost this share of its promise, or so many times.
_STRAY, _BENDS = 0.3, 6
# In units of the precision. A shorter first step would end the quench before it measured anything.
_LEAST_FIRST_STEP = 10.0
# The first model would step this many radii, since constraints take up most of a gradient.
_BOLDNESS = 30.0
# Restoration hands back once the region is within this share of the radius.
_NEAR = 0.5
# In units of the steepest slope. More would say that a crease leaves its value wholly unknown.
_MOST_STIFFNESS, _MOST_ERROR = 1e6, 1e-3
# The first curvature of a fit, as a share of a plain quench's.
_FIT_GUESS = 0.1
# A metric this far below the width is a coordinate that has rounded to nearly zero.
_LEAST_METRIC = 1e-6
# The relative precision of a least violation: in a quench, and in a polish.
_VIOLATION_PRECISION = 1e-4, 1e-10
# With the budget for no more than this many gradients, each step must end at a feasible point.
_LAST_GRADIENTS = 10


class _Plan(NamedTuple):
    """A step, and what the model says of it."""

    program: Program
    solution: Solution
    promise: float
    descent: float  # The part of the promise that is linear in the step.


def sqp(objective: Objective, leg: Leg) -> Chain[Rest]:
    """It ends at a feasible point, or else where the violation is locally least."""
    return _Quench(objective, leg).run()


class _Quench:
    def __init__(self, objective: Objective, leg: Leg) -> None:
        self._objective, self._leg = objective, leg
        self._metric = np.maximum(leg.metric, _LEAST_METRIC * objective.space.width)
        self._region = Region(objective, self._metric, central=leg.central)
        self._radius, self._spent = leg.radius, 0
        self._curvature: Curvature | None = None
        self._remaining, self._steepest = math.inf, 0.0
        count = len(self._region.lower)
        self._multipliers, self._weights = np.zeros((2, count))
        self._sides = np.zeros(count + len(leg.start), int)

    def run(self) -> Chain[Rest]:
        region = self._region
        self._here = region.at(self._leg.start)
        yield from self._measure()
        if not np.isfinite(self._here.violations).all():
            return Rest(self._here.z, math.inf)
        self._tangent = region.tangent(self._here)
        if self._reading.value == math.inf and self._here.violations.any():
            self._keep_inside()
            yield from self._restore()
        elif self._is_closing() and not self._tangent.admits(self._here):
            yield from self._restore()
            self._tangent = region.tangent(self._here)
        while abs(self._reading.value) < math.inf:
            if (yield from self._descend()) or not (yield from self._restore(near=self._radius)):
                break
            self._tangent = region.tangent(self._here)
        return (yield from self._finish())

    def _descend(self) -> Chain[bool]:
        """Whether it came to an end, and not to a site from which no step meets the tangents."""
        leg, calm = self._leg, 0
        yield from self._differentiate()
        self._curvature = curvature = self._curvature or self._guess_curvature()
        while self._spent < leg.steps and np.abs(self._here.z / self._metric).max() < 10 * RUNAWAY:
            if self._reading.value == -math.inf:
                break
            if (plan := self._plan(curvature)) is None:
                return self._tangent.admits(self._here)
            length, error = np.abs(plan.solution.step).max(), self._error()
            if plan.promise < -error and not self._tangent.admits(self._here):
                return False
            self._remaining = plan.promise
            if not (length > leg.precision and plan.promise > error):
                break
            is_forecast = curvature.is_tested and length < 0.9 * self._radius
            calm = calm + 1 if is_forecast and plan.promise <= self._slack() else 0
            if calm >= leg.calm:
                break
            if not (yield from self._try(plan, curvature, error)):
                calm = max(calm - 1, 0)
        return True

    def _try(self, plan: _Plan, curvature: Curvature, error: float) -> Chain[bool]:
        """Take the step if it delivers, and set the radius by how it did."""
        there, length = self._bend(plan), np.abs(plan.solution.step).max()
        level = self._merit() - self._surcharge(there)
        threshold = min(level - _SUFFICIENT * plan.promise + error, ANY_FINITE_VALUE)
        reading = Reading(there.z, math.inf, None)
        if np.isfinite(there.violations).all():
            reading = yield from self._read(there, threshold)
            if reading.value == math.inf and self._is_on_edge(there) and self._keep_inside():
                return False
        gain = level - reading.value
        if not reading.value <= threshold:
            curvature.stiffen(plan.solution.step, plan.promise - gain)
            is_parabola = plan.descent > gain > -math.inf
            vertex = plan.descent / (2 * (plan.descent - gain)) if is_parabola else 0.25
            self._radius = length * min(max(vertex, _BACKTRACK[0]), _BACKTRACK[1])
            return False
        if gain > 0.5 * plan.promise:
            self._radius = max(self._radius, _GROWTH * length)
        elif gain < 0.1 * plan.promise:
            self._radius = length / 2
        yield from self._advance(there, reading, curvature)
        return True

    def _advance(self, there: Site, reading: Reading, curvature: Curvature) -> Chain[None]:
        step, old, tangent = (there.z - self._here.z) / self._metric, self._slope, self._tangent
        self._here, self._reading, self._tangent = there, reading, self._region.tangent(there)
        if reading.value == -math.inf:
            return
        yield from self._differentiate()
        with np.errstate(all="ignore"):
            new, before = self._slope, old.gradient
            if new.residuals is not None and old.jacobian is not None:
                before = 2 * np.dot(new.residuals, old.jacobian)
            turn = self._multipliers @ (self._tangent.jacobian - tangent.jacobian)
            curvature.learn(step, (new.gradient - before) * self._metric - turn, self._known)

    @np.errstate(all="ignore")
    def _plan(self, curvature: Curvature) -> _Plan | None:
        region, here, tangent, gradient = self._region, self._here, self._tangent, self._gradient
        steepest = float(np.abs(gradient).max())
        hessian = curvature.hessian(self._known, steepest / self._radius)
        rows = np.concatenate([tangent.jacobian, np.eye(len(gradient))])
        program = Program(hessian, rows, region.blur)
        solution = program.solve(gradient, *self._ranges(here, self._radius), self._sides)
        step = solution.step.clip(*region.room(here, self._radius))
        left = region.violations(here.values + tangent.jacobian @ step)
        reach = (1e-3 + region.blur) * np.abs(step).max() + 1e-12 * self._radius
        if not (left <= tangent.tolerance + reach * tangent.norms).all():
            return None
        self._sides, self._multipliers = solution.sides, solution.multipliers[: len(left)]
        per_width = np.abs(gradient / self._metric * region.space.width).max()
        self._steepest = max(self._steepest, float(per_width))
        # Powell's weights, which follow the multipliers down by halves.
        needed = _PENALTY * np.abs(self._multipliers) + _LEAST_PENALTY * steepest / tangent.norms
        self._weights = np.maximum(needed, (self._weights + needed) / 2)
        descent = float(self._weights @ (here.violations - left) - gradient @ step)
        promise = descent - float(step @ hessian @ step) / 2
        return _Plan(program, solution._replace(step=step), promise, descent)

    def _bend(self, plan: _Plan) -> Site:
        """Where the step ends, after second-order corrections that keep its active rows active."""
        region, tangent, count = self._region, self._tangent, len(self._weights)
        sides, length = plan.solution.sides.copy(), np.abs(plan.solution.step).max()
        site = region.moved(self._here, plan.solution.step)
        sides[count:] *= region.on_bounds(site)
        may_hit_goal = self._merit() - plan.promise <= self._leg.goal
        must_arrive = region.is_inset or may_hit_goal or self._is_closing()
        stray = self._stray(site, sides[:count])
        for _ in range(_BENDS * (1 + region.is_inset)):
            is_near = stray <= _STRAY * plan.promise and (tangent.admits(site) or not must_arrive)
            if is_near or not stray < math.inf:
                break
            least, most = self._ranges(site, length)
            least, most = np.where(sides < 0, most, least), np.where(sides > 0, least, most)
            step = plan.program.solve(np.zeros(len(site.z)), least, most, sides).step
            if not np.abs(step).max() < length:
                break
            bent = region.moved(site, step)
            before, stray = stray, self._stray(bent, sides[:count])
            if stray < before:
                site = bent
            if not stray < before / 2:
                break
        return site

    @np.errstate(all="ignore")
    def _stray(self, site: Site, sides: np.ndarray) -> float:
        """What it costs that the site is not where the tangents put it."""
        levels = np.where(sides > 0, self._region.lower, self._region.upper)
        return float(self._weights @ np.where(sides, np.abs(site.values - levels), site.violations))

    def _ranges(self, site: Site, radius: float) -> tuple[np.ndarray, np.ndarray]:
        region = self._region
        low, high = region.room(site, radius)
        return (
            np.concatenate([region.lower - site.values, low]),
            np.concatenate([region.upper - site.values, high]),
        )

    def _restore(self, *, near: float = 0.0, **settings: Any) -> Chain[bool]:
        """Whether it got into the region, or within the distance `near` of it."""
        steps = restore(self._region, self._here, self._tangent, **settings)
        arrived = False
        for site, tangent in steps:
            is_dear, self._here, self._tangent = tangent is not self._tangent, site, tangent
            if near and (site.violations <= _NEAR * near * tangent.norms).all():
                arrived = True
                break
            if is_dear:  # So that the budgets bound the calls of the constraints too.
                yield from self._measure()
        if self._reading.z is not self._here.z:
            yield from self._measure()
        if self._reading.value == math.inf and self._is_on_edge(self._here) and self._keep_inside():
            self._here = self._region.moved(self._here, np.zeros(len(self._metric)))
            return (yield from self._restore(near=near, **settings))
        return arrived or self._tangent.admits(self._here)

    def _finish(self) -> Chain[Rest]:
        leg, constraints = self._leg, self._region.constraints
        if not self._tangent.admits(self._here) and self._reading.value > -math.inf:
            is_feasible = yield from self._restore()
            if not is_feasible and is_infeasible(self._objective.ledger.leader[0]):
                # It may be the answer, which is to have the least `maxcv`.
                self._tangent = self._region.tangent(self._here)
                precision = _VIOLATION_PRECISION[bool(leg.central)]
                yield from self._restore(units=np.ones_like(self._weights), least_gain=precision)
        z, curvature = self._here.z, self._curvature
        value = constraints.rank(self._region.space.chart.to_x(z), self._reading.value)
        if is_infeasible(value):
            error = 10 * _VIOLATION_PRECISION[bool(leg.central)] * value
            return Rest(z, value, stiffness=1.0, error=error)
        if curvature is None:
            return Rest(z, value)
        # Another point may use the whole tolerance, while this one keeps inside by as much.
        error = 6 * float(np.abs(self._multipliers) @ self._tangent.tolerance)
        return Rest(
            z,
            value,
            1 / float(curvature.typical) if curvature.typical else math.inf,
            min(float(curvature.greatest), _MOST_STIFFNESS * self._steepest),
            max(0.0, self._remaining),
            min(_MOST_ERROR * self._steepest, error),
        )

    def _is_closing(self) -> bool:
        objective = self._objective
        return objective.ledger.remaining <= _LAST_GRADIENTS * objective.gradient_cost

    def _is_on_edge(self, site: Site) -> bool:
        return bool(site.violations.any() or self._region.on_bounds(site).any())

    def _keep_inside(self) -> bool:
        """Whether that is new."""
        if self._region.is_inset:
            return False
        self._region.inset(self._tangent)
        self._here = self._region.at(self._here.z)
        return True

    def _measure(self) -> Chain[None]:
        self._reading = yield from self._read(self._here, ANY_FINITE_VALUE)

    def _read(self, site: Site, threshold: float) -> Chain[Reading]:
        self._spent += 1
        reading = yield from measure(site.z, threshold)
        is_undefined = reading.value == -math.inf and site.violations.any()
        return reading._replace(value=math.inf) if is_undefined else reading

    def _differentiate(self) -> Chain[None]:
        leg, metric = self._leg, self._metric
        self._slope = yield from slope(self._objective, self._reading, central=leg.central)
        with np.errstate(all="ignore"):
            self._gradient, self._known = self._slope.gradient * metric, 0.0
            if self._slope.jacobian is not None:
                jacobian = self._slope.jacobian * metric
                self._known = 2 * jacobian.T @ jacobian
            if leg.spring:
                self._gradient += leg.spring * (self._here.z - leg.anchor) / metric
                self._known = self._known + leg.spring * np.eye(len(metric))

    def _guess_curvature(self) -> Curvature:
        leg, steepest = self._leg, float(np.abs(self._gradient).max()) or 1.0
        least = _LEAST_FIRST_STEP * leg.precision / steepest
        softness = min(max(leg.softness, least), _BOLDNESS * leg.radius / steepest)
        share = _FIT_GUESS if self._objective.fits else 1
        return Curvature(share / softness, len(self._metric))

    @np.errstate(all="ignore")
    def _surcharge(self, site: Site) -> float:
        """What the merit of a site has beyond the objective."""
        leg, stretch = self._leg, (site.z - self._leg.anchor) / self._metric
        pull = leg.spring * (stretch @ stretch) / 2 if leg.spring else 0.0
        return float(self._weights @ site.violations + pull)

    def _merit(self) -> float:
        return self._reading.value + self._surcharge(self._here)

    @np.errstate(all="ignore")
    def _error(self) -> float:
        """The rounding of a merit."""
        here, leg = self._here, self._leg
        terms = np.abs(here.values) + np.abs(self._tangent.jacobian) @ np.abs(here.z / self._metric)
        rounding = self._region.constraints.epsilon * float(np.abs(self._multipliers) @ terms)
        return leg.noise + leg.epsilon * abs(self._reading.value) + rounding

    def _slack(self) -> float:
        """The gain that is not worth going on for."""
        leg, value = self._leg, self._merit()
        # Until a walk finds a feasible point, its tolerance is a share of a violation's rank.
        tolerance = 0.0 if is_infeasible(leg.tolerance) else leg.tolerance
        enough = max(tolerance, (value - leg.bar) / leg.patience)
        return min(enough, (value - leg.goal) / leg.patience)
