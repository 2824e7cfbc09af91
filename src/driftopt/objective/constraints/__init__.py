"""The user's constraints, as one vector that must lie between two others."""

from driftopt.objective.constraints.feasibility import Constraints
from driftopt.objective.constraints.reading import read_constraints

__all__ = ["Constraints", "read_constraints"]
