"""A uniform shuffle in bounded memory.

Each batch is shuffled on its own and written as a run. The runs are then riffled together, like packs of
cards: each row of the table is the next one of a random run. That second pass reads every run in order.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..authoring.jit import jit
from ..authoring.values import read_only
from ..authoring.views import prefetch
from .columns import (
    DenseColumn,
    ScalarColumn,
    SequenceColumn,
    SparseColumn,
    offsets_from_lengths,
    spread_ranges,
)

_AHEAD = 64
_ROWS_PER_STEP = 1 << 17
_COMPILED_FROM = 1 << 13  # NumPy moves fewer values before a kernel has loaded


def random_order(rows: int, random: np.random.Generator) -> np.ndarray:
    if rows < _COMPILED_FROM:
        return random.permutation(rows)
    order = np.arange(rows)
    _shuffle(order, random.random(rows))
    return order


def merged_order(run_rows: list[int], random: np.random.Generator) -> Iterator[np.ndarray]:
    """Step by step, the rows of the runs laid end to end, in their final order."""
    left = np.array(run_rows, np.int64)
    next_rows = offsets_from_lengths(left)[:-1]
    for steps_left in range(left.sum() // _ROWS_PER_STEP + 1, 0, -1):
        taken = random.binomial(left, 1 / steps_left)
        runs = np.repeat(np.arange(len(left)), taken)
        _shuffle(runs, random.random(len(runs)))
        _deal(runs, next_rows)
        yield runs
        left -= taken


def pick(column: Any, rows: np.ndarray) -> Any:
    """A copy of the column's `rows`, in that order."""
    if isinstance(column, ScalarColumn):
        valid = None if column.valid is None else _gather(column.valid, rows)
        return ScalarColumn(column.name, _gather(column.values, rows), valid, column.dictionary, column.doubt)
    if isinstance(column, DenseColumn):
        return DenseColumn(column.name, _gather(column.values, rows))
    starts = column.offsets[rows].astype(np.int64, copy=False)
    lengths = column.offsets[rows + 1] - starts
    offsets = offsets_from_lengths(lengths)
    if isinstance(column, SequenceColumn):
        return SequenceColumn(column.name, offsets, pick(column.items, spread_ranges(starts, lengths)))
    indices, values = (_pick_entries(array, starts, offsets) for array in (column.indices, column.values))
    return SparseColumn(column.name, offsets, indices, values, column.width, column.index_base)


def _gather(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    if not values.flags.c_contiguous:
        return values[rows]
    if len(values) < _COMPILED_FROM:
        return values.take(rows, axis=0)
    picked, words = np.empty((len(rows), *values.shape[1:]), values.dtype), f"u{values.itemsize}"
    if values.ndim == 1:
        _copy_values(read_only(values.view(words)), read_only(rows), picked.view(words))
    else:
        _copy_rows(read_only(values.view(np.uint32)), read_only(rows), picked.view(np.uint32))
    return picked


def _pick_entries(array: np.ndarray, starts: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    if len(array) < _COMPILED_FROM:
        return array[spread_ranges(starts, np.diff(offsets))]
    picked = np.empty(offsets[-1], array.dtype)
    words = array.itemsize // 4
    _copy_stretches(read_only(array.view(np.uint32)), starts * words, offsets * words, picked.view(np.uint32))
    return picked


@jit(_nrt=False)
def _shuffle(values: Any, draws: Any) -> None:
    for place in range(np.uint64(len(values))):
        other = np.uint64(np.int64(draws[place] * (np.int64(place) + 1)))
        values[place], values[other] = values[other], values[place]


@jit(_nrt=False)
def _deal(runs: Any, next_rows: Any) -> None:
    """Replaces each run's number by its next row."""
    for place in range(np.uint64(len(runs))):
        run = np.uint64(runs[place])
        runs[place] = next_rows[run]
        next_rows[run] += 1


@jit(_nrt=False)
def _copy_values(source: Any, rows: Any, target: Any) -> None:
    count = np.uint64(len(rows))
    for place in range(count):
        prefetch(source, rows[min(place + np.uint64(_AHEAD), count - np.uint64(1))])
        target[place] = source[np.uint64(rows[place])]


@jit(_nrt=False)
def _copy_rows(source: Any, rows: Any, target: Any) -> None:
    for place in range(len(rows)):
        prefetch(source, (rows[min(place + _AHEAD // 4, len(rows) - 1)], 0))
        for word in range(np.uint64(source.shape[1])):
            target[np.uint64(place), word] = source[np.uint64(rows[place]), word]


@jit(_nrt=False)
def _copy_stretches(source: Any, starts: Any, offsets: Any, target: Any) -> None:
    for row in range(len(starts)):
        read, write = np.uint64(starts[row]), np.uint64(offsets[row])
        for word in range(np.uint64(offsets[row + 1] - offsets[row])):
            target[write + word] = source[read + word]
