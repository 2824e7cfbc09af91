"""Global minimization of non-convex functions by Langevin dynamics."""

import importlib
from types import ModuleType

# Importing JAX takes a second, so each name loads on first use.
lazy from driftopt import optax as optax  # Not in __all__, where it would hide optax itself.
lazy from driftopt import plot, problems, report, theory
lazy from driftopt.analysis.assumptions.findings import Assumptions, Finding
lazy from driftopt.analysis.drift import Drift
lazy from driftopt.analysis.estimate import Estimate
lazy from driftopt.analysis.hitting.times import HittingTimes
lazy from driftopt.analysis.lemmas import Inequalities, Inequality
lazy from driftopt.analysis.poincare import PoincareConstant
lazy from driftopt.analysis.potential import Potential
lazy from driftopt.api.check_assumptions import check_assumptions
lazy from driftopt.api.check_drift import check_drift
lazy from driftopt.api.check_lemmas import check_moments, check_one_step
lazy from driftopt.api.diagnose import diagnose
lazy from driftopt.api.diagnosis import Diagnosis
lazy from driftopt.api.hitting_times import hitting_times
lazy from driftopt.api.least_squares import least_squares
lazy from driftopt.api.lmfit import lmfit_minimize
lazy from driftopt.api.lyapunov_potential import lyapunov_potential
lazy from driftopt.api.minimize import minimize
lazy from driftopt.api.poincare_constant import poincare_constant
lazy from driftopt.api.scipy_method import scipy_method
lazy from driftopt.api.simulate import Simulation, simulate
lazy from driftopt.search.gld import GLD
lazy from driftopt.search.hopping.method import Hopping
lazy from driftopt.search.minibatch.method import SGLD
lazy from driftopt.search.result import Evidence, Minimum, Result, Status
lazy from driftopt.search.saving.loading import load

__all__ = [
    "GLD",
    "SGLD",
    "Assumptions",
    "Diagnosis",
    "Drift",
    "Estimate",
    "Evidence",
    "Finding",
    "HittingTimes",
    "Hopping",
    "Inequalities",
    "Inequality",
    "Minimum",
    "PoincareConstant",
    "Potential",
    "Result",
    "Simulation",
    "Status",
    "check_assumptions",
    "check_drift",
    "check_moments",
    "check_one_step",
    "diagnose",
    "hitting_times",
    "least_squares",
    "lmfit_minimize",
    "load",
    "lyapunov_potential",
    "minimize",
    "plot",
    "poincare_constant",
    "problems",
    "report",
    "scipy_method",
    "simulate",
    "theory",
]


def __getattr__(name: str) -> ModuleType:
    """PyTorch is optional, so tools that list the names here must not meet `torch`."""
    if name == "torch":
        return importlib.import_module("driftopt.torch")
    raise AttributeError(f"module 'driftopt' has no attribute {name!r}")
