"""What a Python objective has answered lately, so that a resumed search need not ask again."""

import time
import zlib
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

#: A value, and the user's gradient or None.
type Answer = tuple[float, np.ndarray | None]
type _Entry = tuple[int, float, np.ndarray | None]


#: An entry takes about 15 microseconds. Answers that come quicker than this are not worth one.
LEAST_SECONDS = 1e-3
_WINDOW = 256
_MOST_NUMBERS = 2**22


class Journal:
    """The answers since a snapshot, or the first of them."""

    def __init__(self, on_entry: Callable[[], None]) -> None:
        self.entries: list[_Entry] = []
        self._window_began = 0.0
        self._closed: list[_Entry] | None = None
        self._ahead: deque[_Entry] = deque()  # From an earlier process, and not yet asked for.
        self._on_entry = on_entry

    @property
    def is_open(self) -> bool:
        """Until it has turned out to cost too much, and again when `entries` is replaced."""
        return self._closed is not self.entries

    def recall(self, x: np.ndarray) -> Answer | None:
        """The next answer on record, unless the search has taken another way."""
        if self._ahead and self._ahead[0][0] == _mark(x):
            self.entries.append(self._ahead.popleft())
            return self.entries[-1][1:]
        self._ahead.clear()
        return None

    def enter(self, x: np.ndarray, answer: Answer) -> None:
        if not self.is_open:
            return
        if len(self.entries) % _WINDOW == 0:
            began, self._window_began = self._window_began, time.perf_counter()
            if self.entries and self._window_began - began < _WINDOW * LEAST_SECONDS:
                self._closed = self.entries
        # The residuals of a large fit would soon fill the disk.
        if len(self.entries) * (0 if answer[1] is None else len(answer[1])) > _MOST_NUMBERS:
            self._closed = self.entries
        self.entries.append((_mark(x), *answer))

    def settle(self) -> None:
        """The ledger has taken in all the entries, so this is a moment to save both."""
        if not self._ahead:
            self._on_entry()

    def as_array(self) -> np.ndarray:
        """For each entry its mark, its value, the length of its gradient, and the gradient."""
        parts: list[Any] = [()]
        for mark, value, gradient in (*self.entries, *self._ahead):
            parts += (
                [(mark, value, 0)] if gradient is None else [(mark, value, len(gradient)), gradient]
            )
        return np.concatenate(parts)

    def replay(self, array: np.ndarray) -> None:
        """Answer from what `as_array` gave."""
        self._ahead, at = deque(), 0
        while at < len(array):
            mark, value, length = array[at : at + 3].tolist()
            at += 3 + int(length)
            self._ahead.append((int(mark), value, array[at - int(length) : at] if length else None))


def _mark(x: np.ndarray) -> int:
    return zlib.crc32(x.tobytes())
