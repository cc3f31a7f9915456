"""Compiled heaps of the rows with the least priorities. The root is the worst row kept."""

import math
from typing import Any

import numpy as np

import glade

from .reductions import is_present
from .sketch import scrambled

PRIORITY, SOURCE_ROW, SLOT = range(3)  # of an entry; the row's values stay in their slot
LAST = np.iinfo(np.int64).max

_TILE = 256
_RANDOM_RANGE = 2.0**62


def _offering(priority_of: Any, floor_of: Any = None) -> Any:
    """The loop that offers rows to heaps, a tile at a time.

    `priority_of` also says whether a row takes part. `floor_of` says whether a tile can be passed over,
    by a number above the worst priority kept; by default it looks at every row, in a loop that vectorises.
    """
    priority_of = glade.jit(priority_of, inline=True)

    def floor_by_looking(values: Any, extra: Any, salt: int, start: int, stop: int, worst: int) -> int:
        hopefuls = 0
        for row in range(np.uint64(start), np.uint64(stop)):
            hopefuls += priority_of(values, extra, salt, row, 0)[1] <= worst
        return ~LAST if hopefuls else LAST

    floor_of = glade.jit(floor_of or floor_by_looking, inline=True)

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
        changed, position, group = False, 0, np.uint32(0)
        for block in range(len(ranges)):
            stop = ranges[block, 0]
            while stop < ranges[block, 1]:
                start, stop = stop, min(ranges[block, 1], stop + _TILE - (first_row + stop) % _TILE)
                floor = floor_of(values, extra, salt, start, stop, heaps[0, PRIORITY])
                if groups is None and floor > heaps[0, PRIORITY]:
                    continue
                for row in range(np.uint64(start), np.uint64(stop)):
                    if groups is not None:
                        group = np.uint32(groups[position])
                        position += 1
                    present, priority = priority_of(values, extra, salt, row, floor)
                    if priority <= heaps[group, PRIORITY] and present:
                        source = first_row + (np.int64(row) if sources is None else np.int64(sources[row]))
                        if _is_worse(heaps[group], 0, priority, source):
                            arrivals[group, _replace_root(heaps[group], priority, source)] = row
                            changed = True
        return changed

    return offer_rows


def _least_in_tile(values: None, first_row: int, seed: int, start: int, stop: int, worst: int) -> Any:
    """The least of a tile's uniform priorities is drawn first. Its last bits say which row has it."""
    bits = scrambled(scrambled(~seed) + np.uint64((first_row + start) // _TILE))
    least = -math.expm1(math.log1p((bits >> np.uint64(11)) * -(2.0**-53)) / _TILE)
    return np.int64(least * _RANDOM_RANGE) & -_TILE | np.int64(bits) & (_TILE - 1)


def _random_priority(values: None, first_row: int, seed: int, row: int, floor: int) -> tuple[bool, Any]:
    """The other rows are uniform above that least, which makes all of them independent and uniform."""
    place = first_row + np.int64(row)
    uniform = np.int64(scrambled(scrambled(seed) + np.uint64(place)) >> np.uint64(11)) * 2.0**-53
    return True, floor + (np.int64(uniform * (_RANDOM_RANGE - floor)) if (place ^ floor) & (_TILE - 1) else 0)


offer_at_random = _offering(_random_priority, _least_in_tile)


@_offering
def offer_by_integer(values: np.ndarray, valid: Any, flip: int, row: int, floor: int) -> tuple[bool, Any]:
    return is_present(values, valid, row), np.int64(values[row]) ^ flip


@_offering
def offer_by_time(values: np.ndarray, extra: None, flip: int, row: int, floor: int) -> tuple[bool, Any]:
    return values[row] != ~LAST, values[row] ^ flip


@_offering
def offer_by_text(codes: np.ndarray, ranks: np.ndarray, flip: int, row: int, floor: int) -> tuple[bool, Any]:
    return (True, np.int64(ranks[codes[row]]) ^ flip) if codes[row] >= 0 else (False, 0)


@_offering
def offer_by_float(values: np.ndarray, extra: None, flip: int, row: int, floor: int) -> tuple[bool, Any]:
    bits = np.float64(values[row] + 0.0).view(np.int64)
    return values[row] == values[row], bits ^ ((bits >> 63) & LAST) ^ flip


@glade.jit(inline=True)
def _is_worse(heap: np.ndarray, at: int, priority: int, source: int) -> bool:
    return heap[at] > priority or (heap[at] == priority and heap[at + SOURCE_ROW] > source)


@glade.jit
def _replace_root(heap: np.ndarray, priority: int, source: int) -> int:
    """Put a row in the place of the worst, and return the slot that it inherits."""
    slot, at = heap[SLOT], 0
    while 2 * at + 3 < len(heap):
        child = 2 * at + 3
        if child + 3 < len(heap) and _is_worse(heap, child + 3, heap[child], heap[child + SOURCE_ROW]):
            child += 3
        if not _is_worse(heap, child, priority, source):
            break
        for part in range(3):
            heap[at + part] = heap[child + part]
        at = child
    heap[at + PRIORITY], heap[at + SOURCE_ROW], heap[at + SLOT] = priority, source, slot
    return slot


@glade.jit
def merge_rows(heaps: np.ndarray, arrivals: np.ndarray, others: np.ndarray, unused: np.ndarray) -> None:
    for row in range(len(heaps)):
        for at in range(0, heaps.shape[1], 3):
            priority, source = others[row, at + PRIORITY], others[row, at + SOURCE_ROW]
            if _is_worse(heaps[row], 0, priority, source):
                arrivals[row, _replace_root(heaps[row], priority, source)] = others[row, at + SLOT]
