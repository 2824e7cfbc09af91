"""Finished runs, one JSON line each, so that an interrupted benchmark picks up where it stopped."""

import json
from pathlib import Path
from typing import NamedTuple

DIRECTORY = Path(__file__).parent / "runs"


class Run(NamedTuple):
    problem: str
    solver: str
    seed: int
    hit: bool
    gap: float  # The best value found, less the optimum.
    evaluations: int
    seconds: float  # Warm.
    startup: float  # What a first call adds to `seconds`.


class Store:
    """The runs of one benchmark. Each solver has its own file, so two can be run at once."""

    def __init__(self, name):
        self.directory = DIRECTORY / name
        self.directory.mkdir(parents=True, exist_ok=True)

    def load(self, solver):
        path = self._path(solver)
        lines = path.read_text().splitlines() if path.exists() else []
        return [Run(**json.loads(line)) for line in lines]

    def table(self, problems, solvers, seeds):
        """Return {problem: {solver: runs}} over the first `seeds` seeds, without empty entries."""
        table = {problem: {} for problem in problems}
        for solver in solvers:
            for run in self.load(solver):
                if run.problem in table and run.seed < seeds:
                    table[run.problem].setdefault(solver, []).append(run)
        return {problem: row for problem, row in table.items() if row}

    def append(self, run):
        with self._path(run.solver).open("a") as file:
            file.write(_line(run))

    def discard(self, solver, problems):
        kept = [run for run in self.load(solver) if run.problem not in problems]
        self._path(solver).write_text("".join(map(_line, kept)))

    def _path(self, solver):
        return self.directory / f"{solver}.jsonl"


def _line(run):
    return json.dumps(run._asdict()) + "\n"
