"""Global minimization of non-convex functions by Langevin dynamics."""

# Importing JAX takes a second, so each name loads on first use.
lazy from driftopt import optax as optax  # Not in __all__, where it would hide optax itself.
lazy from driftopt import problems, theory
lazy from driftopt import torch as torch  # Not in __all__, because PyTorch is optional.
lazy from driftopt.api.minimize import minimize
lazy from driftopt.api.simulate import Simulation, simulate
lazy from driftopt.search.gld import GLD
lazy from driftopt.search.hopping.method import Hopping
lazy from driftopt.search.result import Minimum, Result, Status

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
    "theory",
]
