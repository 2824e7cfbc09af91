"""The quench under constraints: sequential quadratic programming in a trust region."""

from driftopt.search.quenches.sqp.quench import sqp
from driftopt.search.quenches.sqp.repair import repair

__all__ = ["repair", "sqp"]
