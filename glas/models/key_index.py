"""A hash table that numbers 64-bit keys, and a count of keys that builds on it."""

import numpy as np

import glade
from glas import simd

ABSENT = -1
_KEY, _POSITION = 0, 1
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


class KeyIndex:
    """Maps distinct int64 keys to their positions in `keys`."""

    def __init__(self, keys: np.ndarray) -> None:
        self.slots = _slots_of(keys, room=len(keys))

    def find(self, keys: np.ndarray) -> np.ndarray:
        """Each key's position, or ABSENT."""
        positions = np.empty(len(keys), np.int32)
        _find(glade.read_only(self.slots), glade.read_only(keys), positions)
        return positions


class KeyCounts:
    """How often each key was seen, in memory that grows with the distinct keys only."""

    def __init__(self) -> None:
        self.size, self.keys, self.totals = 0, np.empty(0, np.int64), np.zeros(0)
        self.slots = np.full((1, 2), ABSENT)

    def add(self, keys: np.ndarray, amounts: np.ndarray | None = None) -> None:
        """Without `amounts`, each key counts as one."""
        amounts = np.empty(0) if amounts is None else amounts
        while len(keys):
            if self.size == len(self.keys):
                self._grow()
            new = map(glade.read_only, (keys, amounts))
            done, self.size = _count(self.slots, self.size, self.keys, self.totals, *new)
            keys, amounts = keys[done:], amounts[done:]

    def merge(self, other: "KeyCounts") -> None:
        self.add(*other.seen())

    def seen(self) -> tuple[np.ndarray, np.ndarray]:
        """The keys in the order that they first came, and their totals."""
        return self.keys[: self.size], self.totals[: self.size]

    def sorted(self) -> tuple[np.ndarray, np.ndarray]:
        """The same in ascending order, which no split of the data changes."""
        order = np.argsort(self.keys[: self.size])
        return self.keys[order], self.totals[order]

    def _grow(self) -> None:
        room = max(4 * self.size, 1024)
        self.slots = _slots_of(self.keys, room)
        self.keys = np.pad(self.keys, (0, room - self.size))
        self.totals = np.pad(self.totals, (0, room - self.size))


def _slots_of(keys: np.ndarray, room: int) -> np.ndarray:
    """A table of distinct keys that is at most half full with `room` of them."""
    slots = np.full((1 << (2 * room - 1).bit_length(), 2), ABSENT)
    _place(slots, glade.read_only(keys))
    return slots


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
def _place(slots: np.ndarray, keys: np.ndarray) -> None:
    for i in range(np.uint64(len(keys))):
        _fetch_ahead(slots, keys, i)
        slot = _slot_of(slots, keys[i])
        slots[slot, _KEY], slots[slot, _POSITION] = keys[i], i


@glade.jit(_nrt=False)
def _count(
    slots: np.ndarray, size: int, known: np.ndarray, totals: np.ndarray, keys: np.ndarray, amounts: np.ndarray
) -> tuple[int | np.int64, int]:
    """Counts keys until `known` is full. Returns how many it counted, and the new size."""
    for i in range(np.uint64(len(keys))):
        _fetch_ahead(slots, keys, i)
        slot = _slot_of(slots, keys[i])
        if slots[slot, _POSITION] == ABSENT:
            if size == len(known):
                return np.int64(i), size
            slots[slot, _KEY], slots[slot, _POSITION], known[size] = keys[i], size, keys[i]
            size += 1
        totals[np.uint64(slots[slot, _POSITION])] += amounts[i] if len(amounts) else 1.0
    return len(keys), size
