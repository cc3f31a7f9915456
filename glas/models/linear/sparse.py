"""The pass of a linear model over CSR rows, in float64.

All that a non-zero touches lies side by side: the origin's and the direction's coefficient in one array,
and its feature's curvature and gradients in another. So it costs two cache lines, which are prefetched.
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

LOOK_AHEAD = 32  # non-zeros


def pack(origin: np.ndarray, direction: np.ndarray | None, real: Any) -> np.ndarray:
    vectors = np.zeros((len(origin), 2))
    vectors[:, 0] = origin
    if direction is not None:
        vectors[:, 1] = direction
    return vectors


@functools.cache
def kernel(loss: Loss, real: Any) -> Callable[..., None]:
    """Compiles the pass for one loss."""
    add_losses = tile_losses(loss, np.float64)

    @glade.jit
    def sparse_pass(
        matrix: Any,
        ranges: np.ndarray,
        at: int,
        labels: np.ndarray,
        weights: np.ndarray,
        models: Models,
        losses: np.ndarray,
        sums: np.ndarray,
        bearings: np.ndarray,
    ) -> None:
        tile = new_tile(models, np.float64)
        by_slot = np.zeros(sums.shape[1] + GROUP)
        for r in range(len(ranges)):
            for first in range(ranges[r, 0], ranges[r, 1], TILE):
                count = min(TILE, ranges[r, 1] - first)
                _score_rows(matrix, first, count, models.vectors, tile)
                add_losses(tile, count, at, labels, weights, models, losses, sums, bearings)
                if models.graded and sums.shape[1] == GRADIENTS + 1:
                    _add_only_gradient(matrix, first, count, tile, by_slot, sums)
                elif models.graded:
                    _add_gradients(matrix, first, count, tile, models, by_slot, sums)
                at += count

    return sparse_pass


@glade.jit(inline=True)
def _entries(offsets: np.ndarray, row: int) -> range:
    """A row's places in the CSR arrays; unsigned, which spares each access a test for a negative index."""
    return range(np.uintp(offsets[row]), np.uintp(offsets[row + 1]))


@glade.jit(inline=True)
def _coming(indices: np.ndarray, entry: int) -> int:
    return indices[min(entry + np.uintp(LOOK_AHEAD), np.uintp(len(indices) - 1))]


@glade.jit(inline=True)
def _score_rows(matrix: Any, first: int, count: int, vectors: np.ndarray, tile: np.ndarray) -> None:
    offsets, indices, values = matrix
    for row in range(count):
        scores = simd.splat(0.0, 2)
        for entry in _entries(offsets, first + row):
            simd.prefetch(vectors, 2 * _coming(indices, entry))
            scores += simd.load(vectors, 2 * indices[entry], 2) * values[entry]
        tile[SCORE, row], tile[SHIFT, row] = simd.lane(scores, 0), simd.lane(scores, 1)


@glade.jit(inline=True)
def _add_only_gradient(
    matrix: Any, first: int, count: int, tile: np.ndarray, scratch: np.ndarray, sums: np.ndarray
) -> None:
    offsets, indices, values = matrix
    for row in range(count):
        # (curvature, 0) * x^2 + (0, slope) * x updates both sums at once.
        scratch[0], scratch[3] = tile[CURVATURE, row], tile[SLOPES, row]
        curvature, slope = simd.load(scratch, 0, 2), simd.load(scratch, 2, 2)
        for entry in _entries(offsets, first + row):
            simd.prefetch(sums, 2 * _coming(indices, entry))
            j, x = 2 * indices[entry], values[entry]
            simd.store(sums, j, simd.fma(simd.fma(curvature, x, slope), x, simd.load(sums, j, 2)))


@glade.jit(inline=True)
def _add_gradients(
    matrix: Any,
    first: int,
    count: int,
    tile: np.ndarray,
    models: Models,
    by_slot: np.ndarray,
    sums: np.ndarray,
) -> None:
    offsets, indices, values = matrix
    slots = models.slots
    for row in range(count):
        for k in range(models.graded):
            by_slot[slots[k]] = tile[SLOPES + k, row]
        if models.curved:
            for entry in _entries(offsets, first + row):
                sums[np.uintp(indices[entry]), DIAGONAL] += (
                    tile[CURVATURE, row] * values[entry] * values[entry]
                )
        done = -1
        for k in range(models.graded):
            group = slots[k] - slots[k] % GROUP
            if group != done:
                done, slopes = group, simd.load(by_slot, group, GROUP)
                for entry in _entries(offsets, first + row):
                    place = (indices[entry], GRADIENTS + group)
                    simd.store(sums, place, simd.fma(slopes, values[entry], simd.load(sums, place, GROUP)))
