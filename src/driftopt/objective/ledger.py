"""The account of a run: what its evaluations cost, and the best that they found."""

import math
import time
from collections.abc import Callable, Generator
from contextlib import contextmanager

import numpy as np

UNLIMITED = 2**62
#: The counts that add up over islands and over resumes.
COUNTS = "nfev", "njev", "nonfinite"
#: A point that breaks a constraint has this times its violation as its value, so it ranks last.
INFEASIBLE = 1e200
_LEAST_RANK = 1e150


def rank_of_violation(violation: float) -> float:
    return INFEASIBLE * min(max(violation, 1e-49), 1e90)


def is_infeasible(rank: float) -> bool:
    return _LEAST_RANK < rank < math.inf


class Halt(Exception):
    """No more evaluations are due. The ledger tells why."""


class Ledger:
    """Every evaluation passes through here, so budgets hold and the best point is never lost."""

    def __init__(
        self, max_evals: int = UNLIMITED, max_time: float = math.inf, target: float = -math.inf
    ) -> None:
        self.max_evals = max_evals
        self.max_time = max_time
        self.target = target
        self.rank: Callable[[np.ndarray, float], float] | None = None  # Under constraints.
        self.held_back = 0  # Evaluations kept for checking the answer.
        self.nfev = self.njev = self.nonfinite = 0
        self.rows = 0  # Of data.
        self.x: np.ndarray | None = None
        self.value = math.inf
        self.history: list[tuple[int, float, float]] = []
        # Noisy values and minibatches only give a nominee, for someone else to judge.
        self.noisy = False
        self._nominee: tuple[float, np.ndarray | None] = (math.inf, None)
        self.unjudged: np.ndarray | None = None  # `x0`, until it has had a pass over the data.
        self.repeats = 1  # How many passes it takes to judge a point.
        self.data_is_sound = False  # Whether it is known that no NaN in the data spoils the loss.
        self.first: list[tuple[float, np.ndarray]] = []  # The first best point, once there is one.
        self.full_time = max_time
        self.found_at = (0, 0.0)
        self._overtime = False
        self._began = time.perf_counter()

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._began

    @seconds.setter
    def seconds(self, seconds: float) -> None:
        self._began = time.perf_counter() - seconds

    @property
    def remaining(self) -> int:
        return self.max_evals - self.held_back - self.nfev

    @property
    def nominee(self) -> tuple[float, np.ndarray | None]:
        return self._nominee

    @nominee.setter
    def nominee(self, nominee: tuple[float, np.ndarray | None]) -> None:
        value, x = nominee
        self._nominee = nominee if x is None else (self._ranked(x, value), x)

    @property
    def leader(self) -> tuple[float, np.ndarray | None]:
        """The best value and point, or while there are none, the nominee."""
        return self.nominee if self.x is None else (self.value, self.x)

    def hold_back(self, evaluations: int, seconds: float) -> None:
        """Keep this much of the budgets until `release`, but at most half of what is left."""
        self.reserve(
            min(evaluations, (self.remaining + 1) // 2),
            min(seconds, max(self.max_time - self.seconds, 0) / 2),
        )

    def reserve(self, evaluations: int, seconds: float) -> None:
        """Keep this much until `release`, in place of what was kept. Half of the time at most."""
        self.held_back = evaluations
        self.max_time = self.full_time - min(seconds, self.full_time / 2)

    def release(self) -> None:
        self.reserve(0, 0.0)

    def grant(self, wanted: int) -> int:
        """How many of `wanted` evaluations may go ahead. Raises `Halt` if none."""
        remaining = self.remaining
        late = self.max_time < math.inf and self.seconds >= self.max_time and self.nfev > 0
        if remaining <= 0 or ((late or self.value <= self.target) and not self._overtime):
            raise Halt
        return wanted if wanted < remaining else remaining

    def require(self, cost: int) -> None:
        """Raise `Halt` unless all of `cost` evaluations may go ahead."""
        if self.grant(cost) < cost:
            self.held_back += self.remaining  # It is max_evals that ends the run.
            raise Halt

    @contextmanager
    def overtime(self) -> Generator[None]:
        """Let evaluations go ahead, whatever the time and the best value."""
        self._overtime = True
        try:
            yield
        finally:
            self._overtime = False

    @contextmanager
    def aside(self) -> Generator[None]:
        """Overtime for evaluations that only describe the best point, and so leave it in place."""
        best = self.x, self.value, self.found_at, list(self.history), self.nominee
        try:
            with self.overtime():
                yield
        finally:
            self.x, self.value, self.found_at, self.history, self.nominee = best

    def record(self, x: np.ndarray, value: float) -> None:
        """Enter one evaluation."""
        self.nfev += 1
        if not value < math.inf:
            self.nonfinite += 1
        lowest = self.nominee[0] if self.noisy else self.value
        if self.rank and (value < lowest or lowest > _LEAST_RANK):
            value = self.rank(x, value)
            if is_infeasible(self.value) and value <= _LEAST_RANK:
                self.forget()
        if self.noisy:
            if value < self.nominee[0]:
                self.nominee = (value, x.copy())
        elif value < self.value:
            self.improve(x.copy(), value, self.nfev)
            self.chronicle()

    def record_many(self, points: np.ndarray, values: list[float]) -> None:
        """Enter one evaluation for each row."""
        for x, value in zip(points, values, strict=True):
            self.record(x, value)

    def forget(self) -> None:
        """Drop the best point, because its value turns out not to stand."""
        self.x, self.value, self.history, self.first = None, math.inf, [], []

    def distrust(self) -> None:
        """Treat values as noisy: the best so far, and all to come, only nominate."""
        self.noisy, self.nominee = True, (self.value, self.x)
        self.forget()

    def improve(self, x: np.ndarray, value: float, evaluation: int) -> None:
        """Make `x` the best point."""
        self.x, self.value, self.first = x, value, self.first or [(value, x)]
        self.found_at = (evaluation, self.seconds)

    def restate(self, x: np.ndarray, value: float) -> None:
        """Make `x` the best point at a value that has been checked, even if others seemed lower."""
        if self.x is None:
            self.found_at = (self.nfev, self.seconds)
        self.x, self.value = x, self._ranked(x, value)
        found = self.found_at[0]
        self.history = [entry for entry in self.history if entry[0] < found and entry[2] > value]

    @property
    def news(self) -> list[tuple[int, float, float]]:
        """The best point's entry in the history, if it is not there yet."""
        is_new = self.x is not None and (not self.history or self.value < self.history[-1][2])
        return [(*self.found_at, self.value)] if is_new else []

    def chronicle(self) -> None:
        self.history += self.news

    def _ranked(self, x: np.ndarray, value: float) -> float:
        """Whoever vouches for a value, a point that breaks a constraint must not pass."""
        return self.rank(x, value) if self.rank else value
