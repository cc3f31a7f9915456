"""Whole rows held in a state, and handed back as Arrow tables."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

import glade


def as_tables(table: Any, owners: np.ndarray, stack: tuple[int, ...]) -> Any:
    """The table itself for a single state. For groups, a list of its rows for each; `owners` is sorted."""
    if not stack:
        return table
    import pyarrow as pa

    offsets = np.searchsorted(owners, np.arange(math.prod(stack) + 1))
    rows = pa.StructArray.from_arrays(
        [column.combine_chunks() for column in table.columns], table.column_names
    )
    return pa.LargeListArray.from_arrays(offsets, rows)


class HeldColumn:
    """Room for some rows of one column: a field of its values, and another if some may be absent."""

    def __init__(self, column: Any, field: str) -> None:
        self.name, self.type, self.field = column.name, column.type, field
        self.is_ragged = self.type in ("sparse", "sequence")
        self.dictionary = getattr(column, "dictionary", None)
        self.has_flags = getattr(column, "valid", None) is not None
        if not self.is_ragged:
            self.dtype, self.shape = column.values.dtype, column.values.shape[1:]

    def declare(self, slots: int) -> dict[str, Any]:
        if self.is_ragged:
            return {self.field: np.empty(slots, object)}
        fields = {self.field: glade.Field((slots, *self.shape), self.dtype)}
        return fields | ({f"{self.field}_valid": glade.Field(slots, bool)} if self.has_flags else {})

    def fill(self, state: glade.State, slots: tuple[np.ndarray, ...], column: Any, rows: np.ndarray) -> None:
        """Copy the column's `rows` to `slots`, which index the stack's axes and then the slot."""
        if self.is_ragged:
            held = getattr(state, self.field)
            for *group, slot, row in zip(*slots, rows.tolist(), strict=True):
                (held[tuple(group)] if group else held)[slot] = _ragged_value(column, row)
            return
        getattr(state, self.field)[slots] = column.values[rows]
        if self.has_flags:
            getattr(state, f"{self.field}_valid")[slots] = column.valid[rows]

    def copy(
        self,
        state: glade.State,
        slots: tuple[np.ndarray, ...],
        other: glade.State,
        sources: tuple[np.ndarray, ...],
    ) -> None:
        if self.is_ragged:
            held = getattr(state, self.field)
            for *group, slot, value in zip(*slots, self._objects(other, sources), strict=True):
                (held[tuple(group)] if group else held)[slot] = value
            return
        for field in (self.field, f"{self.field}_valid")[: 1 + self.has_flags]:
            getattr(state, field)[slots] = getattr(other, field)[sources]

    def to_arrow(self, state: glade.State, slots: tuple[np.ndarray, ...]) -> Any:
        import pyarrow as pa

        if self.is_ragged:
            return pa.array(self._objects(state, slots))
        values = getattr(state, self.field)[slots]
        if self.type == "dense":
            return pa.FixedSizeListArray.from_arrays(values.reshape(-1), self.shape[0])
        valid = getattr(state, f"{self.field}_valid")[slots] if self.has_flags else None
        return glade.ScalarColumn(self.name, values, valid, self.dictionary).to_arrow()

    def _objects(self, state: glade.State, slots: Sequence[np.ndarray]) -> list[Any]:
        held = getattr(state, self.field)
        return [(held[tuple(group)] if group else held)[slot] for *group, slot in zip(*slots, strict=True)]


def _ragged_value(column: Any, row: int) -> Any:
    entries = slice(column.offsets[row], column.offsets[row + 1])
    if column.type == "sequence":
        return column.items.slice(entries).to_arrow().to_pylist()
    return {"indices": column.indices[entries].tolist(), "values": column.values[entries].tolist()}
