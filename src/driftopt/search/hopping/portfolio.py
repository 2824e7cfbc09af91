"""Shares evaluations among the moves, by what each has lately gained per evaluation."""

from dataclasses import dataclass

import numpy as np

from driftopt.search.hopping import constants
from driftopt.search.hopping.moves import MOVES, Move


@dataclass(slots=True)
class Account:
    move: Move
    gain: float = 0.0
    cost: float = 0.0
    due: float = 0.0  # The move that is due soonest goes next.


class Portfolio:
    """Stride scheduling: a hop puts off its move's next turn by its cost over the move's share."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.accounts = [Account(MOVES[name](rng)) for name in constants.MOVES]

    def choose(self, ready: list[Account]) -> Account:
        chosen = min(ready, key=lambda account: account.due)
        for account in self.accounts:  # A move that was not ready saves up no turns.
            account.due = (
                max(account.due - chosen.due, 0.0) if account is not chosen else chosen.due
            )
        chosen.due = 0.0
        return chosen

    def settle(self, chosen: Account, gain: float, cost: int) -> None:
        chosen.gain += gain
        chosen.cost += cost
        total_gain, total_cost = constants.PRIOR_GAIN, 0.0
        for account in self.accounts:
            account.gain *= constants.MEMORY
            account.cost *= constants.MEMORY
            total_gain += account.gain
            total_cost += account.cost
        # Its gain over what an average move would have gained at its cost.
        average = chosen.cost * total_gain / total_cost
        merit = (chosen.gain + constants.PRIOR_GAIN) / (average + constants.PRIOR_GAIN)
        chosen.due += cost / merit**constants.SHARPNESS
