"""The one file format for results and checkpoints. `docs/long-runs.md` specifies it."""

import contextlib
import dataclasses
import functools
import io
import json
import os
import zipfile
from pathlib import Path
from typing import Any

import jax
import numpy as np

from driftopt.objective.layout import Layout
from driftopt.search.gld import GLD
from driftopt.search.hopping.method import Hopping
from driftopt.search.minibatch.method import SGLD
from driftopt.search.result import Evidence, History, Minimum, Result, Status

FORMAT = 1
_METHODS = {method.__name__: method for method in (GLD, SGLD, Hopping)}
_FIELDS = "message nfev njev nit passes path gradient precision noise nonfinite seconds"

#: The members of a file, by name: JSON documents, arrays and raw bytes, as each name's suffix says.
type Members = dict[str, Any]


def write(path: Any, members: Members) -> None:
    """Replace the file in one step, so that a crash or a full disk leaves the old one whole."""
    path = Path(path).expanduser().resolve()
    partial = path.with_name(f"{path.name}.partial")
    try:
        with open(partial, "wb") as file:
            with zipfile.ZipFile(file, "w") as archive:
                for name, content in members.items():
                    with archive.open(name, "w", force_zip64=True) as member:
                        if name.endswith(".npy"):
                            np.save(member, content, allow_pickle=False)
                        else:
                            is_json = name.endswith(".json")
                            member.write(json.dumps(content).encode() if is_json else content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def read(path: Any) -> Members:
    """All of a file that this version can read. Raises `ValueError` for any other."""
    with open(Path(path).expanduser(), "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                version = json.loads(archive.read("result.json"))["format"]
                if version <= FORMAT:
                    return {name: _parsed(name, archive.read(name)) for name in archive.namelist()}
        except (zipfile.BadZipFile, EOFError, OSError, LookupError, TypeError, ValueError) as error:
            raise ValueError(
                f"{os.fspath(path)!r} is damaged, or is no file of driftopt's ({error}). Restore a "
                "copy, or give another path."
            ) from None
    raise ValueError(
        f"{os.fspath(path)!r} has format {version}, and this driftopt reads up to {FORMAT}; "
        "upgrade driftopt."
    )


def _parsed(name: str, content: bytes) -> Any:
    if name.endswith(".npy"):
        return np.load(io.BytesIO(content), allow_pickle=False)
    return json.loads(content) if name.endswith(".json") else content


def pack(result: Result) -> Members:
    layout = Layout(result.x)
    points = [result.x, *(x for minimum in result.minima for x in minimum.positions)]
    document = {
        "format": FORMAT,
        "status": result.status.name,
        **{name: np.asarray(result[name]).item() for name in _FIELDS.split()},
        "evidence": dataclasses.asdict(result.evidence),
        "method": describe_method(result.method),
        "structure": _structure(result.x, layout),
        "minima": [
            {"positions": len(m.positions), "found": int(m.found), "converged": bool(m.converged)}
            for m in result.minima
        ],
    }
    return {
        "result.json": document,
        "points.npy": np.array([layout.flatten(x, "x") for x in points]),
        "values.npy": np.array([result.fun, *(minimum.fun for minimum in result.minima)]),
        "history.npy": np.array(result.history, float),
    }


def unpack(members: Members, like: Any = None) -> Result:
    document, points = members["result.json"], members["points.npy"]
    if like is not None and (layout := Layout(like, "like")).size != points.shape[1]:
        raise ValueError(f"like has {layout.size} coordinates, and the file {points.shape[1]}.")
    with jax.enable_x64(True):
        trees = (
            _rebuilt(document["structure"], x) if like is None else layout.unflatten(x, narrow=True)
            for x in points
        )
        x, minima = next(trees), []
        fun, *values = members["values.npy"].tolist()
        for entry, value in zip(document["minima"], values, strict=True):
            positions = [next(trees) for _ in range(entry["positions"])]
            minima.append(
                Minimum(positions[0], value, positions, entry["found"], entry["converged"])
            )
    nfev, seconds, lowest = members["history.npy"]
    status, method = Status[document["status"]], document["method"]
    is_plain = all(value != "schedule" for value in method["settings"].values())
    return Result(
        x=x,
        fun=fun,
        success=status.is_success,
        status=status,
        **{name: document[name] for name in _FIELDS.split()},
        minima=minima,
        history=History(nfev.astype(int), seconds, lowest),
        evidence=Evidence(**document["evidence"]),
        method=_METHODS[method["name"]](**method["settings"]) if is_plain else method,
    )


def load(path: Any, *, like: Any = None) -> Result:
    """Read a saved result, or the best result so far from a checkpoint. It runs no code.

    Args:
        path: A file that `result.save` or `minimize(checkpoint=)` wrote.
        like: The `x0` of the search, if that is a model. Without it, a model comes back as a dict
            of its arrays.
    """
    return unpack(read(path), like)


def describe_method(method: Any) -> dict[str, Any]:
    """A schedule is code, or as long as the run, so only its presence is kept."""
    if isinstance(method, dict):
        return method
    settings = {
        name: "schedule" if callable(value) or np.ndim(value) else np.asarray(value).item()
        for name, value in vars(method).items()
    }
    return {"name": type(method).__name__, "settings": settings}


def _structure(x: Any, layout: Layout) -> Any:
    """The tree `x` as JSON, with each array as its place in a flat point."""
    slots = {slot.leaf: slot for slot in layout.slots}
    numbers = iter(range(len(jax.tree.leaves(x))))

    def leaf(value: Any) -> Any:
        if slot := slots.get(next(numbers)):
            return {"start": slot.span.start, "shape": slot.shape, "dtype": slot.dtype.name}
        if getattr(getattr(value, "dtype", None), "kind", "") in (
            "b",
            "i",
            "u",
        ):  # A mask, or a model's counter.
            return {"constant": np.asarray(value).tolist(), "dtype": value.dtype.name}
        return {"value": value if isinstance(value, str | int) else None}

    def node(tree: Any) -> Any:
        if tree is None or not jax.tree_util.is_tree_node(type(tree)):
            return {"value": None} if tree is None else leaf(tree)
        if type(tree) in (list, tuple):
            return {type(tree).__name__: [node(item) for item in tree]}
        if type(tree) is dict and all(isinstance(key, str | int) for key in tree):
            return {"dict": [[key, node(tree[key])] for key in sorted(tree)]}
        name = functools.partial(jax.tree_util.keystr, simple=True, separator=".")
        return {"dict": [[name(path), leaf(v)] for path, v in jax.tree.leaves_with_path(tree)]}

    return node(x)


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
