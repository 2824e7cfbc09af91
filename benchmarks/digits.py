"""A small network on scikit-learn's handwritten digits, in the form of an `Application`."""

import itertools
from types import SimpleNamespace

import jax
import numpy as np
import optax
from sklearn.datasets import load_digits


def digits(hidden=(32,), scale=16.0, target=0.01):
    """Pixels run from 0 to 16, and are divided by `scale`."""
    images, labels = load_digits(return_X_y=True)

    def start(seed):
        rng = np.random.default_rng(seed)
        sizes = itertools.pairwise((64, *hidden, 10))
        return [{"w": rng.normal(size=(a, b)) / a**0.5, "b": np.zeros(b)} for a, b in sizes]

    def loss(layers, batch):
        x, labels = batch
        for layer in layers[:-1]:
            x = jax.nn.relu(x @ layer["w"] + layer["b"])
        logits = x @ layers[-1]["w"] + layers[-1]["b"]
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()

    return SimpleNamespace(loss=loss, data=(images / scale, labels), start=start, target=target)
