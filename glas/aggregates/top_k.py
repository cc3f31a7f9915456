"""The most frequent values, by Misra and Gries's counters in a hash table."""

from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any

import numpy as np

import glade

from .columns import require, require_count
from .rows import as_tables
from .sketch import Sketch, as_rows, merge_compiled, out_of_order, scrambled, stack_shape

_FIELDS = ("slots", "book")
_KEY, _COUNT = range(2)  # of a slot, which is free when its count is zero
_HELD, _LOST = range(2)  # in the book: the slots in use, and the most that any count has been cut by
_BYTES_PER_COUNTER = 32  # two slots, so that the table is at most half full


@dataclass
class TopK(Sketch):
    """The k most frequent values of a column and their counts: exact for few values, or with bounds."""

    k: Annotated[int, "How many values to return"] = 10
    _: KW_ONLY
    size: Annotated[int | None, "Counters kept; the default suits the rows and groups"] = None

    default_bytes = (1 << 10, 1 << 19)

    def __post_init__(self) -> None:
        require_count("k", self.k, 1, 1 << 22)
        if self.size is not None:
            require_count("size", self.size, 8, 1 << 26)
            require(self.size >= 2 * self.k, f"size must be at least twice k, which is {self.k:,}")

    def prepare(self, table: glade.Table) -> None:
        super().prepare(table)
        self.dictionary = table[self.column].dictionary

    @property
    def _counters(self) -> int:
        wanted = self.size or max(self.default_size(_BYTES_PER_COUNTER, self.table_rows), 3 * self.k)
        return 1 << int(wanted - 1).bit_length()

    @property
    def _has_count_per_word(self) -> bool:
        affordable = max(self._counters * _BYTES_PER_COUNTER, 0 if self.size else self.affordable_bytes)
        return self.type == "text" and 8 * len(self.dictionary) <= affordable

    def init(self) -> dict[str, Any]:
        if self._has_count_per_word:
            return {"counts": glade.Additive(max(1, len(self.dictionary)), np.int64)}
        return {"slots": glade.Field(4 * self._counters, np.int64), "book": glade.Field(2, np.int64)}

    @property
    def accumulate(self) -> Any:
        return self._count_word if self._has_count_per_word else self._count_value

    @glade.row_kernel(boundscheck=False)
    def _count_word(state: Any, row: Any) -> None:
        state.counts[np.uint32(row.x)] += 1

    @glade.row_kernel(boundscheck=False)
    def _count_value(state: Any, row: Any, params: Any) -> None:
        _add(state.slots, state.book, params.key(row.x), 1)

    def merge(self, state: glade.State, other: glade.State) -> None:
        super().merge(state, other)
        if not self._has_count_per_word:
            merge_compiled(_merge_rows, state, other, _FIELDS)

    def terminate(self, state: glade.State) -> Any:
        return self._ranking(state, 1.0)

    def estimate(self, sample: glade.Sample) -> glade.Estimate:
        ranking = self._ranking(sample.state, sample.rows / max(1, sample.rows_read))
        return glade.Estimate(ranking, exact=sample.exact and not self._lost(sample.state).any())

    def notes(self) -> list[str]:
        if self._has_count_per_word or self.table_rows <= self._counters:
            return []
        return [
            f"Counts are exact for up to {self._counters:,} distinct values. Beyond that each may be "
            f"too low by up to {2 / self._counters:.3%} of the rows, and values that rare may be left out."
        ]

    def _lost(self, state: glade.State) -> np.ndarray:
        return np.zeros(stack_shape(state), np.int64) if self._has_count_per_word else state.book[..., _LOST]

    def _ranking(self, state: glade.State, scale: float) -> Any:
        """A table for each state, by falling count and then by value."""
        import pyarrow as pa

        if self._has_count_per_word:
            (counts,) = as_rows(state, ["counts"])
            keys = np.broadcast_to(np.arange(counts.shape[1]), counts.shape)
        else:
            slots = as_rows(state, _FIELDS)[0]
            keys, counts = slots[:, _KEY::2], slots[:, _COUNT::2]
        kth = max(0, counts.shape[1] - self.k)
        owners, places = np.nonzero(counts >= np.partition(counts, kth, axis=1)[:, kth, None].clip(1))
        found = counts[owners, places]
        columns = {
            "value": self._decoded(keys[owners, places]),
            "count": np.rint(found * scale).astype(np.int64),
        }
        if scale == 1 and (lost := self._lost(state).reshape(-1)).any():
            columns |= {"low": found, "high": found + lost[owners]}
        order = [("owner", "ascending"), ("count", "descending"), ("value", "ascending")]
        table = pa.table(columns | {"owner": owners}).sort_by(order).drop_columns("owner")
        leading = np.arange(len(owners)) - np.searchsorted(owners, owners) < self.k
        return as_tables(table.filter(leading), owners[leading], stack_shape(state))

    def _decoded(self, keys: np.ndarray) -> Any:
        values = keys.view(np.float64) if self.type == "float" else keys
        return glade.ScalarColumn("value", values.astype(self.dtype), dictionary=self.dictionary).to_arrow()


@glade.jit(inline=True)
def _find(slots: np.ndarray, key: int) -> np.uint64:
    """Where the slot that holds `key` begins, or the free one that should."""
    last = np.uint64(len(slots) - 2)
    at = scrambled(key) & last
    while (slots[at] != key) & (slots[at + np.uint64(_COUNT)] != 0):
        at = (at + np.uint64(2)) & last
    return at


@glade.jit(inline=True)
def _add(slots: np.ndarray, book: np.ndarray, key: int, count: int) -> None:
    at = _find(slots, key)
    before = slots[at + np.uint64(_COUNT)]
    slots[at], slots[at + np.uint64(_COUNT)] = key, before + count
    if before == 0:
        book[_HELD] += 1
        if book[_HELD] > len(slots) // 4:
            _cut_by_median(slots, book)


@glade.jit
def _cut_by_median(slots: np.ndarray, book: np.ndarray) -> None:
    """Frees at least half the counters. As many lose the whole cut, which limits the sum of all cuts."""
    keys, counts, held = np.empty(book[_HELD] + 1, np.int64), np.empty(book[_HELD] + 1, np.int64), 0
    for at in range(0, len(slots), 2):
        keys[held], counts[held] = slots[at + _KEY], slots[at + _COUNT]
        held += slots[at + _COUNT] != 0
    cut = _median(counts[:held])
    slots[:] = 0
    book[_HELD] = 0
    book[_LOST] += cut
    for index in range(held):
        if counts[index] > cut:
            at = _find(slots, keys[index])
            slots[at], slots[at + np.uint64(_COUNT)] = keys[index], counts[index] - cut
            book[_HELD] += 1


@glade.jit
def _median(counts: np.ndarray) -> Any:
    """By doubling and then halving a guess, since it is nearly always small."""
    low, high = np.int64(0), np.int64(1)
    while 2 * _number_above(counts, high) > len(counts):
        low, high = high, 2 * high
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if 2 * _number_above(counts, middle) > len(counts) else (low, middle)
    return high


@glade.jit
def _number_above(counts: np.ndarray, limit: Any) -> int:
    number = 0
    for index in range(len(counts)):
        number += counts[index] > limit
    return number


@glade.jit
def _merge_rows(
    slots: np.ndarray, books: np.ndarray, other_slots: np.ndarray, other_books: np.ndarray
) -> None:
    for row in range(len(slots)):
        books[row, _LOST] += other_books[row, _LOST]
        for step in range(slots.shape[1] // 2 if other_books[row, _HELD] else 0):
            at = 2 * out_of_order(step, slots.shape[1] // 2)
            if other_slots[row, at + _COUNT]:
                _add(slots[row], books[row], other_slots[row, at + _KEY], other_slots[row, at + _COUNT])
