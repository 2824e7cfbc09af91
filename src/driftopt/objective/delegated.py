"""Plain calls that workers may make, and that a journal may answer or take down."""

import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from driftopt.objective.function import Function
from driftopt.objective.journal import Answer, Journal
from driftopt.objective.ledger import Halt, Ledger
from driftopt.objective.plain import Plain, Tally
from driftopt.objective.workers import Job, Workers


class Delegated(Plain):
    """It enters answers in the order of the points, so a search cannot tell who gave them."""

    def __init__(
        self, function: Function, ledger: Ledger, workers: Workers | None, journal: Journal | None
    ) -> None:
        super().__init__(function, ledger)
        self._job = Job(workers, functools.partial(_answer, function)) if workers else None
        self._shares = workers.size if workers else 1
        self._journal, self._here = journal, Plain(function, Tally())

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
            ledger.njev += function.jac is True or gradient is not None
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
        size = max(math.ceil(len(points) / self._shares), 1) if self.function.vectorized else 1
        tasks = [
            (points[i : i + size], bars and bars[i : i + size]) for i in range(0, len(points), size)
        ]
        batches = self._job.map(tasks) if self._job else (self._here.evaluate(*t) for t in tasks)
        answers = (answer for batch in batches for answer in zip(*batch, strict=True))
        for x, answer in zip(points, answers, strict=True):
            if journal:
                journal.enter(x, answer)
            yield answer


def _answer(function: Function, task: Any) -> tuple[list[float], list[Any]]:
    return Plain(function, Tally()).evaluate(*task)
