"""Plain calls that workers may make, and that a journal may answer or take down."""

import functools
import itertools
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from driftopt.objective.function import Function
from driftopt.objective.journal import Answer, Journal
from driftopt.objective.ledger import Halt, Ledger
from driftopt.objective.plain import Plain, Tally
from driftopt.objective.workers import Job, Workers

# Sending a task costs about a millisecond, so it should last at least this long.
_TASK_SECONDS = 0.04
_PACE_MEMORY = 8


class Delegated(Plain):
    """It enters answers in the order of the points, so a search cannot tell who gave them."""

    def __init__(
        self, function: Function, ledger: Ledger, workers: Workers | None, journal: Journal | None
    ) -> None:
        super().__init__(function, ledger)
        self._answer = functools.partial(_answer, function)
        self._job = Job(workers, self._answer) if workers else None
        self._shares = workers.size if workers else 1
        self._journal = journal
        self._pace = 2 * _TASK_SECONDS  # Seconds for an evaluation, of late.

    def close(self) -> None:
        if self._job:
            self._job.close()

    def evaluate(
        self, points: np.ndarray, thresholds: list[float] | None
    ) -> tuple[list[float], list[Any]]:
        if not (self._job or (self._journal and self._journal.is_open)):
            return super().evaluate(points, thresholds)
        ledger, function = self.ledger, self.function
        granted = points[: ledger.grant(len(points))]
        answers = self._answers(granted, thresholds)
        values, gradients = [], []
        for x in granted:
            if not function.vectorized:
                ledger.grant(1)
            value, gradient = next(answers)
            ledger.record(x, value)
            has_gradient = gradient is not None and len(gradient) > function.length
            ledger.njev += function.jac is True or has_gradient
            values.append(value)
            gradients.append(gradient)
            if self._journal and (not function.vectorized or len(values) == len(granted)):
                self._journal.settle()
        if len(granted) < len(points):
            raise Halt
        return values, gradients

    def _answers(self, points: np.ndarray, thresholds: list[float] | None) -> Iterator[Answer]:
        journal, done = self._journal, 0
        while journal and done < len(points) and (answer := journal.recall(points[done])):
            done += 1
            yield answer
        points, bars = points[done:], thresholds and thresholds[done:]
        count = self._task_count(len(points))
        spans = itertools.pairwise(len(points) * task // max(count, 1) for task in range(count + 1))
        tasks = [(points[first:last], bars and bars[first:last]) for first, last in spans]
        replies = self._job.map(tasks) if self._job else map(self._answer, tasks)
        for (asked, _), (values, gradients, seconds) in zip(tasks, replies, strict=True):
            self._pace += (seconds / len(asked) - self._pace) / _PACE_MEMORY
            for x, answer in zip(asked, zip(values, gradients, strict=True), strict=True):
                if journal:
                    journal.enter(x, answer)
                yield answer

    def _task_count(self, points: int) -> int:
        """One for each point, unless they are so quick that sending each would cost too much."""
        if self.function.vectorized:
            return min(points, self._shares)
        each = max(int(points / self._shares * self._pace / _TASK_SECONDS), 1)
        return min(points, each * self._shares) if self._job else points


def _answer(function: Function, task: Any) -> tuple[list[float], list[Any], float]:
    began = time.perf_counter()
    return *Plain(function, Tally()).evaluate(*task), time.perf_counter() - began
