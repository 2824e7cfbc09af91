"""The constants of Assumptions 1 to 5."""

from dataclasses import dataclass
from typing import Any

from driftopt import checks
from driftopt.theory._ranges import within


@dataclass(frozen=True, kw_only=True)
class Constants:
    """What is assumed of F, of its gradient noise, and of a potential Phi.

    1. `|D^k Phi| <= A * (1 + Phi)**p` for k = 1, 2, 3, inside the target too.
    2. `|grad F(u) - grad F(v)| <= L * |u - v|**s`. A G-Lipschitz F has s = 0 and L = 2 G.
    3. For s > 0, `<w, grad F(w)> >= m * |w|**gamma - b`.
    4. The noise n in the gradient has `E|n|**2 <= sigma**2` and `E|n|**3 <= 2 * sigma**3`.
    5. For s > 0, each noisy gradient obeys 2 and 3, and its norm at the origin is at most G0.
    """

    L: float
    s: float
    m: float | None = None
    b: float | None = None
    gamma: float | None = None  #: From 2 s to 1 + s. It may be left out at s = 1, where it is 2.
    sigma: float = 0.0
    G0: float = 0.0
    A: float | None = None
    p: float | None = None
    estimated: bool = False  #: Whether any of them was measured, and not proved.

    def __post_init__(self) -> None:
        checks.positive("L", self.L)
        within("s", self.s, 0, 1)
        within("sigma", self.sigma, 0)
        within("G0", self.G0, 0)
        if self.s == 1 and self.gamma is None:
            object.__setattr__(self, "gamma", 2.0)
        if self.s > 0:
            if None in (self.m, self.b, self.gamma):
                raise ValueError(f"s is {self.s}, so Assumption 3 is needed; give m, b and gamma.")
            checks.positive("m", self.m)
            checks.positive("b", self.b)
            within(f"gamma, at s = {self.s},", self.gamma, 2 * self.s, 1 + self.s)
        if (self.A is None) != (self.p is None):
            raise ValueError("Give both A and p, or neither.")
        if self.A is not None:
            within("A", self.A, 1)
            within("p", self.p, 0, 1)


def read_constants(given: Any) -> Constants:
    """`Constants`, or what holds them, as the result of `check_assumptions` does."""
    constants = getattr(given, "constants", given)
    if not isinstance(constants, Constants):
        raise TypeError(
            f"constants is {given!r}; give theory.Constants, or what check_assumptions returns."
        )
    return constants
