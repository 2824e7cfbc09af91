"""Reads `x0`, `bounds`, `starts` and `scale` as users write them, into flat checked arrays."""

import reprlib
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import jax
import numpy as np
from scipy.optimize import Bounds

from driftopt.objective.layout import Layout


@dataclass(frozen=True)
class Domain:
    """Where the user asked us to look, in the user's own units."""

    layout: Layout
    lower: np.ndarray
    upper: np.ndarray
    starts: np.ndarray  # One row for each given point, x0 first. There may be none.
    scale: np.ndarray | None

    def rounded(self) -> Domain:
        """With bounds that `layout.dtype` holds exactly, so that rounding a point stays inside."""
        dtype = self.layout.dtype
        with np.errstate(over="ignore"):
            lower, upper = self.lower.astype(dtype), self.upper.astype(dtype)
        raised = np.where(lower < self.lower, np.nextafter(lower, np.inf), lower)
        lowered = np.where(upper > self.upper, np.nextafter(upper, -np.inf), upper)
        low, high = (
            np.where(raised <= lowered, side, lower).astype(float) for side in (raised, lowered)
        )
        return replace(self, lower=low, upper=high, starts=self.starts.clip(low, high))


def read_domain(x0: Any, bounds: Any = None, starts: Any = None, scale: Any = None) -> Domain:
    """Check the four arguments against one another."""
    if x0 is None and starts is None and bounds is None:
        raise ValueError("There is nowhere to start: give x0, bounds, or both.")
    sides = _sides(bounds)
    if x0 is not None:
        layout = Layout(x0)
    elif starts is not None:
        layout = Layout(_first_of(starts), "starts")
    else:
        layout = Layout(_zeros_like(sides[0]), "bounds")

    if not isinstance(bounds, Bounds) and np.ndim(sides[0]) and np.size(sides[0]) != layout.size:
        raise ValueError(
            f"bounds has {np.size(sides[0])} pairs, but x0 has {layout.size} coordinates; "
            "give one (lower, upper) pair for each."
        )
    lower = layout.broadcast(sides[0], "The lower bound", missing=-np.inf)
    upper = layout.broadcast(sides[1], "The upper bound", missing=np.inf)
    if (i := _first(np.isnan(lower) | np.isnan(upper))) is not None:
        raise ValueError(f"bounds has NaN at coordinate {i}; use None for an open side.")
    if (i := _first((lower > upper) | (lower == np.inf) | (upper == -np.inf))) is not None:
        raise ValueError(
            f"bounds at coordinate {i} are ({lower[i]}, {upper[i]}), which hold no number; "
            "give (lower, upper) with lower <= upper."
        )

    rows = [np.empty((0, layout.size))]
    for name, given in (("x0", x0), ("starts", starts)):
        if given is not None:
            points = np.atleast_2d(layout.flatten(given, name, batch=name == "starts"))
            rows.append(_inside(name, points, lower, upper, layout))

    if scale is not None:
        scale = layout.broadcast(scale, "scale")
        if (i := _first(~((scale > 0) & (scale < np.inf)))) is not None:
            raise ValueError(f"scale is {scale[i]} at coordinate {i}; give finite numbers above 0.")
    return Domain(layout, lower, upper, np.concatenate(rows), scale)


def refuse_bounds_as_x0(x0: Any) -> None:
    """SciPy's global solvers take bounds second, where a matrix would be searched in silence."""
    pairs = type(x0) is list and x0 and all(map(_is_range, x0))
    if isinstance(x0, Bounds) or (pairs and (type(x0[0]) is tuple or x0[1:] == x0[:-1] != [])):
        raise ValueError(
            f"x0 is {reprlib.repr(x0)}, which looks like bounds; pass them as bounds=, "
            "or if it is a starting point, as a NumPy array."
        )


def _is_range(pair: Any) -> bool:
    if type(pair) not in (tuple, list) or len(pair) != 2:
        return False
    sides = all(side is None or isinstance(side, Real) for side in pair)
    return sides and (None in pair or pair[0] < pair[1])


def _sides(bounds: Any) -> tuple[Any, Any]:
    if bounds is None:
        return None, None
    if isinstance(bounds, Bounds):
        return bounds.lb, bounds.ub
    try:
        pairs = np.array(bounds if hasattr(bounds, "__len__") else list(bounds), dtype=object)
        pairs = np.where(np.equal(pairs, np.array(None)), [-np.inf, np.inf], pairs).astype(float)
        if np.shape(bounds)[-1:] in ((2,), ()):
            return pairs[..., 0], pairs[..., 1]
    except TypeError, ValueError:
        pass
    raise ValueError(
        f"bounds is {bounds!r}; give one (lower, upper) pair for each coordinate, "
        "or scipy.optimize.Bounds(lowers, uppers)."
    )


def _first_of(starts: Any) -> Any:
    is_array = isinstance(starts, list | np.ndarray | jax.Array) or type(starts) is tuple
    try:
        if is_array:
            return starts[0]
        return jax.tree.map(lambda leaf: leaf[0], starts, is_leaf=lambda n: type(n) is list)
    except IndexError, TypeError:
        raise ValueError(
            f"starts is {starts!r}; give one or more points, along a leading axis."
        ) from None


def _zeros_like(side: np.ndarray) -> Any:
    if side.dtype == object and side.size == 1 and side.item() is not None:
        return side.item()
    return np.zeros(np.shape(side) or 1)


def _inside(
    name: str, points: np.ndarray, lower: np.ndarray, upper: np.ndarray, layout: Layout
) -> np.ndarray:
    if (i := _first(~np.isfinite(points))) is not None:
        raise ValueError(
            f"{name} is {points.flat[i]} at coordinate {i % layout.size}; give finite numbers."
        )
    clipped = np.clip(points, lower, upper)
    # A float32 start on a bound may miss it by its own rounding.
    rounding = max(float(jax.dtypes.finfo(slot.dtype).eps) for slot in layout.slots)
    if (i := _first(np.abs(points - clipped) > rounding * np.abs(points))) is not None:
        j = i % layout.size
        raise ValueError(
            f"{name} is {points.flat[i]} at coordinate {j}, outside its bounds "
            f"({lower[j]}, {upper[j]}); move it inside, or widen the bounds."
        )
    return clipped


def _first(flags: np.ndarray) -> int | None:
    return int(np.argmax(flags)) if flags.any() else None
