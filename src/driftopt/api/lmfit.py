"""Fits with lmfit's `Parameters`. lmfit is not a dependency: whoever has those has it too."""

import copy
import math
import threading
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy.optimize import Bounds
lazy import lmfit

from driftopt import checks
from driftopt.api.least_squares import least_squares

_INSTEAD = {
    **dict.fromkeys(["x0", "bounds"], "params holds the first guess and the bounds"),
    **dict.fromkeys(["jit", "vectorized"], "Parameters hold one plain number each"),
}


def lmfit_minimize(
    residual: Callable[..., Any],
    params: Any,  # Naming lmfit's types would make this signature need it.
    *,
    args: Sequence[Any] | None = None,
    kws: Mapping[str, Any] | None = None,
    jac: Callable[..., Any] | bool | None = None,
    **keywords: Any,
) -> Any:
    """`lmfit.minimize`, by a global search in the parameters' own coordinates and bounds.

    >>> t = np.linspace(0, 10, 50)
    >>> params = lmfit.create_params(rate={"value": 1, "min": 0, "max": 9})
    >>> fit = lmfit_minimize(lambda p: np.sin(p["rate"] * t) - np.sin(7 * t), params, rng=0)
    >>> fit.success, round(fit.params["rate"].value, 6)
    (True, 7.0)

    Args:
        residual: `residual(params, *args, **kws)` returns the array whose squares are summed.
        params: `Parameters`, with any `min`, `max`, `vary` and `expr`. They are left as they were.
        args: Further arguments for `residual` and `jac`.
        kws: Further keywords for them.
        jac: A function like `residual` that gives the Jacobian, with a column for each parameter
            that varies, or True if `residual` returns `(residuals, jacobian)`.
        **keywords: Other keywords of `least_squares`, such as `rng`, `max_time` and `workers`.
            In these a point is a dict of the parameters that vary.

    Returns:
        lmfit's `MinimizerResult`, whose `params` have the fitted values and `stderr`. Its `search`
        is the `Result` of `least_squares`.
    """
    if not isinstance(params, lmfit.Parameters):
        raise TypeError(f"params is {params!r}; give lmfit.Parameters.")
    if refused := keywords.keys() & _INSTEAD:
        raise TypeError(f"lmfit_minimize takes no {min(refused)}: {_INSTEAD[min(refused)]}.")
    fit: Any = lmfit.Minimizer(checks.function("residual", residual), params).prepare_fit()
    varied = [fit.params[name] for name in fit.var_names]
    if not varied:
        raise ValueError("No parameter varies; give at least one vary=True and no expr.")
    if unset := [each.name for each in varied if not math.isfinite(each.value)]:
        raise ValueError(f"The parameter {unset[0]!r} has no finite value; give a first guess.")

    def column(attribute: str) -> OrderedDict[str, float]:  # JAX would sort a plain dict.
        return OrderedDict((each.name, float(getattr(each, attribute))) for each in varied)

    for keyword in "scale", "starts":
        if isinstance(given := keywords.get(keyword), Mapping):
            if given.keys() != set(fit.var_names):
                raise ValueError(f"{keyword} names {[*given]}; give it for {fit.var_names}.")
            keywords[keyword] = OrderedDict((name, given[name]) for name in fit.var_names)

    search = least_squares(
        _by_values(residual, fit.params, kws),
        column("value"),
        bounds=Bounds(column("min"), column("max")),
        args=() if args is None else tuple(args),
        jac=_by_values(jac, fit.params, kws) if callable(jac) else jac,
        jit=False,
        **keywords,
    )
    _assign(fit.params, search.x)
    vars(fit).update({name: search[name] for name in ("success", "status", "message", "nfev")})
    vars(fit).update(method="driftopt", residual=search.residuals, search=search)
    fit._calculate_statistics()
    _add_errors(fit, np.array(search.covariance))
    return fit


def _by_values(
    function: Callable[..., Any], params: lmfit.Parameters, kws: Mapping[str, Any] | None
) -> Callable[..., Any]:
    """`function`, taking the values that vary in place of `Parameters`."""
    copies: dict[int, lmfit.Parameters] = {}  # They change in place, so each thread has its own.

    def call(values: Mapping[str, Any], *args: Any) -> Any:
        if (thread := threading.get_ident()) not in copies:
            copies[thread] = copy.deepcopy(params)
        return function(_assign(copies[thread], values), *args, **(kws or {}))

    return call


def _assign(params: lmfit.Parameters, values: Mapping[str, Any]) -> lmfit.Parameters:
    for name, value in values.items():
        params[name].value = float(value)
    params.update_constraints()
    return params


def _add_errors(fit: Any, covariance: np.ndarray) -> None:
    """Fill in `stderr` and `correl` where they are known, and carry them through each `expr`."""
    errors = np.sqrt(covariance.diagonal())
    with np.errstate(all="ignore"):
        correlations = covariance / errors / errors[:, None]
    for each in fit.params.values():
        each.stderr = None if each.expr else 0.0
    for name, error, row in zip(fit.var_names, errors.tolist(), correlations, strict=True):
        fit.params[name].stderr = None if math.isnan(error) else error
        fit.params[name].correl = {
            other: value
            for other, value in zip(fit.var_names, row.tolist(), strict=True)
            if other != name and math.isfinite(value)
        }
    fit.errorbars = bool(np.isfinite(correlations).all())
    if fit.errorbars:
        fit.covar, fit.uvars = covariance, fit.params.create_uvars(covariance)


def fit_within_lmfit(fun: Any, keywords: dict[str, Any]) -> dict[str, Any]:
    """What `minimize` must be told if `fun` comes from lmfit's `scalar_minimize`."""
    if getattr(fun, "__module__", "") != "lmfit.minimizer":
        return {}
    owner = fun.__self__
    if keywords.get("workers", 1) != 1:
        raise ValueError("workers cannot share lmfit's Minimizer; use driftopt.lmfit_minimize.")
    varied = [owner.result.params[name] for name in owner.result.var_names]
    # lmfit searches a range through a sine, so this holds each value once.
    reach = np.where([math.isfinite(each.max - each.min) for each in varied], np.pi / 2, np.inf)
    # Past max_nfev lmfit keeps the last point, and not the best. Its own last calls count too: one
    # for the residuals, and with numdifftools those for a Hessian.
    hessian = owner.calc_covar and lmfit.minimizer.HAS_NUMDIFFTOOLS
    budget = max(owner.max_nfev - 1 - hessian * (2 * len(varied) ** 2 + 1), 1)
    return {
        "bounds": keywords["bounds"] or Bounds(-reach, reach),
        "max_evals": min(budget, keywords.get("max_evals", budget)),
    }
