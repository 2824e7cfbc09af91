"""An evolutionary search for the worst point in each of some shells about a centre.

An assumption says that some ratio is bounded. It is refuted when the worst ratio keeps growing
from one shell to the next, so the search must do equally well in all of them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

#: How far out the search goes, in units of the region of interest.
REACH = 4.0**10
_SHELLS = 10
# The region of interest holds most of the detail, so it gets several populations.
_CORES = 4
_ROUNDS = 36
_ROUNDS_PER_SELECTION = 4


class Probes(NamedTuple):
    """Where to look. Each field has one row for each probe."""

    points: np.ndarray
    spans: np.ndarray  # A direction, or the way from the point to each of a pair.
    draws: np.ndarray  # Which batch, or which draw of the noise.

    def take(self, index: int | np.ndarray) -> Probes:
        return Probes(*(part[index] for part in self))


#: How bad each probe is, and a direction that is likely to make it worse.
type Score = Callable[[Probes], tuple[np.ndarray, np.ndarray]]


class Worst(NamedTuple):
    """The highest score in each shell, from the innermost outwards, and where it was."""

    scores: np.ndarray
    probes: Probes

    @property
    def overall(self) -> tuple[float, Probes]:
        index = int(self.scores.argmax())
        return float(self.scores[index]), self.probes.take(index)

    def grows(self, factor: float = 1.5) -> bool:
        """Whether the outermost shell is worse by `factor` than all that are not next to it."""
        return bool(self.scores[-1] > factor * self.scores[:-2].max(initial=0))


@dataclass(frozen=True)
class Shells:
    """A ball of `radius` about `centre`, and shells around that out to `reach` times as far."""

    centre: np.ndarray
    radius: float
    reach: float
    seeds: np.ndarray  # Points of interest, at which the search of the ball begins.
    width: int  # The size of each population.
    rng: np.random.Generator

    @property
    def radii(self) -> np.ndarray:
        return self.radius * np.geomspace(1, self.reach, _SHELLS + 1)

    def exponent(self, values: np.ndarray, last: int = 1) -> float:
        """The power of the radius as which `values` grow, over the `last` few shells."""
        widening = np.log(self.reach) * last / _SHELLS
        return float(np.log(values[-1] / values[-1 - last]) / widening)

    def search(
        self,
        score: Score,
        *,
        spans: bool = False,
        draws: int = 1,
        rounds: int = _ROUNDS,
        lead: Probes | None = None,
    ) -> Worst:
        """Maximize `score` in each shell.

        Args:
            score: What to maximize. NaN counts as the lowest score.
            spans: Whether it depends on the spans, and its directions are for those.
            draws: How many draws there are to choose from.
            rounds: How many moves each probe tries.
            lead: A probe in the outermost shell that is known to score well.
        """
        populations = _Populations(self, score, spans, draws)
        if lead is not None:
            populations.offer_to_all(lead, -1)
        for done in range(1, rounds + 1):
            populations.mutate()
            if done % _ROUNDS_PER_SELECTION == 0:
                populations.select()
        for shell in (-2, -1):  # Growth is judged by these, so neither may keep a lucky find.
            populations.offer_to_all(populations.worst().probes.take(shell), shell)
        return populations.worst()


class _Populations:
    """Probes in groups of `width`. A probe stays in its shell, and moves only to a higher score."""

    def __init__(self, shells: Shells, score: Score, spans: bool, draws: int) -> None:
        self._shells, self._score, self._spans, self._draws = shells, score, spans, draws
        self._rng = rng = shells.rng
        self._shell = np.repeat([0] * _CORES + [*range(1, _SHELLS + 1)], shells.width)
        self._outer, self._inner = shells.radii[self._shell], np.r_[0, shells.radii][self._shell]
        count, core = len(self._shell), _CORES * shells.width
        points = shells.centre + self._outer[:, None] * self._directions()
        points[:core] = shells.seeds[np.arange(core) % len(shells.seeds)]
        lengths = self._lengths() if spans else 0
        self._probes = Probes(points, lengths * self._directions(), rng.integers(draws, size=count))
        self._scores, self._hints = np.full(count, -np.inf), np.zeros_like(points)
        self._offer(self._probes)

    def mutate(self) -> None:
        points, spans, draws = self._probes
        rng, count = self._rng, len(points)
        axes = np.zeros_like(points)
        axes[np.arange(count), rng.integers(points.shape[1], size=count)] = 1
        ways = [self._directions(), axes, unit(points - self._shells.centre), unit(self._hints)]
        way = np.array(ways)[rng.integers(len(ways), size=count), np.arange(count)]
        moved = points + self._lengths() * rng.choice([-1, 1, 1], size=(count, 1)) * way
        if self._spans:
            # Following the hint is a step of the power iteration.
            move = rng.choice(["point", "hint", "length"], p=[0.4, 0.4, 0.2], size=(count, 1))
            stretched = spans * np.exp(rng.normal(size=(count, 1)) * rng.choice([0.3, 3]))
            turned = norm(spans)[:, None] * unit(self._hints)
            spans = np.where(move == "hint", turned, np.where(move == "length", stretched, spans))
            moved = np.where(move == "point", moved, points)
        redrawn = np.where(rng.random(count) < 0.3, rng.integers(self._draws, size=count), draws)
        self._offer(Probes(moved, spans, redrawn))

    def select(self) -> None:
        """A group's best probe replaces its worst, which then tries another group's best."""
        groups = self._scores.reshape(-1, self._shells.width)
        first = np.arange(0, groups.size, self._shells.width)
        best, worst = first + groups.argmax(axis=1), first + groups.argmin(axis=1)
        for part in (*self._probes, self._scores, self._hints):
            part[worst] = part[best]
        source = np.arange(groups.size)
        source[worst] = self._rng.permutation(best)
        self._offer(self._rescaled(self._probes.take(source), self._outer[source]))

    def offer_to_all(self, probe: Probes, shell: int) -> None:
        copies = Probes(*(np.repeat([part], len(self._shell), axis=0) for part in probe))
        self._offer(self._rescaled(copies, self._shells.radii[shell]))

    def worst(self) -> Worst:
        order = np.lexsort((-self._scores, self._shell))
        index = order[np.unique(self._shell[order], return_index=True)[1]]
        return Worst(self._scores[index], self._probes.take(index))

    def _offer(self, probes: Probes) -> None:
        centre = self._shells.centre
        offsets = probes.points - centre
        points = centre + unit(offsets) * norm(offsets).clip(self._inner, self._outer)[:, None]
        spans = unit(probes.spans) * np.minimum(norm(probes.spans), self._outer)[:, None]
        scores, hints = self._score(probes := Probes(points, spans, probes.draws))
        better = scores > self._scores
        old = *self._probes, self._scores, self._hints
        for part, new in zip(old, (*probes, scores, hints), strict=True):
            part[better] = new[better]

    def _rescaled(self, probes: Probes, outer: np.ndarray) -> Probes:
        """The probes, carried along their rays from shells of radius `outer` to their own."""
        factor, centre = (self._outer / outer)[:, None], self._shells.centre
        return Probes(
            centre + factor * (probes.points - centre), factor * probes.spans, probes.draws
        )

    def _directions(self) -> np.ndarray:
        return unit(self._rng.normal(size=(len(self._shell), len(self._shells.centre))))

    def _lengths(self) -> np.ndarray:
        """Of many orders of magnitude, up to the size of the shell or of the central ball."""
        count = len(self._shell)
        size = np.where(self._rng.random(count) < 0.75, self._outer, self._shells.radius)
        return (2 * size * 1e-4 ** (self._rng.random(count) ** 2))[:, None]


def norm(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.vecdot(vectors, vectors))


def unit(vectors: np.ndarray) -> np.ndarray:
    """Each row at length 1, unless it is 0."""
    return vectors / np.maximum(norm(vectors), np.finfo(float).tiny)[..., None]
