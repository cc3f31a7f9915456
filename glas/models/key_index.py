"""A hash table that numbers 64-bit keys, and a count of keys that builds on it."""

import numpy as np

import glade
from glas import simd

ABSENT = -1
_KEY, _POSITION = 0, 1
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


class KeyIndex:
    """Maps distinct int64 keys to their positions in `keys`."""

    def __init__(self, keys: np.ndarray, room: int = 0) -> None:
        """`room` is the number of keys that the table must be able to hold."""
        self.slots = np.full((1 << (2 * max(len(keys), room, 1)).bit_length(), 2), ABSENT, np.int64)
        self.size = 0
        self.add(keys)

    def find(self, keys: np.ndarray) -> np.ndarray:
        """Each key's position, or ABSENT."""
        positions = np.empty(len(keys), np.int32)
        _find(glade.read_only(self.slots), glade.read_only(keys), positions)
        return positions

    def add(self, keys: np.ndarray) -> np.ndarray:
        """Each key's position, new keys taking the next ones."""
        if 2 * (self.size + len(keys)) > len(self.slots):
            self.slots = KeyIndex(self.keys(), room=self.size + len(keys)).slots
        positions = np.empty(len(keys), np.int32)
        self.size = _add(self.slots, self.size, glade.read_only(keys), positions)
        return positions

    def keys(self) -> np.ndarray:
        keys = np.empty(self.size + 1, np.int64)  # the last takes the empty slots
        keys[self.slots[:, _POSITION]] = self.slots[:, _KEY]
        return keys[:-1]


class KeyCounts:
    """How often each key was seen, in memory that grows with the distinct keys only."""

    def __init__(self) -> None:
        self.index = KeyIndex(np.empty(0, np.int64))
        self.totals = np.zeros(0)

    def add(self, keys: np.ndarray, amounts: np.ndarray | float = 1.0) -> None:
        positions = self.index.add(keys)
        if self.index.size > len(self.totals):
            self.totals = np.pad(self.totals, (0, 2 * self.index.size - len(self.totals)))
        np.add.at(self.totals, positions, amounts)

    def merge(self, other: "KeyCounts") -> None:
        self.add(other.index.keys(), other.totals[: other.index.size])

    def sorted(self) -> tuple[np.ndarray, np.ndarray]:
        """The keys in ascending order, which no split of the data changes, and their totals."""
        keys = self.index.keys()
        order = np.argsort(keys)
        return keys[order], self.totals[order]


@glade.jit(inline=True)
def mix(key: int) -> np.uint64:
    """Spread a key's bits, so that keys in arithmetic progression do not collide."""
    bits = np.uint64(key) * _GOLDEN_RATIO
    return ((bits ^ (bits >> np.uint64(32))) * _GOLDEN_RATIO) >> np.uint64(24)


@glade.jit(inline=True)
def _slot_of(slots: np.ndarray, key: int) -> np.uint64:
    mask = np.uint64(len(slots) - 1)
    slot = mix(key) & mask
    while slots[slot, _KEY] != key and slots[slot, _POSITION] != ABSENT:
        slot = (slot + np.uint64(1)) & mask
    return slot


@glade.jit(inline=True)
def _fetch_ahead(slots: np.ndarray, keys: np.ndarray, i: np.uint64) -> None:
    later = keys[min(i + np.uint64(32), np.uint64(len(keys) - 1))]
    simd.prefetch(slots, (mix(later) & np.uint64(len(slots) - 1), 0))


@glade.jit(_nrt=False)
def _find(slots: np.ndarray, keys: np.ndarray, positions: np.ndarray) -> None:
    for i in range(np.uint64(len(keys))):
        _fetch_ahead(slots, keys, i)
        positions[i] = slots[_slot_of(slots, keys[i]), _POSITION]


@glade.jit(_nrt=False)
def _add(slots: np.ndarray, size: int, keys: np.ndarray, positions: np.ndarray) -> int:
    for i in range(np.uint64(len(keys))):
        _fetch_ahead(slots, keys, i)
        slot = _slot_of(slots, keys[i])
        if slots[slot, _POSITION] == ABSENT:
            slots[slot, _KEY], slots[slot, _POSITION] = keys[i], size
            size += 1
        positions[i] = slots[slot, _POSITION]
    return size
