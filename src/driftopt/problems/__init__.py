"""Built-in landscapes with known optima.

>>> from driftopt import problems
>>> cluster = problems.get("lennard-jones:13")
>>> cluster.dimension, cluster.optimum
(39, -44.326801)

To search one, call `driftopt.minimize(cluster.fun, **cluster.region, target=cluster.target)`.
"""

from driftopt.problems._applications import (
    Application,
    dictionary_learning,
    matrix_completion,
    matrix_square_root,
    phase_retrieval,
)
from driftopt.problems._catalog import FAMILIES, get
from driftopt.problems._classic import ackley, griewank, levy, rastrigin, schwefel, styblinski_tang
from driftopt.problems._clusters import lennard_jones, thomson
from driftopt.problems._fits import (
    fm_sound,
    sensor_network,
    sinusoids,
    teacher_network,
)
from driftopt.problems._problem import Problem
from driftopt.problems._wells import (
    absolute_value,
    curved_valley,
    double_well,
    quadratic,
    straight_valley,
    tilted_well,
)

__all__ = [
    "FAMILIES",
    "Application",
    "Problem",
    "absolute_value",
    "ackley",
    "curved_valley",
    "dictionary_learning",
    "double_well",
    "fm_sound",
    "get",
    "griewank",
    "lennard_jones",
    "levy",
    "matrix_completion",
    "matrix_square_root",
    "phase_retrieval",
    "quadratic",
    "rastrigin",
    "schwefel",
    "sensor_network",
    "sinusoids",
    "straight_valley",
    "styblinski_tang",
    "teacher_network",
    "thomson",
    "tilted_well",
]
