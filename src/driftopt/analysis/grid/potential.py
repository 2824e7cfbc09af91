"""The Lyapunov potential of a grid, as a smooth function of any point."""

import itertools
import math
import sys
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from driftopt import theory
from driftopt.analysis.grid.constant import solve_constant
from driftopt.analysis.grid.convergence import Effort
from driftopt.analysis.grid.energy import GridError, name
from driftopt.analysis.grid.hitting import Field, Hitting, solve_hitting
from driftopt.analysis.grid.survey import Survey
from driftopt.analysis.grid.target import Target, solve_mass
from driftopt.analysis.grid.taylor import derivatives, exponents, monomials
from driftopt.analysis.potential import Potential, refuse_rate

# A field's columns.
_MEAN, _EXPONENTIAL = 0, 1
# A target must be this many times deeper than the minimum is uncertain.
_LEAST_DEPTH = 1000


class Slopes(NamedTuple):
    values: np.ndarray
    gradients: np.ndarray
    hessians: np.ndarray
    gradient_errors: np.ndarray  # As lengths.
    laplacian_errors: np.ndarray


class GridPotential(Potential):
    """A point beyond the grid has it solved again, wider. Under JAX such a point gives NaN."""

    def __init__(self, survey: Survey, target: float, rate: float | None, effort: Effort) -> None:
        self._survey, self._effort = survey, effort
        self._energy = energy = survey.energy
        self.kind, self.domain = "solved", energy.landscape.domain
        self.beta, self.target = energy.beta, target
        self._target = Target(energy, energy.beta * (target - energy.floor))
        if self._target.height <= _LEAST_DEPTH * (energy.rounding + 1e-11):
            raise ValueError(
                f"target is {target!r}, and the least value found is {energy.floor:.10g}, at "
                f"{name(energy.origin)}. So the target set is empty, or too small to resolve; "
                "give a value of the objective that is above its minimum."
            )
        self.mass, self.mass_error = solve_mass(survey, self._target, effort)
        self.poincare = None
        if rate is None:
            self.poincare = solve_constant(survey, effort)
            if self.poincare.value < math.inf:
                rate = theory.lyapunov_rate(beta=self.beta, poincare=self.poincare, mass=self.mass)
        # A rate that underflows belongs to times that overflow, which the solver reports.
        self.rate = rate or sys.float_info.min

        starts = energy.to_z(self.domain.starts)
        self._wanted = starts[np.isfinite(energy(starts))]
        try:
            self._solve(self._wanted)
        except GridError:  # x0 may be far up a slope, and only there to give the shape of a point.
            if not (energy(self._wanted) > self._target.height).any():
                raise
            self._solve(self._wanted[:0])

    def __call__(self, w: Any) -> Any:
        if not any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(w)):
            return super().__call__(w)
        # JAX differentiates the Taylor series about the point itself, which NumPy has fitted.
        x = self.domain.layout.flatten(w, "w", xp=jnp).astype(float)
        centre, terms = jax.lax.stop_gradient(x), len(exponents(self._energy.dimension))
        result = jax.ShapeDtypeStruct((terms,), x.dtype)
        series = jax.pure_callback(self._series_for_jax, result, centre, vmap_method="expand_dims")
        y = monomials((x - centre) @ self._energy.axes.T, jnp) @ series
        return 1 + (jnp.exp(self._log_scale + y) - jnp.exp(self._log_scale - y)) / 2

    def gradient(self, w: Any) -> Any:
        """In the structure of `x0`. It is zero in the target."""
        flat = self._at(w, lambda points: self.slopes(self._cover(points)).gradients)
        return self.domain.layout.unflatten(flat)

    def hessian(self, w: Any) -> np.ndarray:
        """A matrix over the flattened coordinates."""
        return self._at(w, lambda points: self.slopes(self._cover(points)).hessians)

    def covers(self, points: np.ndarray) -> np.ndarray:
        """Which rows of flat points the present grid answers for."""
        chain = self._field.solutions[-1].chain
        z = self._energy.to_z(points)
        ends = np.array([(axis[0], axis[-1]) for axis in chain.axes]).T
        slack = 1e-9 * (ends[1] - ends[0])
        within = ((ends[0] - slack <= z) & (z <= ends[1] + slack)).all(axis=1)
        return within & (self._corner_heights(z).min(axis=1) <= self._hitting.level + 1)

    def slopes(self, points: np.ndarray) -> Slopes:
        """At rows of flat points that the grid `covers`."""
        series, errors = (each[:, _EXPONENTIAL] for each in self._series(points))
        axes, scale = self._energy.axes, math.exp(self._log_scale)
        sinh, cosh = (scale * each(series[:, :1]) for each in (np.sinh, np.cosh))
        first, second = (derivatives(series, len(axes), order) for order in (1, 2))
        hessians = cosh[..., None] * second + sinh[..., None] * first[:, None] * first[..., None]
        slope_error = np.linalg.norm(derivatives(errors, len(axes), 1), axis=1)
        trace_error = np.einsum("nii->n", derivatives(errors, len(axes), 2))
        trace_error += 2 * slope_error * np.linalg.norm(first, axis=1)
        values, gradients = 1 + sinh[:, 0], cosh * first @ axes
        # The true potential solves its equation, so what is left of that is error for certain.
        drift = np.vecdot(self._energy.landscape.gradients(points), gradients) - self.rate * values
        residual = np.abs(self.beta * drift - np.einsum("nii->n", hessians))
        return Slopes(
            values,
            gradients,
            axes.T @ hessians @ axes,
            cosh[:, 0] * slope_error,
            cosh[:, 0] * trace_error + 2 * residual,
        )

    def _potentials(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        times, errors = self._times(points, _EXPONENTIAL)
        return 1 + self.rate * times, self.rate * errors

    def _means(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._times(points, _MEAN)

    def _times(self, points: np.ndarray, column: int) -> tuple[np.ndarray, np.ndarray]:
        y, error = (each[:, column, 0] for each in self._series(self._cover(points)))
        unit = self.beta * self._field.unit
        if not (np.isfinite(y) & (error < 1 + y)).all():
            worst = points[np.argmax(np.fmin(error - y, np.inf))]
            raise GridError(
                f"The grid does not resolve the potential at {name(worst)}. Lower rate or beta, "
                "or raise max_nodes."
            )
        error = np.where(error > 0, error + self._hitting.usual_error[column], 0)
        with np.errstate(over="ignore"):
            times = unit * np.sinh(y)
            return times, unit * np.cosh(y) * np.expm1(error) + times * self._hitting.error

    def _series(
        self, points: np.ndarray, outside: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The field's series and their errors, which are zero in the target."""
        if outside is None:
            outside = self._energy.landscape.values(points) > self.target
        series, errors = np.zeros((2, len(points), 2, len(exponents(self._energy.dimension))))
        if outside.any():
            with np.errstate(all="ignore"):
                fitted = self._field.series(self._energy.to_z(points[outside]))
            series[outside], errors[outside] = fitted
        series[..., 0] = np.maximum(series[..., 0], 0)
        return series, errors

    def _series_for_jax(self, x: Any) -> np.ndarray:
        """A callback must not call JAX, so the fit, and not the objective, tells the target."""
        points = np.asarray(x, dtype=float).reshape(-1, x.shape[-1])
        covered = np.isfinite(points).all(axis=1)
        points = np.where(covered[:, None], points, self._energy.origin)
        covered &= self.covers(points)
        near = self._corner_heights(self._energy.to_z(points)).max(axis=1) > self._target.height
        series = self._series(points, covered & near)[0][:, _EXPONENTIAL]
        series[series[:, 0] == 0] = 0
        series[~covered] = np.nan
        return series.reshape(*x.shape[:-1], -1).astype(x.dtype)

    def _corner_heights(self, z: np.ndarray) -> np.ndarray:
        chain = self._field.solutions[-1].chain
        corners = list(itertools.product((0, 1), repeat=z.shape[1]))
        nodes = chain.find(chain.locate(z).astype(int)[:, None] + corners)
        return np.where(nodes < 0, np.inf, chain.heights[nodes])

    def _cover(self, points: np.ndarray) -> np.ndarray:
        values = self._energy.landscape.values(points)
        if not (finite := np.isfinite(values)).all():
            raise ValueError(
                f"The objective is {values[~finite][0]} at {name(points[~finite][0])}, so the "
                "dynamics cannot start there."
            )
        if (beyond := ~self.covers(points)).any():
            highest = points[beyond][values[beyond].argsort()[-4:]]
            self._solve(np.concatenate([self._wanted, self._energy.to_z(highest)]))
        return points

    def _solve(self, wanted: np.ndarray) -> None:
        with np.errstate(all="ignore"):
            rate = self.rate * self.beta
            hitting = solve_hitting(self._survey, self._target, rate, wanted, self._effort)
        critical = math.exp(-hitting.critical.value) / self.beta
        error = critical * math.expm1(hitting.critical.error)
        if hitting.field is None:
            raise refuse_rate(self.rate, critical, error)
        self._hitting: Hitting = hitting
        self._field: Field = hitting.field
        self._wanted, self.critical_rate, self.critical_rate_error = wanted, critical, error
        self._log_scale = math.log(rate) + math.log(hitting.field.unit)
