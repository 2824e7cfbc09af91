"""Calls the objective as plain Python, and enters each call in the ledger."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from driftopt.objective.function import Function
from driftopt.objective.ledger import Halt, Ledger


class Tally(Ledger):
    """Only counts, for calls that seek no best point."""

    def record(self, x: np.ndarray, value: float) -> None:
        self.nfev += 1


def in_one_call(
    values: Callable[[np.ndarray], Any], asked: dict[int, np.ndarray]
) -> dict[int, Any]:
    """The values at several sets of points, evaluated together so that workers are kept busy."""
    if len(asked) == 1:
        return {key: np.asarray(values(points)) for key, points in asked.items()}
    ends = np.cumsum([len(points) for points in asked.values()])
    return dict(
        zip(
            asked,
            np.split(np.asarray(values(np.concatenate([*asked.values()]))), ends[:-1]),
            strict=True,
        )
    )


class Plain:
    """Values and the user's own gradients, for points in the rows of a matrix."""

    def __init__(self, function: Function, ledger: Ledger) -> None:
        self.function = function
        self.ledger = ledger
        self.returned: Any = None  # The last value, as it came.

    def values(self, points: np.ndarray) -> list[float]:
        """The value at each point."""
        return self.evaluate(points, None)[0]

    def evaluate(
        self, points: np.ndarray, thresholds: list[float] | None
    ) -> tuple[list[float], list[Any]]:
        """Values, each with `Function.slopes` if it is within its threshold, or else `terms`."""
        evaluate = self._evaluate_together if self.function.vectorized else self._evaluate_each
        with jax.enable_x64(self.function.x64):
            return evaluate(points, thresholds)

    def _evaluate_each(
        self, points: np.ndarray, thresholds: list[float] | None
    ) -> tuple[list[float], list[Any]]:
        function, ledger = self.function, self.ledger
        values, gradients = [], []
        for row in range(len(points)):
            x = points[row]
            ledger.grant(1)
            self.returned, gradient = function.split(self._call(function.fun, x))
            is_float = isinstance(self.returned, float) and type(function) is Function
            value = float(self.returned if is_float else function.values(self.returned, 1)[0])
            ledger.record(x, value)
            ledger.njev += function.jac is True
            values.append(value)
            if thresholds and function.jac and value <= thresholds[row]:
                gradients.append(self._slopes(x, gradient))
            else:
                gradients += function.terms(self.returned, 1) if thresholds else [None]
        return values, gradients

    def _evaluate_together(
        self, points: np.ndarray, thresholds: list[float] | None
    ) -> tuple[list[float], list[Any]]:
        function, ledger = self.function, self.ledger
        granted = points[: ledger.grant(len(points))]
        self.returned, gradient = function.split(self._call(function.fun, granted))
        values = function.values(self.returned, len(granted)).astype(float).tolist()
        ledger.record_many(granted, values)
        ledger.njev += len(granted) * (function.jac is True)
        if len(granted) < len(points):
            raise Halt
        answers = function.terms(self.returned, len(points))
        if thresholds and function.jac and (wanted := np.less_equal(values, thresholds)).any():
            slopes = self._slopes(points, gradient)
            for row in np.flatnonzero(wanted):
                answers[row] = slopes[row]
        return values, answers

    def _slopes(self, x: np.ndarray, gradient: Any) -> np.ndarray:
        function, count = self.function, len(x) if x.ndim == 2 else 1
        if callable(function.jac):
            self.ledger.njev += count
            gradient = self._call(function.jac, x)
        return function.slopes(self.returned, gradient, count)

    def _call(self, callable_: Callable[..., Any], x: np.ndarray) -> Any:
        function = self.function
        # It gets a copy, which it may keep or change.
        return callable_(function.argument(x.copy()), *function.args)
