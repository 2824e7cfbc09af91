"""What a search returns."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import OptimizeResult

from driftopt import checks
from driftopt.display import html_table
from driftopt.search.saving import archive

_MISLED = "so many runs agree, and the next ends lower,"


class Status(IntEnum):
    """Why a search ended."""

    TARGET = 0
    EVIDENCE = 1
    MAX_EVALS = 2
    MAX_TIME = 3
    NO_FINITE_VALUE = 4
    UNBOUNDED = 5
    MISMATCH = 6
    INTERRUPTED = 7
    INFEASIBLE = 8
    CALLBACK = 99  # SciPy's code for the same.

    @property
    def is_success(self) -> bool:
        return self in (Status.TARGET, Status.EVIDENCE)


@dataclass(frozen=True)
class Minimum:
    """One distinct value at which descents have ended."""

    x: Any
    fun: float
    positions: list[Any] = field(repr=False)  #: Some distinct points with this value, `x` first.
    found: int  #: How many descents ended here.
    converged: bool  #: Whether it was polished to full precision.


@dataclass(frozen=True)
class Evidence:
    """What independent runs say of the best value. It is never a proof."""

    runs: int  #: How many have ended.
    agreeing: int  #: How many of them ended at the best value.
    chance: float  #: A bound on the chance that so many agree, and one more finds a lower value.


class History(NamedTuple):
    """The best value so far, at the moments when it fell."""

    nfev: np.ndarray
    seconds: np.ndarray
    fun: np.ndarray


class Result(OptimizeResult):
    """A SciPy `OptimizeResult` that prints as a summary.

    Attributes:
        x: The best point, as NumPy arrays in the structure of `x0`.
        fun: The objective at `x`, or if it is noisy, the mean of fresh calls there.
        success: Whether the target was reached or, without one, the evidence rule was met.
        status: A `Status`, which `message` puts in words.
        nfev: Evaluations of the objective, all told. `njev` counts those with a gradient.
        nit: Hops of `Hopping`, or steps of `GLD` or `SGLD`.
        passes: With `data`, how many times over its rows were used, judging included. Else None.
        minima: A `Minimum` for each of the lowest distinct values, best first.
        history: A `History`.
        evidence: An `Evidence`.
        method: The method, with whatever it chose for itself filled in.
        path: "compiled" or "python".
        gradient: "autodiff", "jac" or "finite differences".
        precision: "float64", or the coarser type that the objective computes in.
        noise: The standard deviation of repeated calls. It is 0 for most objectives.
        nonfinite: How many evaluations gave NaN or +inf.
        seconds: How long the search took.
        maxcv: With `constraints`, the most by which `x` breaks one.
        residuals: From `least_squares`, like the next three: the residuals at `x`, flat.
        covariance: Of the flat parameters, with the data's variance estimated from the residuals.
        stderr: The standard errors, in the structure of `x`.
        undetermined: The names of the parameters that the data do not determine. Their standard
            errors are infinite.
    """

    def save(self, path: Any) -> None:
        """Write a file for `driftopt.load`."""
        archive.write(checks.writable("path", path), archive.pack(self))

    def summary(self) -> dict[str, str]:
        """The labelled lines that it prints as."""
        values = ", ".join(f"{minimum.fun:.8g}" for minimum in self.minima[:4])
        chance = self.evidence.chance
        rows = {
            "success": f"{self.success}. {self.message}",
            "fun": f"{self.fun:.12g}",
            "x": _one_line(self.x, digits=8),
            "stderr": "stderr" in self and _one_line(self.stderr, digits=3),
            "maxcv": "maxcv" in self and f"{self.maxcv:.3g}",
            "evidence": chance < 1 and f"the chance that {_MISLED} is at most {chance:.1%}",
            "minima": values + (f", ... ({len(self.minima)} kept)" if self.minima[4:] else ""),
            "cost": f"{self.nfev:,} evaluations in {self.seconds:.2f} s",
            "passes": self.passes and f"{self.passes:,.1f} over the data",
            "method": repr(self.method),
            "path": f"{self.path}, {self.gradient}, {self.precision}",
            "noise": self.noise and f"calls vary by about {self.noise:.2g}, so fun is a mean",
            "nonfinite": self.nonfinite and f"{self.nonfinite:,} evaluations gave NaN or +inf",
        }
        return {name: str(text) for name, text in rows.items() if text}

    def __repr__(self) -> str:
        return "\n".join(f"{name:>9}: {text}" for name, text in self.summary().items())

    def _repr_html_(self) -> str:
        return html_table(self.summary())


def _one_line(tree: Any, *, digits: int) -> str:
    significant = {"float_kind": lambda number: f"{number:.{digits}g}"}
    with np.printoptions(threshold=8, edgeitems=3, formatter=significant, linewidth=10**4):
        text = " ".join(str(tree).split())
    return text if len(text) <= 200 else f"{text[:200]} ..."
