"""Whole ranges of a scalar column reduced at the speed of memory. Each also counts the values present.

`valid` is a column's flags, or None; a float that is NaN is absent too.
"""

from typing import Any

import numpy as np

import glade
from glas.simd import convert, greatest, load, maximum, minimum, select, splat, total

_HALF = np.uint64(32)
_LANES = 8


@glade.jit(inline=True)
def is_present(values: np.ndarray, valid: Any, row: Any) -> bool:
    return values[row] == values[row] if valid is None else valid[row]


@glade.jit(inline=True)
def rows_of(ranges: np.ndarray, block: int) -> range:
    """Unsigned, so that indexing need not allow for negative numbers, which would stop vectorising."""
    return range(np.uint64(ranges[block, 0]), np.uint64(ranges[block, 1]))


@glade.jit(inline=True)
def last_not_above(ordered: np.ndarray, value: Any) -> np.uint64:
    """Its index, or 0 if there is none. Unlike `searchsorted`, it has no branches and compiles quickly."""
    at, span = 0, len(ordered)
    while span > 1:
        at += (span >> 1) * (ordered[np.uint64(at + (span >> 1))] <= value)
        span -= span >> 1
    return np.uint64(at)


@glade.jit
def float_sum(values: np.ndarray, ranges: np.ndarray) -> tuple[int, float]:
    counts = sums = splat(0.0, _LANES)
    count, rest = 0, 0.0
    for block in range(len(ranges)):
        row, stop = ranges[block, 0], ranges[block, 1]
        while row + _LANES <= stop:
            x = convert(load(values, row, _LANES), np.float64)
            counts += select(x == x, splat(1.0, _LANES), 0)
            sums += select(x == x, x, 0)
            row += _LANES
        for value in values[row:stop]:
            count += value == value
            rest += value if value == value else 0.0
    return count + int(total(counts)), rest + total(sums)


def integer_sum(values: np.ndarray, valid: Any, ranges: np.ndarray) -> tuple[int, int]:
    offset = 0 if values.dtype == np.uint64 else 1 << 63  # makes every value unsigned
    count, low, high = _sum_halves(values, valid, ranges, np.uint64(offset))
    return count, (high << 32) + low - count * offset


@glade.jit
def _sum_halves(values: np.ndarray, valid: Any, ranges: np.ndarray, offset: np.uint64) -> tuple[Any, ...]:
    count, wrapped, high = 0, np.uint64(0), np.uint64(0)
    for block in range(len(ranges)):
        for row in rows_of(ranges, block):
            present = is_present(values, valid, row)
            value = np.uint64(np.int64(values[row])) ^ offset if present else np.uint64(0)
            count += present
            wrapped += value
            high += value >> _HALF
    return count, wrapped - (high << _HALF), high


def extremes(values: np.ndarray, valid: Any, ranges: np.ndarray) -> tuple[int, Any, Any]:
    """The count, the least and the greatest. Dates come as integers."""
    if values.dtype.kind == "f":
        return _float_extremes(values, ranges)
    wide = np.uint64 if values.dtype == np.uint64 else np.int64
    top, bottom = wide(np.iinfo(wide).max), wide(np.iinfo(wide).min)
    if values.dtype.kind == "M":
        return _integer_extremes(values.view(np.int64), None, ranges, top, bottom, bottom)
    return _integer_extremes(values, valid, ranges, top, bottom, None)


@glade.jit
def _integer_extremes(
    values: np.ndarray, valid: Any, ranges: np.ndarray, top: Any, bottom: Any, gap: Any
) -> tuple[int, Any, Any]:
    count, least, most = 0, top, bottom
    for block in range(len(ranges)):
        for row in rows_of(ranges, block):
            present = is_present(values, valid, row) if gap is None else values[row] != gap
            count += present
            least = min(least, values[row] if present else top)
            most = max(most, values[row] if present else bottom)
    return count, least, most


@glade.jit
def _float_extremes(values: np.ndarray, ranges: np.ndarray) -> tuple[int, float, float]:
    """With explicit vectors, since LLVM will not reorder a minimum that may meet NaN."""
    real = values.dtype.type
    count, least, most = 0, np.inf, -np.inf
    leasts, mosts = splat(real(np.inf), _LANES), splat(real(-np.inf), _LANES)
    for block in range(len(ranges)):
        row, stop = ranges[block, 0], ranges[block, 1]
        while row + _LANES <= stop:
            counts, end = splat(real(0), _LANES), min(stop, row + (1 << 20))  # float32 counts this far
            while row + _LANES <= end:
                x = load(values, row, _LANES)
                leasts, mosts = minimum(leasts, x), maximum(mosts, x)
                counts += select(x == x, splat(real(1), _LANES), 0)
                row += _LANES
            count += int(total(counts))
        for value in values[row:stop]:
            count += value == value
            least, most = minimum(least, value), maximum(most, value)
    return count, minimum(least, -greatest(-leasts)), maximum(most, greatest(mosts))
