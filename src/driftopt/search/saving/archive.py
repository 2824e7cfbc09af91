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

FORMAT = 1
#: The plain fields of a result. Only some results have the last two.
FIELDS = (
    *("message", "nfev", "njev", "nit", "passes", "path", "gradient", "precision", "noise"),
    *("nonfinite", "seconds", "maxcv", "undetermined"),
)
#: The arrays of a fit.
FIT = "residuals", "covariance"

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


def pack(result: Any) -> Members:
    layout = Layout(result.x)
    points = [result.x, *(x for minimum in result.minima for x in minimum.positions)]
    document = {
        "format": FORMAT,
        "status": result.status.name,
        **{name: np.asarray(result[name]).tolist() for name in FIELDS if name in result},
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
        **{f"{name}.npy": result[name] for name in FIT if name in result},
    }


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
        # A mask, or a model's counter.
        if getattr(getattr(value, "dtype", None), "kind", "") in ("b", "i", "u"):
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
