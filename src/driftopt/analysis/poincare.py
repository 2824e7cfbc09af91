"""The result of `poincare_constant`."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np


@dataclass(frozen=True)
class PoincareConstant:
    """The least C with `Var f <= C * E |grad f|**2` under the Gibbs measure, or a bound on it."""

    log_value: float  #: The natural logarithm, which is finite where `value` overflows.
    relative_error: float
    #: A solved constant is within `error` of `value`. A lower bound has had its `error`, which is
    #: from sampling and from the step size, taken off already.
    kind: Literal["solved", "lower bound"]

    @property
    def value(self) -> float:
        with np.errstate(over="ignore"):
            return float(np.exp(self.log_value))

    @property
    def error(self) -> float:
        return self.value * self.relative_error

    def __str__(self) -> str:
        exponent, fraction = divmod(self.log_value / math.log(10), 1)
        digits = int(np.clip(-math.log10(self.relative_error), 2, 7)) + 1
        number = f"{self.value:.{digits}g}"
        if math.isinf(self.value):
            number = f"{10**fraction:.{digits}g}e+{exponent:.0f}"
        if self.kind == "lower bound":
            return f"at least {number}, by simulation"
        return f"{number}, solved on a grid to a relative {self.relative_error:.0e}"
