"""Intrinsics for reading columns through raw addresses, eight values at a time."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from glas.simd.vector import Vector

GROUP = 8
SMALL = 2**51


@intrinsic
def pointer(typing: Any, address: Any, dtype: Any) -> Any:
    typed = types.CPointer(dtype.dtype)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(typed))

    return typed(types.int64, dtype), generate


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
