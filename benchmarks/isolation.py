"""Measurements that need a fresh process: a first call, and peak memory."""

import multiprocessing
import resource
import sys
from concurrent.futures import ProcessPoolExecutor


def fresh(function, *args):
    """Return `function(*args)`, called in a process that has imported and compiled nothing."""
    # On Linux a spawned process inherits its parent's peak memory. An empty server's fork does not.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([])
    with ProcessPoolExecutor(1, mp_context=context) as pool:
        return pool.submit(function, *args).result()


def peak_megabytes():
    """The most memory that this process has held so far."""
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6
