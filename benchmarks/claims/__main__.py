"""Test the paper's claims, print the results, and draw the figures of docs/claims.md.

The exit status is 1 if a claim fails.
"""

import sys
from pathlib import Path

from benchmarks import options
from benchmarks.claims import budgets, growth, rates

SECTIONS = {"rates": rates, "budgets": budgets, "growth": growth}


def main():
    parser = options.parser(__doc__)
    options.add_sections(parser, SECTIONS)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--figures", type=Path, default=Path("docs"), help="the folder to draw in")
    args = parser.parse_args()
    args.figures.mkdir(parents=True, exist_ok=True)

    failures = []
    for name in args.sections:
        section = SECTIONS[name]
        cases = section.measure(args.seed)
        print(f"## {name}", *section.tables(cases), sep="\n\n", end="\n\n", flush=True)
        section.draw(cases).savefig(args.figures / f"claims-{name}.png", dpi=100)
        failures += [f"Failed, in {name}: {case}" for case in cases if not case.holds]
    if failures:
        sys.exit("\n".join(failures))
    print("Every claim holds.")


if __name__ == "__main__":
    main()
