"""A hash table that numbers keys in the order of their arrival."""

import numpy as np

from glade.authoring.jit import jit, read_only
from glade.authoring.views import prefetch
from glade.errors import InputError

MOST_KEYS = 100_000_000
_BATCH = 1024  # keys are hashed a batch ahead, so that their slots can be fetched together
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class KeyTable:
    """Keys are rows of int64. A slot holds a key and then its number plus one, or zeros."""

    def __init__(self) -> None:
        self._slots = np.zeros((0, 1), np.int64)
        self._count = 0

    def __len__(self) -> int:
        return self._count

    @property
    def keys(self) -> np.ndarray:
        filled = self._slots[self._slots[:, -1] > 0]
        keys = np.empty_like(filled[:, :-1], order="C")
        keys[filled[:, -1] - 1] = filled[:, :-1]
        return keys

    def add(self, keys: np.ndarray) -> None:
        while len(keys):
            if 2 * (self._count + _BATCH) > len(self._slots):
                self._grow(keys.shape[1])
            room = len(self._slots) * 3 // 4 - self._count
            self._visit(keys[:room], insert=True)
            keys = keys[room:]

    def numbers(self, keys: np.ndarray) -> np.ndarray:
        """Each key's number. All unknown keys get the next number."""
        return self._visit(keys, insert=False) if self._count else np.zeros(len(keys), np.int32)

    def _grow(self, width: int) -> None:
        if self._count > MOST_KEYS:
            raise InputError(f"there are more groups than the limit of {MOST_KEYS:,}")
        keys = self.keys
        self._slots, self._count = np.zeros((max(32 * _BATCH, 2 * len(self._slots)), width + 1), np.int64), 0
        if len(keys):
            self._visit(keys, insert=True)

    def _visit(self, keys: np.ndarray, insert: bool) -> np.ndarray:
        numbers = np.empty(len(keys), np.int32)
        count = _visit(self._slots, self._count, read_only(np.ascontiguousarray(keys)), insert, numbers)
        if insert:
            self._count = count
        return numbers


@jit
def _visit(slots: np.ndarray, count: int, keys: np.ndarray, insert: bool, numbers: np.ndarray) -> int:
    width, mask = np.uint64(keys.shape[1]), np.uint64(len(slots) - 1)
    homes = np.empty(_BATCH, np.uint64)
    for start in range(0, len(keys), _BATCH):
        first, size = np.uint64(start), np.uint64(min(_BATCH, len(keys) - start))
        for step in range(size):
            mixed = np.uint64(0)
            for word in range(width):
                mixed = (mixed ^ np.uint64(keys[first + step, word])) * _MULTIPLIER
                mixed ^= mixed >> np.uint64(32)
            homes[step] = (mixed * _MULTIPLIER) >> np.uint64(32) & mask
            prefetch(slots.ctypes.data + homes[step] * np.uint64(slots.strides[0]))
        for step in range(size):
            row, slot = first + step, homes[step]
            while slots[slot, width]:
                differing = 0
                for word in range(width):
                    differing |= slots[slot, word] ^ keys[row, word]
                if not differing:
                    break
                slot = (slot + np.uint64(1)) & mask
            if insert and not slots[slot, width]:
                count += 1
                slots[slot, width] = count
                for word in range(width):
                    slots[slot, word] = keys[row, word]
            numbers[row] = slots[slot, width] - 1 if slots[slot, width] else count
    return count
