"""A problem's function in the forms that suit the peers best."""

import time

import jax
import jax.numpy as jnp
import numpy as np

# By default JAX hands each call to another thread, which would cost a peer more than its objective.
jax.config.update("jax_cpu_enable_async_dispatch", False)


class Plain:
    """A Python function of one point, with a function for its value and gradient or without."""

    batch = None
    compile_seconds = 0.0

    def __init__(self, value, value_and_grad=None):
        self.value = value
        self.value_and_grad = value_and_grad


class Compiled:
    """A JAX function, compiled on first use for a value, a value and gradient, or a population.

    The time spent compiling adds up in `compile_seconds`, so that a run can leave it out.
    """

    def __init__(self, fun):
        def packed(x):  # One array out costs less to fetch than two.
            value, gradient = jax.value_and_grad(fun)(x)
            return jnp.append(gradient, value)

        self._functions = {"value": fun, "packed": packed, "batch": jax.vmap(fun)}
        self._executables = {}
        self.compile_seconds = 0.0

    def value(self, x):
        return float(self._call("value", x))

    def value_and_grad(self, x):
        packed = self._call("packed", x)
        return float(packed[-1]), packed[:-1]

    def batch(self, points):
        return self._call("batch", points)

    def _call(self, form, x):
        key = form, x.shape
        if key not in self._executables:
            start = time.process_time()
            self._executables[key] = jax.jit(self._functions[form]).lower(x).compile()
            self.compile_seconds += time.process_time() - start
        return np.array(self._executables[key](x))
