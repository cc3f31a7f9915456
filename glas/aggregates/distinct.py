"""Counting distinct values: exactly while they fit in a hash set, and then by HyperLogLog in its place."""

import functools
import math
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any

import numpy as np
from numba import types
from numba.cpython.unsafe.numbers import leading_zeros
from numba.extending import intrinsic

import glade
from glas.simd import prefetch

from .bounds import known_critical
from .columns import TIMES, BulkAggregate, require, require_count
from .reductions import is_present, rows_of
from .sketch import Sketch, as_rows, merge_compiled, out_of_order, scrambled, stack_shape

_FIELDS = ("memory", "held")
_OVERFLOWED = -1  # as `held`: the memory now holds HyperLogLog's registers
_AHEAD = np.uint64(16)
_STANDARD_ERROR = 1.04  # divided by the square root of the number of registers


@dataclass
class Distinct(Sketch, BulkAggregate):
    """The number of distinct values in a column: exact for few, and otherwise with bounds."""

    _: KW_ONLY
    size: Annotated[int | None, "Bytes kept, a power of two; the default suits the rows and groups"] = None

    default_bytes = (1 << 9, 1 << 18)

    def __post_init__(self) -> None:
        if self.size is not None:
            require_count("size", self.size, 1 << 8, 1 << 30)
            require(int(self.size).bit_count() == 1, f"size must be a power of two, not {self.size:,}")

    def prepare(self, table: glade.Table) -> None:
        super().prepare(table)
        self.words = len(table[self.column].dictionary) if self.type == "text" else None

    @property
    def _size(self) -> int:
        return self.size or self.default_size(1, self.table_rows * 32 // 3)

    @property
    def _has_flag_per_word(self) -> bool:
        return self.words is not None and self.words <= (self.size or max(self._size, self.affordable_bytes))

    def init(self) -> dict[str, Any]:
        if self._has_flag_per_word:
            return {"flags": glade.Maximum(max(1, self.words or 0), np.uint8)}
        return {"memory": glade.Field(self._size, np.uint8), "held": glade.Field(dtype=np.int64)}

    @property
    def goes_in_bulk(self) -> bool:
        return self.type != "text" and self.type not in TIMES

    def add_in_bulk(self, state: glade.State, values: np.ndarray, valid: Any, ranges: np.ndarray) -> int:
        count, state.held = _bulk_kernel(self.key)(state.memory, state.held, values, valid, ranges)
        return count

    def accumulate_groups(self, states: glade.State, chunk: glade.Chunk, groups: np.ndarray) -> None:
        if self._has_flag_per_word:
            return super().accumulate_groups(states, chunk, groups)
        column = chunk.column(self.column)
        values = glade.read_only(column.values.view(np.int64) if self.type in TIMES else column.values)
        counters = states.held, glade.rows_seen(states), glade.rows_skipped(states)
        _grouped_kernel(self.key)(states.memory, *counters, values, column.missing(), groups)

    @property
    def by_row(self) -> Any:
        return self._flag_word if self._has_flag_per_word else self._add_value

    @glade.row_kernel(boundscheck=False)
    def _flag_word(state: Any, row: Any) -> None:
        state.flags[np.uint32(row.x)] = 1

    @glade.row_kernel(boundscheck=False)
    def _add_value(state: Any, row: Any, params: Any) -> None:
        state.held = _add(state.memory, state.held, scrambled(params.key(row.x)))

    def merge(self, state: glade.State, other: glade.State) -> None:
        super().merge(state, other)
        if not self._has_flag_per_word:
            merge_compiled(_merge_rows, state, other, _FIELDS)

    def terminate(self, state: glade.State) -> Any:
        if self._has_flag_per_word:
            return state.flags.sum(axis=-1, dtype=np.int64)
        counts = _counts(*as_rows(state, _FIELDS)).reshape(stack_shape(state))
        return np.minimum(counts, glade.rows_used(state))

    def estimate(self, sample: glade.Sample) -> glade.Estimate:
        count = self.terminate(sample.state)
        if not sample.exact:  # the rows still unread may hold any number of new values
            return glade.Estimate(count)
        sketched = np.asarray(not self._has_flag_per_word and sample.state.held == _OVERFLOWED)
        reach = sketched * known_critical(sample) * _STANDARD_ERROR / math.sqrt(self._size)
        low, high = np.floor(count / (1 + reach)), np.ceil(count / np.maximum(1 - reach, 1e-3))
        high = np.minimum(high, glade.rows_used(sample.state))
        return glade.Estimate(count, low.astype(np.int64), high.astype(np.int64), exact=not sketched.any())

    def notes(self) -> list[str]:
        exact_up_to, error = _most_held.py_func(self._size), _STANDARD_ERROR / math.sqrt(self._size)
        if self._has_flag_per_word or self.table_rows <= exact_up_to:
            return []
        return [
            f"Distinct counts are exact up to {exact_up_to:,}. Beyond that they have a standard error of "
            f"{error:.2%}, which low and high allow for."
        ]


@glade.jit(inline=True)
def _most_held(size: int) -> int:
    return size // 8 * 3 // 4


@intrinsic
def _as_slots(typing: Any, memory: Any) -> Any:
    """`memory.view(np.uint64)`, whose checks would take longer than adding a value."""
    slots = memory.copy(dtype=types.uint64, layout="C")

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        source = context.make_array(memory)(context, builder, arguments[0])
        view, eight = context.make_array(slots)(context, builder), source.nitems.type(8)
        data, count = builder.bitcast(source.data, view.data.type), builder.udiv(source.nitems, eight)
        context.populate_array(view, data=data, shape=[count], strides=[eight], itemsize=eight, meminfo=None)
        return view._getvalue()

    return slots(memory), build


@glade.jit(inline=True)
def _add(memory: np.ndarray, held: int, hashed: np.uint64) -> int:
    """Add a hashed value, and return the new `held`."""
    if held == _OVERFLOWED:
        _raise_register(memory, hashed)
        return held
    slots = _as_slots(memory)
    hashed, last = max(hashed, np.uint64(1)), np.uint64(len(slots) - 1)  # zero marks a free slot
    slot = hashed >> np.uint64(3) & last  # where its register would be
    while slots[slot] != hashed:
        if slots[slot] == 0:
            slots[slot] = hashed
            return held + 1 if held < _most_held(len(memory)) else _overflow(memory)
        slot = (slot + np.uint64(1)) & last
    return held


@glade.jit(inline=True)
def _raise_register(registers: np.ndarray, hashed: np.uint64) -> None:
    """The low bits pick a register, which keeps the longest run of leading zeros in the other bits."""
    last = np.uint64(len(registers) - 1)
    rank = np.uint8(leading_zeros(hashed | last) + np.uint64(1))
    registers[hashed & last] = max(registers[hashed & last], rank)


@functools.cache
def _bulk_kernel(key: Any) -> Any:
    key = glade.jit(key, inline=True)

    @glade.jit
    def add_values(memory: np.ndarray, held: int, values: np.ndarray, valid: Any, ranges: np.ndarray) -> Any:
        count = 0
        for block in range(len(ranges)):
            if held == _OVERFLOWED:  # a loop with nothing else in it
                for row in rows_of(ranges, block):
                    if is_present(values, valid, row):
                        _raise_register(memory, scrambled(key(values[row])))
                        count += 1
            else:
                for row in rows_of(ranges, block):
                    if is_present(values, valid, row):
                        held = _add(memory, held, scrambled(key(values[row])))
                        count += 1
        return count, held

    return add_values


@functools.cache
def _grouped_kernel(key: Any) -> Any:
    """Unlike a row kernel, it can look ahead, and fetch the part of a state that a row will need."""
    key = glade.jit(key, inline=True)

    @glade.jit
    def add_to_groups(
        memory: np.ndarray, held: Any, seen: Any, skipped: Any, values: Any, missing: Any, groups: np.ndarray
    ) -> None:
        memory, last = glade.borrowed(memory), np.uint64(memory.shape[1] - 1)
        for row in range(np.uint64(len(groups))):
            coming, group = min(row + _AHEAD, np.uint64(len(groups) - 1)), np.uint32(groups[row])
            prefetch(memory, (groups[coming], scrambled(key(values[coming])) & last))
            seen[group] += 1
            if missing is not None and missing[row]:
                skipped[group] += 1
            else:
                held[group] = _add(memory[group], held[group], scrambled(key(values[row])))

    return add_to_groups


@glade.jit
def _overflow(memory: np.ndarray) -> int:
    hashes = _as_slots(memory).copy()
    memory[:] = 0
    for hashed in hashes:
        if hashed:
            _raise_register(memory, hashed)
    return _OVERFLOWED


@glade.jit
def _merge_rows(
    memory: np.ndarray, held: np.ndarray, other_memory: np.ndarray, other_held: np.ndarray
) -> None:
    for row in range(len(memory)):
        mine, theirs = glade.borrowed(memory)[row], glade.borrowed(other_memory)[row]
        if other_held[row, 0] == _OVERFLOWED:
            if held[row, 0] != _OVERFLOWED:
                held[row, 0] = _overflow(mine)
            for register in range(len(mine)):
                mine[register] = max(mine[register], theirs[register])
        elif other_held[row, 0]:
            slots = _as_slots(theirs)
            for step in range(len(slots)):
                hashed = slots[out_of_order(step, len(slots))]
                if hashed:
                    held[row, 0] = _add(mine, held[row, 0], hashed)


@glade.jit(fastmath=True)
def _counts(memory: np.ndarray, held: np.ndarray) -> np.ndarray:
    """Ertl's estimator (2017), which needs no table of corrections for small counts."""
    counts, size = held[:, 0].copy(), memory.shape[1]
    for row in range(len(memory)):
        if held[row, 0] == _OVERFLOWED:
            total, empty = 0.0, 0
            for register in range(size):
                empty += memory[row, register] == 0
                total += np.int64(1023 - memory[row, register] << 52).view(np.float64)  # 2 ** -rank
            total, share, weight = total - empty, empty / size, 1.0
            correction = share
            for _ in range(64):
                share *= share
                correction += share * weight
                weight *= 2
            counts[row] = round(size * size / (2 * math.log(2)) / (total + size * correction))
    return counts
