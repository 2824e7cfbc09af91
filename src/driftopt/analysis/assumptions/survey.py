"""Runs the five checks, each where it is needed, with an effort that the function can afford."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from driftopt.analysis.assumptions.dissipativity import check_dissipativity
from driftopt.analysis.assumptions.fields import Field, added_noise, batch_gradient, exact_gradient
from driftopt.analysis.assumptions.findings import Assumptions, Finding
from driftopt.analysis.assumptions.holder import check_holder
from driftopt.analysis.assumptions.noise import check_noise, check_noisy_gradients, check_tails
from driftopt.analysis.assumptions.region import LEAST_REACH, lay_shells, while_finite
from driftopt.analysis.assumptions.self_bounding import check_self_bounding, check_solved_potential
from driftopt.analysis.assumptions.shells import Probes
from driftopt.analysis.landscape import Landscape
from driftopt.dynamics.gradient_noise import GradientNoise
from driftopt.dynamics.noise import new_key
from driftopt.objective.data import Arrays, Data, rows_of
from driftopt.objective.oracle import Oracle

# Of more data than this, a random sample stands for the whole.
_MOST_ROWS = 2048
_MOST_BATCHES, _MOST_BYTES = 1024, 2**26
_NOISE_DRAWS = 4096
_WIDEST, _NARROWEST = 16, 2


class Sample:
    """As much of the data as the checks use."""

    def __init__(self, data: Data, rng: np.random.Generator) -> None:
        size = sum(leaf.nbytes for leaf in jax.tree.leaves(data.first))
        count = int(np.clip(_MOST_BYTES // size, 2, _MOST_BATCHES))
        self.batch_size = rows_of(data.first)
        #: Batches as the dynamics draws them, along a first axis.
        self.batches = data.draw(rng, count, 1).batch(0)
        is_arrays = isinstance(data, Arrays)
        stacks = [self.batches]
        if is_arrays and data.rows <= _MOST_ROWS:
            stacks = [_map(lambda a, n=block.size: a[:n], block.batches) for block in data.sweep()]
        stacks = [_map(lambda a: a.reshape(-1, *a.shape[2:]), stack) for stack in stacks]
        #: One batch, whose mean loss is the objective.
        self.rows = _map(lambda *parts: np.concatenate(parts)[:_MOST_ROWS], *stacks)
        #: The worst batches. Rows are drawn with replacement, so one of them can fill a batch.
        self.extremes = self.batches
        if is_arrays and self.batch_size < data.rows:
            self.extremes = _map(lambda a: a[:, None], self.rows)


def survey(
    landscape: Landscape,
    *,
    has_gradient: bool,
    phi: Landscape | None,
    phi_is_solved: bool,
    batches: tuple[Oracle, Sample] | None,
    noise: GradientNoise | None,
    rng: np.random.Generator,
) -> Assumptions:
    """The region of interest is `landscape.start`, give or take the scale of its domain."""
    half = landscape.domain.scale
    assert half is not None
    scale, differenced = float(half.min()), not (has_gradient or landscape.differentiable)
    exact = exact_gradient(landscape, scale, differenced=differenced)
    width = _width(landscape, differenced, rows_of(batches[1].rows) if batches else 1)
    region = lay_shells(exact, landscape.start, half, width, rng)
    first, widest = _unchecked(1, "Give phi to check it."), replace(region, width=_WIDEST)
    if phi and phi_is_solved:
        first = check_solved_potential(phi, widest)
    elif phi:
        first = check_self_bounding(phi, widest, scale)

    shells, broken = while_finite(region, lambda points: exact.at(points)[0])
    if shells.reach < LEAST_REACH:
        second = Finding(2, "refuted", "The gradient is not finite everywhere.", {}, broken)
        rest = (_unchecked(number, "It needs a finite gradient.") for number in (3, 4, 5))
        return Assumptions(first, second, *rest)
    second = check_holder(exact, shells)
    s = second.estimates["s"]
    third = check_dissipativity(exact, shells, s) if s else _unchecked(3, "s = 0 does without it.")
    if not (batches or noise):
        rest = (_unchecked(number, "The gradient is exact.") for number in (4, 5))
        return Assumptions(first, second, third, *rest)

    added = added_noise(noise, new_key(rng), landscape.layout.dtype) if noise else None
    extreme = exact
    if batches:
        oracle, sample = batches
        typical = _with_noise(batch_gradient(oracle, sample.batches, scale), added)
        extreme = batch_gradient(oracle, sample.extremes, scale)
        shells = replace(shells, width=_width(landscape, differenced, sample.batch_size))
        fourth = check_noise(typical, shells, centred=False)
    elif added:
        alone = Field(added, exact.epsilon, scale, draws=_NOISE_DRAWS)
        fourth = check_noise(alone, shells, centred=True)
    if s == 0:
        fifth = _unchecked(5, "s = 0 does without it.")
    elif second.refuted or third.refuted:
        reason = "Their mean, the exact gradient, does not."
        fifth = replace(second if second.refuted else third, assumption=5, reason=reason)
    else:
        unbounded = check_tails(added, landscape.dimension) if added else None
        fifth = unbounded or check_noisy_gradients(_with_noise(extreme, added), shells, second)
    return Assumptions(first, second, third, fourth, fifth)


def _with_noise(field: Field, added: Callable[[Probes], np.ndarray] | None) -> Field:
    if added is None:
        return field
    draws = field.draws if field.draws > 1 else _NOISE_DRAWS
    return replace(field, vectors=lambda probes: field.vectors(probes) + added(probes), draws=draws)


def _width(landscape: Landscape, differenced: bool, rows: int) -> int:
    """The size of the search's populations, which is less where a gradient costs more."""
    cost = max(rows * landscape.dimension / 4000, 1 if landscape.traced else 2 if rows == 1 else 4)
    cost *= landscape.dimension if differenced else 1
    return max(int(_WIDEST / cost), _NARROWEST)


def _unchecked(assumption: int, reason: str) -> Finding:
    return Finding(assumption, "not checked", reason)


def _map(function: Callable[..., np.ndarray], *trees: Any) -> Any:
    return jax.tree.map(function, *trees)
