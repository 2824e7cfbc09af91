"""Compiles for small, frequent calls, and remembers the results."""

import ctypes
import functools
import math
import threading
from collections.abc import Callable, Hashable
from typing import Any

import jax
import numpy as np
from cachetools import LRUCache, cached
from jax.experimental.xla_metadata import set_xla_metadata
from jaxlib import xla_client

# Halves the cost of noise where AVX-512 exists.
_BULK_OPTIONS: dict[str, Any] = {"xla_cpu_prefer_vector_width": 512}
# Shortens the time to compile. It slows long elementwise loops, and nothing else.
_SMALL_OPTIONS = _BULK_OPTIONS | {"xla_backend_optimization_level": 1}
# A compiled call cannot be interrupted, so none is planned to take longer than this.
_SLICE_SECONDS = 0.05
#: Up to this many coordinates, dispatching an operation costs more than doing it.
SMALL = 1000


def slice_size(pace: float, seconds_left: float = math.inf) -> int:
    """How many units of work fit in one compiled call, if each takes `pace` seconds."""
    return max(1, int(min(_SLICE_SECONDS, seconds_left) / max(pace, 1e-9)))


@functools.cache
def host() -> Any:
    """A CPU device of our own, whose calls run in the calling thread.

    JAX's hands each call to another thread, which costs more than a whole tick. The only other
    way to stop that is a global setting, and those belong to the caller.
    """
    client: Any = xla_client.make_cpu_client(asynchronous=False, num_devices=1)
    return client.local_devices()[0]


def default_device() -> Any:
    """The accelerator that JAX would use, or else `host()`."""
    (device,) = jax.device_put(0).devices()
    return host() if device.platform == "cpu" else device


def devices() -> list[Any]:
    """All that JAX has here, unless the caller has chosen one."""
    present = jax.local_devices()
    return present if len(present) > 1 and not jax.default_device.value else [default_device()]


def place(tree: Any, device: Any) -> Any:
    """Copy arrays to `device`, by way of NumPy where they belong to another client."""

    def put(leaf: Any) -> jax.Array:
        if not isinstance(leaf, jax.Array) or next(iter(leaf.devices())).client is device.client:
            return jax.device_put(leaf, device)
        if jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key):
            return jax.random.wrap_key_data(
                put(jax.random.key_data(leaf)), impl=jax.random.key_impl(leaf)
            )
        return jax.device_put(np.asarray(leaf), device)

    return jax.tree.map(put, tree)


class Shuttle:
    """Takes a NumPy array through compiled calls on `host()`, which are to donate and return it.

    JAX's own conversions, there and back, cost more than the call and the tick together.
    """

    def __init__(self, array: np.ndarray) -> None:
        assert array.flags.c_contiguous
        self._array, self._address = array, array.ctypes.data
        self._twin = place(array.copy(), host()).block_until_ready()

    def through(self, call: Callable[..., Any], *arguments: Any) -> Any:
        """`array[:], other = call(array, *arguments)`, giving `other`."""
        ctypes.memmove(self._twin.unsafe_buffer_pointer(), self._address, self._array.nbytes)
        self._twin, other = call(self._twin, *arguments)
        self._twin.block_until_ready()  # Even `host()` defers a call with inputs in transit.
        ctypes.memmove(self._address, self._twin.unsafe_buffer_pointer(), self._array.nbytes)
        return other


def compile_function(
    key: Hashable,
    function: Callable[..., Any],
    *arguments: Any,
    device: Any,
    small: bool,
    donate: tuple[int, ...] = (),
    **more_options: Any,
) -> Callable[..., Any]:
    """`function`, compiled for arguments like these. `key` stands for all that it closes over."""
    leaves, structure = jax.tree.flatten(arguments)
    types = [(np.shape(leaf), leaf.dtype) for leaf in leaves]
    signature = (key, device, structure, *types, jax.enable_x64.value)
    options = (_SMALL_OPTIONS if small else _BULK_OPTIONS) | more_options
    return remember(signature, lambda: _compile(function, arguments, device, options, donate))


def as_one_kernel(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call `function` inside compiled code, asking XLA's CPU backend for a single kernel.

    It would otherwise compile and dispatch each of a hundred small operations on its own. This is
    the mark that it puts on small loops itself. Scatters, sorts and library calls are not allowed.
    """
    first, *rest = jax.jit(function)(*arguments)
    return set_xla_metadata(first, xla_cpu_small_call=True, inlineable=False), *rest


@cached(LRUCache(maxsize=96), key=lambda key, make: key, lock=threading.Lock())
def remember(key: Hashable, make: Callable[[], Any]) -> Any:
    """The result of `make()`, from the last time if `key` was seen lately."""
    return make()


def _compile(
    function: Callable[..., Any],
    arguments: tuple[Any, ...],
    device: Any,
    options: dict[str, Any],
    donate: tuple[int, ...],
) -> Callable[..., Any]:
    there = jax.sharding.make_single_device_sharding(device)
    jitted = jax.jit(function, in_shardings=there, out_shardings=there, donate_argnums=donate)
    lowered = jitted.lower(*arguments)
    while True:
        try:
            return lowered.compile(options)
        except jax.errors.JaxRuntimeError as error:
            # XLA's options come and go between releases, and it has no way to ask for a list.
            retired = [name for name in options if name in str(error)]
            if not retired:
                raise
            del options[retired[0]]
