"""Sample, Largest and Smallest: each keeps the k rows that come first by some priority.

Ties go to the earlier row of the source, so the answer does not depend on how the rows were split.
"""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, ClassVar

import numpy as np

import glade

from .columns import SCALARS, checked_column, present_flags, require, require_count
from .extremes import text_order
from .rows import HeldColumn, as_tables
from .sketch import as_rows, merge_compiled, scrambled, stack_shape

_MOST_ROWS = 1 << 26
_PRIORITY, _SOURCE_ROW, _SLOT = range(3)  # of a heap's entry; the row's values stay in their slot
_LAST = np.iinfo(np.int64).max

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
        heap = np.column_stack((np.full((self.slots, 2), _LAST), np.arange(self.slots)))
        fields = {
            "heap": glade.Field(3 * self.slots, np.int64, heap.reshape(-1)),
            "arrivals": glade.Field(self.slots, np.int64, -1),  # where to fetch each new slot's values
        }
        return fields | {
            name: field for held in self.held for name, field in held.declare(self.slots).items()
        }

    def priorities(self, chunk: glade.Chunk) -> tuple[Any, ...]:
        """A compiled `offer_rows` from `_offering`, and its last arguments."""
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
        merge_compiled(_merge_rows, state, other, ("heap", "arrivals"))
        slots = np.nonzero(state.arrivals >= 0)
        for held in self.held:
            held.copy(state, slots, other, (*slots[:-1], state.arrivals[slots]))
        state.arrivals[slots] = -1

    def terminate(self, state: glade.State) -> Any:
        import pyarrow as pa

        (heaps,), stack = as_rows(state, ["heap"]), stack_shape(state)
        entries = heaps.reshape(len(heaps), self.slots, 3)
        order = np.lexsort((entries[..., _SOURCE_ROW], entries[..., _PRIORITY]))
        entries = np.take_along_axis(entries, order[..., None], axis=1)
        owners, places = np.nonzero(entries[..., _SOURCE_ROW] != _LAST)
        slots = (*(np.unravel_index(owners, stack) if stack else ()), entries[owners, places, _SLOT])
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
        return _offer_at_random, None, chunk.table.first_row, chunk.pass_seed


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
        self.ranks = text_order(column.dictionary)[1] if column.type == "text" else None

    def reads(self, table: glade.Table) -> list[str]:
        return [self.column]

    def priorities(self, chunk: glade.Chunk) -> tuple[Any, ...]:
        column = chunk.table[self.column]
        values = glade.read_only(column.values)
        if self.ranks is not None:
            return _offer_by_text, values, glade.read_only(self.ranks), self.flip
        if column.type == "float":
            return _offer_by_float, values, None, self.flip
        if values.dtype.kind == "M":
            return _offer_by_time, values.view(np.int64), None, self.flip
        flip = self.flip ^ ~_LAST if values.dtype == np.uint64 else self.flip
        return _offer_by_integer, values, present_flags(column), flip


@dataclass
class Largest(_Ranked):
    """The k rows with the greatest values in a column, greatest first."""

    flip = -1


@dataclass
class Smallest(_Ranked):
    """The k rows with the least values in a column, least first."""

    flip = 0


def _offering(priority_of: Any) -> Any:
    """The loop that offers rows to heaps. `priority_of` also says whether a row takes part."""
    priority_of = glade.jit(priority_of, inline=True)

    @glade.jit
    def offer_rows(
        heaps: np.ndarray,
        arrivals: np.ndarray,
        ranges: np.ndarray,
        groups: Any,
        sources: Any,
        first_row: int,
        values: Any,
        extra: Any,
        salt: int,
    ) -> bool:
        changed, position, group, worst = False, 0, np.uint32(0), heaps[0, _PRIORITY]
        for block in range(len(ranges)):
            for row in range(np.uint64(ranges[block, 0]), np.uint64(ranges[block, 1])):
                if groups is not None:
                    group = np.uint32(groups[position])
                    worst = heaps[group, _PRIORITY]
                    position += 1
                present, priority = priority_of(values, extra, salt, row)
                if priority <= worst and present:
                    source = first_row + (np.int64(row) if sources is None else np.int64(sources[row]))
                    if priority < worst or source < heaps[group, _SOURCE_ROW]:
                        arrivals[group, _replace_root(heaps[group], priority, source)] = row
                        changed, worst = True, heaps[group, _PRIORITY]
        return changed

    return offer_rows


@_offering
def _offer_at_random(values: None, first_row: int, seed: int, row: int) -> tuple[bool, Any]:
    return True, np.int64(scrambled(scrambled(seed) + np.uint64(first_row) + row))


@_offering
def _offer_by_integer(values: np.ndarray, valid: Any, flip: int, row: int) -> tuple[bool, Any]:
    return True if valid is None else valid[row], np.int64(values[row]) ^ flip


@_offering
def _offer_by_time(values: np.ndarray, extra: None, flip: int, row: int) -> tuple[bool, Any]:
    return values[row] != ~_LAST, values[row] ^ flip


@_offering
def _offer_by_text(codes: np.ndarray, ranks: np.ndarray, flip: int, row: int) -> tuple[bool, Any]:
    return (True, np.int64(ranks[codes[row]]) ^ flip) if codes[row] >= 0 else (False, 0)


@_offering
def _offer_by_float(values: np.ndarray, extra: None, flip: int, row: int) -> tuple[bool, Any]:
    bits = np.float64(values[row] + 0.0).view(np.int64)
    return values[row] == values[row], bits ^ ((bits >> 63) & _LAST) ^ flip


@glade.jit(inline=True)
def _is_worse(heap: np.ndarray, at: int, priority: int, source: int) -> bool:
    return heap[at] > priority or (heap[at] == priority and heap[at + _SOURCE_ROW] > source)


@glade.jit
def _replace_root(heap: np.ndarray, priority: int, source: int) -> int:
    """Put a row in the place of the worst, and return the slot that it inherits."""
    slot, at = heap[_SLOT], 0
    while 2 * at + 3 < len(heap):
        child = 2 * at + 3
        if child + 3 < len(heap) and _is_worse(heap, child + 3, heap[child], heap[child + _SOURCE_ROW]):
            child += 3
        if not _is_worse(heap, child, priority, source):
            break
        for part in range(3):
            heap[at + part] = heap[child + part]
        at = child
    heap[at + _PRIORITY], heap[at + _SOURCE_ROW], heap[at + _SLOT] = priority, source, slot
    return slot


@glade.jit
def _merge_rows(heaps: np.ndarray, arrivals: np.ndarray, others: np.ndarray, unused: np.ndarray) -> None:
    for row in range(len(heaps)):
        for at in range(0, heaps.shape[1], 3):
            priority, source = others[row, at + _PRIORITY], others[row, at + _SOURCE_ROW]
            if _is_worse(heaps[row], 0, priority, source):
                arrivals[row, _replace_root(heaps[row], priority, source)] = others[row, at + _SLOT]
