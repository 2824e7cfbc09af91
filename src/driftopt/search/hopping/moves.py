"""The ways to leave a minimum. Each gives the start of a leg, and the settings for it."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from driftopt.dynamics.noise import new_key
from driftopt.search.hopping import constants
from driftopt.search.hopping.trend import trend_step
from driftopt.search.minima import Bottom
from driftopt.search.run import Chain

if TYPE_CHECKING:
    from driftopt.search.hopping.walk import Walk

Departure = Chain[tuple[np.ndarray, dict[str, Any]]]


class Move:
    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng

    def ready(self, walk: "Walk") -> bool:
        return True

    def depart(self, walk: "Walk", home: Bottom) -> Departure:
        raise NotImplementedError

    def learn(self, *, returned: bool, improved: bool) -> None:
        """Take note of whether the hop fell back into a known minimum."""


class Thermal(Move):
    """A move that heats up when it falls back, and cools down when it escapes."""

    def __init__(self, rng: np.random.Generator, heat: float) -> None:
        super().__init__(rng)
        self.heat = heat  # How far it carries each coordinate, in widths.
        self._gain = constants.FIRST_GAIN
        self._returned: bool | None = None

    def learn(self, *, returned: bool, improved: bool) -> None:
        if self._returned not in (None, returned):
            self._gain = max(constants.LEAST_GAIN, constants.GAIN_DECAY * self._gain)
        self._returned = returned
        self.heat = min(
            1.0, max(1e-6, self.heat * math.exp(self._gain * (returned - constants.RETURNS)))
        )

    def _length(self) -> float:
        return self.heat * math.exp(constants.JITTER * self.rng.standard_normal())


class Kick(Thermal):
    """One Langevin step. At a minimum the gradient is zero, so it is pure noise and costs nothing."""

    def __init__(self, rng: np.random.Generator) -> None:
        super().__init__(rng, constants.KICK_HEAT)

    def depart(self, walk: "Walk", home: Bottom) -> Departure:
        yield from ()
        length = self._length()
        noise = self.rng.standard_normal(len(home.z))
        return _near(home, home.z + length * walk.space.width * noise, length)


class Burst(Thermal):
    """Underdamped Langevin steps. The drift holds stiff directions, so the soft ones move most."""

    def __init__(self, rng: np.random.Generator) -> None:
        super().__init__(rng, constants.BURST_HEAT)

    def depart(self, walk: "Walk", home: Bottom) -> Departure:
        yield from ()
        length, steps = self._length(), constants.BURST_STEPS
        step_size = constants.BURST_STEP / (home.stiffness or 1.0)
        # With this much noise in each step, a free coordinate diffuses about twice `length`.
        spread = 2 * length * (1 - constants.MOMENTUM) / math.sqrt(steps)
        key_high, key_low = new_key(self.rng).tolist()
        start, settings = _near(home, home.z, length)
        return start, settings | {
            "steps": steps,
            "step_size": step_size,
            "beta": 2 * step_size / spread**2,
            "momentum": constants.MOMENTUM,
            "max_drift": constants.MAX_DRIFT * spread,
            "key_high": key_high,
            "key_low": key_low,
        }


class Scan(Move):
    """The best of some values of one coordinate, spread over its whole range."""

    def __init__(self, rng: np.random.Generator) -> None:
        super().__init__(rng)
        self._axes: list[int] = []

    def depart(self, walk: "Walk", home: Bottom) -> Departure:
        self._axes = self._axes or self.rng.permutation(len(home.z)).tolist()
        axis, count = self._axes.pop(), constants.SCAN_POINTS
        line = walk.space.draw(self.rng, (np.arange(count) + self.rng.random()) / count, axis)
        # The nearest would only lead back.
        line = line[np.abs(line - home.z[axis]).argsort()[1:]]
        points = np.empty((len(line), len(home.z)))
        points[:], points[:, axis] = home.z, line
        values = yield points
        return _near(home, points[values.argmin()], 1 / count)


class Block(Move):
    def ready(self, walk):
        return walk.space.dimension >= 4

    def depart(self, walk, home):
        d = len(home.z)
        size = self.rng.choice([s for s in (2, 3, 4) if d % s == 0] or [2])
        i = size * self.rng.integers(d // size)
        n = constants.SCAN_POINTS
        points = np.tile(home.z, (n, 1))
        points[:, i : i + size] = home.z[
            self.rng.integers(d // size, size=n)[:, None] * size + np.arange(size)
        ] + constants.BLOCK * walk.space.width[i : i + size] * self.rng.standard_normal((n, size))
        points = walk.space.clip(points)
        values = yield points
        return _near(home, points[values.argmin()], 1 / n)


class Fresh(Move):
    """A new random point."""

    def depart(self, walk: "Walk", home: Bottom) -> Departure:
        yield from ()
        return walk.space.draw(self.rng), {}


class Trend(Move):
    """A jump to the bottom of a bowl that is fitted through the minima found so far."""

    def __init__(self, rng: np.random.Generator) -> None:
        super().__init__(rng)
        self._newest: Bottom | None = None
        self._reach = constants.TREND_REACH

    def ready(self, walk: "Walk") -> bool:
        enough = len(walk.trail) >= min(walk.space.dimension + 3, constants.TREND_POINTS)
        return enough and self._newest is not walk.trail[-1] and self._newest is not walk.trail[-2]

    def depart(self, walk: "Walk", home: Bottom) -> Departure:
        yield from ()
        self._newest = walk.trail[-1]
        offsets = (np.array([bottom.z for bottom in walk.trail]) - home.z) / walk.space.width
        rises = np.array([bottom.value - home.value for bottom in walk.trail])
        step = trend_step(offsets, rises, self._reach)
        return _near(home, home.z + step * walk.space.width, np.abs(step).max() / 3 + 1e-6)

    def learn(self, *, returned: bool, improved: bool) -> None:
        factor = 2.0 if improved or returned else 0.5
        self._reach = min(max(factor * self._reach, constants.TREND_LEAST), constants.TREND_REACH)
        if improved:
            self._newest = None


class Difference(Move):
    """The step from one minimum to a lower one, taken from here."""

    def ready(self, walk: "Walk") -> bool:
        return len(walk.elite) >= 3

    def depart(self, walk: "Walk", home: Bottom) -> Departure:
        yield from ()
        lower, higher = sorted(self.rng.permutation(len(walk.elite))[:2])
        step = walk.elite[lower].bottom.z - walk.elite[higher].bottom.z
        return _near(home, home.z + step, np.abs(step / walk.space.width).max() / 3 + 1e-6)


MOVES = {
    kind.__name__.lower(): kind for kind in (Kick, Burst, Scan, Fresh, Trend, Difference, Block)
}


def _near(home: Bottom, start: np.ndarray, radius: float) -> tuple[np.ndarray, dict[str, Any]]:
    return start, {"softness": home.softness, "radius": radius}
