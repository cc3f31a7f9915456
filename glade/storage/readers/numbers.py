"""Compiled parsing of decimal numbers, rounded exactly as Python's `float` rounds them."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.cpython.unsafe.numbers import leading_zeros
from numba.extending import intrinsic

from ...authoring.jit import jit
from ..bytewise import byte_at, eight_bytes, i64, lowest_bit, u64

MOST_DIGITS = 19  # that always fit in 64 bits
# What `read_number` found. A HARD number is well formed, but is left to a general parser.
NOT_A_NUMBER, EXACT, HARD = range(3)

_PLUS, _MINUS, _ZERO, _LETTER_E = b"+-0e"
_WHOLE_POWERS = np.array([10**power for power in range(9)], np.uint64)
_FLOAT_POWERS = np.array([float(10**power) for power in range(23)])
_SIGNS = np.where(np.arange(256) == _MINUS, -1.0, 1.0)  # a branch on the sign would be mispredicted
_WIDEST_EXPONENT = 280  # which keeps clear of overflow and of subnormal numbers


def _truncated_power(power: int) -> tuple[int, int, int]:
    """10**power as the two words of a 128-bit mantissa, and 1024 more than the exponent of its top bit."""
    shift = 2048
    wide = 10**power << shift if power >= 0 else (1 << shift) // 10**-power
    mantissa = wide >> (wide.bit_length() - 128)
    return mantissa >> 64, mantissa % 2**64, wide.bit_length() - 1 - shift + 1024


_WIDE_POWERS = np.array([_truncated_power(p) for p in range(-_WIDEST_EXPONENT, _WIDEST_EXPONENT + 1)], u64)


@intrinsic
def _high_product(typing_context: Any, left: Any, right: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        wide = ir.IntType(128)
        product = builder.mul(*(builder.zext(argument, wide) for argument in arguments))
        return builder.trunc(builder.lshr(product, wide(64)), ir.IntType(64))

    return types.uint64(types.uint64, types.uint64), generate


@jit(inline=True, _nrt=False)
def read_digits(text: Any, at: int, value: Any) -> tuple[Any, int]:
    """`value` with the digits at `at` appended, modulo 2**64, and the position after them."""
    while True:
        word = eight_bytes(text, at) ^ u64(0x3030303030303030)
        others = (word | (word + u64(0x7676767676767676))) & u64(0x8080808080808080)
        count = lowest_bit(others) >> 3
        half_shift = u64(32 - 4 * count)  # in two steps, as a shift by 64 is undefined
        word = word << half_shift << half_shift
        word = (word * u64(10) + (word >> u64(8))) & u64(0x00FF00FF00FF00FF)
        word = (word * u64(100) + (word >> u64(16))) & u64(0x0000FFFF0000FFFF)
        word = (word * u64(10000) + (word >> u64(32))) & u64(0xFFFFFFFF)
        value = value * _WHOLE_POWERS[u64(count)] + word
        at += count
        if count < 8:
            return value, at


@jit(inline=True, _nrt=False)
def read_number(text: Any, at: int, point: int) -> tuple[float, int, int]:
    """The number at `at`, whose decimal mark is `point`; the position after it; and what was found."""
    sign = byte_at(text, at)
    start = at + ((sign == _MINUS) | (sign == _PLUS))
    mantissa, at = u64(byte_at(text, start)) - u64(_ZERO), start + 1
    if mantissa > u64(9) or byte_at(text, at) != point:  # one digit before the point is the commonest case
        mantissa, at = read_digits(text, start, u64(0))
    digits, exponent = at - start, 0
    if byte_at(text, at) == point:
        fraction = at + 1
        mantissa, at = read_digits(text, fraction, mantissa)
        digits, exponent = digits + at - fraction, fraction - at
    if digits == 0:
        return 0.0, at, NOT_A_NUMBER
    if byte_at(text, at) | 32 == _LETTER_E:
        exponent_sign = byte_at(text, at + 1)
        first = at + 1 + ((exponent_sign == _MINUS) | (exponent_sign == _PLUS))
        power, at = read_digits(text, first, u64(0))
        if not 0 < at - first < 5:
            return 0.0, at, NOT_A_NUMBER if at == first else HARD
        exponent += -i64(power) if exponent_sign == _MINUS else i64(power)
    while digits > MOST_DIGITS and (byte_at(text, start) == _ZERO or byte_at(text, start) == point):
        digits -= byte_at(text, start) == _ZERO
        start += 1
    if digits > MOST_DIGITS:
        return 0.0, at, HARD
    value = scaled(mantissa, exponent)
    return signed(value, sign), at, EXACT if value >= 0 else HARD


@jit(inline=True, _nrt=False)
def signed(value: float, first_byte: int) -> float:
    return value * _SIGNS[u64(first_byte)]


@jit(inline=True, _nrt=False)
def scaled(mantissa: Any, exponent: int) -> float:
    """mantissa * 10**exponent, or -1 where that is hard to round."""
    if mantissa <= u64(2**53) and -22 <= exponent <= 0:
        # Both operands are exact, so the one rounding is the right one.
        return i64(mantissa) / _FLOAT_POWERS[u64(-exponent)]
    return _scale_widely(mantissa, exponent)


@jit(_nrt=False)
def _scale_widely(mantissa: Any, exponent: int) -> float:
    """Eisel and Lemire's method. Gives -1 where 128 bits cannot tell which way to round."""
    if mantissa == 0 or abs(exponent) > _WIDEST_EXPONENT:
        return 0.0 if mantissa == 0 else -1.0
    row, zeros = exponent + _WIDEST_EXPONENT, u64(leading_zeros(mantissa))
    mantissa <<= zeros
    carried = _high_product(mantissa, _WIDE_POWERS[row, 1])
    low = mantissa * _WIDE_POWERS[row, 0] + carried
    high = _high_product(mantissa, _WIDE_POWERS[row, 0]) + u64(low < carried)
    dropped = u64(10) + (high >> u64(63))
    half = u64(1) << (dropped - u64(1))
    rest = high & (half + half - u64(1))
    if (rest == half and low == 0) or (rest == half - u64(1) and low >= u64(2**64 - 2)):
        return -1.0
    rounded = (high >> dropped) + u64(rest >= half)
    # The mantissa's leading 1, or its carry, adds itself to the exponent field.
    return u64(((_WIDE_POWERS[row, 2] + dropped - zeros + u64(51)) << u64(52)) + rounded).view(np.float64)
