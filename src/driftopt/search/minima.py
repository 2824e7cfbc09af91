"""The lowest distinct minima that a search has found."""

from bisect import bisect
from dataclasses import dataclass, field, replace

import numpy as np

# The fewest minima that are kept, and the most positions for each.
_LEAST_KEPT = 20
_POSITIONS = 8
# Points nearer than this share of the width along every axis count as one position.
_SAME_POSITION = 1e-2
# A position's value is off by at most this share of the way to the next distinct one.
_NEAR_IN_VALUE = 1e-2
#: Descents that end nearer than this have found one minimum, whatever their values.
SAME_PLACE = 1e-4
#: The same for polished ones.
RESOLUTION = 1e-7


@dataclass(slots=True)
class Bottom:
    """Where a descent ended. The true minimum may be lower than `value` by `uncertainty`."""

    z: np.ndarray
    value: float
    uncertainty: float = 0.0
    softness: float = np.inf
    stiffness: float = 0.0
    polished: bool = False
    converged: bool = False  # Whether the polish came to rest.
    thorough: bool = True  # Of a run's outcome: whether the run looked as widely as later ones do.

    def matches(self, other: Bottom, tol: float = 0.0) -> bool:
        """Whether the two values cannot be told apart."""
        return -other.uncertainty - tol <= self.value - other.value <= self.uncertainty + tol

    def beats(self, other: Bottom, tol: float = 0.0) -> bool:
        return self.value < other.value - other.uncertainty - tol


@dataclass(slots=True, eq=False)
class Entry:
    bottom: Bottom
    found: int
    elsewhere: list[np.ndarray] = field(default_factory=list)


class Minima:
    """One entry for each distinct value, best first."""

    def __init__(self, width: np.ndarray, tol: float) -> None:
        self.entries: list[Entry] = []
        self.capacity = _LEAST_KEPT
        self.tol = tol
        self._width = width

    def add(self, bottom: Bottom, *, found: int = 1) -> None:
        """Enter a descent. It absorbs every entry that it cannot be told from."""
        entries, tol = self.entries, self.tol
        if len(entries) >= self.capacity and entries[-1].bottom.beats(bottom, tol):
            return
        same = [entry for entry in entries if entry.bottom.matches(bottom, tol)]
        same = same or self._beside(bottom)
        if not same:
            self._insert(Entry(bottom, max(found, 1)))
            return
        # A rough value may match several exact ones, which stay distinct.
        entry = min(same, key=lambda entry: abs(entry.bottom.value - bottom.value))
        entry.found += found
        self.refine(entry, bottom)

    def absorb(self, other: Minima) -> None:
        """Take in copies of another chain's minima."""
        for entry in other.entries:
            self.add(replace(entry.bottom), found=entry.found)
            for z in entry.elsewhere:
                self.add(replace(entry.bottom, z=z, polished=False), found=0)

    def refine(self, entry: Entry, bottom: Bottom) -> None:
        """Take in another descent to the entry's value."""
        old = entry.bottom
        if (bottom.polished, -bottom.value) >= (old.polished, -old.value) or bottom.beats(old):
            self.entries = [other for other in self.entries if other is not entry]
            entry.bottom, bottom = bottom, old
            entry.elsewhere = [z for z in entry.elsewhere if self.apart(z, entry.bottom.z)]
            for twin in [e for e in self.entries if e.bottom.matches(entry.bottom, self.tol)]:
                self.entries = [other for other in self.entries if other is not twin]
                entry.found += twin.found
                self._note(entry, twin.bottom)
            self._insert(entry)
        if bottom.matches(entry.bottom, self.tol):
            self._note(entry, bottom)

    def bar(self, keep: int) -> float:
        """The value that a minimum must beat to be among the `keep` lowest, if that is several."""
        if keep == 1:
            return -np.inf
        return self.entries[keep - 1].bottom.value if len(self.entries) >= keep else np.inf

    def each_found_twice(self, keep: int) -> bool:
        """While some of the `keep` lowest were found just once, others may have been missed."""
        return keep == 1 or all(entry.found > 1 for entry in self.entries[:keep])

    def _beside(self, bottom: Bottom) -> list[Entry]:
        """Finite differences and kinks can stop a descent beside a minimum, and it cannot tell."""
        places = np.array([entry.bottom.z for entry in self.entries]).reshape(-1, len(bottom.z))
        gaps = (np.abs(places - bottom.z) / self._width).max(axis=1).tolist()
        return [
            entry
            for entry, gap in zip(self.entries, gaps, strict=True)
            if gap < (RESOLUTION if bottom.polished and entry.bottom.polished else SAME_PLACE)
        ]

    def _insert(self, entry: Entry) -> None:
        at = bisect(self.entries, entry.bottom.value, key=lambda other: other.bottom.value)
        self.entries.insert(at, entry)
        del self.entries[self.capacity :]

    def _note(self, entry: Entry, bottom: Bottom) -> None:
        """Add a position, unless it matches only because its descent was so rough."""
        z, value = bottom.z, entry.bottom.value
        gaps = [abs(other.bottom.value - value) for other in self.entries if other is not entry]
        slack = max(entry.bottom.uncertainty + self.tol, _NEAR_IN_VALUE * min(gaps, default=0.0))
        known = [entry.bottom.z, *entry.elsewhere]
        if abs(bottom.value - value) > slack:
            return
        if len(known) < _POSITIONS and all(self.apart(z, other) for other in known):
            entry.elsewhere.append(z)

    def apart(self, a: np.ndarray, b: np.ndarray) -> bool:
        return bool((np.abs(a - b) > _SAME_POSITION * self._width).any())
