"""The built-in problems by name."""

import difflib
import inspect
from collections.abc import Callable, Mapping

from driftopt.problems import _applications, _classic, _clusters, _fits, _wells
from driftopt.problems._problem import Problem

#: Each family's factory under its command-line name. A factory's first argument, if it has any,
#: is the size, and the first line of its docstring is a summary fit for a listing.
FAMILIES: Mapping[str, Callable[..., Problem]] = frozendict(
    {
        "lennard-jones": _clusters.lennard_jones,
        "thomson": _clusters.thomson,
        "rastrigin": _classic.rastrigin,
        "ackley": _classic.ackley,
        "griewank": _classic.griewank,
        "levy": _classic.levy,
        "styblinski-tang": _classic.styblinski_tang,
        "schwefel": _classic.schwefel,
        "matrix-square-root": _applications.matrix_square_root,
        "matrix-completion": _applications.matrix_completion,
        "phase-retrieval": _applications.phase_retrieval,
        "dictionary-learning": _applications.dictionary_learning,
        "fm-sound": _fits.fm_sound,
        "sinusoids": _fits.sinusoids,
        "teacher-network": _fits.teacher_network,
        "sensor-network": _fits.sensor_network,
        "quadratic": _wells.quadratic,
        "absolute-value": _wells.absolute_value,
        "double-well": _wells.double_well,
        "tilted-well": _wells.tilted_well,
        "straight-valley": _wells.straight_valley,
        "curved-valley": _wells.curved_valley,
    }
)


def get(name: str) -> Problem:
    """Build the problem called `family` or `family:size`, such as `"lennard-jones:26"`.

    Raises:
        ValueError: If there is no such family, or the family has no such size.
    """
    family, colon, size = name.partition(":")
    if family not in FAMILIES:
        near = difflib.get_close_matches(family.lower(), FAMILIES, n=1, cutoff=0.8)
        fix = f"Did you mean {near[0]!r}?" if near else f"Choose from {', '.join(FAMILIES)}."
        raise ValueError(f"Unknown problem family {family!r}. {fix}")
    factory = FAMILIES[family]
    if not colon:
        return factory()
    if not inspect.signature(factory).parameters:
        raise ValueError(f"{family} has only one size: write {family!r}, not {name!r}.")
    if not size.isdecimal():
        raise ValueError(f"The size in {name!r} must be a whole number, as in {factory().name!r}.")
    return factory(int(size))
