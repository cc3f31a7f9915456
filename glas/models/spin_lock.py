"""A lock for compiled code, which lives in an array and so works between processes as between threads."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

import glade

_SPINS_BEFORE_YIELDING = 2000


def new_lock(needed: bool = True) -> np.ndarray:
    """An open lock, or else an empty array, on which `acquire` and `release` do nothing.

    The cells are floats because shared state is averaged between machines. They fill a cache line.
    """
    return np.zeros(16 if needed else 0, np.float32)


def _word(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    cells = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.bitcast(cells.data, ir.IntType(32).as_pointer())


@intrinsic
def _is_held(typing_context: Any, lock: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value = builder.load_atomic(_word(context, builder, signature, arguments), "monotonic", 4)
        return cgutils.is_not_null(builder, value)

    return types.boolean(lock), generate


@intrinsic
def _try_to_take(typing_context: Any, lock: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word = _word(context, builder, signature, arguments)
        return cgutils.is_null(builder, builder.atomic_rmw("xchg", word, ir.IntType(32)(1), "acquire"))

    return types.boolean(lock), generate


@intrinsic
def _open(typing_context: Any, lock: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store_atomic(ir.IntType(32)(0), _word(context, builder, signature, arguments), "release", 4)

    return types.void(lock), generate


@intrinsic
def _yield_core(typing_context: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        name = "sched_yield" if os.name == "posix" else "SwitchToThread"
        kind = ir.FunctionType(ir.IntType(32), [])
        builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [])

    return types.void(), generate


@glade.jit(inline=True, _nrt=False)
def acquire(lock: np.ndarray) -> None:
    if lock.size:
        spins = 0
        # Reading first leaves the cache line with the holder until the lock is free.
        while _is_held(lock) or not _try_to_take(lock):
            spins += 1
            if spins % _SPINS_BEFORE_YIELDING == 0:  # the holder may be waiting for this very core
                _yield_core()


@glade.jit(inline=True, _nrt=False)
def release(lock: np.ndarray) -> None:
    if lock.size:
        _open(lock)


@contextlib.contextmanager
def held(lock: np.ndarray) -> Iterator[None]:
    """The same lock, for Python code."""
    if not lock.size:
        yield
        return
    acquire(lock)
    try:
        yield
    finally:
        release(lock)
