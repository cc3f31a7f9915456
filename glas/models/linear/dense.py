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
    stage,
    tile_losses,
)

PADDING = 48  # coefficients and partial sums are padded to a multiple of this, which covers three vectors
FLUSH_ROWS = 4096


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

    @stage
    def score_rows(
        x: np.ndarray, first: int, count: int, vectors: np.ndarray, tile: np.ndarray, ahead: int, pace: int
    ) -> int:
        width, last = x.shape[1], first + count - 1
        for row in range(first, last + 1, 4):
            i0, i1 = row * width, min(row + 1, last) * width
            i2, i3 = min(row + 2, last) * width, min(row + 3, last) * width
            w0 = w1 = w2 = w3 = p0 = p1 = p2 = p3 = simd.splat(real(0), lanes)
            for j in range(0, width, lanes):
                simd.prefetch(x, ahead)
                simd.prefetch(x, ahead + pace // 2)
                ahead += pace
                w, p, left = simd.load(vectors, (0, j), lanes), simd.load(vectors, (1, j), lanes), width - j
                x0, x1 = simd.load_first(x, i0 + j, left, lanes), simd.load_first(x, i1 + j, left, lanes)
                x2, x3 = simd.load_first(x, i2 + j, left, lanes), simd.load_first(x, i3 + j, left, lanes)
                w0, w1, w2, w3 = _four_times(x0, x1, x2, x3, w, w0, w1, w2, w3)
                p0, p1, p2, p3 = _four_times(x0, x1, x2, x3, p, p0, p1, p2, p3)
            simd.store(tile, (SCORE, row - first), simd.sum_each((w0, w1, w2, w3)))
            simd.store(tile, (SHIFT, row - first), simd.sum_each((p0, p1, p2, p3)))
        return ahead

    @stage
    def add_first_gradient(
        x: np.ndarray, first: int, count: int, tile: np.ndarray, partial: np.ndarray, ahead: int
    ) -> None:
        width = x.shape[1]
        for j in range(0, width, 3 * lanes):
            g0 = g1 = g2 = h0 = h1 = h2 = simd.splat(real(0), lanes)
            i, left = first * width + j, width - j
            for row in range(count):
                simd.prefetch(x, ahead)
                x0, x1 = (
                    simd.load_first(x, i, left, lanes),
                    simd.load_first(x, i + lanes, left - lanes, lanes),
                )
                x2 = simd.load_first(x, i + 2 * lanes, left - 2 * lanes, lanes)
                s, c = _at(tile, SLOPES, row), _at(tile, CURVATURE, row)
                g0, g1, g2 = _three_times(x0, x1, x2, s, g0, g1, g2)
                h0, h1, h2 = _three_times(x0 * x0, x1 * x1, x2 * x2, c, h0, h1, h2)
                i, ahead = i + width, ahead + 3 * lanes // 2
            add_to(partial, GRADIENTS, j, g0, g1, g2)
            add_to(partial, DIAGONAL, j, h0, h1, h2)

    @stage
    def add_other_gradients(
        x: np.ndarray, first: int, count: int, tile: np.ndarray, which: Any, partial: np.ndarray, ahead: int
    ) -> None:
        """A matrix product in blocks of four candidates by three vectors, which fill the registers."""
        width, (start, stop, strip) = x.shape[1], which
        pace = 6 * lanes // (stop - start) + 1
        for j in range(0, width, 3 * lanes):
            source, corner, stride = x, first * width + j, width
            if j + 3 * lanes > width:  # no register is left for masks, so the ragged edge is copied
                for row in range(count):
                    for column in range(0, 3 * lanes, lanes):
                        values = simd.load_first(x, corner + row * width + column, width - j - column, lanes)
                        simd.store(strip, (row, column), values)
                source, corner, stride = strip, 0, 3 * lanes
            for k in range(start, stop, GROUP):
                a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = c0 = c1 = c2 = c3 = simd.splat(real(0), lanes)
                i = corner
                for row in range(count):
                    simd.prefetch(x, ahead)
                    a, b = simd.load(source, i, lanes), simd.load(source, i + lanes, lanes)
                    c = simd.load(source, i + 2 * lanes, lanes)
                    a0, b0, c0 = _three_times(a, b, c, _at(tile, SLOPES + k, row), a0, b0, c0)
                    a1, b1, c1 = _three_times(a, b, c, _at(tile, SLOPES + k + 1, row), a1, b1, c1)
                    a2, b2, c2 = _three_times(a, b, c, _at(tile, SLOPES + k + 2, row), a2, b2, c2)
                    a3, b3, c3 = _three_times(a, b, c, _at(tile, SLOPES + k + 3, row), a3, b3, c3)
                    i, ahead = i + stride, ahead + pace
                add_to(partial, GRADIENTS + k, j, a0, b0, c0)
                add_to(partial, GRADIENTS + k + 1, j, a1, b1, c1)
                add_to(partial, GRADIENTS + k + 2, j, a2, b2, c2)
                add_to(partial, GRADIENTS + k + 3, j, a3, b3, c3)

    @glade.jit(inline=True)
    def add_to(partial: np.ndarray, k: int, j: int, a: Any, b: Any, c: Any) -> None:
        simd.store(partial, (k, j), simd.load(partial, (k, j), lanes) + a)
        simd.store(partial, (k, j + lanes), simd.load(partial, (k, j + lanes), lanes) + b)
        simd.store(partial, (k, j + 2 * lanes), simd.load(partial, (k, j + 2 * lanes), lanes) + c)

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
        strip = np.zeros((TILE, 3 * lanes), real)
        alone = 1 if models.graded == 1 or (models.graded and models.curved) else 0
        pace = (2 if models.graded else 4) * lanes
        flushed = at
        for r in range(len(ranges)):
            stop = ranges[r, 1]
            for first in range(ranges[r, 0], stop, TILE):
                count = min(TILE, stop - first)
                # The next tile is fetched bit by bit during this one's arithmetic, so memory never idles.
                following = first + TILE if first + TILE < stop else ranges[min(r + 1, len(ranges) - 1), 0]
                ahead = score_rows(x, first, count, models.vectors, tile, following * x.shape[1], pace)
                add_losses(tile, count, at, labels, weights, models, losses, sums, bearings)
                if alone:
                    add_first_gradient(x, first, count, tile, partial, ahead)
                if models.graded > alone:
                    add_other_gradients(x, first, count, tile, (alone, models.graded, strip), partial, ahead)
                at += count
                if at - flushed >= FLUSH_ROWS:
                    _flush(partial, models, sums)
                    flushed = at
        _flush(partial, models, sums)

    return dense_pass


@glade.jit(inline=True)
def _three_times(a: Any, b: Any, c: Any, factor: Any, d: Any, e: Any, f: Any) -> Any:
    """(a, b, c) * factor + (d, e, f)."""
    return simd.fma(a, factor, d), simd.fma(b, factor, e), simd.fma(c, factor, f)


@glade.jit(inline=True)
def _four_times(a: Any, b: Any, c: Any, d: Any, factor: Any, e: Any, f: Any, g: Any, h: Any) -> Any:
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
