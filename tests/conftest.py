"""Fixtures that any test may use."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from driftopt import checks


@pytest.fixture(autouse=True)
def seeded(monkeypatch):
    """Calls that give no `rng` draw from one fixed stream, so that every test is repeatable."""
    generator = checks.generator
    stream = np.random.default_rng(0).spawn(1)[0]  # Unlike that of any seed that a test gives.
    monkeypatch.setattr(checks, "generator", lambda rng: generator(stream if rng is None else rng))


@pytest.fixture(params=[jnp, np], ids=["jax", "numpy"])
def xp(request):
    """The array library of the objective, which decides between the compiled and plain paths."""
    return request.param


@pytest.fixture
def compilations():
    """A list that gains an entry whenever XLA compiles something."""
    seen = []

    def listen(event, duration, **details):
        if event.endswith("backend_compile_duration"):
            seen.append(details.get("fun_name"))

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield seen
    jax.monitoring.unregister_event_duration_listener(listen)
