"""What the aggregates of one column share: checking its type, and reading scalars and vectors alike."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import numpy as np

import glade

NUMBERS = ("int", "float", "bool")
TIMES = ("date", "timestamp")
SCALARS = (*NUMBERS, *TIMES, "text")
VECTORS = ("dense", "sparse")


def require(condition: Any, message: str) -> None:
    if not condition:
        raise glade.InputError(message)


def require_count(name: str, value: Any, least: int, most: int) -> None:
    is_whole = isinstance(value, int | np.integer) and not isinstance(value, bool)
    require(
        is_whole and least <= value <= most,
        f"{name} must be a whole number from {least:,} to {most:,}, not {value!r}",
    )


def checked_column(gla: glade.GLA, table: glade.Table, name: str, types: Collection[str]) -> Any:
    require(isinstance(name, str), f"{gla.title} takes a column's name, not {name!r}")
    column = table[name]
    require(
        column.type in types,
        f"{gla.title} cannot use the {column.type} column {name!r}; it takes {', '.join(types)}",
    )
    return column


@dataclass
class ColumnAggregate(glade.GLA):
    """An aggregate whose kernels read one column as `row.x`, with text as codes and dates as integers.

    A kernel for vectors walks `params.entries(row.x)`; entry k belongs to feature `params.slot(row.x, k)`.
    """

    column: Annotated[str, "The column to aggregate"]

    types: ClassVar[tuple[str, ...]] = NUMBERS + VECTORS
    vectorized = True

    def named_columns(self) -> list[str] | None:
        return [self.column]

    def prepare(self, table: glade.Table) -> None:
        column = checked_column(self, table, self.column, self.types)
        self.type: str = column.type
        self.dtype: np.dtype = column.values.dtype
        self.shape: tuple[int, ...] = (column.width,) if self.type in VECTORS else ()
        is_sparse = self.type == "sparse"
        self.entries = _sparse_entries if is_sparse else _dense_entries
        self.slot = _sparse_slot if is_sparse else _dense_slot

    def inputs(self) -> dict[str, str]:
        return {"x": glade.Stored(self.column)}


@dataclass
class BulkAggregate(ColumnAggregate):
    """Groups and vectors go through a row kernel. A scalar column alone goes in bulk, which vectorises."""

    @property
    def by_row(self) -> Any:
        raise NotImplementedError

    @property
    def goes_in_bulk(self) -> bool:
        return not self.shape

    def add_in_bulk(self, state: glade.State, values: np.ndarray, valid: Any, ranges: np.ndarray) -> int:
        """Returns how many of the rows had a value."""
        raise NotImplementedError

    def accumulate(self, state: glade.State, chunk: glade.Chunk) -> None:
        if not self.goes_in_bulk:
            return self.by_row(state, chunk)
        column, ranges = chunk.locate(self.column)
        used = self.add_in_bulk(state, glade.read_only(column.values), present_flags(column), ranges)
        glade.rows_skipped(state)[...] += len(chunk) - used

    def accumulate_groups(self, states: glade.State, chunk: glade.Chunk, groups: np.ndarray) -> None:
        self.by_row.for_groups(states, chunk, groups)


def _dense_entries(vector: Any) -> Any:
    return vector


def _dense_slot(vector: Any, k: int) -> Any:
    return np.uint64(k)


def _sparse_entries(vector: Any) -> Any:
    return vector.values


def _sparse_slot(vector: Any, k: int) -> Any:
    return np.uint64(vector.indices[k])


def rows_per_feature(rows: Any, gaps: np.ndarray) -> np.ndarray:
    """The rows that have a value, zero included, for each feature of a vector."""
    return np.asarray(rows)[..., None] - gaps


def present_flags(column: glade.ScalarColumn) -> np.ndarray | None:
    return None if column.valid is None else glade.read_only(column.valid)
