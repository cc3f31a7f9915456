"""Making vectors from numbers, numbers from vectors, and moving values between lanes."""

from collections.abc import Callable
from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .vector import LANES, Vector, coerce, lane_count, shuffle


@intrinsic(prefer_literal=True)
def splat(typing: Any, value: Any, lanes: Any = LANES) -> Any:
    """`splat(value[, lanes])`: a float in every lane. `np.float32(0)` gives float32 lanes, `0.0` float64."""
    if (width := lane_count(lanes)) is None or not isinstance(value, types.Float):
        return None
    vector = Vector(value, width)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return coerce(context, builder, arguments[0], value, vector)

    return vector(value, types.literal(width)), generate


@intrinsic
def convert(typing: Any, vector: Any, dtype: Any) -> Any:
    """`convert(vector, np.float64)`: the same lanes in another float type."""
    converted = Vector(dtype.dtype, vector.lanes)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return coerce(context, builder, arguments[0], vector, converted)

    return converted(vector, dtype), generate


@intrinsic
def lane(typing: Any, vector: Any, number: Any) -> Any:
    """`lane(vector, number)`: one lane's value."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.extract_element(*arguments)

    return vector.dtype(vector, types.int32), generate


def _reduction(vector: Any, combine: Callable[[Any, Any, Any], Any]) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value = arguments[0]
        while half := value.type.count // 2:
            lower = shuffle(builder, value, value, range(half))
            value = combine(builder, lower, shuffle(builder, value, value, range(half, 2 * half)))
        return builder.extract_element(value, cgutils.int32_t(0))

    return (vector.dtype(vector), generate) if vector.lanes.bit_count() == 1 else None


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    """`total(vector)`: the sum of the lanes, whose number is a power of two."""
    return _reduction(vector, lambda builder, a, b: builder.fadd(a, b))


@intrinsic
def greatest(typing: Any, vector: Any) -> Any:
    """`greatest(vector)`: the largest lane, of a power of two."""
    return _reduction(vector, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))


@intrinsic
def sum_each(typing: Any, vectors: Any) -> Any:
    """`sum_each((a, b, c, d))`: the vector of their totals, for much less than four calls of `total`."""
    count, vector = vectors.count, vectors.dtype

    def add_neighbours(builder: Any, a: Any, b: Any, lanes: int) -> Any:
        even, odd = (shuffle(builder, a, b, range(first, 2 * lanes, 2)) for first in (0, 1))
        return builder.fadd(even, odd)

    def fold(builder: Any, value: Any) -> Any:
        while (half := value.type.count // 2) >= count:
            lower = shuffle(builder, value, value, range(half))
            value = builder.fadd(lower, shuffle(builder, value, value, range(half, 2 * half)))
        return value

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = [fold(builder, value) for value in cgutils.unpack_tuple(builder, arguments[0])]
        while len(values) > 1:
            pairs = zip(values[::2], values[1::2], strict=True)
            values = [add_neighbours(builder, a, b, count) for a, b in pairs]
        return values[0]

    fits = count.bit_count() == 1 and vector.lanes.bit_count() == 1 and count <= vector.lanes
    return (Vector(vector.dtype, count)(vectors), generate) if fits else None


@intrinsic
def transposed(typing: Any, vectors: Any) -> Any:
    """`transposed(vectors)`: a tuple of 8 vectors of 8 lanes, turned by AVX's one-instruction shuffles."""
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
