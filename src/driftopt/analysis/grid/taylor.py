"""Taylor series of a function that is known on some nodes of a grid, by moving least squares.

A spline would ring at the edge of the target, where the potential has a kink. A local fit uses the
nodes on one side only.
"""

import functools
import itertools
import math
from typing import Any

import numpy as np

from driftopt.analysis.grid.chain import Chain

# By dimension: the degree of the series, and the radius of the fit in nodes.
_DEGREE = {1: 6, 2: 4, 3: 4}
_RADIUS = {1: 7, 2: 5, 3: 4}
_BATCH_NUMBERS = 2**21
# Where few nodes are in reach, this leaves the highest terms out of the fit.
_RIDGE = 1e-11


@functools.cache
def exponents(dimension: int) -> np.ndarray:
    """The power of each coordinate in each term, with the constant first."""
    powers = itertools.product(range(_DEGREE[dimension] + 1), repeat=dimension)
    return np.array(sorted((row for row in powers if sum(row) <= _DEGREE[dimension]), key=sum))


def monomials(offsets: Any, xp: Any = np) -> Any:
    """Each term's monomial of `offsets`, along the last axis. JAX can differentiate it at zero."""
    terms = 1
    for axis, powers in enumerate(exponents(offsets.shape[-1]).T):
        ladder = [xp.ones_like(offsets[..., axis])]
        for _ in range(powers.max()):
            ladder.append(ladder[-1] * offsets[..., axis])
        terms = terms * xp.stack(ladder, axis=-1)[..., powers]
    return terms


def derivatives(series: np.ndarray, dimension: int, order: int) -> np.ndarray:
    """The tensor of derivatives of one order, from series along the last axis."""
    terms = exponents(dimension).tolist()
    indices = itertools.product(range(dimension), repeat=order)
    powers = [[index.count(axis) for axis in range(dimension)] for index in indices]
    factors = [math.prod(map(math.factorial, row)) for row in powers]
    flat = series[..., list(map(terms.index, powers))] * factors
    return flat.reshape(series.shape[:-1] + (dimension,) * order)


def fit_series(
    chain: Chain, sites: np.ndarray, values: np.ndarray, points: np.ndarray
) -> np.ndarray:
    """Of shape `(points, columns of values, terms)`. Node i has `values[i]` at `sites[i]`."""
    dimension = len(chain.axes)
    rows = _BATCH_NUMBERS // ((2 * _RADIUS[dimension]) ** dimension * len(exponents(dimension)))
    parts = np.split(points, range(rows, len(points), rows))
    return np.concatenate([_fit(chain, sites, values, part) for part in parts])


def _fit(chain: Chain, sites: np.ndarray, values: np.ndarray, points: np.ndarray) -> np.ndarray:
    dimension, radius = len(chain.axes), _RADIUS[len(chain.axes)]
    powers = exponents(dimension)
    # At a bound the window stays whole, and moves inwards.
    last = np.array([len(axis) - 1 for axis in chain.axes])
    inset = np.minimum(radius - 2, last / 2)
    centres = np.clip(chain.locate(points), inset, last - inset)
    window = np.indices((2 * radius,) * dimension).reshape(dimension, -1).T - radius + 1
    window = window[np.linalg.norm(np.abs(window - 0.5) - 0.5, axis=1) < radius]
    indices = centres.astype(int)[:, None] + window
    nodes = chain.find(indices)
    known = (nodes >= 0) & ~np.isnan(values[nodes, 0])
    nearness = 1 - ((indices - centres[:, None]) ** 2).sum(axis=2) / radius**2
    weights = np.where(known, np.maximum(nearness, 0) ** 2, 0)[..., None]

    offsets = np.where(known[..., None], sites[nodes] - points[:, None], 0)
    lengths = np.abs(offsets).max(axis=1)
    lengths[lengths == 0] = 1
    base = values[nodes[np.arange(len(points)), weights[..., 0].argmax(axis=1)]]
    rises = np.where(known[..., None], values[nodes] - base[:, None], 0)
    system = np.concatenate([monomials(offsets / lengths[:, None]), rises], axis=2) * weights
    ridge = np.eye(len(powers), system.shape[2]) * _RIDGE * 10.0 ** powers.sum(axis=1)[:, None]
    ridges = np.broadcast_to(ridge, (len(points), *ridge.shape))
    triangle = np.linalg.qr(np.concatenate([system, ridges], axis=1), mode="r")[:, : len(powers)]
    series = np.linalg.solve(*np.split(triangle, [len(powers)], axis=2)).mT
    series[..., 0] += base
    return series / monomials(lengths)[:, None]
