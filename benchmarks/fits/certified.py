"""Fits judged by NIST's certified sums and standard deviations, for `benchmarks.nist`."""

import itertools
from statistics import median
from typing import NamedTuple

import jax
import numpy as np
from scipy import optimize

import driftopt
from benchmarks.tables import figure, markdown, share

RELATIVE_TOLERANCE = 1e-6
ABSOLUTE_TOLERANCE = 1e-18  # Lanczos1's certified sum, 1e-25, is lost in rounding.
DIGITS = 3
# The indices of the terms that can trade places. A change of sign leaves a deviation as it is.
TERMS = {
    "ENSO": [(3, 4, 5), (6, 7, 8)],
    "MGH17": [(1, 3), (2, 4)],
    **{f"Gauss{i}": [(2, 3, 4), (5, 6, 7)] for i in (1, 2, 3)},
    **{f"Lanczos{i}": [(0, 1), (2, 3), (4, 5)] for i in (1, 2, 3)},
}
ENSO_PERIODS = [3, 6]
LEGEND = (
    "The error is the worst seed's, relative to the certified sum of squares. Digits are those "
    "that every standard deviation shares with the certified one, for the worst seed. Evaluations "
    "are the median. A false success is one reported on a run that missed the sum. SciPy makes "
    "one local fit, with its tolerances at 1e-15. Lanczos1's sum is at the level of rounding, so "
    f"it counts as solved within {ABSOLUTE_TOLERANCE}."
)


class Fit(NamedTuple):
    solved: bool
    error: float
    digits: float
    evaluations: int
    success: bool


def judge_sum(record, value):
    """Whether `value` is the certified sum of squares, and its relative error."""
    certified = record["certified_rss"]
    error = abs(value - certified)
    return error <= RELATIVE_TOLERANCE * certified + ABSOLUTE_TOLERANCE, error / certified


def compare(name, record, residuals, exact, seeds):
    """Return driftopt's fit for each seed, and SciPy's only one."""

    def judge(x, stderr, evaluations, success):
        value = float(np.sum(np.asarray(residuals(x)) ** 2))
        digits = _digits(name, record, x, stderr)
        return Fit(*judge_sum(record, value), digits, evaluations, success)

    start = np.array(record["start1"], float)
    results = (driftopt.least_squares(residuals, start, rng=seed, progress=False) for seed in seeds)
    ours = [judge(result.x, result.stderr, result.nfev, result.success) for result in results]
    return ours, [judge(*_scipy_fit(residuals, start, exact))]


def report(fits):
    """Lay out {problem: (driftopt's fits, SciPy's)}."""
    fields = ["Solved", "Error", "Digits", "Evaluations"]
    header = ["Problem", *fields, *(f"SciPy {field.lower()}" for field in fields)]
    rows = [[name, *_cells(ours), *_cells(theirs)] for name, (ours, theirs) in fits.items()]
    sides = list(zip(*fits.values(), strict=True))
    runs = [[fit for seeds in side for fit in seeds] for side in sides]

    def problems(test):
        return [share(all(map(test, seeds)) for seeds in side) for side in sides]

    totals = [
        ["Sums reached by every seed", *problems(lambda fit: fit.solved)],
        [
            f"And deviations to {DIGITS} digits",
            *problems(lambda f: f.solved and f.digits >= DIGITS),
        ],
        ["Successes reported", *(share(fit.success for fit in side) for side in runs)],
        [
            "False successes",
            *(sum(fit.success and not fit.solved for fit in side) for side in runs),
        ],
        ["Evaluations, median", *(figure(median(f.evaluations for f in side)) for side in runs)],
    ]
    return LEGEND, markdown(header, rows), markdown(["Total", "driftopt", "SciPy"], totals)


def _scipy_fit(residuals, start, exact):
    fun, jac = (jax.jit(residuals), jax.jit(jax.jacfwd(residuals))) if exact else (residuals, None)
    settings = {"ftol": 1e-15, "xtol": 1e-15, "gtol": 1e-15, "max_nfev": 10_000}
    with np.errstate(all="ignore"):  # Absolute steps would be too coarse for small parameters.
        result = optimize.least_squares(fun, start, jac or "2-point", diff_step=1e-8, **settings)
        count, size = result.jac.shape
        _, singular, directions = np.linalg.svd(result.jac, full_matrices=False)
        stderr = np.linalg.norm(directions.T / singular, axis=1)
        stderr *= np.sqrt(2 * result.cost / (count - size))
    return result.x, stderr, result.nfev + (0 if exact else size * result.njev), result.success


def _digits(name, record, x, stderr):
    """The digits of the worst standard deviation, with the terms in the certified order."""
    x, stderr = np.array(x), np.array(stderr)
    if name == "ENSO":  # Monthly data cannot tell a frequency from its aliases.
        periods = 1 / ((1 / x[ENSO_PERIODS] + 0.5) % 1 - 0.5)
        stderr[ENSO_PERIODS] *= (periods / x[ENSO_PERIODS]) ** 2
        x[ENSO_PERIODS] = periods
    order = min(
        _orders(TERMS.get(name, []), len(x)),
        key=lambda order: np.sum(np.abs(np.abs(x[order] / record["certified"]) - 1)),
    )
    error = np.max(np.abs(stderr[order] / record["certified_sd"] - 1))
    return -np.log10(max(error, 1e-11)) if error < 1 else 0.0  # NIST gives eleven digits.


def _orders(terms, size):
    for shuffled in itertools.permutations(terms):
        order = np.arange(size)
        order[list(itertools.chain(*terms))] = list(itertools.chain(*shuffled))
        yield order


def _cells(fits):
    error, digits = np.max([fit.error for fit in fits]), min(fit.digits for fit in fits)
    evaluations = figure(median(fit.evaluations for fit in fits))
    return share(fit.solved for fit in fits), f"{error:.1e}", f"{digits:.1f}", evaluations
