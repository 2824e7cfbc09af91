"""Reads what is typed on the command line."""

import functools
import importlib.util
import math
import re
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

lazy import cloudpickle

from driftopt.cli.failures import users_code
lazy from driftopt.problems import Problem

_CONNECTING_SECONDS = 10
_LISTS = ("--x0", "--bounds", "--scale")
_PIECE_OF_LIST = re.compile(r"(?!--)([-+\N{MINUS SIGN}\d\s.,:()\[\]]|[eE][-+\d]|inf|None)+")
_BRACKETS = re.compile(r"[][()]")
# A range as Python writes it.
_PAIR = re.compile(r"[\[(]([^][(),:]+),([^][(),:]+)[])]")


def join_lists(arguments: list[str]) -> list[str]:
    """Put together a list that the shell has split at its spaces, as in `--x0 2, -3`."""
    joined: list[str] = []
    for argument in arguments:
        after_list = len(joined) > 1 and joined[-2] in _LISTS
        if after_list and _PIECE_OF_LIST.fullmatch(argument):
            joined[-1] += f" {argument}"
        elif argument.startswith(tuple(f"{option}=" for option in _LISTS)):
            joined += argument.split("=", 1)
        else:
            joined.append(argument)
    return joined


def is_file_reference(problem: str) -> bool:
    """Whether PROBLEM is meant as `model.py:loss`, and not as a built-in."""
    return ".py" in problem or "/" in problem


def load_function(reference: str) -> Callable[..., Any]:
    """Import `model.py:loss` as Python would run it, but for its `__main__` block."""
    file, _, name = reference.rpartition(":")
    if not (file.endswith(".py") and name):
        raise ValueError(f"{reference!r} should name a file and a function, as in model.py:loss.")
    path = Path(file).expanduser().resolve()
    spec = importlib.util.spec_from_file_location("driftopt_objective", path)
    if not (path.is_file() and spec and spec.loader):
        raise ValueError(f"There is no file {file!r}.")
    sys.path.insert(0, str(path.parent))
    sys.argv = [file]  # A script that parses its own options must not meet ours.
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    users_code(spec.loader.exec_module, module)
    if not callable(getattr(module, name, None)):
        own = [k for k, v in vars(module).items() if getattr(v, "__module__", None) == spec.name]
        raise ValueError(f"{file!r} has no function {name!r}. It has: {', '.join(own) or 'none'}.")
    cloudpickle.register_pickle_by_value(module)  # Workers could not import it.
    return functools.partial(users_code, getattr(module, name))


def open_workers(workers: int | None, scheduler: str | None) -> AbstractContextManager[Any]:
    """What to give `minimize` as its workers."""
    if scheduler is None:
        return nullcontext(1 if workers is None else workers)
    if workers is not None:
        raise ValueError("Give --workers or --scheduler, and not both.")
    try:
        from distributed import Client
    except ImportError:
        raise ValueError('--scheduler needs Dask: pip install ".[dask]" in a clone.') from None
    try:
        return Client(scheduler, timeout=_CONNECTING_SECONDS)
    except OSError as error:
        raise ValueError(f"No Dask scheduler answers at {scheduler!r}: {error}") from None


def read_region(
    builtin: Problem | None,
    x0: str | None,
    bounds: str | None,
    scale: str | None,
    dimension: int | None,
) -> dict[str, Any]:
    """The keywords that tell `minimize` where to search. One entry stands for all coordinates."""
    given: dict[str, list[Any]] = {}
    if x0 is not None:
        given["x0"] = _read_numbers("--x0", x0)
    if bounds is not None:
        given["bounds"] = _read_bounds(bounds)
    if builtin is None and not given:
        raise ValueError("There is nowhere to start: give --x0, --bounds, or both.")
    if scale is not None:
        given["scale"] = _read_numbers("--scale", scale)
    if builtin is not None and dimension not in (None, builtin.dimension):
        raise ValueError(
            f"--dimension is {dimension}, but {builtin.name} has {builtin.dimension}. "
            "A built-in takes its size after a colon."
        )
    size = builtin.dimension if builtin else dimension or max(map(len, given.values()))
    for name, entries in given.items():
        if len(entries) not in (1, size):
            raise ValueError(f"--{name} has {len(entries)} entries; give {size}, or one for all.")
    # A built-in's own start may lie outside other bounds.
    usual = builtin.region if builtin and bounds is None else {}
    return usual | {name: entries * (size // len(entries)) for name, entries in given.items()}


def _read_numbers(option: str, text: str) -> list[float]:
    """Numbers with commas or spaces between them, perhaps in brackets."""
    return [_number(option, item, "2,-3") for item in _items(text)]


def _read_bounds(text: str) -> list[tuple[float, float]]:
    """Ranges such as `0:1,-5:5` or `[(0, 1), (-5, 5)]`. A side that is left out is open."""
    text = _PAIR.sub(lambda pair: f" {pair[1].strip()}:{pair[2].strip()} ", text)
    items = _items(text)
    if not all(":" in item for item in items):  # The spaces are inside the ranges.
        items = _items(re.sub(r"\s*:\s*", ":", text))
    bounds = []
    for item in items:
        if item.count(":") != 1:
            raise ValueError(f"--bounds has {item!r}; give lower:upper for each, as in 0:1,-5:5.")
        lower, upper = item.split(":")
        bounds.append((_side(lower, -math.inf), _side(upper, math.inf)))
    return bounds


def _side(text: str, open_side: float) -> float:
    return open_side if text in ("", "None") else _number("--bounds", text, "0:1,-5:5")


def _items(text: str) -> list[str]:
    return re.split(r"\s*,\s*|\s+", _BRACKETS.sub(" ", text).strip().removesuffix(",").strip())


def _number(option: str, text: str, example: str) -> float:
    try:
        return float(text.replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        raise ValueError(f"{option} has {text!r}; give numbers, as in {example}.") from None
