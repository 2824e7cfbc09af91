"""driftopt beside its peers. Run a module from the repository root: `python -m benchmarks.search`.

Every figure is for float64 on one core, so importing this package sets the process up that way.
"""

import os

# Libraries read these when they load, so this has to come before them.
os.environ["JAX_ENABLE_X64"] = "1"
for _variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ[_variable] = "1"
if hasattr(os, "sched_setaffinity"):
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
