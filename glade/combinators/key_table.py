"""A hash table that numbers keys in the order of their arrival."""

import functools
from typing import Any

import numpy as np

from glade.authoring.jit import jit
from glade.authoring.values import read_only
from glade.authoring.views import prefetch
from glade.errors import InputError

MOST_KEYS = 100_000_000
_AHEAD = 32  # keys are hashed this far ahead, so that their slots arrive in time
_FEWEST_SLOTS, _SMALL_TABLE_SLOTS = 1 << 14, 1 << 22
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class KeyTable:
    """Keys are rows of int64. A slot holds a key and then its number plus one, or zeros."""

    def __init__(self) -> None:
        self._slots = np.zeros((0, 1), np.int64)
        self._keys = np.zeros((0, 0), np.int64)  # by number, with room for as many as the slots can take
        self._count = 0

    def __len__(self) -> int:
        return self._count

    @property
    def keys(self) -> np.ndarray:
        return self._keys[: self._count]

    def add(self, keys: np.ndarray) -> None:
        while len(keys):
            if self._count == len(self._keys):
                self._grow(keys.shape[1])
            keys = keys[len(self._visit(keys, insert=True)) :]

    def numbers(self, keys: np.ndarray) -> np.ndarray:
        """Each key's number. All unknown keys get the next number."""
        return self._visit(keys, insert=False) if self._count else np.zeros(len(keys), np.int32)

    def _grow(self, width: int) -> None:
        if self._count >= MOST_KEYS:
            raise InputError(f"there are more groups than the limit of {MOST_KEYS:,}")
        keys, slots = self.keys, len(self._slots)
        slots = max(_FEWEST_SLOTS, slots * (4 if slots < _SMALL_TABLE_SLOTS else 2))
        self._slots, self._count = np.zeros((slots, width + 1), np.int64), 0
        self._keys = np.empty((min(slots // 2, MOST_KEYS), width), np.int64)
        if len(keys):
            self._visit(keys, insert=True)

    def _visit(self, keys: np.ndarray, insert: bool) -> np.ndarray:
        """The numbers of the keys, up to the first for which there is no room."""
        numbers, keys = np.empty(len(keys), np.int32), read_only(np.ascontiguousarray(keys))
        done, count = _visitor(keys.shape[1])(self._slots, self._keys, self._count, keys, insert, numbers)
        if insert:
            self._count = count
        return numbers[:done]


@functools.cache
def _visitor(width: int) -> Any:
    """With the width a constant, the loops over a key's words unroll."""

    @jit(inline=True)
    def home(keys: np.ndarray, row: Any, mask: Any) -> Any:
        mixed = np.uint64(0)
        for word in range(width):
            mixed = (mixed ^ np.uint64(keys[row, word])) * _MULTIPLIER
            mixed ^= mixed >> np.uint64(32)
        return (mixed * _MULTIPLIER) >> np.uint64(32) & mask

    @jit(_nrt=False)
    def number_keys(slots: Any, known: Any, count: int, keys: Any, insert: bool, numbers: Any) -> Any:
        rows, mask, one = np.uint64(len(keys)), np.uint64(len(slots) - 1), np.uint64(1)
        for row in range(rows):
            coming = home(keys, min(row + np.uint64(_AHEAD), rows - one), mask)
            prefetch(slots.ctypes.data + coming * np.uint64(slots.strides[0]))
            slot = home(keys, row, mask)
            while slots[slot, width]:
                differing = 0
                for word in range(width):
                    differing |= slots[slot, word] ^ keys[row, word]
                if not differing:
                    break
                slot = (slot + one) & mask
            if insert and not slots[slot, width]:
                if count == len(known):
                    return np.int64(row), count
                for word in range(width):
                    slots[slot, word] = known[count, word] = keys[row, word]
                count += 1
                slots[slot, width] = count
            numbers[row] = slots[slot, width] - 1 if slots[slot, width] else count
        return np.int64(rows), count

    return number_keys
