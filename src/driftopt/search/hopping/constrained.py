"""The moves under constraints, where the value of a start says little of where it leads."""

from driftopt.search.hopping import constants
from driftopt.search.hopping.moves import Departure, Kick, Move, Outlook, Scan, Squeeze, Trend
from driftopt.search.run import Chain


class Redraw(Scan):
    """One coordinate, drawn anew. A scan would pick what breaks the constraints least."""

    def depart(self, outlook: Outlook) -> Chain[Departure]:
        yield from ()
        start = outlook.home.z.copy()
        self._axes = self._axes or self.rng.permutation(len(start)).tolist()
        axis = self._axes.pop()
        start[axis] = self.space.draw(self.rng)[axis]
        return start, {"softness": outlook.home.softness, "radius": 1 / constants.SCAN_POINTS}


class Restart(Move):
    """A new random point, and a first step that may cross the region."""

    def depart(self, outlook: Outlook) -> Chain[Departure]:
        yield from ()
        return self.space.draw(self.rng), {"radius": 1.0}


#: In the order of their first turns.
MOVES: tuple[type[Move], ...] = (Restart, Redraw, Kick, Trend, Scan, Squeeze)
