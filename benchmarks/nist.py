"""The 27 NIST StRD regressions from the first start, with no bounds and no target.

They are scalar objectives for `minimize`, or with --least-squares, residuals for `least_squares`.

PATH is a JSON file that maps each problem's name to its `formula` in b1, b2 and so on, its
`response`, a list for each column that those two name, `start1`, and NIST's answers:
`certified`, `certified_sd` and `certified_rss`.
The data are NIST's: https://www.itl.nist.gov/div898/strd/nls/nls_main.shtml
"""

import contextlib
import json
import sys
import warnings
from pathlib import Path
from statistics import geometric_mean, median
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from scipy import optimize

import driftopt
from benchmarks import formulas, options
from benchmarks.fits import certified
from benchmarks.meter import Finished, Meter
from benchmarks.objectives import Compiled, Plain
from benchmarks.tables import figure, markdown, share

COLUMNS = ("x", "x1", "x2", "y")
PEER_GRADIENTS = 3000
LEGEND = (
    "The error is the worst seed's, relative to the certified sum of squares, and evaluations are "
    "the median. A false success is one reported on a run that did not solve the problem. BFGS "
    f"cannot tell when to stop, and restarts for {PEER_GRADIENTS:,} gradients. The ratio is its "
    "evaluations over driftopt's."
)


class Fit(NamedTuple):
    solved: bool
    error: float
    evaluations: int
    success: bool


def residuals(record, xp):
    columns = {name: np.array(record[name], float) for name in COLUMNS if name in record}
    response = formulas.parse(record["response"], np)(columns)
    model = formulas.parse(record["formula"], xp)

    def fun(b):
        parameters = {f"b{i + 1}": b[i] for i in range(len(b))}
        with np.errstate(all="ignore"):  # Far from the fit, many of the models overflow.
            return model(columns | parameters) - response

    return fun


def sum_of_squares(record, xp):
    fun = residuals(record, xp)
    return np.errstate(all="ignore")(lambda b: xp.sum(fun(b) ** 2))


def driftopt_fits(record, xp, seeds):
    fun, start = sum_of_squares(record, xp), np.array(record["start1"])
    for seed in seeds:
        result = driftopt.minimize(fun, start, rng=seed, progress=False)
        yield _judge(record, float(fun(result.x)), result.nfev, result.success)


def bfgs_fits(record, xp, seeds):
    """BFGS from the start, then from points within ±|start| of it."""
    fun, start = sum_of_squares(record, xp), np.array(record["start1"])
    exact = xp is jnp
    objective = Compiled(fun) if exact else Plain(fun)
    # One-sided differences are too coarse for the tolerance, and absolute steps for the scales.
    jac, cost = (True, 1) if exact else ("3-point", 2 * start.size + 1)
    settings = {"jac": jac, "tol": 1e-14, "options": {"finite_diff_rel_step": 1e-6}}
    for seed in seeds:
        rng = np.random.default_rng(seed)
        meter = Meter(objective, -np.inf, PEER_GRADIENTS * cost)
        metered, x0 = meter.value_and_grad if exact else meter.value, start
        with contextlib.suppress(Finished), warnings.catch_warnings(action="ignore"):
            while True:
                optimize.minimize(metered, x0, method="BFGS", **settings)
                x0 = start + np.abs(start) * rng.uniform(-1, 1, start.size)
        yield _judge(record, meter.best, meter.evaluations, success=False)


def report(fits):
    """Lay out {problem: (driftopt's fits, the peer's)}."""
    rows, ratios = [], []
    for name, (ours, theirs) in fits.items():
        ratios.append(_evaluations(theirs) / _evaluations(ours))
        claims = share(fit.success for fit in ours), _false_successes(ours)
        rows.append([name, *_cells(ours), *claims, *_cells(theirs), figure(ratios[-1])])
    fields = ["Solved", "Error", "Evaluations"]
    header = ["Problem", *fields, "Success", "False", *(f"BFGS {f.lower()}" for f in fields)]

    ours, theirs = zip(*fits.values(), strict=True)
    every = [fit for seeds in ours for fit in seeds]
    totals = [
        ["Runs solved", *(share(f.solved for s in side for f in s) for side in (ours, theirs))],
        [
            "Problems solved by every seed",
            *(share(all(f.solved for f in s) for s in side) for side in (ours, theirs)),
        ],
        ["Successes reported", share(fit.success for fit in every), ""],
        ["False successes", _false_successes(every), ""],
        ["Ratio, geometric mean", "", figure(geometric_mean(ratios))],
    ]
    return markdown([*header, "Ratio"], rows), markdown(["Total", "driftopt", "BFGS"], totals)


def _judge(record, value, evaluations, success):
    return Fit(*certified.judge_sum(record, value), evaluations, success)


def _cells(fits):
    error = np.max([fit.error for fit in fits])
    return share(fit.solved for fit in fits), f"{error:.1e}", figure(_evaluations(fits))


def _evaluations(fits):
    return median(fit.evaluations for fit in fits)


def _false_successes(fits):
    return sum(fit.success and not fit.solved for fit in fits)


def main():
    parser = options.parser(__doc__)
    parser.add_argument("path", type=Path, metavar="PATH")
    parser.add_argument("--problems", nargs="+", metavar="NAME", help="such as MGH10")
    parser.add_argument("--seeds", type=options.count, default=3, help="how many seeds to run")
    parser.add_argument("--numpy", action="store_true", help="plain NumPy, with no gradient")
    parser.add_argument("--least-squares", action="store_true", help="beside SciPy's least_squares")
    args = parser.parse_args()
    try:
        records = json.loads(args.path.read_text())
    except (OSError, ValueError) as error:
        parser.error(f"cannot read {args.path}: {error}")
    if unknown := {*(args.problems or ())} - {*records}:
        parser.error(f"no {', '.join(sorted(unknown))} among {', '.join(records)}")

    fits, xp, seeds = {}, np if args.numpy else jnp, range(args.seeds)
    for name in args.problems or records:
        print(name, file=sys.stderr)
        record = records[name]
        if args.least_squares:
            fits[name] = certified.compare(name, record, residuals(record, xp), xp is jnp, seeds)
        else:
            fits[name] = list(driftopt_fits(record, xp, seeds)), list(bfgs_fits(record, xp, seeds))
    print(*certified.report(fits) if args.least_squares else (LEGEND, *report(fits)), sep="\n\n")


if __name__ == "__main__":
    main()
