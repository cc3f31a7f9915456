"""The pass of a linear model over rows of a C-ordered matrix.

Arithmetic is in the matrix's own float type within a few thousand rows, and in float64 across them.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

import glade
from glas import simd

from .losses import Loss
from .tiles import (
    CURVATURE,
    DIAGONAL,
    GRADIENTS,
    GROUP,
    SCORE,
    SHIFT,
    SLOPES,
    TILE,
    Models,
    new_tile,
    tile_losses,
)

PADDING = 64  # coefficients and partial sums are padded to a multiple of this, which covers four vectors
FLUSH_ROWS = 4096
CACHE_LINE = 64


def pack(origin: np.ndarray, direction: np.ndarray | None, real: Any) -> np.ndarray:
    vectors = np.zeros((2, -(-len(origin) // PADDING) * PADDING), real)
    vectors[0, : len(origin)] = origin
    if direction is not None:
        vectors[1, : len(origin)] = direction
    return vectors


@functools.cache
def kernel(loss: Loss, real: Any) -> Callable[..., None]:
    """Compiles the pass for one loss and float type."""
    add_losses = tile_losses(loss, real)
    lanes = simd.REGISTER_BYTES // np.dtype(real).itemsize
    line = CACHE_LINE // np.dtype(real).itemsize

    @glade.jit(inline=True)
    def score_rows(
        x: np.ndarray, first: int, count: int, vectors: np.ndarray, tile: np.ndarray, ahead: int
    ) -> int:
        width, last = x.shape[1], first + count - 1
        for row in range(first, last + 1, 4):
            i0, i1 = row * width, min(row + 1, last) * width
            i2, i3 = min(row + 2, last) * width, min(row + 3, last) * width
            w0 = w1 = w2 = w3 = p0 = p1 = p2 = p3 = simd.splat(real(0), lanes)
            for j in range(0, width, lanes):
                simd.prefetch(x, ahead)
                ahead += line
                w, p = simd.load(vectors, (0, j), lanes), simd.load(vectors, (1, j), lanes)
                x0, x1 = (
                    simd.load_first(x, i0 + j, width - j, lanes),
                    simd.load_first(x, i1 + j, width - j, lanes),
                )
                x2, x3 = (
                    simd.load_first(x, i2 + j, width - j, lanes),
                    simd.load_first(x, i3 + j, width - j, lanes),
                )
                w0, w1, w2, w3 = _each_times(x0, x1, x2, x3, w, w0, w1, w2, w3)
                p0, p1, p2, p3 = _each_times(x0, x1, x2, x3, p, p0, p1, p2, p3)
            simd.store(tile, (SCORE, row - first), simd.sum_each((w0, w1, w2, w3)))
            simd.store(tile, (SHIFT, row - first), simd.sum_each((p0, p1, p2, p3)))
        return ahead

    @glade.jit(inline=True)
    def add_first_gradient(
        x: np.ndarray, first: int, count: int, tile: np.ndarray, partial: np.ndarray, ahead: int
    ) -> None:
        width = x.shape[1]
        for j in range(0, width, 4 * lanes):
            g0 = g1 = g2 = g3 = h0 = h1 = h2 = h3 = simd.splat(real(0), lanes)
            for row in range(count):
                simd.prefetch(x, ahead)
                ahead += line
                i, left = (first + row) * width + j, width - j
                x0, x1 = (
                    simd.load_first(x, i, left, lanes),
                    simd.load_first(x, i + lanes, left - lanes, lanes),
                )
                x2 = simd.load_first(x, i + 2 * lanes, left - 2 * lanes, lanes)
                x3 = simd.load_first(x, i + 3 * lanes, left - 3 * lanes, lanes)
                slope, curvature = _at(tile, SLOPES, row), _at(tile, CURVATURE, row)
                g0, g1, g2, g3 = _each_times(x0, x1, x2, x3, slope, g0, g1, g2, g3)
                h0, h1, h2, h3 = _each_times(x0 * x0, x1 * x1, x2 * x2, x3 * x3, curvature, h0, h1, h2, h3)
            add_pair(partial, GRADIENTS, j, g0, g1)
            add_pair(partial, GRADIENTS, j + 2 * lanes, g2, g3)
            add_pair(partial, DIAGONAL, j, h0, h1)
            add_pair(partial, DIAGONAL, j + 2 * lanes, h2, h3)

    @glade.jit(inline=True)
    def add_four_gradients(
        x: np.ndarray, first: int, count: int, tile: np.ndarray, k: int, partial: np.ndarray, ahead: int
    ) -> int:
        width = x.shape[1]
        for j in range(0, width, 2 * lanes):
            a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = simd.splat(real(0), lanes)
            for _ in range(4):
                simd.prefetch(x, ahead)
                ahead += line
            for row in range(count):
                i, left = (first + row) * width + j, width - j
                a, b = simd.load_first(x, i, left, lanes), simd.load_first(x, i + lanes, left - lanes, lanes)
                s0, s1 = _at(tile, SLOPES + k, row), _at(tile, SLOPES + k + 1, row)
                s2, s3 = _at(tile, SLOPES + k + 2, row), _at(tile, SLOPES + k + 3, row)
                a0, a1, a2, a3 = _each_times(s0, s1, s2, s3, a, a0, a1, a2, a3)
                b0, b1, b2, b3 = _each_times(s0, s1, s2, s3, b, b0, b1, b2, b3)
            add_pair(partial, GRADIENTS + k, j, a0, b0)
            add_pair(partial, GRADIENTS + k + 1, j, a1, b1)
            add_pair(partial, GRADIENTS + k + 2, j, a2, b2)
            add_pair(partial, GRADIENTS + k + 3, j, a3, b3)
        return ahead

    @glade.jit(inline=True)
    def add_pair(partial: np.ndarray, k: int, j: int, a: Any, b: Any) -> None:
        simd.store(partial, (k, j), simd.load(partial, (k, j), lanes) + a)
        simd.store(partial, (k, j + lanes), simd.load(partial, (k, j + lanes), lanes) + b)

    @glade.jit
    def dense_pass(
        x: np.ndarray,
        ranges: np.ndarray,
        at: int,
        labels: np.ndarray,
        weights: np.ndarray,
        models: Models,
        losses: np.ndarray,
        sums: np.ndarray,
        bearings: np.ndarray,
    ) -> None:
        tile = new_tile(models, real)
        partial = np.zeros((GRADIENTS + models.graded + GROUP, models.vectors.shape[1]), real)
        alone = 1 if models.graded == 1 or (models.graded and models.curved) else 0
        flushed = at
        for r in range(len(ranges)):
            stop = ranges[r, 1]
            for first in range(ranges[r, 0], stop, TILE):
                count = min(TILE, stop - first)
                # The next tile is fetched bit by bit during this one's arithmetic, so memory never idles.
                following = first + TILE if first + TILE < stop else ranges[min(r + 1, len(ranges) - 1), 0]
                ahead = score_rows(x, first, count, models.vectors, tile, following * x.shape[1])
                add_losses(tile, count, at, labels, weights, models, losses, sums, bearings)
                if alone:
                    add_first_gradient(x, first, count, tile, partial, ahead)
                for k in range(alone, models.graded, GROUP):
                    ahead = add_four_gradients(x, first, count, tile, k, partial, ahead)
                at += count
                if at - flushed >= FLUSH_ROWS:
                    _flush(partial, models, sums)
                    flushed = at
        _flush(partial, models, sums)

    return dense_pass


@glade.jit(inline=True)
def _each_times(a: Any, b: Any, c: Any, d: Any, factor: Any, e: Any, f: Any, g: Any, h: Any) -> Any:
    """(a, b, c, d) * factor + (e, f, g, h)."""
    return simd.fma(a, factor, e), simd.fma(b, factor, f), simd.fma(c, factor, g), simd.fma(d, factor, h)


@glade.jit(inline=True)
def _at(tile: np.ndarray, kind: int, row: int) -> Any:
    return tile[np.uintp(kind), np.uintp(row)]


@glade.jit
def _flush(partial: np.ndarray, models: Models, sums: np.ndarray) -> None:
    for k in range(GRADIENTS + models.graded if models.graded else 0):
        column = DIAGONAL if k == DIAGONAL else GRADIENTS + models.slots[k - GRADIENTS]
        for j in range(len(sums) - 1):
            sums[j, column] += partial[k, j]
            partial[k, j] = 0
