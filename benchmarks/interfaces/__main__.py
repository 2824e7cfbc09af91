"""Every way into `driftopt.minimize`, each beside its best peer.

overhead    Time above a cheap NumPy function with jac=. Takes --dimensions, --budgets.
budgets     The best value within a small budget. Takes --problems, --budgets, --seeds.
stopping    Evaluations until a quadratic ends by itself. Takes --dimensions, --seeds.
scaling     Time and memory against the dimension. Takes --dimensions, --budgets.
first-call  The first and second calls in a fresh process. Takes --dimensions.
"""

from benchmarks import options
from benchmarks.interfaces import budgets, first_call, overhead, scaling, stopping

SECTIONS = {
    "overhead": overhead.report,
    "budgets": budgets.report,
    "stopping": stopping.report,
    "scaling": scaling.report,
    "first-call": first_call.report,
}


def main():
    parser = options.parser(__doc__)
    options.add_sections(parser, SECTIONS)
    numbers = {"nargs": "+", "type": options.count, "metavar": "N"}
    parser.add_argument("--dimensions", help="in place of a section's own", **numbers)
    parser.add_argument("--budgets", help="in place of a section's own", **numbers)
    parser.add_argument("--problems", nargs="+", metavar="NAME", help="of the tuned problems")
    parser.add_argument("--seeds", type=options.count, default=10, help="how many seeds to run")
    options.print_sections(SECTIONS, parser.parse_args())


if __name__ == "__main__":
    main()
