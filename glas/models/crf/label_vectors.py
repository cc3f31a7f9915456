"""Weighted sums of matrix rows that hold a number for each label, kept in registers."""

import functools
from typing import Any, NamedTuple

import numpy as np

import glade
from glas import simd

_BLOCK = 32  # labels whose sums are held at once, in four vectors: LLVM handles one of 24 lanes badly
_PREFETCH_ENTRIES = 32


class RowSums(NamedTuple):
    score_token: Any
    combine: Any


def padded_width(labels: int) -> int:
    unit = 8 if labels <= _BLOCK else _BLOCK
    return -(-labels // unit) * unit


@functools.cache
def row_sums(width: int) -> RowSums:
    """For rows of this `padded_width`. As a constant, it unrolls the loops over labels."""

    @glade.jit(inline=True)
    def add_row(sums: Any, share: Any, matrix: Any, row: Any, block: int) -> Any:
        a, b, c, d = sums
        return (
            simd.fma(share, simd.load(matrix, (row, block), 8), a),
            simd.fma(share, simd.load(matrix, (row, block + 8), 8), b) if width > 8 else b,
            simd.fma(share, simd.load(matrix, (row, block + 16), 8), c) if width > 16 else c,
            simd.fma(share, simd.load(matrix, (row, block + 24), 8), d) if width > 24 else d,
        )

    @glade.jit(inline=True)
    def score_token(weights: Any, sentences: Any, token: int, scores: Any, at: int) -> None:
        """scores[at] = the sum of the token's attributes' weights, each times its value."""
        rows, values, zero = sentences.attributes, sentences.values, simd.splat(np.float32(0), 8)
        for block in range(0, width, _BLOCK):
            sums = (zero, zero, zero, zero)
            for entry in range(np.uint64(sentences.starts[token]), np.uint64(sentences.starts[token + 1])):
                ahead = rows[min(entry + np.uint64(_PREFETCH_ENTRIES), np.uint64(len(rows) - 1))]
                simd.prefetch(weights, (ahead, block))
                simd.prefetch(weights, (ahead, block + min(width, _BLOCK) - 1))
                sums = add_row(sums, values[entry], weights, rows[entry], block)
            for k in range(min(width, _BLOCK) // 8):
                simd.store(scores, (at, block + 8 * k), sums[k])

    @glade.jit(inline=True)
    def combine(shares: Any, matrix: Any, first: int, out: Any, at: int) -> None:
        """out[at] = shares @ matrix[first : first + len(shares)]."""
        zero, pairs = simd.splat(np.float32(0), 8), np.uint64(len(shares) & -2)
        for block in range(0, width, _BLOCK):
            even = odd = (zero, zero, zero, zero)  # two sums halve the wait for the last
            for k in range(np.uint64(0), pairs, np.uint64(2)):
                even = add_row(even, shares[k], matrix, first + k, block)
                odd = add_row(odd, shares[k + np.uint64(1)], matrix, first + k + 1, block)
            if len(shares) & 1:
                even = add_row(even, shares[pairs], matrix, first + pairs, block)
            for k in range(min(width, _BLOCK) // 8):
                simd.store(out, (at, block + 8 * k), even[k] + odd[k])

    return RowSums(score_token, combine)
