"""The objective as a grid sees it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from driftopt.analysis.landscape import Landscape

# Points keep this share of a length from each bound, where `w * log(w)` is NaN.
_INSET = 1e-13


class GridError(ValueError):
    """No grid within the limits resolves this landscape. A simulation may still give a bound."""


@dataclass(frozen=True)
class Energy:
    """`beta * (F - floor)` at `origin + z @ axes`. The axes are orthonormal, and none is fixed."""

    landscape: Landscape
    beta: float
    origin: np.ndarray
    axes: np.ndarray
    scale: np.ndarray  # How far to look along each axis, before anything is known.
    floor: float = 0.0

    def __call__(self, z: np.ndarray) -> np.ndarray:
        """The energy at each point along the last axis of `z`. It may be NaN or plus infinity."""
        x = self.to_x(z.reshape(-1, self.dimension))
        energy = self.beta * (self.landscape.values(x) - self.floor)
        if (energy == -np.inf).any():
            raise unnormalizable(
                f"The objective is -inf at {name(x[np.argmax(energy == -np.inf)])}"
            )
        return energy.reshape(z.shape[:-1])

    def walled(self, z: np.ndarray) -> np.ndarray:
        """The energy, with infinity in place of NaN."""
        return np.fmin(self(z), np.inf)

    def gradients(self, z: np.ndarray) -> np.ndarray:
        return self.beta * self.landscape.gradients(self.to_x(z)) @ self.axes.T

    @property
    def dimension(self) -> int:
        return len(self.axes)

    @property
    def rounding(self) -> float:
        """How much of the energy near the floor is lost to rounding."""
        return 4 * self.landscape.epsilon * self.beta * abs(self.floor)

    @cached_property
    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """Those of `z`. Axes are only turned where there are none."""
        along = np.abs(self.axes).argmax(axis=1)
        domain = self.landscape.domain
        return (domain.lower - self.origin)[along], (domain.upper - self.origin)[along]

    def to_x(self, z: np.ndarray) -> np.ndarray:
        lower, upper = self._inner_bounds
        return (self.origin + z @ self.axes).clip(lower, upper)

    def to_z(self, x: np.ndarray) -> np.ndarray:
        return (x - self.origin) @ self.axes.T

    def where(self, z: np.ndarray) -> str:
        return name(self.to_x(z))

    def centred_on(self, z: np.ndarray) -> Energy:
        origin = self.to_x(z)
        return replace(self, origin=origin, floor=float(self.landscape.values(origin[None])[0]))

    @cached_property
    def _inner_bounds(self) -> tuple[np.ndarray, np.ndarray]:
        lower, upper = self.landscape.domain.lower, self.landscape.domain.upper
        inset = _INSET * np.minimum(self.scale @ np.abs(self.axes), upper / 2 - lower / 2)
        return lower + inset, upper - inset


def name(x: np.ndarray) -> str:
    """A point, for a message."""
    return "[" + ", ".join(f"{coordinate:.6g}" for coordinate in x) + "]"


def unnormalizable(finding: str) -> ValueError:
    return ValueError(
        f"{finding}, so exp(-beta * F) cannot be normalized. Give bounds, or add a term that grows."
    )
