"""Reads `constraints`."""

from typing import Any, Protocol

import numpy as np

from driftopt.objective.space import Space


class Constraints(Protocol):
    def maxcv(self, x: np.ndarray) -> float: ...

    def rank(self, x: np.ndarray, value: float) -> float: ...


def read_constraints(
    constraints: Any, space: Space, *, jit: bool | None, caller_x64: bool
) -> Constraints | None:
    if constraints:
        raise NotImplementedError
    return None
