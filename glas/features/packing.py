"""Kernels that gather columns of any type into rows.

Columns arrive as addresses and type codes, so that one compiled form serves every schema. They are
converted eight at a time into a small stage, which is then transposed in vector registers.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

import glade

GROUP = 8
STAGE_ROWS = 512

# Where a numeric feature comes from: value * unit - shift, or `fill` if it is missing.
SOURCE = np.dtype(
    [("address", "i8"), ("valid", "i8"), ("code", "i8"), ("unit", "f8"), ("shift", "f8"), ("fill", "f8")]
)
FLOAT32, FLOAT64, INT8, UINT8, INT16, UINT16, INT32, UINT32, INT64, UINT64, TIME, ELSEWHERE = range(12)
CODES = {"f4": FLOAT32, "f8": FLOAT64, "b1": UINT8, "M8": TIME}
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


def type_code(values: np.ndarray) -> int:
    return CODES[values.dtype.str[1:3]]


@intrinsic
def _pointer(typing: Any, address: Any, dtype: Any) -> tuple[Any, Callable[..., Any]]:
    pointer = types.CPointer(dtype.dtype)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(pointer))

    return pointer(types.int64, dtype), generate


@intrinsic
def _transpose(typing: Any, stage: Any, row: Any, out: Any, at: Any, width: Any) -> tuple[Any, Any]:
    """out[at + i * width + j] = stage[j * STAGE_ROWS + row + i], for i and j below 8."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        source, target = (
            context.make_array(signature.args[i])(context, builder, arguments[i]) for i in (0, 2)
        )
        vector = ir.VectorType(context.get_data_type(out.dtype), GROUP)
        index = ir.IntType(64)

        def place(array: Any, first: Any, step: Any, i: int) -> Any:
            element = builder.gep(array.data, [builder.add(first, builder.mul(step, index(i)))])
            return builder.bitcast(element, vector.as_pointer())

        def mix(a: Any, b: Any, lanes: list[int]) -> Any:
            return builder.shuffle_vector(a, b, ir.VectorType(ir.IntType(32), GROUP)(lanes))

        v = [builder.load(place(source, arguments[1], index(STAGE_ROWS), j), align=4) for j in range(GROUP)]
        singles = ([0, 8, 1, 9, 4, 12, 5, 13], [2, 10, 3, 11, 6, 14, 7, 15])
        pairs = ([0, 1, 8, 9, 4, 5, 12, 13], [2, 3, 10, 11, 6, 7, 14, 15])
        halves = ([0, 1, 2, 3, 8, 9, 10, 11], [4, 5, 6, 7, 12, 13, 14, 15])
        v = [mix(v[j], v[j + 1], lanes) for j in (0, 2, 4, 6) for lanes in singles]
        v = [mix(v[j], v[j + 2], lanes) for j in (0, 1, 4, 5) for lanes in pairs]
        v = [mix(v[j], v[j + 4], lanes) for lanes in halves for j in range(4)]
        for i in range(GROUP):
            builder.store(v[i], place(target, arguments[3], arguments[4], i), align=4)

    return types.void(stage, types.int64, out, types.int64, types.int64), generate


@glade.jit(inline=True, _nrt=False)
def _convert_as(dtype: Any, source: Any, start: int, out: np.ndarray) -> None:
    values = _pointer(source.address, dtype)
    shift, fill = source.shift, source.fill
    for i in range(len(out)):
        value = np.float64(values[start + i])
        out[i] = value - shift if value == value else fill


@glade.jit(_nrt=False)
def convert(source: Any, start: int, out: np.ndarray) -> None:
    """A source's values from row `start` on. They are centred in float64, and only then rounded."""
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
    elif code == INT64:
        _convert_as(np.int64, source, start, out)
    elif code == UINT64:
        _convert_as(np.uint64, source, start, out)
    elif code == TIME:
        ticks = _pointer(source.address, np.int64)
        for i in range(len(out)):
            tick = ticks[start + i]
            out[i] = source.fill if tick == NOT_A_TIME else tick * source.unit - source.shift
    if source.valid:
        valid = _pointer(source.valid, np.uint8)
        for i in range(len(out)):
            if not valid[start + i]:
                out[i] = source.fill


@glade.jit(_nrt=False)
def pack_columns(sources: np.ndarray, ranges: np.ndarray, stage: np.ndarray, out: np.ndarray) -> None:
    """Rows of the sources, end to end in `out`, which needs room for GROUP more rows and numbers.

    Whole vectors spill past a row's end, so groups go from last to first, and rows from first to last.
    """
    width = len(sources)
    done = 0
    for r in range(len(ranges)):
        for start in range(ranges[r, 0], ranges[r, 1], STAGE_ROWS):
            count = min(STAGE_ROWS, ranges[r, 1] - start)
            for first in range((width - 1) // GROUP * GROUP, -1, -GROUP):
                for j in range(min(GROUP, width - first)):
                    convert(sources[first + j], start, stage[j * STAGE_ROWS : j * STAGE_ROWS + count])
                for row in range(0, count, GROUP):
                    _transpose(stage, row, out, (done + row) * width + first, width)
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
        return _pointer(segment.offsets, np.int64)[row]
    return _pointer(segment.offsets, np.int32)[row]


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
                    for j in range(segment.width):
                        indices[size], values[size] = segment.start + j, numbers[done, segment.first + j]
                        size += 1
                elif segment.kind == CATEGORY:
                    code = _pointer(segment.values, np.int32)[row]
                    slot = _pointer(segment.indices, np.int32)[code if code >= 0 else segment.first]
                    if slot >= 0:
                        indices[size], values[size] = segment.start + slot, 1
                        size += 1
                else:
                    for at in range(_offset(segment, row), _offset(segment, row + 1)):
                        slot = _pointer(segment.indices, np.int32)[at] + segment.first
                        if segment.wide_values:
                            value = _pointer(segment.values, np.float64)[at]
                        else:
                            value = _pointer(segment.values, np.float32)[at]
                        if 0 <= slot < segment.width and value == value:
                            indices[size], values[size] = segment.start + slot, value
                            size += 1
            done += 1
            offsets[done] = size
