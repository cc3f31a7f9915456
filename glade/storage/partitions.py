"""Several tables, perhaps on different machines, as the partitions of one."""

import copy
import functools
import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..cache import cache_folder
from ..errors import InputError
from .columns import ScalarColumn, innermost, kind_of
from .files import scratch_array
from .measure import Moments, merge_moments
from .stats import ScalarStats, VectorStats
from .table import Table

_NO_ROWS = np.zeros((1, 2), np.int64)
_ROWS_PER_STEP = 1 << 22


@dataclass
class Outline:
    """A stored table without its rows: small enough to send."""

    path: Path
    identity: str
    rows: int
    nbytes: int
    shuffled: bool
    source_options: dict[str, Any]
    columns: dict[str, Any]  # empty, with the table's statistics

    @classmethod
    def of(cls, table: Table) -> "Outline":
        assert table.path and table.identity
        columns = {name: column.take(_NO_ROWS) for name, column in table.columns.items()}
        for name, column in columns.items():
            innermost(column).stats = table[name].stats
        facts = table.rows, table.nbytes, table.shuffled, table.source_options
        return cls(table.path, table.identity, *facts, columns)


class PartitionedTable(Table):
    """The schema and statistics of the whole. Its rows are numbered partition after partition."""

    def __init__(self, partitions: list[Outline]) -> None:
        first = partitions[0]
        for other in partitions[1:]:
            _check_alike(first, other)
        self.partitions = partitions
        self.starts = np.cumsum([0, *(partition.rows for partition in partitions)]).tolist()
        super().__init__(
            {name: _united([one.columns[name] for one in partitions], partitions) for name in first.columns},
            self.starts[-1],
            shuffled=first.shuffled,
            path=first.path,
            identity=hashlib.sha256(" ".join(one.identity for one in partitions).encode()).hexdigest(),
            source_options=first.source_options,
        )

    @property
    def nbytes(self) -> int:
        return sum(partition.nbytes for partition in self.partitions)


def as_partition(table: Table, whole: dict[str, Any], first_row: int) -> Table:
    """A partition that speaks as the whole does: with its text codes, widths and statistics."""
    partition = copy.copy(table)
    partition.columns = {name: _conformed(table[name], column) for name, column in whole.items()}
    partition.first_row = first_row
    return partition


def _check_alike(first: Outline, other: Outline) -> None:
    for one in (first, other):
        if not one.shuffled:
            raise InputError(f"the partition {one.path} is not shuffled; import it with the default settings")
    for name in first.columns | other.columns:
        kinds = [kind_of(one.columns[name]) if name in one.columns else "nothing" for one in (first, other)]
        if kinds[0] != kinds[1]:
            raise InputError(
                f"the column {name!r} holds {kinds[0]} in {first.path}, but {kinds[1]} in {other.path}"
            )


def _united(columns: list[Any], partitions: list[Outline]) -> Any:
    if len(columns) == 1:
        return columns[0]
    rows = np.array([partition.rows for partition in partitions])
    column = copy.copy(columns[0])
    if column.type == "sequence":
        column.items = _united([one.items for one in columns], partitions)
    elif isinstance(column, ScalarColumn):
        column.values = np.concatenate([one.values for one in columns])
        column.valid = next((one.valid for one in columns if one.valid is not None), None)
        column = _united_text(columns) if column.type == "text" else column
        if column.type != "text":
            column.stats = _scalar_stats([one.stats for one in columns], rows)
    else:
        column.width = max(one.width for one in columns)
        column.stats = _vector_stats([one.stats for one in columns], rows, column.width)
    return column


def _united_text(columns: list[Any]) -> ScalarColumn:
    codes = {
        word: code for code, word in enumerate(sorted({word for one in columns for word in one.dictionary}))
    }
    counts = np.zeros(len(codes), np.int64)
    for one in columns:
        counts[[codes[word] for word in one.dictionary]] += one.stats.counts
    column = ScalarColumn(columns[0].name, columns[0].values, dictionary=codes)
    column.doubt = next((one.doubt for one in columns if one.doubt), None)
    column.stats = ScalarStats(sum(one.stats.missing for one in columns), counts=counts)
    return column


def _scalar_stats(parts: list[ScalarStats], rows: np.ndarray) -> ScalarStats:
    missing = [part.missing for part in parts]
    present = (rows - missing)[[part.minimum is not None for part in parts]]
    parts = [part for part in parts if part.minimum is not None]
    if not parts:
        return ScalarStats(sum(missing))
    means, variances = np.array([(part.mean, part.variance) for part in parts]).T
    mean = np.average(means, weights=present)
    variance = np.average(variances + np.square(means - mean), weights=present)
    extremes = min(part.minimum for part in parts), max(part.maximum for part in parts)
    return ScalarStats(sum(missing), *extremes, float(mean), float(variance))


def _vector_stats(parts: list[VectorStats], rows: np.ndarray, width: int) -> VectorStats:
    places = [np.arange(part.width) if part.used is None else part.used for part in parts]
    used = np.unique(np.concatenate(places))

    def moments(part: VectorStats, place: np.ndarray, count: int) -> Moments:
        summary = np.zeros((5, len(used)))
        summary[:, np.searchsorted(used, place)] = part.summary
        return Moments.of(summary, count)

    total = functools.reduce(lambda a, b: merge_moments([a, b]), map(moments, parts, places, rows))
    missing = sum(part.missing for part in parts)
    return VectorStats(width, missing, total.vector_stats().summary, None if len(used) == width else used)


def _conformed(column: Any, whole: Any) -> Any:
    column = copy.copy(column)
    if column.type == "sequence":
        column.items = _conformed(column.items, whole.items)
        return column
    column.stats = whole.stats
    if not isinstance(column, ScalarColumn):
        column.width = whole.width
    elif column.type == "text" and column.dictionary != whole.dictionary:
        codes = {word: code for code, word in enumerate(whole.dictionary)}
        renumber = np.array([*(codes[word] for word in column.dictionary), -1], np.int32)
        column.values, column.dictionary = _derived(column.values, renumber.take, np.int32), whole.dictionary
    elif whole.valid is not None and column.valid is None:
        column.valid = _derived(column.values, lambda values: True, np.bool_)
    return column


def _derived(values: np.ndarray, change: Callable[[np.ndarray], Any], dtype: type) -> np.ndarray:
    derived = scratch_array(cache_folder("partitions"), values.shape, dtype)
    for start in range(0, len(values), _ROWS_PER_STEP):
        derived[start : start + _ROWS_PER_STEP] = change(values[start : start + _ROWS_PER_STEP])
    derived.flags.writeable = False
    return derived
