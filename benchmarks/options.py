"""Command-line options that the benchmarks share."""

import argparse

from benchmarks.runner import SOLVERS


def parser(description):
    return argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )


def add_solver_options(parser, solvers=SOLVERS):
    names = {"choices": solvers, "metavar": "SOLVER"}
    parser.add_argument(
        "--solvers",
        nargs="*",
        default=solvers,
        help=f"whom to run, of {', '.join(solvers)}; with no names, only report the stored runs",
        **names,
    )
    parser.add_argument(
        "--redo",
        nargs="+",
        default=[],
        help="first discard these solvers' stored runs on the chosen problems",
        **names,
    )
