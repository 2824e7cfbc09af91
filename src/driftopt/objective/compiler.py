"""Compiles with the options that suit our loops, and remembers the results."""

import threading
from collections.abc import Callable, Hashable
from typing import Any

import jax
from cachetools import LRUCache, cached

_OPTIONS: dict[str, Any] = {
    # Halves the cost of noise where AVX-512 exists.
    "xla_cpu_prefer_vector_width": 512,
    # Where XLA still has its older emitters, they compile in half the time to code as fast.
    "xla_cpu_use_fusion_emitters": False,
}


def compile_function(
    key: Hashable, function: Callable[..., Any], *arguments: Any, donate: tuple[int, ...] = ()
) -> Callable[..., Any]:
    """`function`, compiled for arguments like these. `key` stands for all that it closes over."""
    leaves, structure = jax.tree.flatten(arguments)
    signature = (key, structure, *map(jax.typeof, leaves), jax.config.jax_enable_x64)
    return remember(signature, lambda: _compile(function, arguments, donate))


@cached(LRUCache(maxsize=96), key=lambda key, make: key, lock=threading.Lock())
def remember(key: Hashable, make: Callable[[], Any]) -> Any:
    """The result of `make()`, from the last time if `key` was seen lately."""
    return make()


def _compile(
    function: Callable[..., Any], arguments: tuple[Any, ...], donate: tuple[int, ...]
) -> Callable[..., Any]:
    lowered = jax.jit(function, donate_argnums=donate).lower(*arguments)
    while True:
        try:
            return lowered.compile(_OPTIONS)
        except jax.errors.JaxRuntimeError as error:
            # XLA's options come and go between releases, and it has no way to ask for a list.
            retired = [name for name in _OPTIONS if name in str(error)]
            if not retired:
                raise
            del _OPTIONS[retired[0]]
