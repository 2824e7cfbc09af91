"""The ways to leave a minimum. Each says where the quench that follows it should begin."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from driftopt.objective.objective import Objective
from driftopt.search.descent import descend, quench_leg
from driftopt.search.hopping import constants
from driftopt.search.hopping.trend import trend_step
from driftopt.search.minima import SAME_PLACE, Bottom
from driftopt.search.run import Chain

#: Where a leg starts, and its settings.
type Departure = tuple[np.ndarray, dict[str, Any]]


class Outlook(NamedTuple):
    """What a walk knows, as far as a move may use it."""

    home: Bottom  # The minimum to leave.
    trail: Sequence[Bottom]  # The latest distinct minima.
    tolerance: float  # How near to its minimum a quench must come.


class Move:
    def __init__(self, objective: Objective, rng: np.random.Generator) -> None:
        self.objective, self.space, self.rng = objective, objective.space, rng

    def ready(self, outlook: Outlook) -> bool:
        return True

    def depart(self, outlook: Outlook) -> Chain[Departure]:
        raise NotImplementedError

    def learn(self, *, returned: bool, improved: bool) -> None:
        """Take note of whether the hop fell back into a known minimum, or found a lower one."""

    def _line(self, z: np.ndarray, axis: int, count: int) -> np.ndarray:
        """Copies of `z`, with one coordinate spread evenly over its whole range."""
        points = np.tile(z, (count, 1))
        quantiles = (np.arange(count) + self.rng.random()) / count
        points[:, axis] = self.space.draw(self.rng, quantiles, axis)
        return points

    def _scan(self, z: np.ndarray, axis: int) -> Chain[np.ndarray]:
        """The best point of a line, but for the nearest, which would only lead back."""
        points = self._line(z, axis, constants.SCAN_POINTS)
        points = points[np.abs(points[:, axis] - z[axis]).argsort()[1:]]
        values = yield points
        return points[values.argmin()]


class Kick(Move):
    """One Langevin step. At a minimum the gradient is zero, so it is pure noise, and free.

    It heats up when it falls back, and cools down when it escapes.
    """

    def __init__(self, objective: Objective, rng: np.random.Generator) -> None:
        super().__init__(objective, rng)
        self._heat, self._gain = constants.FIRST_HEAT, 1.0
        self._returned: bool | None = None

    def depart(self, outlook: Outlook) -> Chain[Departure]:
        yield from ()
        home, length = outlook.home, self._length()
        noise = self.rng.standard_normal(len(home.z))
        return _near(home, home.z + length * self.space.width * noise, length)

    def learn(self, *, returned: bool, improved: bool) -> None:
        if self._returned not in (None, returned):
            self._gain = max(constants.LEAST_GAIN, constants.GAIN_DECAY * self._gain)
        self._returned = returned
        heat = self._heat * math.exp(self._gain * (returned - constants.RETURNS))
        self._heat = min(max(heat, SAME_PLACE / 100), 1.0)

    def _length(self) -> float:
        return self.rng.lognormal(math.log(self._heat), constants.JITTER)


class Squeeze(Kick):
    """A kick and a quench under a spring to the middle of the region, which then lets go.

    The spring is the confining term of Langevin theory. It deforms the landscape, so that minima
    merge, and the compact or small-norm ones that survive it are often the lowest.
    """

    def depart(self, outlook: Outlook) -> Chain[Departure]:
        start, settings = yield from super().depart(outlook)
        share = self.rng.lognormal(math.log(constants.SPRING), constants.SPRING_JITTER)
        leg = quench_leg(
            self.objective,
            self.space.clip(start),
            spring=share * outlook.home.stiffness,
            tolerance=constants.SQUEEZE_SLACK * outlook.tolerance,
            steps=constants.SQUEEZE_STEPS,
            **settings,
        )
        rest = yield from descend(self.objective, leg)
        return _near(outlook.home, rest.z, constants.RELEASE)


class Scan(Move):
    """The best of some values of one coordinate, spread over its whole range."""

    def __init__(self, objective: Objective, rng: np.random.Generator) -> None:
        super().__init__(objective, rng)
        self._axes: list[int] = []

    def depart(self, outlook: Outlook) -> Chain[Departure]:
        home = outlook.home
        self._axes = self._axes or self.rng.permutation(len(home.z)).tolist()
        start = yield from self._scan(home.z, self._axes.pop())
        return _near(home, start, 1 / constants.SCAN_POINTS)


class Fresh(Move):
    """The best of some new random points."""

    def depart(self, outlook: Outlook) -> Chain[Departure]:
        points = np.array([self.space.draw(self.rng) for _ in range(constants.SCAN_POINTS)])
        values = yield points
        return points[values.argmin()], {}


class Trend(Move):
    """A jump to the bottom of a bowl that is fitted through the minima found so far."""

    def __init__(self, objective: Objective, rng: np.random.Generator) -> None:
        super().__init__(objective, rng)
        self._newest: Bottom | None = None
        self._reach = constants.TREND_REACH[1]

    def ready(self, outlook: Outlook) -> bool:
        """Whether there are enough minima, and news since the last fit."""
        trail = outlook.trail
        enough = len(trail) >= min(self.space.dimension + 3, constants.TREND_LEAST)
        return enough and self._newest is not trail[-1] and self._newest is not trail[-2]

    def depart(self, outlook: Outlook) -> Chain[Departure]:
        yield from ()
        home, trail, width = outlook.home, outlook.trail, self.space.width
        self._newest = trail[-1]
        offsets = (np.array([bottom.z for bottom in trail]) - home.z) / width
        rises = np.array([bottom.value - home.value for bottom in trail])
        step = trend_step(offsets, rises, self._reach)
        return _near(home, home.z + step * width, np.abs(step).max() / 3 + SAME_PLACE)

    def learn(self, *, returned: bool, improved: bool) -> None:
        least, most = constants.TREND_REACH
        self._reach = min(max((2 if improved or returned else 0.5) * self._reach, least), most)
        if improved:
            self._newest = None


#: In the order of their first turns.
MOVES: tuple[type[Move], ...] = (Kick, Trend, Scan, Squeeze, Fresh)


def _near(home: Bottom, start: np.ndarray, radius: float) -> Departure:
    """Near `home`, its curvature is a good first guess."""
    return start, {"softness": home.softness, "radius": radius}
