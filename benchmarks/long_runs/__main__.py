"""Searches that are long or large.

evidence     How often a success with no target is false, beside the stated bound.
kills        Searches killed at random moments, against ones never interrupted.
checkpoints  What a checkpoint costs.
scaling      Speed-up on two cores, and efficiency on 16 workers.
coordinator  The caller's own time for each evaluation that a worker makes.
"""

from benchmarks import options
from benchmarks.long_runs import checkpoints, evidence, workers

SECTIONS = {
    "evidence": evidence.report,
    "kills": checkpoints.kills,
    "checkpoints": checkpoints.cost,
    "scaling": workers.scaling,
    "coordinator": workers.coordinator,
}

if __name__ == "__main__":
    parser = options.parser(__doc__)
    options.add_sections(parser, SECTIONS)
    parser.add_argument("--seeds", type=options.count, help="in place of each group's own number")
    parser.add_argument("--groups", nargs="+", choices=evidence.GROUPS, default=evidence.GROUPS)
    parser.add_argument("--problems", nargs="+", metavar="NAME", help="of those groups")
    options.print_sections(SECTIONS, parser.parse_args())
