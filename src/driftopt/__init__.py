"""Global minimization of non-convex functions by Langevin dynamics."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from driftopt import problems
    from driftopt.api.minimize import minimize
    from driftopt.api.simulate import Simulation, simulate
    from driftopt.search.gld import GLD
    from driftopt.search.hopping.method import Hopping
    from driftopt.search.result import Minimum, Result, Status

__all__ = [
    "GLD",
    "Hopping",
    "Minimum",
    "Result",
    "Simulation",
    "Status",
    "minimize",
    "problems",
    "simulate",
]

# Importing JAX takes a second, so each name loads on first use.
_HOMES = {
    "GLD": "search.gld",
    "Hopping": "search.hopping.method",
    "Minimum": "search.result",
    "Result": "search.result",
    "Simulation": "api.simulate",
    "Status": "search.result",
    "minimize": "api.minimize",
    "simulate": "api.simulate",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"driftopt.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"driftopt.{name}")
    raise AttributeError(f"module 'driftopt' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
