"""The paper's four applications: mean losses over exact data from a planted truth."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy.linalg import orthogonal_procrustes
from scipy.optimize import linear_sum_assignment

from driftopt.problems._problem import PLANTED, Problem, Vector, check_size, cube, random_rotation


@dataclass(frozen=True, eq=False, kw_only=True)
class Application(Problem):
    """A problem whose `fun(w)` is `loss(w, data)`, so that it can be solved on minibatches.

    Attributes:
        loss: The mean over the rows of a batch.
        data: A tuple of arrays with one row for each measurement.
        error: The distance of a point from the planted truth, relative to the truth's size, once
            the symmetries of the loss are taken out.
    """

    loss: Callable[[Any, Any], jax.Array] = field(repr=False)
    data: tuple[np.ndarray, ...] = field(repr=False)
    error: Callable[[Vector], float] = field(repr=False)

    def start(self, seed: int = 0) -> Vector:
        """A random point that knows nothing of the truth but its length."""
        assert self.minimizer is not None
        # A stream of its own, or the same seed would draw the same numbers as the truth.
        point = np.random.default_rng(seed).spawn(1)[0].standard_normal(self.dimension)
        return point * np.linalg.norm(self.minimizer) / np.sqrt(self.dimension)


def matrix_square_root(size: int = 16, seed: int = 0) -> Application:
    """Find U with U U' = M, given what M does to random vectors."""
    check_size("size", size)
    rng = np.random.default_rng(seed)
    axes = random_rotation(size, rng)
    root = (axes * np.linspace(1, 0.25, size)) @ axes.T
    probes = rng.standard_normal((16 * size, size))

    def loss(w: jax.Array, batch: Any) -> jax.Array:
        u, (probes, images) = jnp.reshape(w, root.shape), batch
        return jnp.mean((probes @ u @ u.T - images) ** 2)

    def error(w: Vector) -> float:
        u = np.reshape(w, root.shape)
        return _gap(u @ orthogonal_procrustes(u, root)[0], root)

    data = probes, probes @ root @ root
    return _application(f"matrix-square-root:{size}", loss, data, root, error)


def matrix_completion(size: int = 100, seed: int = 0, *, rank: int = 3) -> Application:
    """Recover a square matrix of low rank, as U V', from a random sample of its entries."""
    check_size("size", size)
    check_size("rank", rank)
    rng = np.random.default_rng(seed)
    factors = rng.standard_normal((2, size, rank)) / rank**0.25
    matrix = factors[0] @ factors[1].T
    seen = rng.choice(size**2, min(10 * rank * size, size**2), replace=False)

    def loss(w: jax.Array, batch: Any) -> jax.Array:
        (u, v), (row, column, entry) = jnp.reshape(w, factors.shape), batch
        return jnp.mean((jnp.sum(u[row] * v[column], axis=1) - entry) ** 2)

    def error(w: Vector) -> float:
        u, v = np.reshape(w, factors.shape)
        return _gap(u @ v.T, matrix)

    data = *np.divmod(seen, size), matrix.flat[seen]
    return _application(f"matrix-completion:{size}", loss, data, factors, error)


def phase_retrieval(dimension: int = 64, seed: int = 0, *, ratio: float = 2.5) -> Application:
    """Recover a unit vector from the squares of `ratio` Gaussian measurements per coordinate."""
    check_size("dimension", dimension)
    rng = np.random.default_rng(seed)
    probes = rng.standard_normal((int(ratio * dimension), dimension))
    signal = rng.standard_normal(dimension)
    signal /= np.linalg.norm(signal)

    def loss(w: jax.Array, batch: Any) -> jax.Array:
        probes, intensities = batch
        return jnp.mean((jnp.matmul(probes, w) ** 2 - intensities) ** 2)

    def error(w: Vector) -> float:
        return min(_gap(w, signal), _gap(w, -signal))

    data = probes, (probes @ signal) ** 2
    return _application(f"phase-retrieval:{dimension}", loss, data, signal, error, bounded=True)


def dictionary_learning(atoms: int = 24, seed: int = 0, *, sparsity: int = 4) -> Application:
    """Recover orthonormal atoms from signals that each mix only a few of them."""
    check_size("sparsity", sparsity)
    check_size("atoms", atoms, least=sparsity + 1)
    rng = np.random.default_rng(seed)
    dictionary = random_rotation(atoms, rng)
    used = rng.permuted(np.tile(np.arange(atoms) < sparsity, (32 * atoms, 1)), axis=1)
    codes = used * rng.choice([-1, 1], used.shape) * rng.uniform(0.5, 1.5, used.shape)

    def loss(w: jax.Array, batch: Any) -> jax.Array:
        learned, (signals,) = jnp.reshape(w, dictionary.shape), batch
        codes = signals @ learned.T
        # Each signal keeps its strongest codes. Counting is quicker than XLA's sort.
        stronger = jnp.sum(jnp.abs(codes)[:, None] > jnp.abs(codes)[:, :, None], axis=2)
        return jnp.mean((jnp.where(stronger < sparsity, codes, 0) @ learned - signals) ** 2)

    def error(w: Vector) -> float:
        learned = np.reshape(w, dictionary.shape)
        overlaps = dictionary @ learned.T
        atom, match = linear_sum_assignment(np.abs(overlaps), maximize=True)
        return _gap(np.sign(overlaps[atom, match])[:, None] * learned[match], dictionary)

    data = (codes @ dictionary,)
    return _application(f"dictionary-learning:{atoms}", loss, data, dictionary, error)


def _application(
    name: str,
    loss: Callable[[Any, Any], jax.Array],
    data: tuple[np.ndarray, ...],
    truth: np.ndarray,
    error: Callable[[Vector], float],
    *,
    bounded: bool = False,
) -> Application:
    return Application(
        name=name,
        fun=lambda w: loss(w, data),
        **cube(np.ceil(np.abs(truth).max()), truth.size),
        bounded=bounded,
        source=PLANTED,
        tolerance=1e-6,
        minimizer=truth.ravel(),
        loss=loss,
        data=data,
        error=error,
    )


def _gap(found: np.ndarray, truth: np.ndarray) -> float:
    return float(np.linalg.norm(found - truth) / np.linalg.norm(truth))
