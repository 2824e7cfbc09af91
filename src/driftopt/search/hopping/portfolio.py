"""Shares evaluations among the moves, by what each has lately gained per evaluation."""

from dataclasses import dataclass

from driftopt.search.hopping import constants
from driftopt.search.hopping.moves import Move, Outlook


@dataclass(slots=True)
class Account:
    move: Move
    gain: float = 0.0
    cost: float = 0.0
    due: float = 0.0  # The move that is due soonest goes next.


class Portfolio:
    """Stride scheduling: a hop puts off its move's next turn by its cost over the move's share."""

    def __init__(self, moves: list[Move]) -> None:
        self.accounts = [Account(move) for move in moves]

    def choose(self, outlook: Outlook) -> Account:
        ready = (account for account in self.accounts if account.move.ready(outlook))
        chosen = min(ready, key=lambda account: account.due)
        now = chosen.due
        for account in self.accounts:  # A move that was not ready saves up no turns.
            account.due = max(account.due - now, 0.0)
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
