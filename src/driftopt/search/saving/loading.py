"""Makes a result of what a file holds."""

from typing import Any

import jax
import numpy as np

from driftopt.objective.layout import Layout
from driftopt.search.gld import GLD
from driftopt.search.hopping.method import Hopping
from driftopt.search.minibatch.method import SGLD
from driftopt.search.result import Evidence, History, Minimum, Result, Status
from driftopt.search.saving.archive import FIELDS, FIT, Members, read

_METHODS = {method.__name__: method for method in (GLD, SGLD, Hopping)}


def unpack(members: Members, like: Any = None) -> Result:
    document, points = members["result.json"], members["points.npy"]
    if like is not None and (layout := Layout(like, "like")).size != points.shape[1]:
        raise ValueError(f"like has {layout.size} coordinates, and the file {points.shape[1]}.")

    def tree(x: np.ndarray) -> Any:
        if like is None:
            return _rebuilt(document["structure"], x)
        with jax.enable_x64(True):
            return layout.unflatten(x, narrow=True)

    trees = map(tree, points)
    x, minima = next(trees), []
    fun, *values = members["values.npy"].tolist()
    for entry, value in zip(document["minima"], values, strict=True):
        positions = [next(trees) for _ in range(entry["positions"])]
        minima.append(Minimum(positions[0], value, positions, entry["found"], entry["converged"]))
    fit = {name: members[f"{name}.npy"] for name in FIT if f"{name}.npy" in members}
    if fit:
        fit["stderr"] = tree(np.sqrt(fit["covariance"].diagonal()))
    nfev, seconds, lowest = members["history.npy"]
    status, method = Status[document["status"]], document["method"]
    is_plain = all(value != "schedule" for value in method["settings"].values())
    return Result(
        x=x,
        fun=fun,
        success=status.is_success,
        status=status,
        **{name: document[name] for name in FIELDS if name in document},
        minima=minima,
        history=History(nfev.astype(int), seconds, lowest),
        evidence=Evidence(**document["evidence"]),
        method=_METHODS[method["name"]](**method["settings"]) if is_plain else method,
        **fit,
    )


def load(path: Any, *, like: Any = None) -> Result:
    """Read a saved result, or the best result so far from a checkpoint. It runs no code.

    Args:
        path: A file that `result.save` or `minimize(checkpoint=)` wrote.
        like: The `x0` of the search, if that is a model. Without it, a model comes back as a dict
            of its arrays.
    """
    members = read(path)
    if "points.npy" not in members:
        raise ValueError(f"{str(path)!r} holds no result; for a diagnosis, use Diagnosis.load.")
    return unpack(members, like)


def _rebuilt(structure: Any, point: np.ndarray) -> Any:
    match structure:
        case {"start": start, "shape": shape, "dtype": dtype}:
            return point[start : start + int(np.prod(shape))].reshape(shape).astype(dtype)
        case {"constant": constant, "dtype": dtype}:
            return np.array(constant, dtype)
        case {"list": items}:
            return [_rebuilt(item, point) for item in items]
        case {"tuple": items}:
            return tuple(_rebuilt(item, point) for item in items)
        case {"dict": pairs}:
            return {key: _rebuilt(item, point) for key, item in pairs}
    return structure["value"]
