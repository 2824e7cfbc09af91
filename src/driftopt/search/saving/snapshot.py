"""The objects of a search as JSON and bytes, and back. Unlike a pickle, it can run no code."""

import json
import sys
from collections import deque
from typing import Any, NamedTuple

import jax
import numpy as np

# Only classes from here are rebuilt, and only by setting their attributes.
_PACKAGE = "driftopt.search."
_AS_THEY_ARE = (type(None), bool, int, float, str)


class Snapshot(NamedTuple):
    tree: str
    arrays: bytes


def freeze(root: Any, surroundings: list[Any]) -> Snapshot:
    """A deep copy of `root`, in which each of `surroundings` is only a reference."""
    # An object is numbered once it is complete, and kept so that no other gets its id.
    known = {id(thing): (number, thing) for number, thing in enumerate(surroundings)}
    chunks: list[bytes] = []

    def encode(thing: Any) -> Any:
        if type(thing) in _AS_THEY_ARE:
            return thing
        if id(thing) in known:
            return ["same", known[id(thing)][0]]
        node = describe(thing)
        known[id(thing)] = len(known), thing
        return node

    def describe(thing: Any) -> list[Any]:
        kind = type(thing)
        if kind is bytes:
            chunks.append(thing)
            return ["bytes", len(thing)]
        if isinstance(thing, np.ndarray | np.generic | jax.Array):
            # The order in memory decides the last bits of a product.
            array = np.asarray(thing)
            order: Any = "F" if array.flags.fnc else "C"
            chunks.append(array.tobytes(order))
            return ["array", array.dtype.str, array.shape, order, isinstance(thing, np.generic)]
        if kind in (list, tuple):
            return [kind.__name__, *map(encode, thing)]
        if kind is deque:
            return ["deque", thing.maxlen, *map(encode, thing)]
        if kind is dict:
            return ["dict", {key: encode(value) for key, value in thing.items()}]
        if kind is np.random.Generator:
            bits = thing.bit_generator
            return ["rng", encode(bits.seed_seq.state), bits.state]
        if not kind.__module__.startswith(_PACKAGE):
            raise TypeError(f"The state of a search cannot hold a {kind.__name__}.")
        if isinstance(thing, tuple):
            return ["record", kind.__module__, kind.__name__, *map(encode, thing)]
        names = getattr(kind, "__slots__", None) or vars(thing)
        fields = {name: encode(getattr(thing, name)) for name in names}
        return ["object", kind.__module__, kind.__name__, fields]

    return Snapshot(json.dumps(encode(root)), b"".join(chunks))


def thaw(snapshot: Snapshot, surroundings: list[Any]) -> Any:
    """The inverse of `freeze`, in these `surroundings`."""
    known, unread = list(surroundings), memoryview(snapshot.arrays)

    def take(size: int) -> memoryview:
        nonlocal unread
        taken, unread = unread[:size], unread[size:]
        return taken

    def decode(node: Any) -> Any:
        if type(node) is not list:
            return node
        if node[0] == "same":
            return known[node[1]]
        known.append(thing := build(node))
        return thing

    def build(node: list[Any]) -> Any:
        match node:
            case ["bytes", size]:
                return bytes(take(size))
            case ["array", dtype, shape, order, is_scalar]:
                flat = np.frombuffer(take(np.dtype(dtype).itemsize * int(np.prod(shape))), dtype)
                return flat[0] if is_scalar else flat.copy().reshape(shape, order=order)
            case ["list", *items]:
                return list(map(decode, items))
            case ["tuple", *items]:
                return tuple(map(decode, items))
            case ["deque", length, *items]:
                return deque(map(decode, items), length)
            case ["dict", fields]:
                return {key: decode(value) for key, value in fields.items()}
            case ["rng", seeds, state]:
                rng = np.random.default_rng(np.random.SeedSequence(**decode(seeds)))
                rng.bit_generator.state = state
                return rng
            case ["record", module, name, *items]:
                return tuple.__new__(_class(module, name), map(decode, items))
            case ["object", module, name, fields]:
                thing: Any = object.__new__(_class(module, name))
                for field, value in fields.items():
                    object.__setattr__(thing, field, decode(value))
                return thing
        raise ValueError(f"The state of the search holds an unknown {node[0]!r}.")

    return decode(json.loads(snapshot.tree))


def _class(module: str, name: str) -> Any:
    kind = vars(sys.modules[module]).get(name) if module.startswith(_PACKAGE) else None
    if not isinstance(kind, type) or kind.__module__ != module:
        raise ValueError(f"The state of the search names {module}.{name}, which is no part of one.")
    return kind
