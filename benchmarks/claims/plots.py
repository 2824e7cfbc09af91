"""The look that the figures share."""

from matplotlib.figure import Figure


def panels(count):
    figure = Figure(figsize=(9.6, 3.8), layout="constrained")
    row = figure.subplots(1, count, squeeze=False)[0]
    for panel in row:
        panel.grid(alpha=0.3)
        panel.spines[["top", "right"]].set_visible(False)
    return figure, row


def add_legend(figure):
    """One row under the panels, from the labels in the first."""
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=len(labels), frameon=False)
