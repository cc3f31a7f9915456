"""A uniform shuffle in bounded memory.

Each batch is shuffled on its own and written as a run. Every row then falls into a random bucket, which
takes the next rows of each run and shuffles them together. A bucket thus reads one stretch of each run,
and the second pass goes through every run in order.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..authoring.jit import jit
from ..authoring.values import read_only
from .columns import (
    DenseColumn,
    ScalarColumn,
    SequenceColumn,
    SparseColumn,
    offsets_from_lengths,
    spread_ranges,
)

_BUCKET_ROWS = 1 << 17
_BUCKET_BYTES = 1 << 27
_LEAST_ROWS_PER_STRETCH = 16
_COMPILED_FROM = 1 << 16  # entries; NumPy moves fewer before the kernel has loaded


def merged_order(run_rows: list[int], row_bytes: float, random: np.random.Generator) -> Iterator[np.ndarray]:
    """Bucket by bucket, the rows of the runs laid end to end, in their final order."""
    left = np.array(run_rows, np.int64)
    next_rows = offsets_from_lengths(left)[:-1]
    bucket_rows = min(_BUCKET_ROWS, _BUCKET_BYTES / max(row_bytes, 1))
    buckets = int(left.sum() // max(bucket_rows, _LEAST_ROWS_PER_STRETCH * len(left))) + 1
    for buckets_left in range(buckets, 0, -1):
        taken = random.binomial(left, 1 / buckets_left)
        rows = spread_ranges(next_rows, taken)
        random.shuffle(rows)
        yield rows
        left -= taken
        next_rows += taken


def pick(column: Any, rows: np.ndarray) -> Any:
    """A copy of the column's `rows`, in that order."""
    if isinstance(column, ScalarColumn):
        valid = None if column.valid is None else column.valid.take(rows, mode="clip")
        values = column.values.take(rows, mode="clip")
        return ScalarColumn(column.name, values, valid, column.dictionary, column.doubt)
    if isinstance(column, DenseColumn):
        return DenseColumn(column.name, column.values[rows])
    starts = column.offsets[rows].astype(np.int64, copy=False)
    lengths = column.offsets[rows + 1] - starts
    offsets = offsets_from_lengths(lengths)
    if isinstance(column, SequenceColumn):
        return SequenceColumn(column.name, offsets, pick(column.items, spread_ranges(starts, lengths)))
    indices, values = (_pick_entries(array, starts, offsets) for array in (column.indices, column.values))
    return SparseColumn(column.name, offsets, indices, values, column.width, column.index_base)


def _pick_entries(array: np.ndarray, starts: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    if len(array) < _COMPILED_FROM:
        return array[spread_ranges(starts, np.diff(offsets))]
    picked = np.empty(offsets[-1], array.dtype)
    words = array.itemsize // 4
    _copy_stretches(read_only(array.view(np.uint32)), starts * words, offsets * words, picked.view(np.uint32))
    return picked


@jit
def _copy_stretches(source: Any, starts: Any, offsets: Any, target: Any) -> None:
    for row in range(len(starts)):
        read, write = np.uint64(starts[row]), np.uint64(offsets[row])
        for word in range(np.uint64(offsets[row + 1] - offsets[row])):
            target[write + word] = source[read + word]
