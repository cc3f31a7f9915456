"""Several tables, perhaps on different machines, as the partitions of one."""

import copy
import hashlib
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..cache import cache_folder
from ..errors import InputError
from .columns import ScalarColumn, SparseColumn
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
            _values_of(column).stats = table[name].stats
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


def _values_of(column: Any) -> Any:
    return getattr(column, "items", column)


def _kind(column: Any) -> str:
    if isinstance(column, SparseColumn):
        return f"sparse, counted from {column.index_base}"
    return f"dense, {column.width} wide" if column.type == "dense" else _values_of(column).type


def _check_alike(first: Outline, other: Outline) -> None:
    for one in (first, other):
        if not one.shuffled:
            raise InputError(f"the partition {one.path} is not shuffled; import it with the default settings")
    for name in first.columns | other.columns:
        kinds = [_kind(one.columns[name]) if name in one.columns else "absent" for one in (first, other)]
        if kinds[0] != kinds[1]:
            raise InputError(
                f"the column {name!r} is {kinds[0]} in {first.path}, but {kinds[1]} in {other.path}"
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
    column.stats = ScalarStats(sum(one.stats.missing for one in columns), counts=counts)
    return column


def _pooled(means: Any, variances: Any, rows: np.ndarray) -> tuple[Any, Any]:
    mean = np.average(means, axis=0, weights=rows)
    return mean, np.average(variances + np.square(means - mean), axis=0, weights=rows)


def _scalar_stats(parts: list[ScalarStats], rows: np.ndarray) -> ScalarStats:
    missing = [part.missing for part in parts]
    present = (rows - missing)[[part.minimum is not None for part in parts]]
    parts = [part for part in parts if part.minimum is not None]
    if not parts:
        return ScalarStats(sum(missing))
    moments = _pooled(np.array([p.mean for p in parts]), np.array([p.variance for p in parts]), present)
    extremes = min(part.minimum for part in parts), max(part.maximum for part in parts)
    return ScalarStats(sum(missing), *extremes, float(moments[0]), float(moments[1]))


def _vector_stats(parts: list[VectorStats], rows: np.ndarray, width: int) -> VectorStats:
    places = [np.arange(part.width) if part.used is None else part.used for part in parts]
    used = np.unique(np.concatenate(places))
    total, counted = np.zeros((5, len(used))), 0
    for part, place, count in zip(parts, places, rows, strict=True):
        own = np.zeros_like(total)
        own[:, np.searchsorted(used, place)] = part.summary
        if counted and count:
            own = np.where(np.isnan(own), total, own)  # a feature that this partition wholly lacks
            total = np.where(np.isnan(total), own, total)
            moments = _pooled(
                np.stack([total[0], own[0]]), np.stack([total[1], own[1]]), np.array([counted, count])
            )
            total = np.stack(
                [*moments, np.minimum(total[2], own[2]), np.maximum(total[3], own[3]), total[4] + own[4]]
            )
        elif count:
            total = own
        counted += count
    return VectorStats(
        width, sum(part.missing for part in parts), total, None if len(used) == width else used
    )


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
    """A column's worth of new values, in a nameless file, so that memory does not grow with the table."""
    if not len(values):
        return np.zeros(0, dtype)
    with tempfile.TemporaryFile(dir=cache_folder("partitions")) as file:
        for start in range(0, len(values), _ROWS_PER_STEP):
            step = values[start : start + _ROWS_PER_STEP]
            file.write(np.full(len(step), change(step), dtype).data)
        file.flush()
        return np.memmap(file, dtype, "r").view(np.ndarray)
