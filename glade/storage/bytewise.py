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


def load(context: Any, builder: Any, text_type: Any, text: Any, at: Any, kind: Any) -> Any:
    """For intrinsics: the value of LLVM type `kind` whose bytes begin at `text[at]`."""
    data = context.make_array(text_type)(context, builder, text).data
    return builder.load(builder.bitcast(builder.gep(data, [at]), kind.as_pointer()), align=1)


def spread(builder: Any, number: Any, count: int) -> Any:
    """For intrinsics: a vector of `count` copies of the number's low byte."""
    blank = ir.VectorType(ir.IntType(8), count)(None)
    first = builder.insert_element(blank, builder.trunc(number, ir.IntType(8)), ir.IntType(32)(0))
    return builder.shuffle_vector(first, blank, ir.VectorType(ir.IntType(32), count)(None))


@intrinsic
def eight_bytes(typing: Any, text: Any, at: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return load(context, builder, text, *arguments, ir.IntType(64))

    return types.uint64(text, types.int64), build


@intrinsic
def matches(typing: Any, text: Any, at: Any, byte: Any) -> Any:
    """A mask of the `WINDOW` bytes from `at`, whose bit n says that `text[at + n] == byte`."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        window = load(context, builder, text, *arguments[:2], ir.VectorType(ir.IntType(8), WINDOW))
        same = builder.icmp_unsigned("==", window, spread(builder, arguments[2], WINDOW))
        return builder.bitcast(same, ir.IntType(WINDOW))

    return types.uint64(text, types.int64, types.int64), build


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
