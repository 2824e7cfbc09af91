"""Many spectra fitted with one JAX model and new `args`: compilations, memory, time and hits.

Each spectrum has three Gaussian peaks, drawn at random, on a sloping baseline. The fits get wide
bounds and no target, so they stop by themselves.
"""

from statistics import mean, median

import jax
import jax.numpy as jnp
import numpy as np
import psutil

import driftopt
from benchmarks import options
from benchmarks.fits import models
from benchmarks.fits.problems import TOLERANCE, Fit
from benchmarks.runner import timed
from benchmarks.tables import figure, markdown, share

PEAKS = 3
NOISE = 0.1
CHANNELS = np.linspace(0, 100, 200)
BOUNDS = [(0, 20), (0, 100), (0.5, 20)] * PEAKS + [(-5, 5), (-0.1, 0.1)]
COMPILATION = "/jax/core/compile/backend_compile_duration"


def residuals(p, data):
    return (models.gaussians(p, CHANNELS, jnp) - data) / NOISE


def spectrum(seed):
    rng = np.random.default_rng([seed, 3])
    peaks = rng.uniform([2, 10, 1.5], [10, 90, 5], (PEAKS, 3))
    truth = [*peaks.ravel(), rng.uniform(0, 2), rng.uniform(-0.01, 0.01)]
    return Fit(f"spectrum {seed}", models.gaussians, CHANNELS, NOISE, truth, BOUNDS)


def report(count):
    least_squares, process = driftopt.least_squares, psutil.Process()
    events, records = [], []
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, *_, **__: events.append(event) if event == COMPILATION else None
    )
    for seed in range(count):
        fit = spectrum(seed)
        settings = {"args": (fit.data,), "bounds": BOUNDS, "rng": seed, "progress": False}
        result, seconds = timed(least_squares, residuals, fit.start(seed), **settings)
        excess = np.sum(fit.residuals(np)(result.x) ** 2) / fit.optimum - 1
        megabytes = process.memory_info().rss / 1e6
        records.append((len(events), megabytes, seconds, result.nfev, excess, result.success))

    compilations, memory, seconds, evaluations, excess, success = map(
        np.array, zip(*records, strict=True)
    )
    marks = sorted({1, *np.linspace(0, count, 6, dtype=int)} - {0})
    totals = [
        ["Seconds for the first fit", figure(seconds[0])],
        ["Seconds for a fit, median", figure(median(seconds))],
        ["Seconds for a fit, mean", figure(mean(seconds))],
        ["Evaluations for a fit, median", figure(np.median(evaluations))],
        ["As good as a local fit from the truth", share(excess <= TOLERANCE)],
        ["Better than that", share(excess < -TOLERANCE)],
        ["Successes reported", share(success)],
        ["False successes", np.sum(success & (excess > TOLERANCE))],
    ]
    growth = [[mark, compilations[mark - 1], f"{memory[mark - 1]:.1f}"] for mark in marks]
    header = ["Fits done", "XLA compilations so far", "Resident MB"]
    return markdown(header, growth), markdown(["Total", "driftopt"], totals)


def main():
    parser = options.parser(__doc__)
    parser.add_argument("--spectra", type=options.count, default=500, help="how many to fit")
    print(*report(parser.parse_args().spectra), sep="\n\n")


if __name__ == "__main__":
    main()
