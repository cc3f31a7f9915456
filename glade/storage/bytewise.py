"""Reading text many bytes at a time, in compiled code. Reads stray up to `PADDING` bytes outside it."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic

from ..authoring.jit import jit

WINDOW = 64
PADDING = 2 * WINDOW
i64: Any = np.int64
u64: Any = np.uint64


def pointer(context: Any, builder: Any, array_type: Any, array: Any, at: Any, kind: Any) -> Any:
    """For intrinsics: the address of the array's element `at`, as that of a value of LLVM type `kind`."""
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [at]), kind.as_pointer())


def load(context: Any, builder: Any, *place: Any) -> Any:
    return builder.load(pointer(context, builder, *place), align=1)


@intrinsic
def eight_bytes(typing: Any, text: Any, at: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return load(context, builder, text, *arguments, ir.IntType(64))

    return types.uint64(text, types.int64), build


def matcher(width: int) -> Any:
    """The function `(text, at, byte)`: a mask of `width` bits, whose bit n says `text[at + n] == byte`."""

    def matches(typing: Any, text: Any, at: Any, byte: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            window = load(context, builder, text, *arguments[:2], ir.VectorType(ir.IntType(8), width))
            sought = builder.trunc(arguments[2], ir.IntType(8))
            first = builder.insert_element(window.type(None), sought, ir.IntType(32)(0))
            copies = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), width)(None))
            return builder.bitcast(builder.icmp_unsigned("==", window, copies), ir.IntType(width))

        return types.Integer.from_bitwidth(width, signed=False)(text, types.int64, types.int64), build

    return intrinsic(matches)


matches = matcher(WINDOW)


@intrinsic
def count_bits(typing: Any, mask: Any) -> Any:
    return types.int64(types.uint64), lambda context, builder, signature, arguments: builder.ctpop(*arguments)


@jit(inline=True, _nrt=False)
def byte_at(text: Any, at: int) -> int:
    return text[u64(at)]


@jit(inline=True, _nrt=False)
def lowest_bit(mask: Any) -> int:
    """Its number, or 64 if no bit is set."""
    return i64(trailing_zeros(mask))


@jit(inline=True, _nrt=False)
def below_lowest_bit(mask: Any) -> Any:
    return ~mask & (mask - u64(1))


@jit(inline=True, _nrt=False)
def find_byte(text: Any, at: int, stop: int, byte: int) -> int:
    """Its first position from `at`, or `stop`."""
    while at < stop and not matches(text, at, byte):
        at += WINDOW
    return min(at + lowest_bit(matches(text, at, byte)), stop)
