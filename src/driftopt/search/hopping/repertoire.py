"""How a chain's walks go about each kind of problem."""

from typing import NamedTuple

from driftopt.objective.objective import Objective
from driftopt.search.hopping import constants, constrained, fitting, moves


class Repertoire(NamedTuple):
    moves: tuple[type[moves.Move], ...]
    patience: float  # The hops without a record after which the first walk gives up.
    sweeps: bool


def repertoire_for(objective: Objective) -> Repertoire:
    dimension = objective.space.dimension
    if objective.is_free_fit:  # Its screens look as widely as a sweep, and know what to look for.
        patience = constants.STALE_FIT_HOPS + constants.STALE_PER_PARAMETER * dimension
        return Repertoire(fitting.MOVES, patience, sweeps=False)
    return Repertoire(
        constrained.MOVES if objective.constraints else moves.MOVES,
        constants.STALE_HOPS + constants.STALE_HOPS_PER_DIMENSION * dimension,
        sweeps=dimension <= constants.SWEEP_DIMENSIONS,
    )
