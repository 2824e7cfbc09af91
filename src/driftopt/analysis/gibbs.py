"""Samples of the Gibbs measure from Langevin chains, and the lower bound that they give."""

import itertools
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from driftopt.analysis.grid.energy import name, unnormalizable
from driftopt.analysis.landscape import Landscape
from driftopt.analysis.poincare import PoincareConstant
from driftopt.dynamics.noise import new_key
from driftopt.dynamics.schedule import read_schedule
from driftopt.dynamics.simulation import run_dynamics
from driftopt.objective.domain import read_domain
from driftopt.objective.function import read_function
from driftopt.objective.oracle import Oracle

# The step size is this share of one over the greatest curvature.
_STEP_SHARE = 0.2
_WARM_UP_STEPS, _MOST_WARM_UPS = 50, 60
_RECORDS, _RECORDED_NUMBERS = 200, 2**23
_MOST_EXTENSIONS = 4
# Test functions are ramps along this many directions of each kind.
_DIRECTIONS = 3
# A ramp's slope must be met this often, and by this many chains, for its error to be known.
_LEAST_VISITS, _LEAST_VISITORS = 100, 20
_DEVIATIONS = 3


class Run(NamedTuple):
    step_size: float
    points: np.ndarray  # Of shape (records, chains, dimension).
    values: np.ndarray


@dataclass(frozen=True)
class Sampler:
    """Chains from one start. Spread-out starts could pass for a wide measure."""

    landscape: Landscape
    beta: float
    chains: int
    steps: int
    rng: np.random.Generator

    def runs(self) -> tuple[Run, Run]:
        """At one step size and at half of it, so that the difference shows the bias."""
        positions, step_size = self._warm_up()
        coarse = self._settled(positions, step_size, self.steps)
        return coarse, self._settled(coarse.points[-1], step_size / 2, 2 * self.steps)

    def _warm_up(self) -> tuple[np.ndarray, float]:
        """Descend from the start, with a step size that follows the curvature."""
        positions = np.tile(self.landscape.start, (self.chains, 1))
        if not np.isfinite(self.landscape.gradients(positions[:1])).all():
            raise ValueError("The objective has no finite gradient at the start; give another x0.")
        domain = self.landscape.domain
        sides = (domain.upper - domain.lower)[domain.upper > domain.lower]
        longest = self.beta * (sides.min() / 20) ** 2
        step_size = min(1e-8 * self.beta * max(np.abs(positions).max(), 1e-8) ** 2, longest)
        calm = 0
        for _ in range(_MOST_WARM_UPS):
            safe = min(_STEP_SHARE / self._curvature(positions, step_size), longest)
            calm = calm + 1 if 0.7 < safe / step_size < 1.5 else 0
            step_size = min(safe, 10 * step_size) if safe > step_size / 2 else safe
            if calm == 3:
                break
            if safe > step_size / 2:
                steps = min(_WARM_UP_STEPS, self.steps // 10) if calm or safe <= step_size else 1
                positions = self._walk(positions, step_size, steps, 1)[-1]
        if safe > 10 * step_size:
            raise unnormalizable("The objective is flat wherever the chains go")
        return positions, step_size

    def _curvature(self, positions: np.ndarray, step_size: float) -> float:
        """By power iteration, over the length of one step's noise, so that kinks count too."""
        points, length = positions[:32], math.sqrt(2 * step_size / self.beta)
        directions, base = self.rng.normal(size=points.shape), self._gradients(points)
        for _ in range(6):
            directions *= length / np.fmax(np.linalg.norm(directions, axis=1)[:, None], 1e-300)
            directions = self._gradients(points + directions) - base
        curvatures = np.linalg.norm(np.nan_to_num(directions, posinf=0, neginf=0), axis=1) / length
        # On a straight slope, the drift of a step should not outrun its noise by much.
        drift = self.beta * np.mean(base**2) / 4 if not curvatures.any() else 0
        return max(float(np.sqrt(np.mean(curvatures**2))), drift, 1e-300)

    def _settled(self, positions: np.ndarray, step_size: float, steps: int) -> Run:
        """The second half of a run, which is made longer while the chains are still descending."""
        records = int(np.clip(_RECORDED_NUMBERS // positions.size, 8, _RECORDS))
        for _ in range(_MOST_EXTENSIONS):
            positions = self._walk(positions, step_size, steps // 2, 1)[-1]
            points = self._walk(positions, step_size, steps // 2, records)
            values = self.landscape.values(points.reshape(-1, points.shape[2]))
            values = values.reshape(points.shape[:2])
            early, late = (half.mean(axis=0) for half in np.array_split(self.beta * values, 2))
            fall = early - late
            if abs(fall.mean()) < 0.5 + 4 * fall.std() / math.sqrt(self.chains):
                return Run(step_size, points, values)
            positions, steps = points[-1], 2 * steps
        raise ValueError(
            f"The chains had not settled after {steps:,} steps. Either exp(-beta * F) cannot be "
            "normalized, so give bounds; or the start is far up a slope, so give a better x0 or "
            "more steps."
        )

    def _walk(
        self, positions: np.ndarray, step_size: float, steps: int, records: int
    ) -> np.ndarray:
        settings = read_schedule("step_size", step_size), read_schedule("beta", self.beta)
        rows = positions.reshape(-1, self._oracle.function.layout.size)
        with jax.enable_x64(True):
            last, path = run_dynamics(
                self._oracle,
                rows,
                new_key(self.rng),
                settings,
                None,
                steps,
                max(steps // records, 1),
            )
        if not (np.abs(last) < 1e100).all():
            raise ValueError(
                "Chains ran off to infinity or met NaN. Either exp(-beta * F) cannot be normalized "
                "or the objective is undefined where they go; give bounds that keep them in."
            )
        assert path is not None
        points = self._fold(path[1:].reshape(-1, *positions.shape), np)[0]
        # The gradient is blind to a wall of infinite values, so chains walk through it.
        if len(lost := points[-1][~np.isfinite(self.landscape.values(points[-1]))]):
            raise ValueError(
                f"The objective is NaN or infinite at {name(lost[0])}, where a chain went. A "
                "simulation has no walls but bounds; give bounds that keep the chains in."
            )
        return points

    @cached_property
    def _oracle(self) -> Oracle:
        """The gradient on mirrored space."""
        traced, start = self.landscape.traced, self.landscape.start
        stacked = not self.landscape.differentiable

        def value(z: Any) -> Any:
            assert traced
            return traced.value(traced.value.constants, self._fold(z, jnp)[0])[0]

        # A plain objective's chains go as one position, so that a step is one batch of calls.
        fun = (lambda z: (0.0, self._gradients(z))) if stacked else value
        domain = read_domain(np.tile(start, (self.chains, 1)) if stacked else start, None)
        function = read_function(fun, domain.layout, (), stacked)
        return Oracle(function, domain, None, domain.starts[0], None)

    def _gradients(self, z: np.ndarray) -> np.ndarray:
        points, signs = self._fold(z, np)
        return np.where(signs != 0, signs * self.landscape.gradients(points), 0)

    def _fold(self, z: Any, xp: Any) -> tuple[Any, Any]:
        """Mirror space at the bounds, which then reflect the chains. Also gives the slope."""
        lower, upper = self.landscape.domain.lower, self.landscape.domain.upper
        if not np.isfinite(np.stack([lower, upper])).any():
            return z, np.ones(1)
        boxed, free = np.isfinite(upper - lower) & (lower < upper), lower < upper
        period = np.where(boxed, 2 * (upper - lower), 1)
        z = z - xp.where(boxed, xp.floor((z - np.where(boxed, lower, 0)) / period) * period, 0)
        inside = xp.where(z > upper, upper, xp.where(z < lower, lower, z))
        return xp.where(free, 2 * inside - z, lower), xp.where(inside == z, 1, -1) * free


def lower_bound(runs: tuple[Run, Run]) -> PoincareConstant:
    """`Var f / E |grad f|**2` for the best ramp f. Half the chains choose it, and half judge it."""
    fine = runs[1].points
    ramp = _best_ramp(fine[:, ::2])
    (rough, _), (value, deviation) = (_quotient(run.points[:, 1::2], *ramp) for run in runs)
    early, late = (_quotient(half[:, 1::2], *ramp)[0] for half in np.array_split(fine, 2))
    # The bias is about what halving the step took off. A spread that shrinks is not the measure's.
    error = _DEVIATIONS * deviation + min(max(rough - value, early - late, 0), value / 2)
    bound = value * math.exp(-error / value)
    return PoincareConstant(math.log(bound), value / bound - 1, "lower bound")


def mass_of(runs: tuple[Run, Run], target: float) -> tuple[float, float]:
    """The share of time that chains spend in the target, and its error."""
    rough, shares = ((run.values <= target).mean(axis=0) for run in runs)
    deviation = shares.std() / math.sqrt(len(shares))
    return float(shares.mean()), float(_DEVIATIONS * deviation + 2 * abs((rough - shares).mean()))


def _best_ramp(points: np.ndarray) -> tuple[np.ndarray, float, float]:
    """A direction, and the two ends of a ramp along it."""
    samples = (points - points.mean(axis=1, keepdims=True)).reshape(-1, points.shape[2])
    axes = np.argsort(-samples.var(axis=0))[:_DIRECTIONS, None] == np.arange(points.shape[2])
    principal = np.random.default_rng(0).normal(size=(points.shape[2], min(len(axes), _DIRECTIONS)))
    for _ in range(30):
        principal = np.linalg.qr(samples.T @ (samples @ principal)).Q
    best: tuple[float, tuple[np.ndarray, float, float]] = 0, (principal[:, 0], -np.inf, np.inf)
    for direction in (*principal.T, *axes.astype(float)):
        along = (points @ direction)[..., None]
        evenly = np.linspace(along.min(), along.max(), 14)[1:-1]
        for ramp in itertools.combinations([-np.inf, *evenly, np.inf], 2):
            value, deviation = _quotient(along, np.ones(1), *ramp, strict=True)
            if value - _DEVIATIONS * deviation > best[0]:
                best = value - _DEVIATIONS * deviation, (direction, *ramp)
    return best[1]


def _quotient(
    points: np.ndarray, direction: np.ndarray, low: float, high: float, *, strict: bool = False
) -> tuple[float, float]:
    """The ramp's quotient, and its standard error over the independent chains."""
    along = points @ direction
    sloped = (low < along) & (along < high)
    if strict and (sloped.sum() < _LEAST_VISITS or sloped.any(axis=0).sum() < _LEAST_VISITORS):
        return 0.0, 0.0
    ramp = np.clip(along, low, high)
    # About the mean at each time, so that a drift of all chains together counts for nothing.
    squares = ((ramp - ramp.mean(axis=1, keepdims=True)) ** 2).mean(axis=0)
    slopes = (sloped.sum(axis=0) + 1 / len(squares)) / len(along)
    value = squares.mean() / slopes.mean()
    return float(value), float(
        (squares - value * slopes).std() / slopes.mean() / len(slopes) ** 0.5
    )
