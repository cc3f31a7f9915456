"""Sample, Largest and Smallest: each keeps the k rows that come first by some priority.

Ties go to the earlier row of the source, so the answer does not depend on how the rows were split.
"""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, ClassVar

import numpy as np

import glade

from . import heap
from .columns import SCALARS, checked_column, present_flags, require, require_count
from .heap import LAST, PRIORITY, SLOT, SOURCE_ROW
from .rows import HeldColumn, as_tables
from .sketch import as_rows, merge_compiled, stack_shape

_MOST_ROWS = 1 << 26

Columns = Annotated[Sequence[str] | None, "The columns to return; by default, all"]


class _FirstRows(glade.GLA):
    """A heap whose root is the worst row kept. It starts full of entries that any row beats."""

    k: int
    columns: Sequence[str] | None
    vectorized = True

    def prepare(self, table: glade.Table) -> None:
        names = [self.columns] if isinstance(self.columns, str) else self.columns
        names = list(dict.fromkeys(table.columns if names is None else names))
        require(names, f"{self.title} needs at least one column to return")
        self.held = [HeldColumn(table[name], f"column{number}") for number, name in enumerate(names)]
        self.slots = max(1, min(self.k, table.rows))

    def init(self) -> dict[str, Any]:
        entries = np.column_stack((np.full((self.slots, 2), LAST), np.arange(self.slots)))
        fields = {
            "heap": glade.Field(3 * self.slots, np.int64, entries.reshape(-1)),
            "arrivals": glade.Field(self.slots, np.int64, -1),  # where to fetch each new slot's values
        }
        return fields | {
            name: field for held in self.held for name, field in held.declare(self.slots).items()
        }

    def priorities(self, chunk: glade.Chunk) -> tuple[Any, ...]:
        """A compiled `offer_rows` from `heap`, and its last arguments."""
        raise NotImplementedError

    def accumulate(self, state: glade.State, chunk: glade.Chunk, groups: np.ndarray | None = None) -> None:
        offer_rows, *arguments = self.priorities(chunk)
        sources = None if chunk.table.source_rows is None else glade.read_only(chunk.table.source_rows)
        heaps, arrivals = np.atleast_2d(state.heap, state.arrivals)
        if offer_rows(heaps, arrivals, chunk.ranges, groups, sources, chunk.table.first_row, *arguments):
            slots = np.nonzero(state.arrivals >= 0)
            for held in self.held:
                held.fill(state, slots, chunk.table[held.name], state.arrivals[slots])
            state.arrivals[slots] = -1

    def accumulate_groups(self, states: glade.State, chunk: glade.Chunk, groups: np.ndarray) -> None:
        self.accumulate(states, chunk, groups)
        np.add.at(glade.rows_seen(states), groups, 1)

    def merge(self, state: glade.State, other: glade.State) -> None:
        merge_compiled(heap.merge_rows, state, other, ("heap", "arrivals"))
        slots = np.nonzero(state.arrivals >= 0)
        for held in self.held:
            held.copy(state, slots, other, (*slots[:-1], state.arrivals[slots]))
        state.arrivals[slots] = -1

    def terminate(self, state: glade.State) -> Any:
        import pyarrow as pa

        (heaps,), stack = as_rows(state, ["heap"]), stack_shape(state)
        entries = heaps.reshape(len(heaps), self.slots, 3)
        order = np.lexsort((entries[..., SOURCE_ROW], entries[..., PRIORITY]))
        entries = np.take_along_axis(entries, order[..., None], axis=1)
        owners, places = np.nonzero(entries[..., SOURCE_ROW] != LAST)
        slots = (*(np.unravel_index(owners, stack) if stack else ()), entries[owners, places, SLOT])
        return as_tables(
            pa.table({held.name: held.to_arrow(state, slots) for held in self.held}), owners, stack
        )

    def estimate(self, sample: glade.Sample) -> glade.Estimate:
        return glade.Estimate(self.terminate(sample.state))


@dataclass
class Sample(_FirstRows):
    """A uniform sample of rows, without replacement and in random order. The run's seed fixes it."""

    k: Annotated[int, "How many rows to draw"] = 100
    columns: Columns = None

    def __post_init__(self) -> None:
        require_count("k", self.k, 1, _MOST_ROWS)

    def reads(self, table: glade.Table) -> list[str]:
        return []  # only the rows that are drawn, so nothing is worth reading ahead

    def priorities(self, chunk: glade.Chunk) -> tuple[Any, ...]:
        return heap.offer_at_random, None, chunk.table.first_row, chunk.pass_seed


@dataclass
class _Ranked(_FirstRows):
    column: Annotated[str, "The column to rank rows by; rows that lack it are left out"]
    k: Annotated[int, "How many rows to return"] = 10
    _: KW_ONLY
    columns: Columns = None

    flip: ClassVar[int]  # the bits to flip in a priority

    def __post_init__(self) -> None:
        require_count("k", self.k, 1, _MOST_ROWS)

    def prepare(self, table: glade.Table) -> None:
        super().prepare(table)
        column = checked_column(self, table, self.column, SCALARS)
        self.ranks = column.dictionary.ranks if column.type == "text" else None

    def reads(self, table: glade.Table) -> list[str]:
        return [self.column]

    def priorities(self, chunk: glade.Chunk) -> tuple[Any, ...]:
        column = chunk.table[self.column]
        values = glade.read_only(column.values)
        if self.ranks is not None:
            return heap.offer_by_text, values, glade.read_only(self.ranks), self.flip
        if column.type == "float":
            return heap.offer_by_float, values, None, self.flip
        if values.dtype.kind == "M":
            return heap.offer_by_time, values.view(np.int64), None, self.flip
        flip = self.flip ^ ~LAST if values.dtype == np.uint64 else self.flip
        return heap.offer_by_integer, values, present_flags(column), flip


@dataclass
class Largest(_Ranked):
    """The k rows with the greatest values in a column, greatest first."""

    flip = -1


@dataclass
class Smallest(_Ranked):
    """The k rows with the least values in a column, least first."""

    flip = 0
