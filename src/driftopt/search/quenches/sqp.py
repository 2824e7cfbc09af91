"""The quench under constraints."""

from driftopt.objective.objective import Objective
from driftopt.search.legs.leg import Leg
from driftopt.search.quenches.probes import Rest
from driftopt.search.run import Chain


def sqp(objective: Objective, leg: Leg) -> Chain[Rest]:
    raise NotImplementedError
