"""The pass of a linear model over CSR rows.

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
    stage,
    tile_losses,
)

LOOK_AHEAD = 64  # non-zeros


def pack(origin: np.ndarray, direction: np.ndarray | None, real: Any) -> np.ndarray:
    """The kernel always loads two neighbours, so a spare row ends the array."""
    vectors = np.zeros((len(origin) + 1, 1 if direction is None else 2), real)
    vectors[:-1, 0] = origin
    if direction is not None:
        vectors[:-1, 1] = direction
    return vectors


@functools.cache
def kernel(loss: Loss, real: Any) -> Callable[..., None]:
    """Compiles the pass for one loss and float type."""
    add_losses = tile_losses(loss, real)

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
        tile = new_tile(models, real)
        by_slot = np.zeros(sums.shape[1] + GROUP, real)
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


@glade.jit(inline=True, _nrt=False)
def _entries(offsets: np.ndarray, row: int) -> range:
    """A row's places in the CSR arrays; unsigned, which spares each access a test for a negative index."""
    return range(np.uintp(offsets[row]), np.uintp(offsets[row + 1]))


@glade.jit(inline=True, _nrt=False)
def _look_ahead(matrix: Any, stop: int) -> Any:
    """How far beyond the rows before `stop` it is safe to read indices."""
    offsets, indices, _ = matrix
    return np.uintp(min(LOOK_AHEAD, len(indices) - offsets[stop]))


@stage
def _score_rows(matrix: Any, first: int, count: int, vectors: np.ndarray, tile: np.ndarray) -> None:
    offsets, indices, values = matrix
    ahead, stride = _look_ahead(matrix, first + count), vectors.shape[1]
    for row in range(count):
        scores = simd.splat(tile.dtype.type(0), 2)
        for entry in _entries(offsets, first + row):
            simd.prefetch(vectors, stride * indices[entry + ahead])
            scores += simd.load(vectors, stride * indices[entry], 2) * values[entry]
        tile[SCORE, row], tile[SHIFT, row] = simd.lane(scores, 0), simd.lane(scores, 1)


@stage
def _add_only_gradient(
    matrix: Any, first: int, count: int, tile: np.ndarray, scratch: np.ndarray, sums: np.ndarray
) -> None:
    offsets, indices, values = matrix
    ahead = _look_ahead(matrix, first + count)
    scratch[0] = scratch[3] = 1
    for_diagonal, for_gradient = simd.load(scratch, 0, 2), simd.load(scratch, 2, 2)
    for row in range(count):
        # ((curvature, 0) * x + (0, slope)) * x updates both sums at once.
        curvature, slope = for_diagonal * tile[CURVATURE, row], for_gradient * tile[SLOPES, row]
        for entry in _entries(offsets, first + row):
            simd.prefetch(sums, 2 * indices[entry + ahead])
            j, x = 2 * indices[entry], values[entry]
            simd.store(sums, j, simd.fma(simd.fma(curvature, x, slope), x, simd.load(sums, j, 2)))


@stage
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
    ahead, slots = _look_ahead(matrix, first + count), models.slots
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
                    simd.prefetch(sums, (indices[entry + ahead], GRADIENTS + group))
                    place = (indices[entry], GRADIENTS + group)
                    simd.store(sums, place, simd.fma(slopes, values[entry], simd.load(sums, place, GROUP)))
