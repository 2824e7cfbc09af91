"""Searches for points where a candidate potential breaks the drift inequality."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from driftopt.analysis.grid.potential import GridPotential
from driftopt.analysis.landscape import Landscape
from driftopt.objective.space import Space

# How many times the problem's scale the search may go: with exact derivatives, and without.
_REACH = {True: 1e6, False: 1e3}
_WALKERS, _PROPOSALS, _ROUNDS = 16, 8, 40
_MOST_VIOLATIONS = 1000


@dataclass(frozen=True)
class Drift:
    """What a search found of `<grad F, grad phi> - Laplacian(phi) / beta >= rate * phi`."""

    rate: float
    #: Whether some point outside the target breaks that, or has `phi < 1`, by more than the error
    #: of the derivatives. False means only that no such point was found.
    refuted: bool
    best_rate: float  #: No higher rate holds at `point`. One that was not sampled may need a lower.
    point: Any
    least_value: float  #: The least value of phi that was found outside the target.
    violations: Any = field(repr=False)  #: Up to 1,000 refuting points, along a leading axis.
    samples: int  #: How many points outside the target were judged.
    found_target: bool  #: If not, the target set may be empty.

    def __str__(self) -> str:
        verdict = f"Not refuted at {self.samples:,} points, which is no proof."
        rates = (
            f"phi supports a rate of at most {self.best_rate:.4g}, and {self.rate:.4g} is asked."
        )
        if self.best_rate <= 0:
            rates = "At one point phi does not fall at all, so it supports no rate."
        sentences = ["Refuted." if self.refuted else verdict, rates]
        if self.least_value < 1 - 1e-6:
            sentences.append(f"It falls to {self.least_value:.4g} outside the target, below 1.")
        if not self.found_target:
            sentences.append("No point of the target was found, so it may be empty.")
        return " ".join(sentences)


class Derivatives(NamedTuple):
    values: np.ndarray
    gradients: np.ndarray
    laplacians: np.ndarray
    gradient_errors: np.ndarray
    laplacian_errors: np.ndarray


type Candidate = Callable[[np.ndarray], Derivatives]


def of_function(phi: Landscape) -> Candidate:
    """The derivatives of the user's own potential."""

    def differentiate(points: np.ndarray) -> Derivatives:
        values, gradients = phi.values(points), phi.gradients(points)
        errors = _gradient_errors(phi, points, values, gradients)
        if phi.differentiable:
            laplacians = phi.laplacians(points)
            return Derivatives(values, gradients, laplacians, errors, _rounding(phi, laplacians))
        steps = phi.epsilon**0.25 * phi.lengths(points)
        fine, coarse = (_second_differences(phi, points, values, k * steps) for k in (1, 2))
        rounding = _rounding(phi, values) * np.where(steps > 0, steps**-2, 0).sum(axis=1)
        return Derivatives(values, gradients, fine, errors, np.abs(fine - coarse) + rounding)

    return differentiate


def of_grid(phi: GridPotential) -> Candidate:
    """The derivatives of one of ours, as far as its grid reaches."""

    def differentiate(points: np.ndarray) -> Derivatives:
        covered = phi.covers(points)
        columns, gradients = np.full((4, len(points)), np.nan), np.full(points.shape, np.nan)
        values, gradients[covered], hessians, *errors = phi.slopes(points[covered])
        columns[:, covered] = values, np.einsum("nii->n", hessians), *errors
        return Derivatives(columns[0], gradients, *columns[1:])

    return differentiate


class DriftSearch:
    """Samples at many scales, and then moves the worst points to where they are worse."""

    def __init__(
        self,
        landscape: Landscape,
        candidate: Candidate,
        beta: float,
        target: float,
        rng: np.random.Generator,
    ) -> None:
        self._landscape, self._candidate = landscape, candidate
        self._beta, self._target, self._rng = beta, target, rng
        domain, self._space = landscape.domain, Space(landscape.domain)
        self._free = domain.lower < domain.upper
        self._scale = landscape.scale * self._free
        # The scale may come from an x0 such as 1e-17, which stands for zero.
        reach = _REACH[landscape.differentiable] * np.maximum(self._scale, 1)
        self._decades = np.log10(reach / landscape.scale)[self._free].max(initial=0)
        self._lower = np.maximum(domain.lower, landscape.start - reach)
        self._upper = np.minimum(domain.upper, landscape.start + reach)

    def run(self, rate: float, samples: int, slack: float) -> Drift:
        """`slack` is how far below 1 rounding may take the potential."""
        landscape, rng = self._landscape, self._rng
        drawn = [self._space.chart.to_x(self._space.draw(rng)) for _ in range(samples // 2)]
        drawn = np.concatenate([landscape.domain.starts, drawn])
        # The inequality is hardest where the drift dies, at a well, and at the edge of the target.
        wells = self._worsen(landscape.values, drawn[: 4 * _WALKERS])
        shares = 10 ** rng.uniform(-4, 0.5, (samples // 2, 1))
        # Some go much further, since the target may hold all that is near.
        shares[::8] = 10 ** rng.uniform(0, self._decades, shares[::8].shape)
        centres = wells[rng.integers(len(wells), size=len(shares))]
        around = centres + shares * self._scale * self._directions(centres.shape)
        points = np.concatenate([drawn, wells, np.clip(around, self._lower, self._upper)])
        judged = [(points, *self._judge(points))]

        def score(points: np.ndarray, which: int) -> np.ndarray:
            judged.append((points, *self._judge(points)))
            return judged[-1][which]

        for which, walkers in ((1, _WALKERS), (2, _WALKERS // 4)):
            order = judged[0][which].argsort()[: np.isfinite(judged[0][which]).sum()]
            # Not only the very worst, which may all be in one place.
            ranks = np.unique(np.geomspace(1, len(order) or 1, walkers).astype(int) - 1)
            if len(order):
                self._worsen(lambda x, which=which: score(x, which), points[order[ranks]])
        points, rates, values = map(np.concatenate, zip(*judged, strict=True))
        if not np.isfinite(rates).any() and not (values < 1).any():
            raise ValueError(
                "No point was found outside the target at which fun and phi have finite "
                "derivatives. Lower target, or give an x0 or bounds where there are such points."
            )
        broken = np.flatnonzero((rates < rate) | (values < 1 - slack))
        shown = rng.permutation(broken)[:_MOST_VIOLATIONS]
        return Drift(
            rate=rate,
            refuted=bool(len(broken)),
            best_rate=float(rates.min()),
            point=landscape.layout.unflatten(points[rates.argmin()]),
            least_value=float(values.min()),
            violations=landscape.layout.unflatten(points[shown[rates[shown].argsort()]]),
            samples=int(np.isfinite(values).sum()),
            found_target=bool((landscape.values(wells) <= self._target).any()),
        )

    def _judge(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The highest rate that could hold at each point, and phi. Infinity where none is asked."""
        rates, values = np.full((2, len(points)), np.inf)
        heights = self._landscape.values(points)
        outside = (heights > self._target) & np.isfinite(heights)
        points, phi = points[outside], self._candidate(points[outside])
        slopes = np.where(self._free, self._landscape.gradients(points), 0)
        drift = np.vecdot(slopes, phi.gradients) - phi.laplacians / self._beta
        slope_errors = _gradient_errors(self._landscape, points, heights[outside], slopes)
        doubt = slope_errors * _lengths(phi.gradients) + phi.gradient_errors * _lengths(slopes)
        highest = (drift + doubt + phi.laplacian_errors / self._beta) / phi.values
        rates[outside] = np.where(np.isfinite(highest) & (phi.values > 0), highest, np.inf)
        values[outside] = np.fmin(phi.values, np.inf)
        return rates, values

    def _worsen(self, score: Callable[[np.ndarray], np.ndarray], points: np.ndarray) -> np.ndarray:
        """Lower each point's score, by steps that are random, downhill, uphill or along an axis."""
        rng, rows = self._rng, np.arange(len(points))
        points, scores = points.copy(), np.fmin(score(points), np.inf)
        sizes = np.full(len(points), 0.1)
        for _ in range(_ROUNDS):
            moves = self._directions((len(points), _PROPOSALS, points.shape[1]))
            moves[:, :2] *= rng.integers(points.shape[1], size=(len(rows), 2, 1)) == np.arange(
                points.shape[1]
            )
            moves *= self._scale
            slopes = np.nan_to_num(self._landscape.gradients(points), posinf=0, neginf=0)
            moves[:, 2:4], moves[:, 4] = -slopes[:, None], slopes
            moves[:, 5] = points - points[rng.permutation(rows)]
            moves *= _lengths(self._scale) / np.fmax(_lengths(moves), 1e-300)[..., None]
            lengths = sizes[:, None] * 4 ** rng.uniform(-1, 1, moves.shape[:2])
            trials = np.clip(points[:, None] + lengths[..., None] * moves, self._lower, self._upper)
            found = np.fmin(score(trials.reshape(-1, points.shape[1])), np.inf).reshape(
                len(rows), -1
            )
            best = rows, found.argmin(axis=1)
            better = found[best] < scores
            points[better], scores[better] = trials[best][better], found[best][better]
            sizes = np.where(better, lengths[best], sizes / 4)
        return points

    def _directions(self, shape: tuple[int, ...]) -> np.ndarray:
        return self._rng.normal(size=shape) * self._free


def _lengths(vectors: np.ndarray) -> np.ndarray:
    return np.linalg.norm(vectors, axis=-1)


def _rounding(function: Landscape, numbers: np.ndarray) -> np.ndarray:
    return 32 * function.epsilon * np.abs(numbers)


def _gradient_errors(
    function: Landscape, points: np.ndarray, values: np.ndarray, gradients: np.ndarray
) -> np.ndarray:
    if function.differentiable:
        return _rounding(function, _lengths(gradients))
    steps = function.epsilon ** (1 / 3) * function.lengths(points)
    rounding = _rounding(function, values) * _lengths(np.where(steps > 0, 1 / steps, 0))
    return rounding + function.epsilon ** (1 / 3) * _lengths(gradients)


def _second_differences(
    phi: Landscape, points: np.ndarray, values: np.ndarray, steps: np.ndarray
) -> np.ndarray:
    """The Laplacian, which is NaN within a step of a bound."""
    total, domain = np.zeros(len(points)), phi.domain
    for move in np.eye(phi.dimension)[domain.lower < domain.upper]:
        pair = points + np.array([steps * move, -steps * move])
        inside = np.clip(pair, domain.lower, domain.upper)
        total += (phi.values(inside[0]) - 2 * values + phi.values(inside[1])) / (steps @ move) ** 2
        total[(inside != pair).any(axis=(0, 2))] = np.nan
    return total
