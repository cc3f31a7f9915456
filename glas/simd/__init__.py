"""Explicit vectors for compiled kernels, where the auto-vectoriser falls short.

A vector holds `lanes` floats of one type, 16 unless a compile-time constant says otherwise, and LLVM splits
it to suit the CPU. The operators `+ - * /`, comparisons, `-v` and `abs(v)` work lane by lane, and a number
beside a vector takes the vector's type. The arithmetic functions here accept plain numbers too, so that a
formula is written once for both. Everything works only inside `glade.jit` functions and checks no bounds.
"""

from glade import prefetch

from .arithmetic import exp, fma, log, log1p, log1p_unit, maximum, minimum, select, sqrt
from .lanes import convert, greatest, lane, splat, sum_each, total, transposed
from .memory import load, load_first, store, store_first
from .vector import LANES, REGISTER_BYTES

__all__ = [
    "LANES",
    "REGISTER_BYTES",
    "convert",
    "exp",
    "fma",
    "greatest",
    "lane",
    "load",
    "load_first",
    "log",
    "log1p",
    "log1p_unit",
    "maximum",
    "minimum",
    "prefetch",
    "select",
    "splat",
    "sqrt",
    "store",
    "store_first",
    "sum_each",
    "total",
    "transposed",
]
