"""Sparse rows as SGD's kernels read them: small float32 CSR matrices, with slots in place of features."""

from collections.abc import Iterator
from typing import Any

import numpy as np

import glade
from glas import simd

from .sparse_kernels import LOOK_AHEAD

Tile = tuple[np.ndarray, np.ndarray, np.ndarray]  # offsets, slots and values

_ROWS_AHEAD = 4


class Tiles:
    """Yields tiles, each with the places of its rows among those given. A tile overwrites the one before."""

    def __init__(self, slot_of: np.ndarray) -> None:
        self.slot_of = glade.read_only(slot_of)
        self.slots, self.values = np.empty(0, np.uint32), np.empty(0, np.float32)

    def in_order(self, matrix: Any, runs: np.ndarray) -> Iterator[tuple[Tile, Any]]:
        """A tile for each run of rows. Its values stay where they lie, so reading them overlaps the work."""
        (offsets, indices, values), at = matrix, 0
        for first, stop in runs.tolist():
            starts = offsets[first : stop + 1].astype(np.int64)
            entries = slice(starts[0], starts[-1])
            starts -= starts[0]
            self._make_room(starts[-1])
            _look_up(indices[entries], self.slot_of, self.slots)
            numbers = glade.read_only(values[entries].astype(np.float32, copy=False))
            yield (starts, self.slots, numbers), slice(at, at := at + stop - first)

    def permuted(
        self, matrix: Any, rows: np.ndarray, tile_rows: int, random: np.random.Generator
    ) -> Iterator[tuple[Tile, Any]]:
        order, lengths = random.permutation(len(rows)), matrix[0][rows + 1] - matrix[0][rows]
        for picks in np.split(order, range(tile_rows, len(rows), tile_rows)):
            starts = np.zeros(len(picks) + 1, np.int64)
            np.cumsum(lengths[picks], out=starts[1:])
            self._make_room(starts[-1])
            _gather(matrix, rows[picks], (starts, self.slots, self.values))
            _look_up(self.slots[: starts[-1]], self.slot_of, self.slots)
            yield (starts, self.slots, glade.read_only(self.values)), picks

    def _make_room(self, entries: int) -> None:
        """The room is reused, since fresh pages are slow."""
        if len(self.slots) < (needed := int(entries) + int(LOOK_AHEAD)):
            self.slots, self.values = np.zeros(2 * needed, np.uint32), np.empty(2 * needed, np.float32)


@glade.jit
def _gather(matrix: Any, rows: Any, tile: Any) -> None:
    """Copies these rows into a CSR tile whose offsets are given."""
    offsets, indices, values = matrix
    starts, features, numbers = tile
    for i in range(len(rows)):
        coming = rows[min(i + _ROWS_AHEAD, len(rows) - 1)]  # the processor cannot foresee a random order
        for entry in range(offsets[coming], offsets[coming + 1] + 15, 16):
            simd.prefetch(indices, entry)
            simd.prefetch(values, entry)
        source, place = np.uint64(offsets[rows[i]]), np.uint64(starts[i])
        for k in range(np.uint64(starts[i + 1] - starts[i])):
            features[place + k], numbers[place + k] = indices[source + k], values[source + k]


@glade.jit
def _look_up(features: Any, slot_of: Any, slots: Any) -> None:
    last = np.uint64(len(features) - 1)
    for entry in range(np.uint64(len(features))):
        simd.prefetch(slot_of, np.uint64(features[min(entry + LOOK_AHEAD, last)]))
        slots[entry] = slot_of[np.uint64(features[entry])]
