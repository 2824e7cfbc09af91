"""Lemmas 16 to 20, each side by side with what simulated chains did."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.linalg import norm
from scipy import stats

from driftopt import theory
from driftopt.analysis.landscape import Landscape

# The chance that a true inequality is reported to fail, over all the places where it is checked.
_FALSE_ALARM = 1e-3


@dataclass(frozen=True)
class Inequality:
    """`measured <= bound`, with an entry for each point or step at which it was checked."""

    name: str
    measured: np.ndarray
    error: np.ndarray  #: The half-widths of normal intervals that hold together at 99.9%.
    bound: np.ndarray

    @property
    def failures(self) -> np.ndarray:
        """The entries whose whole interval is above the bound, or is not a number."""
        return np.flatnonzero(~(self.measured - self.error <= self.bound))

    @property
    def status(self) -> Literal["holds", "fails", "undecided"]:
        """Undecided means that some interval straddles the bound; more chains narrow it."""
        if self.failures.size:
            return "fails"
        return "holds" if (self.measured + self.error <= self.bound).all() else "undecided"

    def __str__(self) -> str:
        i = np.argmax(self.measured - self.error - self.bound)
        return (
            f"{self.name}: {self.status}. At worst, {self.measured[i]:.4g} ± {self.error[i]:.1g} "
            f"against a bound of {self.bound[i]:.4g}."
        )


class Inequalities(dict[str, Inequality]):
    """Each `Inequality` that was checked, by its name."""

    @property
    def hold(self) -> bool:
        """Whether all of them hold, with none undecided."""
        return all(inequality.status == "holds" for inequality in self.values())

    def __str__(self) -> str:
        return "\n".join(map(str, self.values()))


@dataclass(frozen=True)
class Steps:
    """Many single steps from each of a few points."""

    starts: np.ndarray  # (points, d)
    ends: np.ndarray  # (points, chains, d)
    gradients: np.ndarray  # Like `ends`: those that the steps used.
    step_size: float
    beta: float
    noisy: bool


def one_step_inequalities(
    phi: Landscape,
    errors: np.ndarray,
    steps: Steps,
    theta: theory.Theta,
    rate: float,
    sigma: float | None,
) -> Iterator[Inequality]:
    """Lemma 16, then Lemma 17 or 19, and given `sigma`, Lemma 18.

    `errors` says how far `phi` may be from the truth near each start.
    """
    points, chains, dimension = steps.ends.shape
    before, slopes = phi.values(steps.starts)[:, None], phi.gradients(steps.starts)[:, None]
    values = phi.values(steps.ends.reshape(-1, dimension))
    if not np.isfinite(values).all():
        raise ValueError("phi is not finite where some of the steps end; lower step_size.")
    after = theta(values).reshape(points, chains)
    level, moves = theta(before), steps.ends - steps.starts[:, None]
    blur = 16 * phi.epsilon * before + 2 * errors[:, None]
    rounding = 16 * phi.epsilon * level + theta.derivative(before) * blur

    taylor = {"slope": np.vecdot(slopes, moves), "distance": norm(moves, axis=-1)}
    curvature = np.vecdot(moves @ phi.hessians(steps.starts), moves)
    first = theta.first_order_bound(before, **taylor) + rounding
    second = theta.second_order_bound(before, curvature=curvature, **taylor) + rounding
    yield _always("Lemma 16, first order", after - level, first - level)
    yield _always("Lemma 16, second order", after - level, second - level)
    yield _always("Lemma 16, gradient", norm(slopes, axis=-1), theta.gradient_bound(before))

    sizes = norm(steps.gradients, axis=-1)
    bound = theory.one_step_bound(
        before,
        theta=theta,
        rate=rate,
        step_size=steps.step_size,
        beta=steps.beta,
        dimension=dimension,
        second_moment=sizes**2,
        third_moment=sizes**3,
    )
    # The thermal noise's first-order effect has mean 0, and would drown a drift of order step_size.
    kicks = np.vecdot(slopes, moves + steps.step_size * steps.gradients) * theta.derivative(before)
    name = "Lemma 19" if steps.noisy else "Lemma 17"
    yield _on_average(name, after - level - kicks, bound - level, rounding[:, 0])

    if sigma is not None:
        exact = norm(steps.gradients.mean(axis=1, keepdims=True), axis=-1)
        second, third = theory.noisy_gradient_moments(exact, sigma=sigma)
        yield _on_average("Lemma 18, second moment", sizes**2, second)
        yield _on_average("Lemma 18, third moment", sizes**3, third)


def moment_inequalities(
    norms: np.ndarray, times: np.ndarray, bounds: theory.MomentBounds
) -> Iterator[Inequality]:
    """Lemma 20, given a row of the chains' norms for each of `times`."""
    second, third = bounds.at(times[:, None])
    yield _on_average("Lemma 20, power 2s", norms ** (2 * bounds.s), second)
    yield _on_average("Lemma 20, power 3s", norms ** (3 * bounds.s), third)


def _always(name: str, samples: np.ndarray, bounds: np.ndarray) -> Inequality:
    """It must hold for each sample, so the worst in each row stands for the row."""
    worst = np.arange(len(samples)), np.argmax(samples - bounds, axis=1)
    return Inequality(name, samples[worst], np.zeros(len(samples)), bounds[worst])


def _on_average(
    name: str, samples: np.ndarray, bounds: np.ndarray, rounding: np.ndarray | float = 0
) -> Inequality:
    """It must hold for the mean of each row. A bound that is itself sampled adds to the error."""
    rows, chains = samples.shape
    spread = np.std(samples - np.where(np.isinf(bounds), 0, bounds), axis=1, ddof=1)
    error = stats.t.isf(_FALSE_ALARM / (2 * rows), chains - 1) * spread / chains**0.5 + rounding
    return Inequality(name, samples.mean(axis=1), error, bounds.mean(axis=1))
