"""Kernels that gather columns of any type into rows.

Columns arrive as addresses and type codes, so that one compiled form serves every schema. Eight at a time
are centred and transposed in vector registers: straight from where they lie if they are complete and of one
common type, and otherwise by way of a small stage.
"""

from typing import Any

import numpy as np

import glade
from glas import simd
from glas.features.pointers import GROUP, SMALL, load_floats, pointer

STAGE_ROWS = 512

# Where a numeric feature comes from: value * unit - shift, or `fill` if it is missing. `size` is a value's
# bytes, and `direct` is its group's common code, if it has one.
SOURCE = np.dtype(
    [(name, "i8") for name in ("address", "valid", "code", "size", "direct")]
    + [(name, "f8") for name in ("unit", "shift", "fill")]
)
FLOAT32, FLOAT64, SMALL_INT64, INT8, UINT8, INT16, UINT16, INT32, UINT32, INT64, UINT64, ELSEWHERE = range(12)
ONE_HOT = ELSEWHERE + 1  # 1 where a text column has the code `unit`, and otherwise 0
DIRECT = (FLOAT32, FLOAT64, SMALL_INT64)
CODES = {"f4": FLOAT32, "f8": FLOAT64, "b1": UINT8, "M8": INT64}
CODES |= {"i1": INT8, "i2": INT16, "i4": INT32, "i8": INT64}
CODES |= {"u1": UINT8, "u2": UINT16, "u4": UINT32, "u8": UINT64}
NOT_A_TIME = np.iinfo(np.int64).min

# A run of a sparse row's entries, which become the features from `start` on.
#   NUMBERS: `width` packed numbers, from column `first` of those.
#   CATEGORY: codes at `values`, and each code's slot at `indices` (a missing value's is the `first`th).
#   VECTOR: a CSR column, whose slots move by `first` and are dropped unless they are then below `width`.
SEGMENT = np.dtype(
    [(name, "i8") for name in ("kind", "start", "width", "first", "offsets", "indices", "values")]
    + [("wide_offsets", "?"), ("wide_values", "?")],
    align=True,
)
NUMBERS, CATEGORY, VECTOR = range(3)


def type_code(column: Any) -> int:
    kind, stats = column.values.dtype.str[1:3], column.stats
    is_small = kind == "i8" and max(-(stats.minimum or 0), stats.maximum or 0) < SMALL
    return SMALL_INT64 if is_small else CODES[kind]


@glade.jit(inline=True, _nrt=False)
def _convert_as(dtype: Any, source: Any, start: int, out: np.ndarray) -> None:
    values, shift, fill = pointer(source.address, dtype), source.shift, source.fill
    whole = len(out) - len(out) % GROUP
    for i in range(0, whole, GROUP):
        centred = _centred(dtype, source, start + i, out)
        simd.store(out, i, simd.select(centred == centred, centred, fill))
    for i in range(len(out) % GROUP):
        value = np.float64(values[start + whole + i])
        out[whole + i] = value - shift if value == value else fill


@glade.jit(_nrt=False)
def _convert(source: Any, start: int, out: np.ndarray) -> None:
    """A source's values from row `start` on. They are centred first, and only then rounded."""
    code = source.code
    if code == FLOAT32:
        _convert_as(np.float32, source, start, out)
    elif code == FLOAT64:
        _convert_as(np.float64, source, start, out)
    elif code == INT8:
        _convert_as(np.int8, source, start, out)
    elif code == UINT8:
        _convert_as(np.uint8, source, start, out)
    elif code == INT16:
        _convert_as(np.int16, source, start, out)
    elif code == UINT16:
        _convert_as(np.uint16, source, start, out)
    elif code == INT32:
        _convert_as(np.int32, source, start, out)
    elif code == UINT32:
        _convert_as(np.uint32, source, start, out)
    elif code == SMALL_INT64:
        _convert_as(np.int64, source, start, out)
    elif code == UINT64:
        _convert_as(np.uint64, source, start, out)
    elif code == INT64:
        ticks = pointer(source.address, np.int64)
        for i in range(len(out)):
            tick = ticks[start + i]
            out[i] = source.fill if tick == NOT_A_TIME else tick * source.unit - source.shift
    elif code == ONE_HOT:
        codes, wanted = pointer(source.address, np.int32), np.int32(source.unit)
        for i in range(len(out)):
            out[i] = codes[start + i] == wanted
    if source.valid:
        valid = pointer(source.valid, np.uint8)
        for i in range(len(out)):
            if not valid[start + i]:
                out[i] = source.fill


@glade.jit(inline=True, _nrt=False)
def _centred(dtype: Any, source: Any, row: int, out: np.ndarray) -> Any:
    return simd.convert(load_floats(pointer(source.address, dtype), row, out.dtype) - source.shift, out.dtype)


@glade.jit(_nrt=False)
def _transpose(
    dtype: Any, group: np.ndarray, start: int, count: int, out: np.ndarray, at: int, width: int, ahead: Any
) -> None:
    """Eight columns' rows into `out` from `at` on, while the rows that `ahead` names are brought in."""
    next_group, next_start = ahead
    for i in range(0, count, GROUP):
        for j in range(GROUP):  # runs are too short and too many for the processor to foresee
            simd.prefetch(next_group[j].address + (next_start + i) * next_group[j].size)
        row = start + i
        columns = (
            _centred(dtype, group[0], row, out),
            _centred(dtype, group[1], row, out),
            _centred(dtype, group[2], row, out),
            _centred(dtype, group[3], row, out),
            _centred(dtype, group[4], row, out),
            _centred(dtype, group[5], row, out),
            _centred(dtype, group[6], row, out),
            _centred(dtype, group[7], row, out),
        )
        rows = simd.transposed(columns)
        for k in range(GROUP):
            simd.store(out, at + (i + k) * width, rows[k])


@glade.jit(_nrt=False)
def pack_columns(
    groups: np.ndarray, width: int, ranges: np.ndarray, stage: np.ndarray, staged: np.ndarray, out: np.ndarray
) -> None:
    """Rows of `width` sources, end to end in `out`, which needs room for GROUP more rows and numbers.

    `groups` holds the sources by eights, and `staged` describes the rows of `stage` as one more such group.
    Whole vectors spill past a row's end, so groups go from last to first, and rows from first to last.
    """
    done, zero = 0, np.int64(0)
    for r in range(len(ranges)):
        for start in range(ranges[r, 0], ranges[r, 1], STAGE_ROWS):
            count = min(STAGE_ROWS, ranges[r, 1] - start)
            upcoming = (
                start + count if start + count < ranges[r, 1] else ranges[min(r + 1, len(ranges) - 1), 0]
            )
            for g in range(len(groups) - 1, -1, -1):
                group, at = groups[g], done * width + g * GROUP
                ahead = groups[g - 1], start if g else upcoming
                code = ELSEWHERE if count % GROUP else group[0].direct  # nothing is read past a column's end
                if code == FLOAT32:
                    _transpose(np.float32, group, start, count, out, at, width, ahead)
                elif code == FLOAT64:
                    _transpose(np.float64, group, start, count, out, at, width, ahead)
                elif code == SMALL_INT64:
                    _transpose(np.int64, group, start, count, out, at, width, ahead)
                else:
                    for j in range(min(GROUP, width - g * GROUP)):
                        _convert(group[j], start, stage[j, :count])
                    _transpose(out.dtype.type, staged, zero, count, out, at, width, ahead)
            done += count


@glade.jit(_nrt=False)
def pack_rows(
    values: np.ndarray, ranges: np.ndarray, shift: np.ndarray, fill: np.ndarray, out: np.ndarray, first: int
) -> None:
    """Rows of a C-ordered matrix, centred, into the columns of `out` from `first` on."""
    done = 0
    for r in range(len(ranges)):
        for row in range(ranges[r, 0], ranges[r, 1]):
            source, target = values[row], out[done, first:]
            for j in range(len(source)):
                target[j] = source[j] - shift[j] if source[j] == source[j] else fill[j]
            done += 1


@glade.jit(inline=True, _nrt=False)
def _offset(segment: Any, row: int) -> int:
    if segment.wide_offsets:
        return pointer(segment.offsets, np.int64)[row]
    return pointer(segment.offsets, np.int32)[row]


@glade.jit(inline=True, _nrt=False)
def _put_run(numbers: np.ndarray, start: int, width: int, indices: np.ndarray, values: np.ndarray) -> None:
    for j in range(np.uint64(width)):
        indices[j], values[j] = np.int32(start) + np.int32(j), numbers[j]


@glade.jit(_nrt=False)
def pack_sparse(
    segments: np.ndarray,
    ranges: np.ndarray,
    numbers: np.ndarray,
    offsets: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
) -> None:
    """CSR rows made of packed numbers, one-hot categories and sparse vectors."""
    done = size = offsets[0] = 0
    for r in range(len(ranges)):
        for row in range(ranges[r, 0], ranges[r, 1]):
            for s in range(len(segments)):
                segment = segments[s]
                if segment.kind == NUMBERS:
                    _put_run(
                        numbers[done, segment.first :],
                        segment.start,
                        segment.width,
                        indices[size:],
                        values[size:],
                    )
                    size += segment.width
                elif segment.kind == CATEGORY:
                    code = pointer(segment.values, np.int32)[row]
                    slot = pointer(segment.indices, np.int32)[code if code >= 0 else segment.first]
                    if slot >= 0:
                        indices[size], values[size] = segment.start + slot, 1
                        size += 1
                else:
                    for at in range(_offset(segment, row), _offset(segment, row + 1)):
                        slot = pointer(segment.indices, np.int32)[at] + segment.first
                        if segment.wide_values:
                            value = pointer(segment.values, np.float64)[at]
                        else:
                            value = pointer(segment.values, np.float32)[at]
                        if 0 <= slot < segment.width and value == value:
                            indices[size], values[size] = segment.start + slot, value
                            size += 1
            done += 1
            offsets[done] = size
