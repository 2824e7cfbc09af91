"""Matplotlib figures. Each function draws on `ax`, or else on a new figure, and returns the axes.

Other keywords, such as `label` and `color`, go to Matplotlib for the main line.
"""

from driftopt.plot._hitting import survival, time_against_beta
from driftopt.plot._search import convergence, minima, residuals
from driftopt.plot._surfaces import landscape, potential

__all__ = [
    "convergence",
    "landscape",
    "minima",
    "potential",
    "residuals",
    "survival",
    "time_against_beta",
]
