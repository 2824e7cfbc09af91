"""Draws the README's picture: `python -m benchmarks.picture`."""

import io
from pathlib import Path

import jax.numpy as jnp
from matplotlib.figure import Figure
from PIL import Image

import driftopt
from driftopt import plot

PICTURE = Path(__file__).parents[1] / "docs" / "landscape.png"
BOUNDS, START = [(-4.5, 4.5), (-3, 3)], [-3.6, 2.2]


def rugged(w):
    """A bowl under bent ripples."""
    x, y = w
    ripples = jnp.cos(2.6 * x + jnp.sin(1.3 * y)) + jnp.cos(2.9 * y + jnp.sin(1.1 * x + 1))
    return 0.11 * (x - 2) ** 2 + 0.2 * (y + 0.7) ** 2 + 0.8 * ripples


def main():
    figure = Figure((10, 3.7), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=[1.7, 1])

    found = driftopt.minimize(rugged, START, bounds=BOUNDS, method=driftopt.Hopping(keep=20), rng=0)
    run = driftopt.simulate(
        rugged, START, step_size=0.02, beta=2, steps=20_000, record_every=1, rng=0
    )
    path = run.path[:, 0]
    hit = jnp.flatnonzero(rugged(path.T) < found.fun + 0.1)[0]
    plot.landscape(rugged, BOUNDS, paths=path[: hit + 1], result=found, points=300, ax=left)
    left.set_title("The minima that minimize finds, and a Langevin chain's way to the lowest")

    cluster = driftopt.problems.get("lennard-jones:26")
    for seed in range(5):
        result = driftopt.minimize(cluster.fun, **cluster.region, target=cluster.target, rng=seed)
        plot.convergence(result, ax=right)
    right.axhline(cluster.optimum, color="gray", linestyle=":", label="Lowest known energy")
    right.set_title("minimize on 26 atoms, five seeds")
    right.set_ylabel("Lowest energy so far (stretched scale)")
    right.legend(frameon=False)
    for ax in left, right:
        ax.title.set_size("medium")

    figure.savefig(file := io.BytesIO(), dpi=150)
    palette = Image.open(file).convert("RGB").quantize(128, dither=Image.Dither.NONE)
    palette.save(PICTURE, optimize=True)


if __name__ == "__main__":
    main()
