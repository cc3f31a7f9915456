"""GLAs' values: numbers and arrays, alone or in dicts and tuples, or anything else."""

import numbers
from collections.abc import Callable
from typing import Any

import numpy as np


def map_leaves(change: Callable[..., Any], first: Any, *others: Any) -> Any:
    """Apply `change` to the matching leaves of values that are built alike."""
    if type(first) is dict:
        return {key: map_leaves(change, first[key], *(other[key] for other in others)) for key in first}
    if isinstance(first, tuple):
        items = [map_leaves(change, *row) for row in zip(first, *others, strict=True)]
        return type(first)(*items) if hasattr(first, "_fields") else tuple(items)
    return change(first, *others)


def leaves(value: Any) -> list[Any]:
    found: list[Any] = []
    map_leaves(found.append, value)
    return found


def is_numeric(leaf: Any) -> bool:
    if isinstance(leaf, np.ndarray):
        return leaf.dtype.kind in "fiu"
    return isinstance(leaf, numbers.Real) and not isinstance(leaf, bool)


def read_only(array: np.ndarray) -> np.ndarray:
    """A view that numba types like a stored column, so that one compiled form serves both."""
    view = np.asarray(array).view()
    view.flags.writeable = False
    return view


def stacked(values: list[Any], shape: tuple[int, ...]) -> Any:
    """Many values as one, whose leaves have the leading axes `shape`. Missing numbers become NaN."""

    def stack(*column: Any) -> np.ndarray:
        present = [leaf for leaf in column if leaf is not None]
        if all(map(is_numeric, present)) and len(sizes := set(map(np.shape, present)) or {()}) == 1:
            gap = np.full(sizes.pop(), np.nan)
            array = np.array([gap if leaf is None else leaf for leaf in column])
            return array.reshape(shape + gap.shape)
        return np.fromiter(column, object, len(column)).reshape(shape)

    model = next((value for value in values if value is not None), None)
    blank = map_leaves(lambda _: None, model)
    if values and all(value is None or map_leaves(lambda _: None, value) == blank for value in values):
        return map_leaves(stack, *(blank if value is None else value for value in values))
    return stack(*values)


def plain(value: Any) -> Any:
    """The value as users get it: Python scalars in place of NumPy's, and None for a missing one."""

    def convert(leaf: Any) -> Any:
        if isinstance(leaf, np.ndarray) and leaf.ndim == 0 and hasattr(leaf, "mask"):  # np.ma loads slowly
            leaf = None if leaf.mask else leaf.data
        if isinstance(leaf, np.generic) or (isinstance(leaf, np.ndarray) and leaf.ndim == 0):
            leaf = leaf.item()
        return None if isinstance(leaf, float) and np.isnan(leaf) else leaf

    return map_leaves(convert, value)
