"""Reads what is typed on the command line."""

import importlib.util
import math
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any


def load_function(reference: str) -> Callable[..., Any]:
    """Import `model.py:loss` as Python would run it, but for its `__main__` block."""
    file, _, name = reference.rpartition(":")
    if not file.endswith(".py"):
        raise ValueError(f"Name the function too, as in {reference}:loss.")
    path = Path(file).expanduser().resolve()
    spec = importlib.util.spec_from_file_location("driftopt_objective", path)
    if not (path.is_file() and spec and spec.loader):
        raise ValueError(f"There is no file {file!r}.")
    sys.path.insert(0, str(path.parent))
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    if not callable(getattr(module, name, None)):
        own = [k for k, v in vars(module).items() if getattr(v, "__module__", None) == spec.name]
        raise ValueError(f"{file!r} has no function {name!r}. It has: {', '.join(own) or 'none'}.")
    return getattr(module, name)


def read_numbers(option: str, text: str) -> list[float]:
    """Numbers with commas or spaces between them, perhaps in brackets."""
    return [_number(option, item, "2,-3") for item in _items(text)]


def read_bounds(text: str) -> list[tuple[float, float]]:
    """Ranges such as `0:1,-5:5`. A side that is left out is open."""
    bounds = []
    for item in _items(re.sub(r"\s*:\s*", ":", text) if "," in text else text):
        if item.count(":") != 1:
            raise ValueError(f"--bounds has {item!r}; give lower:upper for each, as in 0:1,-5:5.")
        lower, upper = item.split(":")
        bounds.append(
            (
                _number("--bounds", lower, "0:1,-5:5") if lower else -math.inf,
                _number("--bounds", upper, "0:1,-5:5") if upper else math.inf,
            )
        )
    return bounds


def _items(text: str) -> list[str]:
    return re.split(r"\s*,\s*|\s+", text.strip("[](), \t\r\n"))


def _number(option: str, text: str, example: str) -> float:
    try:
        return float(text.replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        raise ValueError(f"{option} has {text!r}; give numbers, as in {example}.") from None
