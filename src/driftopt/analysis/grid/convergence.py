"""Widens a grid, and then refines it, until the answer settles."""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from threadpoolctl import threadpool_limits

from driftopt.analysis.grid.chain import Chain, make_chain
from driftopt.analysis.grid.energy import GridError
from driftopt.analysis.grid.mesh import Mesh
from driftopt.analysis.grid.survey import Survey

# By dimension: how far above all that matters a grid reaches, in turn,
_MARGINS = {1: (32, 96, 288), 2: (20, 40, 80), 3: (15, 30)}
# and in how many parts the first grid divides a cell's side, if there is room.
_FIRST_PARTS = {1: 16, 2: 3, 3: 2}
_GRIDS_NEEDED = 4
_MOST_WIDENINGS = 8
#: An error in a logarithm beyond which there is no answer.
HOPELESS = 0.5


@dataclass(frozen=True)
class Effort:
    """When to stop refining."""

    rtol: float
    max_nodes: int


class Problem[Solution](Protocol):
    """Something to solve on ever better grids."""

    def mesh(self, places: np.ndarray, margin: float) -> Mesh: ...

    def solve(self, chain: Chain) -> Solution: ...

    def rate(self, solution: Solution) -> float:
        """The eigenvalue, which a place outside the grid must not undercut."""

    def shift(self, wide: Solution, narrow: Solution, mesh: Mesh) -> float:
        """The relative change that comes of lowering the ceiling."""

    def error(self, parts: list[int], solutions: list[Solution]) -> float:
        """The relative error of extrapolating from these grids."""


@dataclass(frozen=True)
class Refined[Solution]:
    mesh: Mesh
    parts: list[int]
    solutions: list[Solution]
    narrow: Solution  # On the first grid again, under a lower ceiling.
    nodes: int
    other_error: float  # Relative, from walls and from rounding in the objective.


def converge[Solution](
    problem: Problem[Solution], survey: Survey, effort: Effort
) -> Refined[Solution]:
    """Solutions on at least four grids, which are as wide and as fine as `effort` asks."""
    # Most matrices are small. On a busy machine, threads would mostly wait for one another.
    uses_blas = survey.energy.dimension > 1
    with threadpool_limits(1, "blas") if uses_blas else contextlib.nullcontext():
        return _converge(problem, survey, effort)


def _converge[Solution](
    problem: Problem[Solution], survey: Survey, effort: Effort
) -> Refined[Solution]:
    places, margins = survey.wells, list(_MARGINS[survey.energy.dimension])
    mesh, parts = _afford(problem.mesh(places, margins.pop(0)), effort)
    for widening in itertools.count():
        chain = make_chain(mesh, parts[0])
        solutions = [problem.solve(chain)]
        shoulders = survey.shoulders(problem.rate(solutions[0]), mesh.level + 1)
        if len(shoulders) and widening < _MOST_WIDENINGS:
            places = np.concatenate([places, shoulders])
            mesh, parts = _afford(problem.mesh(places, mesh.margin), effort)
            continue
        narrow = problem.solve(chain.below(mesh.ceiling - mesh.margin / 4))
        if problem.shift(solutions[0], narrow, mesh) <= effort.rtol / 2 or not margins:
            break
        try:
            mesh, parts = _afford(problem.mesh(places, margins.pop(0)), effort)
        except GridError:
            break

    rounding = survey.energy.rounding + 1e-11
    for count in range(2, len(parts) + 1):
        chain = make_chain(mesh, parts[count - 1])
        solutions.append(problem.solve(chain))
        enough = max(effort.rtol, rounding, chain.wall_error / 100)
        if count >= _GRIDS_NEEDED and problem.error(parts[:count], solutions) <= enough:
            break
    other_error = chain.wall_error + rounding
    return Refined(mesh, parts[:count], solutions, narrow, len(chain.heights), other_error)


def limit[Solution](
    refined: Refined[Solution], read: Callable[[Solution], float]
) -> tuple[float, float, float]:
    """The limit of a logarithm, its error on this region, and the error of the region's ceiling."""
    value, error = extrapolate(refined.parts, list(map(read, refined.solutions)))
    cutoff = 2 * abs(read(refined.solutions[0]) - read(refined.narrow))
    return float(value), float(error + refined.other_error), cutoff


def richardson(parts: Sequence[int], values: Sequence[Any]) -> Any:
    """The limit of two grids' values, if their error goes with the square of the spacing."""
    return values[1] + (values[1] - values[0]) / ((parts[1] / parts[0]) ** 2 - 1)


def extrapolate(parts: Sequence[int], values: Sequence[float]) -> tuple[float, float]:
    """The limit of the last two grids, and its error from how earlier limits differ."""
    limits = list(
        map(richardson, itertools.pairwise(parts), itertools.pairwise(values), strict=True)
    )
    # The earlier change counts too, as two limits may agree by chance.
    changes = np.abs(np.diff(limits[-3:], axis=0))
    return limits[-1], 3 * max(changes[-1], changes[0] * (parts[-2] / parts[-1]) ** 3)


def check_error(error: float, refined: Refined[Any], what: str) -> None:
    if not error < HOPELESS:
        raise GridError(
            f"The grid is too large: on {refined.nodes:,} nodes {what} has not settled. Lower "
            "beta, give tighter bounds, raise max_nodes, or pass method='simulation'."
        )


def _afford(mesh: Mesh, effort: Effort) -> tuple[Mesh, list[int]]:
    """The mesh, coarser if need be, and in how many parts each grid divides a cell's side."""
    if mesh.nodes(_GRIDS_NEEDED) > effort.max_nodes:
        mesh = mesh.coarsened()
    dimension = len(mesh.axes)
    parts = list(itertools.takewhile(lambda n: mesh.nodes(n) <= effort.max_nodes, _ladder()))
    if len(parts) < _GRIDS_NEEDED:
        raise GridError(
            f"The grid is too large: this landscape needs {mesh.nodes(_GRIDS_NEEDED):,.0f} nodes, "
            f"and max_nodes is {effort.max_nodes:,}. Lower beta, give tighter bounds, raise "
            "max_nodes, or pass method='simulation'."
        )
    wanted = [n for n in parts if n >= _FIRST_PARTS[dimension] and (dimension > 1 or n % 3)]
    return mesh, wanted if len(wanted) >= _GRIDS_NEEDED else parts[-_GRIDS_NEEDED:]


def _ladder() -> Iterator[int]:
    """1, 2, 3, 4, 6, 8, 12, 16 and so on."""
    yield 1
    for power in itertools.count():
        yield from (2 * 2**power, 3 * 2**power)
