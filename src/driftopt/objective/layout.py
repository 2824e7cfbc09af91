"""The structure of the user's `x0`, and the way between it and one flat vector."""

import math
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

_SCALARS = (int, float, complex, np.number)


@dataclass(frozen=True)
class Slot:
    """One leaf of `x0` that is searched."""

    leaf: int
    shape: tuple[int, ...]
    dtype: np.dtype
    span: slice


class Layout:
    """Flattens pytrees shaped like `x0`, and rebuilds them. Other leaves pass through."""

    def __init__(self, x0: Any, name: str = "x0") -> None:
        self._treedef: Any
        self._leaves, self._treedef = jax.tree.flatten(x0, is_leaf=_is_number_list)
        self.is_array = jax.tree_util.treedef_is_leaf(self._treedef)
        self.holds_jax_arrays = any(isinstance(leaf, jax.Array) for leaf in self._leaves)
        self.slots: list[Slot] = []
        self.size = 0
        for leaf, (value, in_model) in enumerate(zip(self._leaves, _in_model(x0), strict=True)):
            dtype = _dtype_of(value)
            if dtype.kind == "c":
                raise TypeError(f"{name} is complex; search its real and imaginary parts instead.")
            is_float = jnp.issubdtype(dtype, jnp.floating)
            # A model's integers are its sizes and counters.
            if is_float or (dtype.kind in "iu" and not in_model):
                shape = np.shape(value)
                span = slice(self.size, self.size + math.prod(shape))
                self.slots.append(Slot(leaf, shape, dtype if is_float else np.dtype(float), span))
                self.size = span.stop
        if self.size == 0:
            raise ValueError(f"{name} holds no numbers: it is {x0!r}. Give a starting point.")

    @property
    def dtype(self) -> np.dtype:
        """The type in which dynamics runs."""
        wide = any(slot.dtype == np.float64 for slot in self.slots)
        return np.dtype(np.float64 if wide else np.float32)

    def flatten(self, tree: Any, name: str, *, batch: bool = False, xp: Any = np) -> Any:
        """Join a tree shaped like `x0` into a vector, or with `batch` into rows of a matrix."""
        is_vector = type(tree) is np.ndarray and tree.shape == (self.size,) and tree.dtype == float
        if is_vector and self.is_array and not batch:  # Most gradients are, and they are many.
            return tree.copy()
        parts = []
        for slot, leaf in zip(self.slots, self._searched(tree, name), strict=True):
            array = _floats(leaf, name) if xp is np else xp.asarray(leaf)
            lead = array.shape[:1] if batch else ()
            if array.shape != lead + slot.shape and (batch or array.size != math.prod(slot.shape)):
                wanted = f"{slot.shape} after a leading axis" if batch else f"{slot.shape}"
                raise ValueError(f"{name} has shape {array.shape}; to match x0 give {wanted}.")
            parts.append(array.reshape(*lead, math.prod(slot.shape)))
        return xp.concatenate(parts, axis=-1)

    def broadcast(self, tree: Any, name: str, *, missing: float = math.nan) -> np.ndarray:
        """Like `flatten`, but one number may stand for many, and None for `missing`."""
        if isinstance(tree, np.ndarray) and tree.dtype == object and tree.size == 1:
            tree = tree.item()  # SciPy's Bounds wraps a pytree in an array.
        if tree is None or isinstance(tree, _SCALARS):
            return np.full(self.size, missing if tree is None else tree, dtype=float)
        if isinstance(tree, np.ndarray) and tree.dtype != object and tree.size in (1, self.size):
            return np.resize(tree.astype(float), self.size)
        parts = []
        for slot, leaf in zip(self.slots, self._searched(tree, name), strict=True):
            array = np.asarray(leaf, dtype=object)
            array = _floats(
                np.where(np.equal(array, np.array(None)), missing, array).tolist(), name
            )
            try:
                parts.append(np.broadcast_to(array, slot.shape).ravel())
            except ValueError:
                raise ValueError(
                    f"{name} has shape {array.shape}; to match x0 give {slot.shape}, or one number."
                ) from None
        return np.concatenate(parts)

    def unflatten(self, flat: Any, *, narrow: bool = False) -> Any:
        """Rebuild the tree, keeping leading axes. `narrow` restores the dtypes of `x0`."""
        if self.is_array and not narrow:
            shape = self.slots[0].shape
            return flat if len(shape) == 1 else flat.reshape(flat.shape[:-1] + shape)
        leaves = list(self._leaves)
        if isinstance(flat, jax.Array):  # The gradient of each slice would be as long as `flat`.
            parts = jnp.split(flat, [slot.span.start for slot in self.slots[1:]], axis=-1)
        else:
            parts = [flat[..., slot.span] for slot in self.slots]
        for slot, part in zip(self.slots, parts, strict=True):
            part = part.reshape(flat.shape[:-1] + slot.shape)
            if narrow:
                part = part.astype(jax.dtypes.canonicalize_dtype(slot.dtype))
            leaves[slot.leaf] = part
        return self._treedef.unflatten(leaves)

    def name(self, index: int) -> str:
        """What the user would call one coordinate, such as `x[2]` or `peak.width`."""
        slot = next(slot for slot in self.slots if index < slot.span.stop)
        numbered = self._treedef.unflatten(range(len(self._leaves)))
        path = jax.tree.leaves_with_path(numbered)[slot.leaf][0]
        is_named = bool(path) and not isinstance(path[0], jax.tree_util.SequenceKey)
        name = jax.tree_util.keystr(path, simple=is_named, separator="." if is_named else "")
        place = ", ".join(map(str, np.unravel_index(index - slot.span.start, slot.shape)))
        return ("" if is_named else "x") + name + (f"[{place}]" if place else "")

    def _searched(self, tree: Any, name: str) -> list[Any]:
        try:
            leaves = self._treedef.flatten_up_to(tree)
        except (ValueError, TypeError) as error:
            raise ValueError(f"{name} must have the structure of x0. {error}") from None
        return [leaves[slot.leaf] for slot in self.slots]


def detached(leaf: Any) -> Any:
    """A PyTorch tensor in a form that NumPy takes. Anything else, as it is."""
    if not hasattr(leaf, "detach"):
        return leaf
    leaf = leaf.detach().cpu()
    return leaf.float() if leaf.is_floating_point() and leaf.itemsize < 4 else leaf


def _floats(leaf: Any, name: str) -> np.ndarray:
    try:
        return np.asarray(detached(leaf), dtype=float)
    except TypeError, ValueError:
        raise ValueError(f"{name} is {leaf!r}; give numbers, in rows of equal length.") from None


def _is_number_list(node: Any) -> bool:
    """`[1, 2]` is a vector, as in SciPy, and not a tree of two scalars."""
    if type(node) not in (list, tuple) or not node:
        return False
    if all(map(_is_number_list, node)):
        return len({np.shape(row) for row in node}) == 1
    return all(isinstance(item, _SCALARS) or getattr(item, "shape", None) == () for item in node)


def _in_model(x0: Any) -> list[bool]:
    """For each leaf: is it inside an object of a registered class, such as an Equinox module?"""
    flags: list[bool] = []
    for node in jax.tree.leaves(
        x0, is_leaf=lambda n: _is_number_list(n) or not isinstance(n, dict | list | tuple | None)
    ):
        leaves = jax.tree.leaves(node, is_leaf=_is_number_list)
        flags += [leaf is not node for leaf in leaves]
    return flags


def _dtype_of(leaf: Any) -> np.dtype:
    if isinstance(leaf, jax.Array):
        # A PRNG key has a dtype that NumPy does not know.
        return leaf.dtype if isinstance(leaf.dtype, np.dtype) else np.dtype(object)
    return np.asarray(detached(leaf)).dtype
