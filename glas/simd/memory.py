"""Moving vectors to and from arrays.

An `index` is a tuple with an entry for each axis, or one number that counts elements from the array's start.
The lanes are the elements that follow it in memory.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .vector import INT32, LANES, Vector, broadcast, call, coerce, lane_count, suffix


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, arguments[0])
    if not isinstance(index_type, types.BaseTuple):
        return builder.gep(array.data, [context.cast(builder, arguments[1], index_type, types.intp)])
    entries = zip(cgutils.unpack_tuple(builder, arguments[1]), index_type, strict=True)
    index = [context.cast(builder, entry, kind, types.intp) for entry, kind in entries]
    return cgutils.get_item_pointer(context, builder, array_type, array, index)


def _vector_address(context: Any, builder: Any, signature: Any, arguments: Any, vector: Vector) -> Any:
    pointer = context.get_value_type(vector).as_pointer()
    return builder.bitcast(_address(context, builder, signature, arguments), pointer)


def _first_lanes(context: Any, builder: Any, count: Any, count_type: Any, lanes: int) -> Any:
    limit = broadcast(builder, context.cast(builder, count, count_type, types.int32), lanes)
    return builder.icmp_signed("<", ir.Constant(limit.type, list(range(lanes))), limit)


@intrinsic(prefer_literal=True)
def load(typing: Any, array: Any, index: Any, lanes: Any = LANES) -> Any:
    """`load(array, index[, lanes])`: the vector that starts at `index`."""
    if (width := lane_count(lanes)) is None:
        return None
    vector = Vector(array.dtype, width)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_vector_address(context, builder, signature, arguments, vector), align=1)

    return vector(array, index, types.literal(width)), generate


@intrinsic(prefer_literal=True)
def load_first(typing: Any, array: Any, index: Any, count: Any, lanes: Any = LANES) -> Any:
    """`load_first(array, index, count[, lanes])`: reads at most `count` elements; other lanes are zero."""
    if (width := lane_count(lanes)) is None:
        return None
    vector = Vector(array.dtype, width)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _vector_address(context, builder, signature, arguments, vector)
        mask = _first_lanes(context, builder, arguments[2], count, width)
        zeros = ir.Constant(context.get_value_type(vector), None)
        name = f"llvm.masked.load.{suffix(zeros.type)}.p0"
        return call(builder, name, zeros.type, address, INT32(1), mask, zeros)

    return vector(array, index, count, types.literal(width)), generate


@intrinsic
def store(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    """`store(array, index, vector)`: writes every lane, converted to the array's type."""
    stored = Vector(array.dtype, vector.lanes)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        value = coerce(context, builder, arguments[2], vector, stored)
        builder.store(value, _vector_address(context, builder, signature, arguments, stored), align=1)

    return (types.void(array, index, vector), generate) if array.mutable else None


@intrinsic
def store_first(typing: Any, array: Any, index: Any, count: Any, vector: Any) -> Any:
    """`store_first(array, index, count, vector)`: writes at most `count` lanes."""
    stored = Vector(array.dtype, vector.lanes)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        value = coerce(context, builder, arguments[3], vector, stored)
        address = _vector_address(context, builder, signature, arguments, stored)
        mask = _first_lanes(context, builder, arguments[2], count, stored.lanes)
        name = f"llvm.masked.store.{suffix(value.type)}.p0"
        call(builder, name, ir.VoidType(), value, address, INT32(1), mask)

    return (types.void(array, index, count, vector), generate) if array.mutable else None
