"""Intrinsics for reading columns through raw addresses, eight values at a time."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from glas.simd.vector import Vector, call, shuffle

GROUP = 8
SMALL = 2**51


@intrinsic
def pointer(typing: Any, address: Any, dtype: Any) -> Any:
    typed = types.CPointer(dtype.dtype)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(typed))

    return typed(types.int64, dtype), generate


@intrinsic
def prefetch(typing: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        line = builder.inttoptr(arguments[0], cgutils.voidptr_t)
        for_reading, second_level, data_cache = map(cgutils.int32_t, (0, 2, 1))
        call(builder, "llvm.prefetch.p0", ir.VoidType(), line, for_reading, second_level, data_cache)

    return types.void(types.int64), generate


@intrinsic
def load_floats(typing: Any, values: Any, row: Any, least: Any) -> Any:
    """GROUP values as floats that hold them exactly, of the type `least` or wider. An int64 must be SMALL."""
    is_single = values.dtype == least.dtype == types.float32
    floats = Vector(types.float32 if is_single else types.float64, GROUP)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        stored, wanted = (
            ir.VectorType(context.get_data_type(values.dtype), GROUP),
            context.get_value_type(floats),
        )
        place = builder.bitcast(builder.gep(arguments[0], [arguments[1]]), stored.as_pointer())
        loaded = builder.load(place, align=1)
        if isinstance(values.dtype, types.Float):
            return loaded if values.dtype == floats.dtype else builder.fpext(loaded, wanted)
        if values.dtype != types.int64:
            return (builder.sitofp if values.dtype.signed else builder.uitofp)(loaded, wanted)
        # AVX2 cannot convert int64, but a small one added to the bits of 3 * 2^51 adds itself to that float.
        offset = wanted([3.0 * SMALL] * GROUP)
        return builder.fsub(
            builder.bitcast(builder.add(loaded, builder.bitcast(offset, stored)), wanted), offset
        )

    return floats(values, types.int64, least), generate


@intrinsic
def transposed(typing: Any, vectors: Any) -> Any:
    """A tuple of 8 vectors of 8 lanes, transposed by the shuffles that AVX does in one instruction."""
    singles = ([0, 8, 1, 9, 4, 12, 5, 13], [2, 10, 3, 11, 6, 14, 7, 15])
    pairs = ([0, 1, 8, 9, 4, 5, 12, 13], [2, 3, 10, 11, 6, 7, 14, 15])
    halves = ([0, 1, 2, 3, 8, 9, 10, 11], [4, 5, 6, 7, 12, 13, 14, 15])

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        v = cgutils.unpack_tuple(builder, arguments[0])
        v = [shuffle(builder, v[j], v[j + 1], lanes) for j in (0, 2, 4, 6) for lanes in singles]
        v = [shuffle(builder, v[j], v[j + 2], lanes) for j in (0, 1, 4, 5) for lanes in pairs]
        v = [shuffle(builder, v[j], v[j + 4], lanes) for lanes in halves for j in range(4)]
        return context.make_tuple(builder, vectors, v)

    return vectors(vectors), generate
