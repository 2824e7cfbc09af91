"""The counting rule: one evaluation is the objective at one point, with or without its gradient."""

import numpy as np


class Finished(Exception):
    """The target is reached or the budget is spent."""


class Meter:
    """Stands between a peer and its objective, counts, and raises `Finished` to end the run."""

    def __init__(self, objective, target, budget):
        self.objective = objective
        self.target = target
        self.budget = budget
        self.evaluations = 0
        self.best = np.inf

    def value(self, x):
        value = self.objective.value(x)
        self._record(value, 1)
        return value

    def value_and_grad(self, x):
        value, gradient = self.objective.value_and_grad(x)
        self._record(value, 1)
        return value, gradient

    def values(self, points):
        """Evaluate a population, one point to a row, in a single call if the objective can."""
        if self.objective.batch is None:
            return np.array([self.value(x) for x in points])
        values = self.objective.batch(points)
        affordable = values[: self.budget - self.evaluations]
        self._record(float(np.fmin.reduce(affordable)), len(affordable))
        return values

    def _record(self, value, count):
        self.evaluations += count
        if value < self.best:
            self.best = value
        if self.best <= self.target or self.evaluations >= self.budget:
            raise Finished
