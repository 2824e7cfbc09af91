"""Three forced host devices give the results of one."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

SCRIPT = """
import json, jax, jax.numpy as jnp, numpy as np, driftopt
from driftopt.objective import compiler

used, compile_ = set(), compiler._compile
compiler._compile = lambda f, arguments, device, *rest: (
    used.add(device.id), compile_(f, arguments, device, *rest)
)[1]

def on_devices(name, value):
    found[name] = {"value": np.asarray(value).tolist(), "devices": len(used)}
    used.clear()

found, tilt = {}, jnp.array([0.25, 0.5])
wells = lambda w: jnp.sum((w**2 - 1) ** 2 + tilt * w)
settings = {"step_size": 0.01, "beta": 2, "chains": 7, "rng": 0}
noise = lambda key, w: tilt * jax.random.normal(key, (2,))
run = driftopt.simulate(wells, [1.0, 1.0], steps=40, record_every=20, grad_noise=noise, **settings)
on_devices("simulate", run.path)
hits = driftopt.hitting_times(wells, [1.0, 1.0], target=-0.5, max_steps=50_000, **settings)
on_devices("hitting_times", hits.steps)
result = driftopt.minimize(wells, [1.0, 1.0], chains=3, rng=0, max_evals=2000)
on_devices("minimize", [*result.x, result.nfev])
found["default"] = driftopt.minimize(wells, [1.0, 1.0], rng=0, max_evals=2000).nfev == result.nfev
rows = lambda w, batch: jnp.mean((w - batch) ** 2)
settings |= {"data": np.arange(1000.0), "beta": np.inf, "steps": 2}
found["batches"] = len(set(driftopt.simulate(rows, 0.0, **settings).x))
print(json.dumps(found))
"""


def run_on(devices):
    env = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices)}
    return json.loads(subprocess.check_output([sys.executable, "-c", SCRIPT], env=env))


def test_chains_are_shared_among_the_devices_and_take_the_same_steps():
    one, three = run_on(1), run_on(3)
    for name in ("simulate", "hitting_times", "minimize"):
        assert (one[name]["devices"], three[name]["devices"]) == (1, 3)
        assert np.array(three[name]["value"]) == pytest.approx(np.array(one[name]["value"]))
    assert three["default"]
    assert three["batches"] == 7
