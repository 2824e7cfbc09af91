"""Calls the user's callback as SciPy does."""

import inspect
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from scipy.optimize import OptimizeResult

from driftopt import checks
from driftopt.search import conclusion
from driftopt.search.result import Status
from driftopt.search.run import Run


def observer(callback: Any, caller_x64: bool) -> Callable[[Run], None]:
    takes_result = wants_result(checks.function("callback", callback))

    def observe(run: Run) -> None:
        value, flat = run.ledger.leader
        if flat is None:
            return
        x, value = conclusion.point_of(run, flat), np.inf if run.is_infeasible else value
        try:
            with jax.enable_x64(caller_x64):
                if takes_result:
                    state = OptimizeResult(x=x, fun=value, nfev=run.ledger.nfev, nit=run.nit)
                    answer = callback(intermediate_result=state)
                else:
                    answer = callback(x)
        except StopIteration:
            answer = True
        # Only a truth value stops the search, and not the count that `file.write` returns.
        if answer is True or (getattr(answer, "dtype", None) == np.bool_ and answer.all()):
            run.stop(Status.CALLBACK)

    return observe


def wants_result(callback: Callable[..., Any]) -> bool:
    """Which of SciPy's two forms the callback has."""
    try:
        signature = inspect.signature(callback)
    except ValueError:  # Some built-ins have none.
        return False
    if set(signature.parameters) == {"intermediate_result"}:
        return True
    try:
        signature.bind(None)
    except TypeError:
        raise TypeError(
            f"callback takes {signature}; give one that takes (x) or (intermediate_result)."
        ) from None
    return False
