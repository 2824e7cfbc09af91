"""SciPy's and lmfit's solvers, each at its best case.

They search in logarithms where a range spans decades, and get any exact Jacobian, or the gradient
that follows from it. Each function here is one attempt from the start `z`; `search` repeats it from
new starts until the meter ends the run. Settings not given are the library's defaults.

`ampgo` takes no gradient. `shgo` is left out: it stalls on the fits with ten parameters or more.
"""

import contextlib
import warnings
from functools import partial

import lmfit
import numpy as np
from scipy import optimize

from benchmarks.meter import Finished

# A local fit that crawls is better restarted, and the libraries would let it go on for far longer.
ITERATIONS = 100


def search(peer, meter, seed):
    rng = np.random.default_rng([seed, 1])
    z = meter.fit.start(seed)
    with contextlib.suppress(Finished), warnings.catch_warnings(action="ignore"):
        while True:
            PEERS[peer](meter, z, rng)
            z = rng.uniform(*meter.fit.box)


def least_squares(method, meter, z, rng):
    jac = meter.jacobian if meter.exact else "2-point"
    settings = {"method": method, "x_scale": "jac", "max_nfev": ITERATIONS}
    optimize.least_squares(meter.residuals, z, jac, meter.fit.box, **settings)


def leastsq(meter, z, rng):
    _polish(meter, _minimizer(meter, z), None)


def differential_evolution(meter, z, rng):
    _explore(meter, z, "differential_evolution", seed=rng, polish=False)


def basinhopping(meter, z, rng):
    def gradient(angles):  # lmfit hands this method the angles whose sines span the bounds.
        low, high = meter.fit.box
        half = (high - low) / 2
        return meter.gradient(low + (np.sin(angles) + 1) * half) * np.cos(angles) * half

    local = {"method": "L-BFGS-B", "jac": gradient if meter.exact else None}
    _explore(meter, z, "basinhopping", seed=rng, minimizer_kwargs=local)


def dual_annealing(meter, z, rng):
    jac = meter.gradient if meter.exact else None
    local = {"method": "L-BFGS-B", "jac": jac, "bounds": meter.fit.box.T}
    _explore(meter, z, "dual_annealing", seed=rng, x0=z, minimizer_kwargs=local)


def ampgo(meter, z, rng):
    np.random.seed(rng.integers(2**32))  # noqa: NPY002 (it takes no generator)
    _explore(meter, z, "ampgo")


def _explore(meter, z, method, **settings):
    minimizer = _minimizer(meter, z)
    _polish(meter, minimizer, minimizer.minimize(method, **settings).params)


def _polish(meter, minimizer, params):
    jacobian = (lambda params: meter.jacobian(_values(params))) if meter.exact else None
    calls = ITERATIONS * (1 if meter.exact else len(meter.fit.truth) + 1)
    minimizer.leastsq(params, max_nfev=calls, Dfun=jacobian)


def _minimizer(meter, z):
    params = lmfit.Parameters()
    for i, (value, low, high) in enumerate(zip(z, *meter.fit.box, strict=True)):
        params.add(f"p{i}", value, min=low, max=high)
    return lmfit.Minimizer(
        lambda params: meter.residuals(_values(params)),
        params,
        nan_policy="propagate",
        calc_covar=False,
    )


def _values(params):
    return np.array([parameter.value for parameter in params.values()])


# The likeliest winners come first, so that the others can be cut off early.
PEERS = {
    "trf": partial(least_squares, "trf"),
    "leastsq": leastsq,
    "dogbox": partial(least_squares, "dogbox"),
    "dual_annealing": dual_annealing,
    "differential_evolution": differential_evolution,
    "basinhopping": basinhopping,
    "ampgo": ampgo,
}
