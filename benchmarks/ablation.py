"""What each mechanism of Hopping is worth: the cost without it, over the cost with it.

It counts evaluations alone, so the machine need not be idle.
"""

import contextlib
import math
from unittest import mock

from benchmarks import options, scores, tables, tuned
from benchmarks.runner import DRIFTOPT, runs
from driftopt.search.hopping import constants, moves

LEGEND = "A ratio is expected evaluations without the mechanism, over those with everything."
BASELINE = "nothing"


def _without(move):
    return mock.patch.object(moves, "MOVES", tuple(m for m in moves.MOVES if m is not move))


def _constants(**values):
    return mock.patch.multiple(constants, **values)


SWITCHES = {
    BASELINE: contextlib.nullcontext(),
    **{move.__name__.lower(): _without(move) for move in moves.MOVES},
    "spring": _constants(SPRING=1e-300),
    "sweeps": _constants(SWEEP_DIMENSIONS=0),
    "clouds": _constants(CLOUD_DELAY=math.inf),
    "heat-tuning": mock.patch.object(moves.Kick, "learn", moves.Move.learn),
    "sharing-by-gain": _constants(SHARPNESS=0.0),
    "uphill-tries": _constants(LEAD=1e12),  # Every hop leaves the lowest minimum.
    "early-quench-end": _constants(PATIENCE=1e12, TOLERANCE=1e-12),
    "restarts": _constants(STALE_HOPS=math.inf),
}


def measure(name, tasks, seeds):
    with SWITCHES[name]:
        return {task.name: list(runs(DRIFTOPT, task, range(seeds))) for task in tasks}


def row(name, found, baseline):
    table = {problem: {DRIFTOPT: baseline[problem], name: found[problem]} for problem in found}
    ratios = scores.advantages(table, scores.evaluations, name)
    extremes = (extreme(ratios, key=ratios.get) for extreme in (max, min))
    return [
        name,
        tables.share(run.hit for each in found.values() for run in each),
        tables.figure(scores.mean_advantage(table, scores.evaluations, name)),
        *(f"{problem}, {tables.figure(ratios[problem])}" for problem in extremes),
    ]


def main():
    tasks = {task.name: task for task in tuned.tasks()}
    parser = options.parser(__doc__)
    options.add_sections(parser, [name for name in SWITCHES if name != BASELINE])
    parser.add_argument("--problems", nargs="+", choices=tasks, default=tasks, metavar="NAME")
    parser.add_argument("--seeds", type=options.count, default=10, help="how many seeds to run")
    args = parser.parse_args()
    chosen = [tasks[name] for name in args.problems]
    found = {name: measure(name, chosen, args.seeds) for name in [BASELINE, *args.sections]}
    header = ["Turned off", "Runs that hit", "Geometric mean", "Greatest ratio", "Least ratio"]
    rows = [row(name, found[name], found[BASELINE]) for name in found]
    print(LEGEND, tables.markdown(header, rows), sep="\n\n")


if __name__ == "__main__":
    main()
