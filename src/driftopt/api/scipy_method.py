"""`scipy_method`: `minimize`, called as `scipy.optimize.minimize` calls a method."""

import difflib
import inspect
import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.optimize
from scipy.optimize import Bounds, OptimizeResult, OptimizeWarning

from driftopt import checks
from driftopt.api.callback import wants_result
from driftopt.api.lmfit import fit_within_lmfit
from driftopt.api.minimize import KEYWORDS, minimize
from driftopt.objective.domain import read_domain
from driftopt.search.result import Result, Status

_SYNONYMS = {"maxfev": "max_evals", "maxfun": "max_evals", "seed": "rng"}
# SciPy passes each of its own parameters to a method, such as `hess`, and may gain more.
_SCIPYS_OWN = inspect.signature(scipy.optimize.minimize).parameters


def scipy_method(
    fun: Callable[..., Any],
    x0: Any,
    *,
    jac: Callable[..., Any] | bool | None = None,
    bounds: Any = None,
    callback: Callable[..., Any] | None = None,
    maxiter: int | None = None,
    disp: bool = False,
    **options: Any,
) -> Result:
    """A global `method` for `scipy.optimize.minimize`.

    >>> wells = lambda x: np.sum((x**2 - 1) ** 2 + 0.3 * x)
    >>> result = scipy.optimize.minimize(wells, [1, 1], method=scipy_method, options={"rng": 0})
    >>> result.success, result.x.round(4)
    (True, array([-1.0356, -1.0356]))

    Args:
        fun: The objective.
        x0: A starting point. One outside the bounds is moved onto them.
        jac: As for `minimize`.
        bounds: As for `minimize`. A single pair stands for every coordinate.
        callback: As for `minimize`.
        maxiter: A limit on iterations, which for the default method are hops.
        disp: Whether to print the result.
        **options: Any other keyword of `minimize`. `maxfev` and `maxfun` mean `max_evals`, and
            `seed` means `rng`. What looks like a misspelling raises, and any other option warns.

    Returns:
        A `Result`, with the points and values of its `minima` also as `xl` and `funl`.
    """
    keywords = _read_options(options)
    # With jac=True SciPy puts a cache around the function, which would hide noise, prevent
    # tracing, and mix up the gradients of threads.
    if type(fun).__name__ == "MemoizeJac":
        fun, jac = vars(fun)["fun"], True
    x0, keywords["bounds"] = _inside(np.asarray(x0), bounds)
    keywords |= fit_within_lmfit(fun, keywords)
    limit = math.inf if maxiter in (None, math.inf) else checks.count("maxiter", maxiter)
    if limit < math.inf:
        callback = _stopping_at(limit, callback)

    result = minimize(fun, x0, jac=jac, callback=callback, **keywords)
    if result.status == Status.CALLBACK and result.nit >= limit:
        result.update(status=Status.MAX_EVALS, message="Stopped at maxiter.")
    elif result.status == Status.CALLBACK:
        result.message = "`callback` raised `StopIteration`, or returned True."
    result.xl = np.reshape([minimum.x for minimum in result.minima], (-1, *np.shape(result.x)))
    result.funl = np.array([minimum.fun for minimum in result.minima])
    # lmfit copies every key over its own attributes, so this one becomes an attribute only.
    object.__setattr__(result, "method", result.pop("method"))
    if disp:
        print(result)
    return result


def _read_options(options: dict[str, Any]) -> dict[str, Any]:
    """The keywords for `minimize` among SciPy's arguments and the user's options."""
    keywords, spellings = {}, {}
    for name, value in options.items():
        keyword = _SYNONYMS.get(name, name)
        if value is None and (keyword in KEYWORDS or name in _SCIPYS_OWN):
            continue
        if keyword in keywords:
            raise TypeError(f"The options {spellings[keyword]} and {name} are the same; give one.")
        if keyword in KEYWORDS:
            keywords[keyword], spellings[keyword] = value, name
        elif name not in _SCIPYS_OWN:
            _object_to(name)
    return keywords


def _object_to(option: str) -> None:
    # Without `tol`, because `ftol` and its like are other solvers' options, and no slips.
    known = {*KEYWORDS, *_SYNONYMS, "maxiter", "disp"} - {"tol"}
    if close := difflib.get_close_matches(option, known, n=1, cutoff=0.8):
        raise TypeError(f"scipy_method has no option {option!r}; did you mean {close[0]!r}?")
    warnings.warn(
        f"Unknown solver options: {option}. scipy_method takes the keywords of driftopt.minimize.",
        OptimizeWarning,
        stacklevel=5,
    )


def _inside(x0: np.ndarray, bounds: Any) -> tuple[np.ndarray, Any]:
    """SciPy's methods move `x0` into the bounds, and `basinhopping` relies on that."""
    if bounds is None:
        return x0, None
    box = read_domain(None, bounds)
    if box.layout.size not in (1, x0.size):
        return x0, bounds  # For `minimize` to refuse.
    inside = x0.clip(box.lower, box.upper).astype(np.result_type(x0, 0.0))
    return inside, Bounds(box.lower, box.upper)


def _stopping_at(limit: float, callback: Callable[..., Any] | None) -> Callable[..., Any]:
    takes_result = callback is not None and wants_result(checks.function("callback", callback))

    def observe(intermediate_result: OptimizeResult) -> Any:
        if callback is None:
            answer = False
        elif takes_result:
            answer = callback(intermediate_result=intermediate_result)
        else:
            answer = callback(intermediate_result.x)
        return True if intermediate_result.nit >= limit else answer

    return observe
