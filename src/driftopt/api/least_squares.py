"""`least_squares`: `minimize`, for a function that returns residuals."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import Bounds

from driftopt import checks
from driftopt.api.minimize import KEYWORDS, minimize
from driftopt.objective.residuals import SumOfSquares
from driftopt.search.result import Result

# What to do about the keywords of SciPy's function of the same name.
_INSTEAD = {
    "max_nfev": "give max_evals",
    "x_scale": "give scale, or nothing",
    "verbose": "give progress",
    "kwargs": "give args, or bind them with functools.partial",
    "loss": "transform the residuals, or give the robust loss to minimize",
    **dict.fromkeys(["ftol", "xtol", "gtol"], "leave it out: the answer gets full precision"),
}


def least_squares(
    residuals: Callable[..., Any],
    x0: Any = None,
    *,
    bounds: Any = None,
    args: Any = (),
    jac: Callable[..., Any] | bool | str | None = None,
    **keywords: Any,
) -> Result:
    """Search for the global minimum of the sum of squares of `residuals(x, *args)`.

    >>> t = np.linspace(0, 10, 50)
    >>> y = 2 * np.sin(3 * t) + 0.1 * np.cos(40 * t)
    >>> fit = least_squares(lambda p: p[0] * np.sin(p[1] * t) - y, bounds=[(0, 5), (0, 9)], rng=0)
    >>> fit.x.round(1), fit.stderr.round(3)
    (array([2., 3.]), array([0.014, 0.001]))

    Args:
        residuals: Returns an array of any shape, real or complex. One written with `jax.numpy` is
            differentiated and compiled; any other is called as plain Python.
        x0: A first guess, as for `minimize`. It may be poor, or left out if there are bounds.
        bounds: As for `minimize`, or `(lowers, uppers)` as for SciPy's `least_squares`.
        args: Further arguments for `residuals` and `jac`, such as the data.
        jac: A function that gives the Jacobian, with a row for each residual, or True if
            `residuals` returns `(residuals, jacobian)`.
        **keywords: Any other keyword of `minimize`, but for `data` and `batch_size`. `method` may
            only be a `Hopping`.

    Returns:
        A `Result` whose `fun` is the sum of squares, with `residuals`, `covariance`, `stderr` and
        `undetermined`.
    """
    if unknown := [name for name in keywords if name not in KEYWORDS]:
        fix = _INSTEAD.get(unknown[0], f"its keywords are {', '.join(KEYWORDS)}")
        raise TypeError(f"least_squares has no keyword {unknown[0]!r}; {fix}.")
    function: Any = SumOfSquares(checks.function("residuals", residuals))
    return minimize(function, x0, bounds=_read_bounds(bounds, x0), args=args, jac=jac, **keywords)


def _read_bounds(bounds: Any, x0: Any) -> Any:
    """SciPy's `least_squares` takes all the lower bounds first, and its other solvers pairs."""
    if not isinstance(bounds, tuple | list | np.ndarray) or len(bounds) != 2:
        return bounds
    if any(isinstance(side, dict) for side in bounds):
        return Bounds(*bounds)
    try:
        lower, upper = np.broadcast_arrays(*(np.asarray(side, float) for side in bounds))
    except TypeError, ValueError:
        return bounds
    if not lower.ndim:
        return bounds
    sides = Bounds(
        np.where(np.isnan(lower), -np.inf, lower), np.where(np.isnan(upper), np.inf, upper)
    )
    if not np.shape(bounds[0]) == np.shape(bounds[1]) == (2,):
        return sides
    are_tuples = type(bounds[0]) is tuple
    if (type(bounds) is list and are_tuples) or not _can_be(lower, upper, x0):
        return bounds
    firsts, seconds = np.transpose([lower, upper])
    is_scipys = type(bounds) is tuple and not are_tuples
    if not is_scipys and _can_be(firsts, seconds, x0) and upper[0] != lower[1]:
        raise ValueError(
            f"bounds is {bounds!r}, which may be two (lower, upper) pairs, or (lowers, uppers); "
            "give a list of tuples for the first, or scipy.optimize.Bounds(lowers, uppers)."
        )
    return sides


def _can_be(lower: np.ndarray, upper: np.ndarray, x0: Any) -> bool:
    """Whether these bounds of two parameters hold `x0`, and leave something to fit."""
    is_vector = isinstance(x0, tuple | list | np.ndarray) and np.shape(x0) == (2,)
    is_outside = is_vector and ((lower > x0) | (upper < x0)).any()
    return not (is_outside or (lower > upper).any() or (lower == upper).all())
