"""`poincare_constant` and `lyapunov_potential` on grids, at their default tolerances.

constants   Warm seconds, peak memory, and the error beside the one that is reported.
potentials  The same for the mean hitting time of a bowl, which has a closed form.
"""

import math

import jax.numpy as jnp
import numpy as np

import driftopt
from benchmarks import options
from benchmarks.isolation import fresh, peak_megabytes
from benchmarks.runner import timed
from benchmarks.tables import ABSENT, figure, markdown

TURN = np.linalg.qr(np.random.default_rng(0).normal(size=(3, 3))).Q


def bowl(w):
    return jnp.sum(w**2) / 2


def wells(w):
    return jnp.sum((w**2 - 1) ** 2)


def cone(w):
    return jnp.sqrt(jnp.sum(w**2))


def bent_wells(w):
    return wells(w[0]) + (w[1] - w[0] ** 2 / 2) ** 2


def turned_wells(w):
    return wells(TURN[0] @ w) + bowl(TURN[1:] @ w)


def rastrigin(w):
    return jnp.sum(w**2 - 10 * jnp.cos(2 * math.pi * w))


def rosenbrock(w):
    return (1 - w[0]) ** 2 + 100 * (w[1] - w[0] ** 2) ** 2


# The objective, its dimension, beta, the bound on each coordinate, and the constant if it is known.
CASES = {
    "bowl-1": (bowl, 1, 1, None, 1),
    "wells-1": (wells, 1, 4, None, 8.3950105497503),
    "cold-wells-1": (wells, 1, 30, None, 200406433006.136),
    "frozen-wells-1": (wells, 1, 240, None, None),
    "cone-1": (cone, 1, 1, None, 4),
    "bowl-2": (bowl, 2, 1, None, 1),
    "bent-wells-2": (bent_wells, 2, 4, None, 8.716321119),
    "cold-wells-2": (wells, 2, 30, None, 200406433006.136),
    "cone-2": (cone, 2, 1, None, 9 / 2),
    "rosenbrock-2": (rosenbrock, 2, 1, 3, None),
    "rastrigin-2": (rastrigin, 2, 1, 5.12, None),
    "bowl-3": (bowl, 3, 1, None, 1),
    "wells-3": (wells, 3, 4, None, 8.3950105497503),
    "turned-wells-3": (turned_wells, 3, 30, None, 200406433006.136),
    "cone-3": (cone, 3, 1, None, 16 / 3),
}
COLUMNS = ["Warm seconds", "Peak MB", "Reported error", "True error"]
LEGEND = "Errors are relative. Each row has a fresh process, whose memory includes its imports."


def constants(args):
    chosen = [name for name in args.cases if CASES[name][1] in args.dimensions]
    rows = [[name, *fresh(_constant, name, args.repeats)] for name in chosen]
    return LEGEND, markdown(["Landscape", "Constant", *COLUMNS], rows)


def potentials(args):
    rows = [[size, *fresh(_potential, size, args.repeats)] for size in args.dimensions]
    return LEGEND, markdown(["Dimension", *COLUMNS], rows)


SECTIONS = {"constants": constants, "potentials": potentials}


def _constant(name, repeats):
    fun, size, beta, bound, truth = CASES[name]
    where = {"x0": np.full(size, 0.3), "bounds": bound and [(-bound, bound)] * size}
    constant, cost = _warm(lambda: driftopt.poincare_constant(fun, beta=beta, **where), repeats)
    return f"{constant.value:.4g}", *cost, *_errors(constant.value, constant.error, truth)


def _potential(size, repeats):
    x0 = np.eye(size)[0]
    phi, cost = _warm(
        lambda: driftopt.lyapunov_potential(bowl, beta=10, target=0.1, x0=x0), repeats
    )
    truth = driftopt.theory.Quadratic(beta=10, eps=0.1, dimension=size).mean_hitting_time(1.0)
    return *cost, *_errors(phi.mean_hitting_time(x0), phi.mean_hitting_time_error(x0), truth)


def _warm(run, repeats):
    result = run()
    seconds = min(timed(run)[1] for _ in range(repeats))
    return result, (figure(seconds), figure(peak_megabytes()))


def _errors(value, error, truth):
    return f"{error / value:.0e}", ABSENT if truth is None else f"{abs(value / truth - 1):.0e}"


def main():
    parser = options.parser(__doc__)
    options.add_sections(parser, SECTIONS)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--dimensions", nargs="+", type=int, choices=(1, 2, 3), default=[1, 2, 3])
    parser.add_argument("--repeats", type=options.count, default=2, help="the fastest one counts")
    options.print_sections(SECTIONS, parser.parse_args())


if __name__ == "__main__":
    main()
