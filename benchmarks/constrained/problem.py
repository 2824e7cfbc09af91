"""A problem with constraints, for NumPy or jax.numpy."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Problem:
    """`formulas(x, xp)` gives the objective, a list of g <= 0, and a list of h = 0."""

    formulas: Callable
    bounds: list
    optimum: float
    point: list  # Where the optimum is, to the digits that were published.

    def objective(self, xp=np):
        return lambda x: self.formulas(x, xp)[0]

    def constraints(self, xp=np):
        """One function for all the rows, and their least and greatest values."""
        _, below, level = self.formulas(np.array(self.point, float), np)

        def rows(x):
            _, below, level = self.formulas(x, xp)
            return xp.array([*below, *level])

        return rows, np.array([-np.inf] * len(below) + [0.0] * len(level)), 0.0

    def violation(self, x):
        _, below, level = self.formulas(np.asarray(x, float), np)
        return float(np.max([0, *below, *np.abs(level)]))

    @property
    def target(self):
        return self.optimum + 1e-4 * (abs(self.optimum) or 1)


def collector(problems):
    """A decorator that enters formulas in `problems`, under their name."""

    def problem(bounds, optimum, point):
        def enter(formulas):
            problems[formulas.__name__] = Problem(formulas, bounds, optimum, point)
            return formulas

        return enter

    return problem
