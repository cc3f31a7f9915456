"""A column's plain numbers: a minus, digits and a point. With their ends known, they need no branch.

The digits are gathered in one loop and scaled in another. As one chain of dependent steps, they are too
long for the processor to overlap.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.cpython.unsafe.numbers import leading_zeros
from numba.extending import intrinsic

from ...authoring.jit import jit
from ..bytewise import byte_at, i64, load, matcher, pointer, u64
from .numbers import scaled, signed

WHOLE = 0  # in place of a decimal mark
MINUS, _ZERO = b"-0"
_NO_POINT = _LANES = 32
_GROUPS = 4
_LAST_BYTES = np.repeat(np.array([0, 255], np.uint8), _LANES)  # at n, a mask of the last n lanes
_matches = matcher(_LANES)

#: A cell's digits in groups of eight, how many follow the point (-1 if it is not plain), and its first byte.
SCRATCH_PER_CELL = _GROUPS + 2


@jit(inline=True, _nrt=False)
def is_padded(text: Any, first: int, stop: int) -> bool:
    """Digits such as 007 are a code."""
    return (byte_at(text, first) == _ZERO) & (stop - first > 1)


@jit(_nrt=False)
def gather_digits(text: Any, bounds: Any, column: Any, point: int, scratch: Any) -> None:
    for row in range(u64(len(bounds))):
        start, stop = bounds[row, column] + 1, i64(bounds[row, column + u64(1)])
        first_byte, place = byte_at(text, start), row * u64(SCRATCH_PER_CELL)
        start += first_byte == MINUS
        length = min(u64(stop - start), u64(_LANES))
        after_point = u64(leading_zeros(_matches(text, stop - _LANES, point)))
        has_point = after_point < length
        decimals, digits = i64(after_point) if has_point else i64(_NO_POINT), i64(length) - has_point
        _store_groups(text, stop, _LAST_BYTES, decimals, digits, scratch, i64(place))
        is_plain = (digits > 0) & (length < _LANES)
        if point == WHOLE:
            is_plain &= ~(has_point | is_padded(text, start, stop))
        scratch[place + u64(_GROUPS)] = decimals & (_NO_POINT - 1) if is_plain else -1
        scratch[place + u64(_GROUPS + 1)] = first_byte


@jit(_nrt=False)
def scale_digits(scratch: Any, point: int, floats: Any, wholes: Any, is_other: Any) -> bool:
    """Fills `floats` or `wholes`, flags the rows that are not plain, and says whether there are any."""
    found = False
    for row in range(u64(len(floats))):
        at = row * u64(SCRATCH_PER_CELL)
        top, high, middle, low = scratch[at], scratch[at + u64(1)], scratch[at + u64(2)], scratch[at + u64(3)]
        decimals, first_byte = scratch[at + u64(_GROUPS)], scratch[at + u64(_GROUPS + 1)]
        if top == 0 and u64(high) < u64(2**63 // 10**16) and (middle | low | decimals) >= 0:
            digits = (high * 10**8 + middle) * 10**8 + low
            if point == WHOLE:
                wholes[row] = digits * (1 - 2 * (first_byte == MINUS))
                continue
            value = scaled(u64(digits), -decimals)
            floats[row] = signed(value, first_byte)
            if value >= 0:
                continue
        is_other[row] = found = True
    return found


@intrinsic
def _store_groups(
    typing: Any, text: Any, stop: Any, masks: Any, decimals: Any, digits: Any, groups: Any, place: Any
) -> Any:
    """A group with a byte that is not a digit becomes -1."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array, stop, table, decimals, digits, target, place = arguments
        lanes, words = ir.VectorType(ir.IntType(8), _LANES), ir.VectorType(ir.IntType(64), _GROUPS)

        def ending(before: int) -> Any:
            return load(context, builder, text, array, builder.sub(stop, stop.type(_LANES + before)), lanes)

        def last(count: Any) -> Any:
            return load(context, builder, masks, table, count, lanes)

        # The bytes before the point move up into its place.
        closed = builder.select(builder.icmp_signed("<", last(decimals), lanes(None)), ending(0), ending(1))
        values = builder.and_(builder.sub(closed, lanes([ord("0")] * _LANES)), last(digits))
        strays = builder.sext(builder.icmp_unsigned(">", values, lanes([9] * _LANES)), lanes)
        is_faulty = builder.icmp_unsigned("!=", builder.bitcast(strays, words), words(None))
        for bits in (16, 32, 64):  # join neighbours: two digits, four, then eight
            count = 8 * _LANES // bits
            kind = ir.VectorType(ir.IntType(bits), count)
            pairs = builder.bitcast(values, kind)
            first = builder.and_(pairs, kind([2 ** (bits // 2) - 1] * count))
            second = builder.lshr(pairs, kind([bits // 2] * count))
            values = builder.add(builder.mul(first, kind([10 ** (bits // 16)] * count)), second)
        values = builder.or_(values, builder.sext(is_faulty, words))
        builder.store(values, pointer(context, builder, groups, target, place, words), align=1)

    return types.void(text, types.int64, masks, types.int64, types.int64, groups, types.int64), build
