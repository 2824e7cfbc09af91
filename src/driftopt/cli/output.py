"""Shows results and the built-in problems."""

import inspect
import json
import math
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.table import Table

if TYPE_CHECKING:
    from driftopt import Result
    from driftopt.problems import Problem

_FIELDS = "success message nfev njev nit path gradient precision noise nonfinite seconds"


def one_line(text: str) -> str:
    """`text` on one line, with nothing in it that a terminal would obey."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in " ".join(text.split()))


def show_result(result: "Result", problem: "Problem | None", *, as_json: bool) -> None:
    if not as_json:
        print(result)
        if problem is not None:
            print(f"{'optimum':>9}: {problem.optimum:.12g} ({problem.source})")
        return
    minima = [
        {"x": m.x.tolist(), "fun": m.fun, "found": m.found, "converged": m.converged}
        for m in result.minima
    ]
    document = {
        "x": result.x.tolist(),
        "fun": result.fun if math.isfinite(result.fun) else None,  # JSON has no NaN.
        "status": result.status.name,
        **{name: result[name] for name in _FIELDS.split()},
        "method": repr(result.method),
        "minima": minima,
    }
    print(json.dumps(document | ({"optimum": problem.optimum} if problem else {})))


def show_problems(families: Mapping[str, Callable[..., "Problem"]], *, as_json: bool) -> None:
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
