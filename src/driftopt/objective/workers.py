"""Spreads work over processes, threads or a cluster. To the search, each is only a `map`."""

import contextlib
import functools
import os
import signal
import threading
import traceback
import uuid
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import cloudpickle
import jax
import psutil
from cachetools import LRUCache
lazy import loky

from driftopt import checks

# The most tasks that each worker is given at once. More would put off a stop, or a checkpoint.
_DEEPEST = 16
# Jobs by their tokens: those of this process, which threads use as they are, and those sent to it.
_own: dict[str, Any] = {}
_received: LRUCache[str, Any] = LRUCache(4)
_receiving = threading.Lock()


class Workers(NamedTuple):
    map: Callable[..., Any]
    size: int


class _Failure(NamedTuple):
    """An exception on its way back. Not every pool keeps its traceback, or survives its pickle."""

    error: bytes
    traceback: str


class Job:
    """A function that is sent to each worker once, and then called there by its token."""

    def __init__(self, workers: Workers, function: Callable[[Any], Any]) -> None:
        self._workers, self._token = workers, uuid.uuid4().hex
        self._pickled: bytes | None = None
        self._depth = 1
        _own[self._token] = function

    def close(self) -> None:
        del _own[self._token]

    def map(self, items: list[Any]) -> Iterator[Any]:
        """The results in order, each as soon as it is there."""
        while items:
            size = self._depth * self._workers.size
            self._depth = min(2 * self._depth, _DEEPEST)
            yield from self._map_some(items[:size])
            items = items[size:]

    def _map_some(self, items: list[Any]) -> Iterator[Any]:
        replies = iter(self._workers.map(_perform, [(self._token, None, item) for item in items]))
        for done, reply in enumerate(replies):
            if reply is None:
                self._depth = 1  # Introductions hold up all the replies.
                yield from map(_opened, self._introduce(items[done:], [None, *replies]))
                return
            yield _opened(reply)

    def _introduce(self, items: list[Any], replies: list[Any]) -> list[Any]:
        """Ask again where a worker did not know the function, with a copy for each worker."""
        while missed := [i for i, reply in enumerate(replies) if reply is None]:
            copies = [self._pickle()] * self._workers.size + [None] * len(missed)
            tasks = [(self._token, copy, items[i]) for i, copy in zip(missed, copies, strict=False)]
            for i, reply in zip(missed, self._workers.map(_perform, tasks), strict=True):
                replies[i] = reply
        return replies

    def _pickle(self) -> bytes:
        try:
            self._pickled = self._pickled or cloudpickle.dumps(_own[self._token])
        except Exception as error:
            raise TypeError(
                f"The objective or its args cannot be sent to other processes: {error}. Create "
                "that object inside the objective, or give a ThreadPoolExecutor as workers."
            ) from error
        return self._pickled


def _perform(task: tuple[str, bytes | None, Any]) -> Any:
    """In a worker. None means that it has not been sent the function."""
    token, pickled, item = task
    with jax.enable_x64(True):  # Otherwise JAX would unpickle float64 arrays as float32.
        if token in _own:
            return (_own[token](item),)
        try:
            with _receiving:
                if token not in _received and pickled:
                    _received[token] = cloudpickle.loads(pickled)
                function = _received.get(token)
            return function and (function(item),)
        except Exception as error:
            stand_in = RuntimeError(f"{type(error).__name__}: {error}")
            pickled = cloudpickle.dumps(stand_in)
            with contextlib.suppress(Exception):
                pickled = cloudpickle.dumps(cloudpickle.loads(cloudpickle.dumps(error)))
            return _Failure(pickled, traceback.format_exc())


def _opened(reply: Any) -> Any:
    if isinstance(reply, _Failure):
        error = cloudpickle.loads(reply.error)
        error.add_note(f"In a worker:\n{reply.traceback}")
        raise error
    return reply[0]


@contextlib.contextmanager
def open_workers(workers: Any) -> Generator[Workers | None]:
    """Read the argument. Processes that are started here end with the block."""
    pool = getattr(workers, "__self__", workers)
    if hasattr(pool, "nthreads"):  # A Dask client.
        yield Workers(functools.partial(_dask_map, pool), sum(pool.nthreads().values()) or 1)
    elif hasattr(workers, "map") or callable(workers):
        size = getattr(pool, "_max_workers", None) or getattr(pool, "_processes", None)
        yield Workers(getattr(workers, "map", workers), size or os.process_cpu_count() or 1)
    elif (size := _count(workers)) == 1:
        yield None
    else:
        # Each process would otherwise claim most of a GPU's memory, and be restarted as leaking
        # once it has loaded JAX or some data.
        env = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "LOKY_MAX_MEMORY_LEAK_SIZE": "1e18"}
        pool = loky.ProcessPoolExecutor(size, initializer=_serve, initargs=(os.getpid(),), env=env)
        try:
            yield Workers(functools.partial(_map_without_cancelling, pool), size)
        finally:
            pool.shutdown(kill_workers=True)


@contextlib.contextmanager
def threads(count: int) -> Generator[Workers]:
    """Workers in this process, one for each device."""
    with ThreadPoolExecutor(count) as pool:
        yield Workers(pool.map if count > 1 else map, count)


def _map_without_cancelling(pool: Any, function: Callable[[Any], Any], items: list[Any]) -> Any:
    # loky fails on a cancelled task when it kills its workers.
    return (future.result() for future in [pool.submit(function, item) for item in items])


def _dask_map(client: Any, function: Callable[[Any], Any], items: list[Any]) -> Iterator[Any]:
    # Dask would otherwise merge equal tasks, and a noisy objective is called twice on purpose.
    return (future.result() for future in client.map(function, items, pure=False))


def _count(workers: Any) -> int:
    if isinstance(workers, str) or workers is None:
        raise TypeError(
            f"workers is {workers!r}; give a number, -1 for all cores, an executor, a map or a "
            "Dask Client."
        )
    return loky.cpu_count() if workers == -1 else checks.count("workers", workers)


def _serve(caller: int) -> None:
    """Leave Ctrl-C to the caller, and end with it even if it is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        with contextlib.suppress(psutil.NoSuchProcess):
            process = psutil.Process(caller)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                threading.Event().wait(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
