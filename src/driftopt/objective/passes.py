"""The objective on the full data: the mean of its values over one pass through the batches."""

import functools
import itertools
import math
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from driftopt.objective.compiler import compile_function
from driftopt.objective.data import Block, rows_of
from driftopt.objective.ledger import Ledger
from driftopt.objective.oracle import Oracle
from driftopt.objective.plain import Plain
from driftopt.objective.program import Program

#: How many batches with missing numbers are tried, to see whether the loss copes with them.
SUSPECTS = 1000


class Passes(Plain):
    """Stands in for plain calls. Each point costs one evaluation for each batch."""

    def __init__(self, oracle: Oracle, ledger: Ledger) -> None:
        assert oracle.data is not None
        super().__init__(replace(oracle.function, jac=oracle.has_gradient), ledger)
        self.oracle, self.data = oracle, oracle.data

    def evaluate(
        self, points: np.ndarray, thresholds: list[float] | None
    ) -> tuple[list[float], list[Any]]:
        gradients = thresholds is not None and self.oracle.has_gradient
        both = [self._pass(x, gradients) for x in points]
        return [value for value, _ in both], [gradient for _, gradient in both]

    def _pass(self, x: np.ndarray, wants_gradient: bool) -> tuple[float, Any]:
        ledger, x = self.ledger, x.astype(self.oracle.dtype).astype(float)
        ledger.require(self.data.batches)
        sums: Any = 0.0
        rows = batches = 0
        for block in self.data.sweep():
            size = rows_of(block.batch(0))
            with np.errstate(invalid="ignore", over="ignore"):
                sums += size * _sums(self.oracle, x, block, range(block.size), wants_gradient)
            rows, batches = rows + size * block.size, batches + block.size
        if not rows:
            raise ValueError("data ran dry: it has a length, but gave no batch when read again.")
        ledger.nfev += batches - 1
        ledger.njev += batches * wants_gradient
        ledger.rows += rows
        if np.array_equal(x, ledger.nominee[1]):
            ledger.nominee = math.inf, None
        if np.array_equal(x, ledger.unjudged):
            ledger.unjudged = None
        ledger.record(x, float(sums[0] / rows))
        return float(sums[0] / rows), sums[1:] / rows if wants_gradient else None


def refuse_missing_numbers(oracle: Oracle, x: np.ndarray, most: int = SUSPECTS) -> int:
    """Raise if NaN or infinity in the data spoils the loss at `x`, in at most `most` evaluations.

    A loss may well mask them. Returns how many evaluations it took to see that.
    """
    assert oracle.data is not None
    tried = 0
    for block, index, row in itertools.islice(_suspects(oracle), most):
        tried += 1
        sums = _sums(oracle, x, block, range(index, index + 1), oracle.has_gradient)
        if not np.isfinite(sums).all():
            spoiled = "gradient" if math.isfinite(sums[0]) else "loss"
            raise ValueError(
                f"Row {row:,} of data holds NaN or infinity, and the {spoiled} of its batch is not "
                "finite. Drop such rows, or fill them in."
            )
    return tried


def _suspects(oracle: Oracle) -> Any:
    """Each batch that holds a number that is not finite, and the first row that does."""
    assert oracle.data is not None
    before = 0
    for block in oracle.data.sweep():
        size = rows_of(block.batch(0))
        missing = np.zeros((block.size, size), bool)
        for leaf in jax.tree.leaves(block.batches):
            if jnp.issubdtype(leaf.dtype, jnp.inexact):
                missing |= ~np.isfinite(leaf[: block.size]).all(axis=tuple(range(2, leaf.ndim)))
        for index in np.flatnonzero(missing.any(axis=1)).tolist():
            yield block, index, before + index * size + int(missing[index].argmax())
        before += missing.size


def _sums(
    oracle: Oracle, x: np.ndarray, block: Block, batches: range, wants_gradient: bool
) -> np.ndarray:
    """Over some batches of a block, the sum of the values and then that of the gradients."""
    traced = oracle.traced(block.batch(0))
    if traced is None:
        evaluate: Any = oracle.evaluate if wants_gradient else lambda *at: [oracle.value(*at)]
        return functools.reduce(np.add, (np.hstack(evaluate(x, block.batch(i))) for i in batches))
    program = traced.gradient if wants_gradient and traced.gradient else traced.value
    span = np.array([batches.start, batches.stop], np.uint32)
    arguments = program.constants, x, block.batches, span
    loop = compile_function(
        ("pass", traced.key, wants_gradient),
        functools.partial(_loop, program),
        *arguments,
        device=oracle.device,
        small=False,
    )
    return np.asarray(loop(*arguments))


def _loop(program: Program, constants: Any, x: jax.Array, block: Any, span: jax.Array) -> jax.Array:
    x = x.astype(program.input.dtype)

    def add(index: jax.Array, sums: list[jax.Array]) -> list[jax.Array]:
        batch = jax.tree.map(lambda leaf: leaf[index], block)
        return jax.tree.map(jnp.add, sums, program.on(constants, x, batch))

    zeros = [jnp.zeros(out.aval.shape, "float64") for out in program.jaxpr.outvars]
    return jnp.hstack(jax.lax.fori_loop(span[0], span[1], add, zeros))
