"""The ways to leave a minimum of a fit. They see what the model has left unexplained."""

import math
from functools import cached_property

import numpy as np

from driftopt.dynamics.langevin import reflect
from driftopt.objective.objective import Objective
from driftopt.search.hopping import constants
from driftopt.search.hopping.moves import Departure, Kick, Move, Outlook
from driftopt.search.quenches.probes import measure, residuals_at, slope
from driftopt.search.run import Chain

# A direction of the Jacobian, with unit columns, that is weaker than this is taken to be absent.
_FAINT = 1e-6
# A change of the residuals lies in the Jacobian's span if no more than this share is outside.
_SPANNED = 1e-3
# A coordinate within this many widths of a bound may have been stopped by it.
_WALL = 1e-3
_BATCH_NUMBERS = 2**21


class Tangent:
    """The residuals at a minimum, and the changes of them that a quench could make from there."""

    def __init__(self, residuals: np.ndarray, jacobian: np.ndarray) -> None:
        self.residuals, self.jacobian = residuals, jacobian  # Per width.
        self.norms = np.linalg.norm(jacobian, axis=0) + 1e-300

    @staticmethod
    def at(objective: Objective, z: np.ndarray) -> Chain[Tangent]:
        _, residuals, jacobian = yield from slope(objective, (yield from measure(z)))
        with np.errstate(over="ignore"):
            return Tangent(residuals, (jacobian * objective.space.width).clip(-1e140, 1e140))

    @cached_property
    def _whitening(self) -> np.ndarray:
        """The Jacobian times this has orthonormal columns."""
        unit = self.jacobian / self.norms
        strengths, axes = np.linalg.eigh(unit.T @ unit)
        return axes / np.sqrt(np.maximum(strengths, _FAINT**2))

    @cached_property
    def _span(self) -> np.ndarray:
        return self.jacobian / self.norms @ self._whitening

    @np.errstate(over="ignore")
    def errors(self) -> np.ndarray:
        """In proportion to the standard errors."""
        return np.linalg.norm(self._whitening, axis=1) / self.norms

    def changes(self, points: np.ndarray) -> Chain[np.ndarray]:
        """How the residuals differ at each point. It is NaN where they overflow."""
        rows = yield from residuals_at(points)
        return np.where(np.abs(rows) < 1e150, rows, np.nan) - self.residuals

    def novel(self, changes: np.ndarray) -> np.ndarray:
        """The part of each change that no quench could make."""
        return changes - changes @ self._span @ self._span.T

    def promises(self, points: np.ndarray) -> Chain[np.ndarray]:
        """What each point would gain at its best amplitude, which a quench will soon find."""
        rows, found = max(_BATCH_NUMBERS // len(self.residuals), 1), []
        for first in range(0, len(points), rows):
            found.append(self._promise((yield from self.changes(points[first : first + rows]))))
        return np.concatenate(found)

    def _promise(self, changes: np.ndarray) -> np.ndarray:
        novel = self.novel(changes)
        sizes = _lengths(novel) + constants.LEAST_NOVELTY * _lengths(changes) + 1e-300
        match = np.nan_to_num(-(novel @ self.residuals) / sizes)
        return match**2 * np.where(match > 0, 1, constants.WRONG_SIGN)


class Slide(Kick):
    """A Langevin step under the Gauss-Newton matrix, so that it runs along the valleys."""

    def depart(self, outlook: Outlook) -> Chain[Departure]:
        home, space = outlook.home, self.space
        jacobian = (yield from Tangent.at(self.objective, home.z)).jacobian
        curvatures, axes = np.linalg.eigh(jacobian.T @ jacobian)
        heat = constants.SLIDE_HEAT * self._length() * math.sqrt(home.value)
        spreads = heat / np.sqrt(
            np.maximum(curvatures, (heat / constants.LONGEST_SLIDE) ** 2 + 1e-300)
        )
        z = home.z + axes @ (spreads * self.rng.standard_normal(len(spreads))) * space.width
        return reflect(z, space.lower, space.upper, np), {}


class Screen(Move):
    """Of many random points, the one whose model best matches what is unexplained."""

    def depart(self, outlook: Outlook) -> Chain[Departure]:
        tangent = yield from Tangent.at(self.objective, outlook.home.z)
        points = np.array([self.space.draw(self.rng) for _ in range(_allowance(self.objective))])
        return points[(yield from tangent.promises(points)).argmax()], {}


class Relocate(Move):
    """Moves one coordinate, such as a peak's position, to where it best matches the unexplained.

    It tries the worst determined first: they belong to the parts of a model that do the least.
    """

    def __init__(self, objective: Objective, rng: np.random.Generator) -> None:
        super().__init__(objective, rng)
        self._spanned = np.zeros(self.space.dimension, bool)  # Amplitudes, phases and the like.
        self._tries: dict[str, np.ndarray] = {}  # Of each axis, by the minimum's rounded value.

    def depart(self, outlook: Outlook) -> Chain[Departure]:
        home, space = outlook.home, self.space
        tangent = yield from Tangent.at(self.objective, home.z)
        tries = self._tries_at(home.value)
        walled = np.minimum(home.z - space.lower, space.upper - home.z) < _WALL * space.width
        ranks = (-tangent.errors()).argsort().argsort()
        turns = constants.RETRY_DELAY * tries + np.log1p(ranks) - walled
        order = (turns - self.rng.gumbel(size=len(turns))).argsort()

        allowance, best, start = _allowance(self.objective), -1.0, home.z
        for axis in order[(walled | ~self._spanned)[order]]:
            tries[axis] += 1
            points = self._line(home.z, axis, 2)
            changes = yield from tangent.changes(points)
            size = np.nan_to_num(_lengths(changes)).max()
            self._spanned[axis] = _lengths(tangent.novel(changes)).max() < _SPANNED * size
            if self._spanned[axis]:
                straight = (points - home.z) / space.width @ tangent.jacobian.T
                if walled[axis] and _lengths(changes - straight).max() > 0.1 * size:
                    return (yield from self._scan(home.z, axis)), {}  # A phase, at its bound.
                continue
            # As many points as the residuals have room to change along the axis. Jumps hide that.
            least, most = constants.RELOCATIONS
            room = tangent.norms[axis] / size if size else 0.0
            count = most if 0 < room < _FAINT else int(np.clip(room, least, most))
            points = self._line(home.z, axis, count)
            promises = yield from tangent.promises(points)
            if promises.max() > best:
                best, start = promises.max(), points[promises.argmax()]
            allowance -= count + 2
            if allowance <= 0 or best > constants.GOOD_PROMISE * home.value:
                break
        if best < 0:
            self._spanned[:] = False
            start = yield from self._scan(home.z, order[0])
        return start, {}

    def _tries_at(self, value: float) -> np.ndarray:
        key = f"{value:.2e}"
        self._tries[key] = self._tries.pop(key, np.zeros(self.space.dimension))
        if len(self._tries) > constants.ELITE:
            del self._tries[next(iter(self._tries))]
        return self._tries[key]


#: In the order of their first turns.
MOVES: tuple[type[Move], ...] = (Relocate, Slide, Screen)


def _allowance(objective: Objective) -> int:
    """How many points a move may look at, to choose where a quench begins."""
    return constants.LOOKS + constants.LOOKS_PER_GRADIENT * objective.gradient_cost


def _lengths(rows: np.ndarray) -> np.ndarray:
    return np.sqrt(np.vecdot(rows, rows))
