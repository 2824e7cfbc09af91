"""Assumption 3: `<w, g(w)> >= m * |w|**gamma - b`."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import optimize

from driftopt.analysis.assumptions.fields import Field
from driftopt.analysis.assumptions.findings import Finding
from driftopt.analysis.assumptions.holder import EXPONENT_TOLERANCE
from driftopt.analysis.assumptions.shells import Probes, Shells, norm, unit

# A pull that is this small a part of that in other directions is rounding.
_FLAT = 1e-10


def check_dissipativity(gradient: Field, shells: Shells, s: float) -> Finding:
    """Take the largest gamma that holds, half of the largest m, and the b that those need."""
    # Unlike the others, this assumption is about the origin.
    radius = shells.radius + float(norm(shells.centre))
    reach = max(shells.reach * shells.radius / radius, min(shells.reach, 1e3))
    shells = replace(shells, centre=0 * shells.centre, radius=radius, reach=reach)

    def weakness(probes: Probes) -> tuple[np.ndarray, np.ndarray]:
        vectors = gradient.vectors(probes)
        return -np.vecdot(probes.points, vectors), -vectors

    rough = shells.search(weakness, draws=gradient.draws, rounds=16)
    lead = _flattest(gradient, rough.probes.take(-1), steps=50 * min(shells.width, 6))
    worst = shells.search(weakness, draws=gradient.draws, rounds=16, lead=lead)
    pulls, farthest = -worst.scores, worst.probes.take(-1)
    distance = norm(farthest.points)
    seen = f"<w, gradient> is {pulls[-1] + 0:.3g} at a distance of {distance:.3g}"

    nearby = farthest.points + 1e-3 * distance * unit(
        shells.rng.normal(size=(4, len(shells.centre)))
    )
    vectors, errors = gradient.at(np.r_[[farthest.points], nearby], farthest.draws)
    sideways = 1e3 * np.fmax.reduce(norm(vectors - vectors[0]))
    flat = max(_FLAT, gradient.epsilon) * sideways + errors[0]
    if not (pulls[-1] > flat * distance and pulls[-2] > 0):
        reason = f"{seen}, so nothing pulls the dynamics back from there."
        return Finding(3, "refuted", reason, {}, farthest.points)
    power = np.fmax(shells.exponent(pulls), shells.exponent(pulls, last=3)).item()
    if power < 2 * s - 3 * EXPONENT_TOLERANCE:  # Ripples make this exponent the less certain.
        reason = f"{seen}, and grows as its power {power:.2f}, where s = {s:g} needs {2 * s:g}."
        return Finding(3, "refuted", reason, {"gamma": power}, farthest.points)

    gamma = 1 + s if power > 1 + s - EXPONENT_TOLERANCE else max(round(power, 2), 2 * s)
    # Just outside the last shell that fails, the pull may still be close to 0.
    first = min(np.flatnonzero(pulls <= 0).max(initial=0) + 2, len(pulls) - 1)
    m = float((pulls / norm(worst.probes.points) ** gamma)[first:].min() / 2)

    def shortfall(probes: Probes) -> tuple[np.ndarray, np.ndarray]:
        scores, hints = weakness(probes)
        return m * norm(probes.points) ** gamma + scores, hints

    worst = shells.search(shortfall, draws=gradient.draws, lead=lead)
    b, probe = worst.overall
    for start in np.argsort(-worst.scores)[:3]:
        found = _deepest(gradient, worst.probes.take(start), m, gamma, steps=10 * shells.width)
        b, probe = max((b, probe), found, key=lambda candidate: candidate[0])
    reason = f"No point tried, out to a distance of {shells.radii[-1]:.3g}, needs more."
    estimates = {"m": m, "b": max(b, 1e-12 * m * radius**gamma), "gamma": gamma}
    return Finding(3, "supported", reason, estimates, probe.points)


def _flattest(gradient: Field, start: Probes, steps: int) -> Probes:
    """The nearby direction of least pull. Random moves cannot find one flat axis among fifty."""
    distance, size = norm(start.points), abs(_pull(gradient, start.points, start.draws)[0])

    def pull(direction: np.ndarray) -> tuple[float, np.ndarray]:
        w = distance * unit(direction)
        value, slope = _pull(gradient, w, start.draws)
        slope -= w * (w @ slope) / distance**2
        return value / size, slope * distance / norm(direction) / size

    if len(start.points) == 1 or not size > 0:
        return start
    return start._replace(points=distance * unit(_minimize(pull, unit(start.points), steps, 0).x))


def _deepest(
    gradient: Field, start: Probes, m: float, gamma: float, steps: int
) -> tuple[float, Probes]:
    """The most that the pull falls short of `m * |w|**gamma` nearby, and where."""

    def surplus(w: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        value, slope = _pull(gradient, w, start.draws)
        return value - m * norm(w) ** gamma, slope - m * gamma * norm(w) ** (gamma - 1) * unit(w)

    point = _minimize(surplus, start.points, steps, 1e-4).x
    return -float(surplus(point)[0]), start._replace(points=point)


def _pull(gradient: Field, w: np.ndarray, draw: np.ndarray) -> tuple[float, np.ndarray]:
    """`<w, g(w)>` and its gradient, which is `g(w)` plus the derivative of g along the ray."""
    stretch = gradient.epsilon ** (1 / 4)
    inner, here, outer = gradient.at(np.outer([1 - stretch, 1, 1 + stretch], w), draw)[0]
    return w @ here, here + (outer - inner) / (2 * stretch)


def _minimize(function: Callable[..., Any], start: np.ndarray, steps: int, ftol: float) -> Any:
    options = {"maxfun": steps, "ftol": ftol, "gtol": 0, "maxcor": 30}
    return optimize.minimize(function, start, jac=True, method="L-BFGS-B", options=options)
