"""Lane-by-lane arithmetic, emitted straight as LLVM instructions so that kernels compile quickly."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin
from numpy.polynomial import Chebyshev, Polynomial

from .vector import Vector, call, coerce, suffix


def _common_type(*operands: Any) -> Any:
    """The operands' vector type, or else their widest float. Whole numbers never widen a float32."""
    vectors = {operand for operand in operands if isinstance(operand, Vector)}
    if vectors:
        return vectors.pop() if len(vectors) == 1 else None
    return max((operand for operand in operands if isinstance(operand, types.Float)), default=types.float64)


def _generator(emit: Callable[..., Any]) -> Callable[..., Any]:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        common = _common_type(*signature.args)
        typed = zip(arguments, signature.args, strict=True)
        return emit(builder, *(coerce(context, builder, value, kind, common) for value, kind in typed))

    return generate


def _lanewise(emit: Callable[..., Any], *operands: Any) -> Any:
    common = _common_type(*operands)
    return None if common is None else (common(*operands), _generator(emit))


def _define_operator(function: Any, emit: Callable[..., Any], arity: int = 2, compares: bool = False) -> None:
    @infer_global(function)
    class Typing(AbstractTemplate):
        def generic(self, operands: Any, keywords: Any) -> Any:
            numeric = all(isinstance(operand, Vector | types.Number) for operand in operands)
            if not numeric or not isinstance(common := _common_type(*operands), Vector):
                return None
            return (Vector(types.boolean, common.lanes) if compares else common)(*operands)

    mixes = [(Vector,)] if arity == 1 else [(Vector, Vector), (Vector, types.Number), (types.Number, Vector)]
    for mix in mixes:
        lower_builtin(function, *mix)(_generator(emit))


def _llvm(name: str) -> Callable[..., Any]:
    return lambda builder, x, *rest: call(builder, f"llvm.{name}.{suffix(x.type)}", x.type, x, *rest)


def _comparison(symbol: str) -> Callable[..., Any]:
    compare = ir.IRBuilder.fcmp_unordered if symbol == "!=" else ir.IRBuilder.fcmp_ordered
    return lambda builder, a, b: compare(builder, symbol, a, b)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define_operator(getattr(operator, _name), getattr(ir.IRBuilder, _instruction))
    _define_operator(getattr(operator, f"i{_name}"), getattr(ir.IRBuilder, _instruction))
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _define_operator(getattr(operator, _name), _comparison(_symbol), compares=True)
_define_operator(operator.neg, ir.IRBuilder.fneg, arity=1)
_define_operator(abs, _llvm("fabs"), arity=1)

_fma = _llvm("fmuladd")


def _constant(kind: Any, value: float) -> Any:
    return (
        ir.Constant(kind, [kind.element(value)] * kind.count)
        if isinstance(kind, ir.VectorType)
        else kind(value)
    )


def _format(x: Any) -> tuple[np.finfo, Any]:
    """The float format of `x`, and the integer type that holds its bits."""
    is_vector = isinstance(x.type, ir.VectorType)
    single = isinstance(x.type.element if is_vector else x.type, ir.FloatType)
    info: np.finfo = np.finfo(np.float32 if single else np.float64)
    return info, ir.VectorType(ir.IntType(info.bits), x.type.count) if is_vector else ir.IntType(info.bits)


def _polynomial(builder: Any, x: Any, coefficients: Any) -> Any:
    result = _constant(x.type, float(coefficients[-1]))
    for coefficient in coefficients[-2::-1]:
        result = _fma(builder, result, x, _constant(x.type, float(coefficient)))
    return result


def _economised(series: list[float], low: float, high: float, terms: int) -> Any:
    """The first `terms` Chebyshev terms of a power series on an interval, as a power series again."""
    return Polynomial(series).convert([low, high], Chebyshev).truncate(terms).convert(kind=Polynomial).coef


def _replace(builder: Any, x: Any, symbol: str, limit: float, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered(symbol, x, _constant(x.type, limit)), then, otherwise)


def _exp(builder: Any, x: Any) -> Any:
    info, integers = _format(x)
    # exp(x) = 2^n exp(r) with |r| <= ln(2) / 2. The clamps give 2^n the bits of zero and of infinity.
    lowest, highest = (info.minexp - 1) * math.log(2), info.maxexp * math.log(2)
    x = _replace(builder, x, "<", lowest, _constant(x.type, lowest), x)
    x = _replace(builder, x, ">", highest, _constant(x.type, highest), x)
    n = _llvm("rint")(builder, builder.fmul(x, _constant(x.type, 1 / math.log(2))))
    r = _fma(builder, n, _constant(x.type, -0.693359375), x)
    r = _fma(builder, n, _constant(x.type, 2.1219444005469058e-4), r)
    series = [1 / math.factorial(k + 1) for k in range(18)]
    slope = _polynomial(builder, r, _economised(series, -0.35, 0.35, 6 if info.bits == 32 else 11))
    biased = builder.fadd(n, _constant(x.type, 2.0**info.nmant + info.maxexp - 1))
    power = builder.shl(builder.bitcast(biased, integers), _constant(integers, info.nmant))
    return builder.fmul(_fma(builder, slope, r, _constant(x.type, 1)), builder.bitcast(power, x.type))


def _log(builder: Any, x: Any, lost: Any = None) -> Any:
    """log(x + lost), where `lost` is what rounding took from an x near one."""
    info, integers = _format(x)
    # x = 2^n m with m near one, and log(m) = 2 atanh(s) with s = (m - 1) / (m + 1).
    root_half = int(info.dtype.type(math.sqrt(0.5)).view(f"i{info.bits // 8}"))
    bits, shift = builder.bitcast(x, integers), _constant(integers, info.nmant)
    n = builder.ashr(builder.sub(bits, _constant(integers, root_half)), shift)
    m = builder.bitcast(builder.sub(bits, builder.shl(n, shift)), x.type)
    n = builder.sitofp(n, x.type)
    above_one = builder.fsub(m, _constant(x.type, 1))
    if lost is not None:
        above_one = _replace(builder, n, "==", 0, builder.fadd(above_one, lost), above_one)
    s = builder.fdiv(above_one, builder.fadd(m, _constant(x.type, 1)))
    series = _economised([2 / (2 * k + 1) for k in range(14)], 0, 0.03, 4 if info.bits == 32 else 8)
    near_one = builder.fmul(s, _polynomial(builder, builder.fmul(s, s), series))
    result = _fma(builder, n, _constant(x.type, math.log(2)), near_one)
    result = _replace(builder, x, "<", math.inf, result, x)
    at_most_zero = _replace(builder, x, "==", 0, _constant(x.type, -math.inf), _constant(x.type, math.nan))
    return _replace(builder, x, "<=", 0, at_most_zero, result)


def _log1p(builder: Any, x: Any) -> Any:
    one = _constant(x.type, 1)
    rounded = builder.fadd(x, one)
    return _log(builder, rounded, builder.fsub(x, builder.fsub(rounded, one)))


def _log1p_unit(builder: Any, x: Any) -> Any:
    s = builder.fdiv(x, builder.fadd(x, _constant(x.type, 2)))
    series = _economised(
        [2 / (2 * k + 1) for k in range(20)], 0, 1 / 9, 5 if _format(x)[0].bits == 32 else 11
    )
    return builder.fmul(s, _polynomial(builder, builder.fmul(s, s), series))


@intrinsic
def fma(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """`fma(a, b, c)`: a * b + c, in one instruction where the CPU has it."""
    return _lanewise(_fma, a, b, c)


@intrinsic
def maximum(typing: Any, a: Any, b: Any) -> Any:
    """`maximum(a, b)`: the greater, or `a` if either is NaN."""
    return _lanewise(lambda builder, x, y: builder.select(builder.fcmp_ordered(">", y, x), y, x), a, b)


@intrinsic
def minimum(typing: Any, a: Any, b: Any) -> Any:
    """`minimum(a, b)`: the lesser, or `a` if either is NaN."""
    return _lanewise(lambda builder, x, y: builder.select(builder.fcmp_ordered("<", y, x), y, x), a, b)


@intrinsic
def sqrt(typing: Any, x: Any) -> Any:
    return _lanewise(_llvm("sqrt"), x)


@intrinsic
def exp(typing: Any, x: Any) -> Any:
    """`exp(x)`, to a few units in the last place. Results too small for a normal float may be zero."""
    return _lanewise(_exp, x)


@intrinsic
def log(typing: Any, x: Any) -> Any:
    """`log(x)`, to a few units in the last place for normal floats."""
    return _lanewise(_log, x)


@intrinsic
def log1p(typing: Any, x: Any) -> Any:
    """`log1p(x)`: log(1 + x), accurate for tiny x."""
    return _lanewise(_log1p, x)


@intrinsic
def log1p_unit(typing: Any, x: Any) -> Any:
    """`log1p_unit(x)`: `log1p` for x from 0 to 1, in a third of the instructions."""
    return _lanewise(_log1p_unit, x)


@intrinsic
def select(typing: Any, condition: Any, then: Any, otherwise: Any) -> Any:
    """`select(condition, then, otherwise)`: chooses lane by lane. For vectors, one choice may be a number."""
    common = _common_type(then, otherwise)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        chosen = coerce(context, builder, arguments[1], then, common)
        return builder.select(arguments[0], chosen, coerce(context, builder, arguments[2], otherwise, common))

    fits = isinstance(common, Vector) or (common is not None and not isinstance(condition, Vector))
    return (common(condition, then, otherwise), generate) if fits else None
