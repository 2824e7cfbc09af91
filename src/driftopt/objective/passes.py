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

# How many batches with missing numbers are tried, to see whether the loss copes with them.
_SUSPECTS = 1000
# Two calls that differ by more than this share differ by more than the order of their sums.
_REPEATABLE = 1e-5
# A random loss is judged by two means, each of at least so many batches.
_RANDOM_BATCHES = 128
# Compiled and plain values may differ by this share, which leaves room for 16-bit arithmetic.
_MISMATCH = 0.03


class Passes(Plain):
    """Stands in for plain calls. Each point costs one evaluation for each batch."""

    def __init__(self, oracle: Oracle, ledger: Ledger) -> None:
        assert oracle.data is not None
        super().__init__(replace(oracle.function, jac=oracle.has_gradient), ledger)
        self.oracle, self.data = oracle, oracle.data

    @property
    def cost(self) -> int:
        """The evaluations that it takes to judge a point."""
        return self.data.batches * self.ledger.repeats + (not self.oracle.is_compiled)

    @property
    def is_exact(self) -> bool:
        """Whether a pass gives the loss itself, and not an estimate that a descent could fit."""
        return not self.data.endless and self.ledger.repeats == 1

    def evaluate(
        self, points: np.ndarray, thresholds: list[float] | None
    ) -> tuple[list[float], list[Any]]:
        gradients = thresholds is not None and self.oracle.has_gradient
        both = [self._judge(x, gradients) for x in points]
        return [value for value, _ in both], [gradient for _, gradient in both]

    def suspect_the_data(self) -> None:
        """After a loss that is not finite, see whether the rows are to blame."""
        ledger = self.ledger
        if not ledger.data_is_sound:
            ledger.nfev += refuse_missing_numbers(self.oracle, min(_SUSPECTS, ledger.remaining))
            ledger.data_is_sound = True

    def agrees_with_a_plain_call(self, x: np.ndarray) -> bool:
        """Whether the compiled loss is the user's own at `x`, on one batch."""
        oracle, block = self.oracle, next(self.data.sweep())
        self.ledger.require(2)
        self.ledger.nfev += 2
        (compiled,), plain = (
            _sums(oracle, x, block, range(1), False),
            oracle.value(x, block.batch(0)),
        )
        return not abs(compiled - plain) > _MISMATCH * (abs(plain) + abs(oracle.first_value))

    def _judge(self, x: np.ndarray, wants_gradient: bool) -> tuple[float, Any]:
        ledger, x = self.ledger, x.astype(self.oracle.dtype).astype(float)
        ledger.require(self.data.batches + (not self.oracle.is_compiled))
        means = [self._pass(x, wants_gradient)]
        # A loss with dropout, say, needs many passes. The higher of two means cannot be lucky.
        while len(means) < ledger.repeats and ledger.remaining >= self.data.batches:
            means.append(self._pass(x, wants_gradient))
        values = np.array_split([mean[0] for mean in means], min(len(means), 2))
        value = float(np.max([half.mean() for half in values]))
        if ledger.nominee[1] is not None and (x == ledger.nominee[1]).all():
            ledger.nominee = math.inf, None
        if ledger.unjudged is not None and (x == ledger.unjudged).all():
            ledger.unjudged = None
        ledger.nfev -= 1  # `record` counts one.
        ledger.record(x, value)
        if not value < math.inf:
            self.suspect_the_data()
        return value, np.mean(means, axis=0)[1:] if wants_gradient else None

    def _pass(self, x: np.ndarray, wants_gradient: bool) -> np.ndarray:
        """The mean value, followed by the mean gradient."""
        ledger, rows = self.ledger, 0
        sums: Any = 0.0
        for block in self.data.sweep():
            size, first = rows_of(block.batch(0)), 0
            with np.errstate(invalid="ignore", over="ignore"):
                if not rows and not self.oracle.is_compiled and ledger.repeats == 1:
                    sums, first = size * self._call_twice(x, block, wants_gradient), 1
                sums += size * _sums(
                    self.oracle, x, block, range(first, block.size), wants_gradient
                )
            rows += size * block.size
            ledger.nfev += block.size
            ledger.njev += block.size * wants_gradient
        if not rows:
            raise ValueError("data ran dry: it has a length, but gave no batch when read again.")
        ledger.rows += rows
        return sums / rows

    def _call_twice(self, x: np.ndarray, block: Block, wants_gradient: bool) -> np.ndarray:
        """The first batch's sums. A second call shows whether the loss is random."""
        sums, ledger = _sums(self.oracle, x, block, range(1), wants_gradient), self.ledger
        change = abs(self.oracle.value(x, block.batch(0)) - sums[0])
        ledger.nfev += 1
        ledger.rows += rows_of(block.batch(0))
        if change > _REPEATABLE * abs(sums[0]):
            ledger.repeats = 2 * math.ceil(_RANDOM_BATCHES / self.data.batches)
            ledger.held_back = max(ledger.held_back, min(self.cost, ledger.max_evals // 4))
            ledger.forget()
        return sums


def refuse_missing_numbers(oracle: Oracle, most: int = _SUSPECTS) -> int:
    """Raise if NaN or infinity in the data spoils the loss at `x0`, in at most `most` evaluations.

    A loss may well mask them. Returns how many evaluations it took to see that.
    """
    assert oracle.data is not None
    tried = 0
    for block, index, row in itertools.islice(_suspects(oracle), max(most, 0)):
        tried += 1
        sums = _sums(oracle, oracle.start, block, range(index, index + 1), oracle.has_gradient)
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
    for block in oracle.data.sweep():
        size = rows_of(block.batch(0))
        missing = np.zeros((block.size, size), bool)
        for leaf in jax.tree.leaves(block.batches):
            if jnp.issubdtype(leaf.dtype, jnp.inexact):
                missing |= ~np.isfinite(leaf[: block.size]).all(axis=tuple(range(2, leaf.ndim)))
        for index in np.flatnonzero(missing.any(axis=1)).tolist():
            yield block, index, int(block.rows[index][missing[index].argmax()])


def _sums(
    oracle: Oracle, x: np.ndarray, block: Block, batches: range, wants_gradient: bool
) -> np.ndarray:
    """Over some batches of a block, the sum of the values and then that of the gradients."""
    traced = oracle.traced(block.batch(0))
    if traced is None:
        evaluate: Any = oracle.evaluate if wants_gradient else lambda *at: [oracle.value(*at)]
        return functools.reduce(
            np.add,
            (np.hstack(evaluate(x, block.batch(i))) for i in batches),
            np.zeros(1 + len(x) * wants_gradient),
        )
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
