"""A diagnosis as the members of a file, and back. `docs/diagnose.md` specifies the format."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from driftopt.analysis.assumptions.findings import Assumptions, Finding
from driftopt.analysis.diagnosis.forecast import Forecast
from driftopt.analysis.diagnosis.guarantee import Guarantee
from driftopt.analysis.diagnosis.measurements import Measurements
from driftopt.analysis.estimate import Estimate
from driftopt.analysis.hitting.times import HittingTimes
from driftopt.analysis.poincare import PoincareConstant

#: The member by which the file of a diagnosis is known.
MEMBER = "diagnosis.json"
# A file can name no other class.
_PARTS = Assumptions, Estimate, Finding, Forecast, Guarantee, HittingTimes, PoincareConstant
_RECORDS: dict[str, Any] = {kind.__name__: kind for kind in _PARTS}


def pack(found: Measurements) -> dict[str, Any]:
    return {MEMBER: {"record": "Diagnosis", "fields": _each(_encoded, vars(found))}}


def unpack[T: Measurements](members: dict[str, Any], kind: type[T]) -> T:
    if MEMBER not in members:
        raise ValueError("This file holds the result of a search; read it with driftopt.load.")
    fields = members[MEMBER]["fields"]
    found = kind(**_each(_decoded, fields))
    # Where no beta was asked for, the two forecasts are one object.
    is_one = fields["advice"] == fields["fastest"]
    return dataclasses.replace(found, advice=found.fastest) if is_one else found


def _each(convert: Callable[[Any], Any], fields: Any) -> dict[str, Any]:
    return {name: convert(value) for name, value in dict(fields).items()}


def _encoded(thing: Any) -> Any:
    kind = type(thing)
    if kind in _RECORDS.values():
        return {"record": kind.__name__, "fields": _each(_encoded, vars(thing))}
    if kind in (list, tuple):
        return {kind.__name__: list(map(_encoded, thing))}
    if kind is dict and all(isinstance(key, str | int) for key in thing):
        return {"dict": [[key, _encoded(value)] for key, value in thing.items()]}
    if isinstance(thing, np.generic):
        return thing.item()
    if isinstance(thing, np.ndarray | jax.Array) and isinstance(thing.dtype, np.dtype):
        return {"array": thing.ravel().tolist(), "shape": thing.shape, "dtype": thing.dtype.name}
    if thing is not None and jax.tree_util.is_tree_node(kind):  # A model.
        leaves = jax.tree.leaves_with_path(thing)
        return _encoded({jax.tree_util.keystr(p, simple=True, separator="."): v for p, v in leaves})
    return thing if isinstance(thing, str | int | float) else None


def _decoded(node: Any) -> Any:
    match node:
        case {"record": name, "fields": fields}:
            return _RECORDS[name](**_each(_decoded, fields))
        case {"list": items}:
            return list(map(_decoded, items))
        case {"tuple": items}:
            return tuple(map(_decoded, items))
        case {"dict": pairs}:
            return {key: _decoded(value) for key, value in pairs}
        case {"array": entries, "shape": shape, "dtype": dtype}:
            return np.array(entries, dtype).reshape(shape)
    return node
