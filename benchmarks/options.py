"""Command-line options that the benchmarks share."""

import argparse

from benchmarks.runner import SOLVERS


def parser(description):
    return argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )


def count(text):
    """An argument type for seeds, budgets and sizes."""
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be at least 1, not {text}")
    return int(text)


def add_sections(parser, sections):
    parser.add_argument(
        "sections", nargs="*", choices=sections, default=list(sections), help="by default, all"
    )


def print_sections(sections, args):
    """Run the chosen sections, each of which returns paragraphs, and print each as it ends."""
    for name in args.sections:
        print(f"## {name}", *sections[name](args), sep="\n\n", end="\n\n", flush=True)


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
