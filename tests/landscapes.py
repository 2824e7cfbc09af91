"""Small objectives whose minima are known in closed form, and ways to watch their calls.

Each takes the array library first. Their numbers come through `args`, so that tests which differ
only in those share one compilation.
"""

import jax
import numpy as np

CENTRE = np.array([0.3, -0.7])
BOX = [(-2.0, 2.0)] * 2
_TILT = 0.3
# Where the slope of `wells` along an axis is zero: the deep well, the barrier, the shallow well.
DEEP, _, SHALLOW = np.sort(np.roots([4, 0, -4, _TILT]))


def bowl(xp):
    """Zero at `centre`, and nowhere else."""
    return lambda x, centre=CENTRE: xp.sum((x - centre) ** 2)


def wells(xp):
    """A tilted double well along each axis. It is lowest where every coordinate is `DEEP`."""
    return lambda x: xp.sum((x**2 - 1) ** 2 + _TILT * x)


def wells_gradient(x):
    return 4 * x * (x**2 - 1) + _TILT


LOWEST = float(wells(np)(np.full(2, DEEP)))  # The minimum of `wells` in two dimensions.


def noisy(fun, deviation):
    """`fun` plus a fresh Gaussian error on each call."""
    rng = np.random.default_rng(0)
    return lambda x: fun(x) + deviation * rng.standard_normal()


_points = []
# One jitted function for all tests, because a new callback would be a new program to compile.
_report = jax.jit(lambda x: jax.debug.callback(lambda x: _points.append(np.array(x)), x))


def watched(fun):
    """`fun`, and a list that gains each point at which it runs, even inside compiled code."""
    _points.clear()

    def spy(x, *args):
        if isinstance(x, jax.core.Tracer):
            _report(x)
        else:
            _points.append(np.array(x))
        return fun(x, *args)

    return spy, _points
