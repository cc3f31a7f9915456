"""Numbering groups: from packed keys to dense group numbers, and back."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from glade.authoring.chunk import Chunk
from glade.authoring.fields import Field, Maximum, Minimum
from glade.authoring.gla import GLA, Pass, Passes
from glade.authoring.state import State
from glade.combinators import key_table
from glade.combinators.keys import KeyPacking
from glade.errors import InputError
from glade.storage.table import Table

MOST_KEYS = 100_000_000
_FIRST_ROOM, _ROOM_TO_SPARE = 1 << 15, 1.25
_HASH_CLASSES = 4096


@dataclass
class DirectNumbering:
    """For keys with few combinations, the packed key is itself the number."""

    packing: KeyPacking

    @property
    def count(self) -> int:
        """The numbers that groups can have."""
        return self.packing.combinations

    @property
    def states(self) -> int:
        return self.count

    def numbers(self, chunk: Chunk) -> np.ndarray:
        return self.packing.pack(chunk, np.int32)[0]

    def in_order(self, table: Table, groups: np.ndarray) -> tuple[Any, np.ndarray]:
        """The order that sorts the groups' keys, if they need one, and the keys in that order."""
        words = groups.view(np.uint64)[None]
        if not _has_text(self.packing, table):
            return None, words
        order = _order_of(self.packing, table, words)
        return order, words.take(order, axis=1)

    def all_held(self, table: Table) -> int:
        """How many groups must have been seen before it is certain that none is missing."""

        def held(column: Any, base: int) -> int:
            if column.type != "text":
                return base
            return int(np.count_nonzero(column.stats.counts)) + (column.stats.missing > 0)

        return math.prod(held(table[digit.name], digit.base) for digit in self.packing.words[0])


@dataclass
class HashedNumbering:
    """Looks keys up. One more state takes the rows of any that were not met, in a sample."""

    packing: KeyPacking
    buckets: np.ndarray
    count: int

    @property
    def states(self) -> int:
        return self.count + 1

    def numbers(self, chunk: Chunk) -> np.ndarray:
        return key_table.numbers_of(self.buckets, self.count, self.packing.pack_with_offset(chunk))

    def in_order(self, table: Table, groups: np.ndarray) -> tuple[Any, np.ndarray]:
        words = key_table.keys_in(self.buckets)
        words -= self.packing.offset
        if len(groups) < self.count:
            words = words.take(groups, axis=1)
        elif len(self.packing.names) == 1 == len(words) and not _has_text(self.packing, table):
            words.sort()  # several times faster than argsort
            return key_table.numbers_of(self.buckets, self.count, words + self.packing.offset), words
        order = _order_of(self.packing, table, words)
        return order, words.take(order, axis=1)

    def all_held(self, table: Table) -> int:
        return self.count


Numbering = DirectNumbering | HashedNumbering


def _has_text(packing: KeyPacking, table: Table) -> bool:
    return any(table[name].type == "text" for name in packing.names)


def _order_of(packing: KeyPacking, table: Table, words: np.ndarray) -> np.ndarray:
    ranked = packing.in_text_order(table, words) if _has_text(packing, table) else words
    place_bits = words.shape[1].bit_length()
    if packing.combinations << place_bits > 1 << 64:
        return np.argsort(ranked[0]) if len(ranked) == 1 else np.lexsort(ranked[::-1])
    with_places = ranked[0] << place_bits | np.arange(words.shape[1], dtype=np.uint64)
    with_places.sort()
    return (with_places & (1 << place_bits) - 1).view(np.int64)


def find_keys(packing: KeyPacking, table: Table, sample_rows: int | None = None) -> Passes:
    """A `HashedNumbering`. A pass that meets too many keys estimates their number, to size the next."""
    room = min(_FIRST_ROOM, table.rows)
    while True:
        finder = _FindKeys(packing, room)
        parts = (yield Pass(finder, rows=sample_rows)).parts
        found = parts[0]  # merged where it lies, which is aligned, and which worker processes can read
        for worker in range(1, len(parts.held)):
            finder.merge(found, parts[worker])
        if not found.is_full:
            key_table.assign_numbers(found.buckets)
            return HashedNumbering(packing, found.buckets, int(found.held))
        key_table.note_hashes(found.least_hashes, key_table.keys_in(found.buckets))
        keys = max(room, key_table.distinct_keys(found.least_hashes))
        if keys > MOST_KEYS:
            raise InputError(f"there are more groups than the limit of {MOST_KEYS:,}")
        room = int(keys * _ROOM_TO_SPARE) if room <= _FIRST_ROOM else max(2 * room, int(keys))


@dataclass
class _FindKeys(GLA):
    """Each key is in the table or, once that is full, among the hashes."""

    packing: KeyPacking
    room: int

    @property
    def title(self) -> str:
        return "GroupBy"

    def reads(self, table: Table) -> list[str]:
        return self.packing.names

    def init(self) -> dict[str, Any]:
        return {
            "buckets": Field(key_table.shape_for(self.room, len(self.packing.words)), np.uint64),
            "held": Field(dtype=np.int64),
            "is_full": Maximum(dtype=bool),
            "least_hashes": Minimum(_HASH_CLASSES, np.uint32),
        }

    def accumulate(self, state: State, chunk: Chunk) -> None:
        self._add(state, self.packing.pack_with_offset(chunk))

    def merge(self, state: State, other: State) -> None:
        super().merge(state, other)
        self._add(state, key_table.keys_in(other.buckets))

    def _add(self, state: State, keys: np.ndarray) -> None:
        if not state.is_full:
            state.held = key_table.insert(state.buckets, state.held, keys)
            state.is_full = state.held < 0
        if state.is_full:
            key_table.note_hashes(state.least_hashes, keys)
