"""Shows results and the built-in problems."""

import contextlib
import ctypes
import dataclasses
import inspect
import json
import math
import os
import sys
from collections.abc import Callable, Generator, Mapping
from typing import Any, TextIO

lazy from rich.console import Console
lazy from rich.table import Table

lazy from driftopt import Diagnosis, Result
lazy from driftopt.problems import Problem

_FIELDS = "success message nfev njev nit path gradient precision noise nonfinite seconds"


def printable(text: str) -> str:
    """`text` with nothing in it that a terminal would obey."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def show(text: str, file: TextIO | None = None) -> None:
    """Print lines that may quote the user's code."""
    print(*map(printable, text.splitlines()), sep="\n", file=file)


@contextlib.contextmanager
def stdout_diverted(wanted: bool) -> Generator[None]:
    """Send to stderr whatever the block prints, even from C code or another process."""
    if not wanted:
        yield
        return
    stdout = sys.stdout
    original = os.dup(1)
    os.dup2(2, 1)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        stdout.flush()
        if os.name == "posix":  # C's printf has a buffer of its own.
            ctypes.CDLL(None).fflush(None)
        os.dup2(original, 1)
        os.close(original)


def show_result(result: Result, problem: Problem | None, *, as_json: bool) -> None:
    if not as_json:
        show(str(result))
        if problem is not None:
            print(f"{'optimum':>9}: {problem.optimum:.12g} ({problem.source})")
        return
    minima = [
        {"x": m.x.tolist(), "fun": m.fun, "found": m.found, "converged": m.converged}
        for m in result.minima
    ]
    document = {
        "x": result.x.tolist(),
        "fun": result.fun,
        "status": result.status.name,
        **{name: result[name] for name in _FIELDS.split()},
        "method": {
            "name": type(result.method).__name__.lower(),
            **dataclasses.asdict(result.method),
        },
        "evidence": result.evidence,
        "minima": minima,
    }
    print(json.dumps(_strict(document | ({"optimum": problem.optimum} if problem else {}))))


def show_diagnosis(found: Diagnosis, *, as_json: bool) -> None:
    if not as_json:
        show(str(found))
        return
    document = _strict(found) | {"log10_slack": found.log10_slack}
    for forecast in document["advice"], document["fastest"]:
        del forecast["hits"]
    print(json.dumps(document))


def _strict(node: Any) -> Any:
    """`node` in JSON's types, with None in place of NaN and infinity, which it does not have."""
    if dataclasses.is_dataclass(node):
        return _strict(vars(node))
    if hasattr(node, "tolist"):
        return _strict(node.tolist())
    if isinstance(node, dict):
        return {key: _strict(value) for key, value in node.items()}
    if isinstance(node, list | tuple):
        return [_strict(item) for item in node]
    return None if isinstance(node, float) and not math.isfinite(node) else node


def show_problems(families: Mapping[str, Callable[..., Problem]], *, as_json: bool) -> None:
    rows: list[dict[str, Any]] = []
    for factory in families.values():
        problem, summary = factory(), (inspect.getdoc(factory) or "").splitlines()[0]
        fields = {key: getattr(problem, key) for key in ("name", "dimension", "optimum", "source")}
        rows.append(fields | {"summary": summary})
    if as_json:
        print(json.dumps(rows))
        return
    table = Table("Name", "Dimension", "Optimum", "What it is", box=None, pad_edge=False)
    table.columns[0].no_wrap = True
    for row in rows:
        table.add_row(row["name"], str(row["dimension"]), f"{row['optimum']:.12g}", row["summary"])
    Console(markup=False).print(table, "\nThe number after a colon is a size that you can change.")
