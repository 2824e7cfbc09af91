"""The figure: the share of runs that have hit, against evaluations and against seconds."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from benchmarks.runner import DRIFTOPT, SOLVERS

AXES = {"evaluations": "Evaluations", "seconds": "Warm seconds"}


def draw(tables, path):
    """Save a figure with one row of panels for each {title: table}."""
    figure = Figure(figsize=(10, 0.5 + 3.4 * len(tables)), layout="constrained")
    grid = figure.subplots(len(tables), len(AXES), sharex="col", sharey=True, squeeze=False)
    for panels, (title, table) in zip(grid, tables.items(), strict=True):
        for panel, (field, label) in zip(panels, AXES.items(), strict=True):
            _draw_panel(panel, table, field)
            panel.set(title=title, xlabel=label, xscale="log", ylim=(0, 1.02))
        panels[0].set_ylabel("Runs that have reached the target")
        panels[0].yaxis.set_major_formatter(PercentFormatter(1))
    handles, labels = grid[0, 0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=len(SOLVERS), frameon=False)
    figure.savefig(path, dpi=130)


def _draw_panel(panel, table, field):
    by_solver = {s: [run for row in table.values() for run in row.get(s, [])] for s in SOLVERS}
    everything = [getattr(run, field) for runs in by_solver.values() for run in runs]
    for index, (solver, runs) in enumerate(by_solver.items()):
        if not runs:
            continue
        costs = sorted(getattr(run, field) for run in runs if run.hit)
        steps = [min(everything), *costs, max(everything)]
        shares = np.append(np.arange(len(costs) + 1), len(costs)) / len(runs)
        width = 2.5 if solver == DRIFTOPT else 1.3
        panel.step(steps, shares, where="post", label=solver, color=f"C{index}", linewidth=width)
    panel.grid(alpha=0.3)
    panel.spines[["top", "right"]].set_visible(False)
