"""The problems on which driftopt's defaults were tuned."""

from benchmarks.runner import Task
from driftopt import problems

BUDGET = 100_000


def tasks():
    names = [
        "lennard-jones:13",
        "lennard-jones:26",
        "lennard-jones:55",
        "thomson:100",
        "rastrigin:10",
        "rastrigin:30",
        "ackley:30",
        "griewank:10",
        "levy:30",
        "styblinski-tang:20",
        "schwefel:10",
        "phase-retrieval:64",
        "fm-sound",
        "sinusoids:6",
        "teacher-network:8",
        "sensor-network:60",
    ]
    # Its optimum lies in a second, narrow funnel, which few searches find within the usual budget.
    double_funnel = Task(problems.get("lennard-jones:38"), 10 * BUDGET)
    return [*(Task(problems.get(name), BUDGET) for name in names), double_funnel]
