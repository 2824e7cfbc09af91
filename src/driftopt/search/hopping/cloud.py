"""Descent on the objective as a Gaussian cloud sees it, for when gradients are dear or misleading.

Averaging over the cloud smooths away plateaus, ripples and noise that are smaller than it. The
cloud's size and shape adapt by the rules of CMA-ES (Hansen, "The CMA Evolution Strategy: A
Tutorial", arXiv:1604.00772), whose notation and learning rates these are.
"""

import math
from collections import deque

import numpy as np

from driftopt.objective.ledger import is_infeasible
from driftopt.search.hopping import constants
from driftopt.search.minima import SAME_PLACE, Bottom
from driftopt.search.quenches.sqp import repair
from driftopt.search.run import Chain, Run


class Cloud:
    """A normal distribution, in widths, that learns from the ranks of its samples."""

    def __init__(self, mean: np.ndarray, size: int) -> None:
        d = len(mean)
        self.mean, self.sigma = mean, constants.CLOUD_SPREAD
        self.scales, self.axes, self._covariance = np.ones(d), np.eye(d), np.eye(d)
        self._sigma_path, self._shape_path = np.zeros((2, d))
        self._generation = 0

        weights = math.log((size + 1) / 2) - np.log(np.arange(1, size + 1))
        good, bad = weights[weights > 0], weights[weights <= 0]
        self._mu = mu = good.sum() ** 2 / (good @ good)
        self._c_sigma = (mu + 2) / (d + mu + 5)
        self._damping = 1 + self._c_sigma + 2 * max(0, math.sqrt((mu - 1) / (d + 1)) - 1)
        self._c_c = (4 + mu / d) / (d + 4 + 2 * mu / d)
        self._c_1 = c_1 = 2 / ((d + 1.3) ** 2 + mu)
        self._c_mu = c_mu = min(1 - c_1, 2 * (mu - 1.75 + 1 / mu) / ((d + 2) ** 2 + mu))
        # The worse half shrinks the cloud along itself, but never so far that it turns singular.
        mu_bad = bad.sum() ** 2 / (bad @ bad)
        shrink = min(1 + c_1 / c_mu, 1 + 2 * mu_bad / (mu + 2), (1 - c_1 - c_mu) / (d * c_mu))
        self._weights = np.concatenate([good / good.sum(), -shrink * bad / bad.sum()])

    def sample(self, rng: np.random.Generator) -> np.ndarray:
        noise = rng.standard_normal((len(self._weights), len(self.mean)))
        return self.mean + (self.sigma * noise * self.scales) @ self.axes.T

    def learn(self, ranked: np.ndarray) -> None:
        """Adapt to samples, best first."""
        d, weights, c_sigma, c_c = len(self.mean), self._weights, self._c_sigma, self._c_c
        steps = (ranked - self.mean) / self.sigma
        white = steps @ self.axes / self.scales
        # A sample that was moved onto a bound may lie far outside the cloud.
        lengths = np.sqrt(np.einsum("ij,ij->i", white, white)) + 1e-300
        trust = np.minimum(1, (math.sqrt(d) + 2) / lengths)
        pull = np.maximum(weights, 0) * trust
        step = pull @ steps
        self.mean = self.mean + self.sigma * step
        self._generation += 1

        self._sigma_path *= 1 - c_sigma
        self._sigma_path += (
            math.sqrt(c_sigma * (2 - c_sigma) * self._mu) * self.axes @ (pull @ white)
        )
        excess = math.sqrt(self._sigma_path @ self._sigma_path / d) / (
            1 - 1 / (4 * d) + 1 / (21 * d * d)
        )
        self.sigma *= math.exp(c_sigma / self._damping * (excess - 1))
        self._shape_path *= 1 - c_c
        if excess < (1.4 + 2 / (d + 1)) * math.sqrt(1 - (1 - c_sigma) ** (2 * self._generation)):
            self._shape_path += math.sqrt(c_c * (2 - c_c) * self._mu) * step

        each = (
            self._c_mu
            * weights
            * np.where(weights > 0, trust**2, d / np.maximum(lengths, 1e-8) ** 2)
        )
        self._covariance *= 1 - self._c_1 - self._c_mu * weights.sum()
        self._covariance += self._c_1 * np.outer(self._shape_path, self._shape_path)
        self._covariance += (steps.T * each) @ steps
        if self._generation % math.ceil(0.1 / (d * (self._c_1 + self._c_mu))) == 0:
            variances, self.axes = np.linalg.eigh(self._covariance)
            self.scales = np.sqrt(np.maximum(variances, 1e-16 * variances[-1]))


class Condensation:
    """Follows a cloud of `size` samples until it stops improving.

    It first shrinks until it can see the value `to_match`.
    """

    def __init__(
        self, run: Run, rng: np.random.Generator, start: np.ndarray, size: int, to_match: float
    ) -> None:
        self._run, self._rng, self._size, self._to_match = run, rng, size, to_match
        self._cloud = Cloud(start / run.space.width, size)
        self._window = 10 + 30 * len(start) // size
        self._medians: deque[float] = deque(maxlen=6 * self._window)
        self._means: deque[np.ndarray] = deque(maxlen=self._window)
        self._best, self._lowest = start, math.inf

    def step(self) -> Chain[Bottom | None]:
        """One generation. After the last, it returns the point that the cloud has found."""
        run, cloud, medians, window = self._run, self._cloud, self._medians, self._window
        space, objective, size = run.space, run.objective, self._size
        points = space.clip(cloud.sample(self._rng) * space.width)
        if objective.constraints:
            points = repair(objective, points)
        values = yield points
        order = values.argsort()
        low, quartile, median, high = values[order[[0, size // 4, size // 2, -1]]].tolist()
        blind = quartile > self._to_match + 2 * objective.noise
        if not medians and blind and cloud.sigma > SAME_PLACE:
            cloud.sigma /= constants.CLOUD_SHRINK
            return None
        if low < self._lowest:
            self._best, self._lowest = points[order[0]], low
        cloud.learn(points[order] / space.width)
        medians.append(median)
        self._means.append(cloud.mean)
        run.iterate()

        reach = cloud.sigma * cloud.scales[-1]
        level = not high - low > 1e3 * objective.epsilon * abs(low)
        stalled = len(medians) == medians.maxlen and _stalled(list(medians), window)
        spread = max(high, medians[max(-len(medians), -window // 2)]) - low
        hopeless = self._lowest - run.ledger.value > constants.CLOUD_PATIENCE * spread
        collapsed = not objective.granularity**0.6 < reach < 1e6
        if not (level or stalled or collapsed or (hopeless and not objective.noise) or run.closing):
            return None
        if objective.noise:  # The lowest sample is luck, and the centre is the better guess.
            self._best = space.clip(np.mean(self._means, axis=0) * space.width)
        if objective.constraints and is_infeasible(self._lowest) and not run.is_infeasible:
            return Bottom(self._best, math.inf)  # It never found the region, so it is no evidence.
        is_measured = spread < math.inf and not is_infeasible(spread)
        return Bottom(self._best, self._lowest, spread if is_measured else 0.0)


def _stalled(medians: list[float], window: int) -> bool:
    return sorted(medians[-window:])[window // 2] >= sorted(medians[:window])[window // 2]
