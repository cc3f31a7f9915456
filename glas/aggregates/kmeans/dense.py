"""The nearest center for dense rows, which lie across the lanes so that nothing is reduced between lanes.

Centers are ranked by |c|^2 - 2 x.c, which is quick but can cancel. A row whose two best centers are within
rounding of each other is measured again, from differences.
"""

import functools
import math
from typing import Any

import numpy as np

import glade
from glas import simd
from glas.simd import fma, load, load_first, maximum, minimum, select, splat, store

_CENTERS_AT_ONCE = 4
_SQUARE = 8  # the rows and features that are transposed together
_ROWS_BETWEEN_FLUSHES = 4096
_MOST_LANES = 32


def laid_out(points: np.ndarray, dtype: np.dtype) -> tuple[np.ndarray, ...]:
    """The centers, an origin among them, and about that origin their -2 c and |c|^2, in fours."""
    count, width = points.shape
    centers = np.pad(points, ((0, 0), (0, -width % _SQUARE))).astype(dtype, order="C")
    origin = np.sort(centers, axis=0)[count // 2]
    moved = np.pad((centers - origin)[:, :width], ((0, -count % _CENTERS_AT_ONCE), (0, 0)))
    norms = np.einsum("kj,kj->k", moved, moved)
    norms[count:] = np.inf
    weights = (-2 * moved).reshape(-1, _CENTERS_AT_ONCE, width).transpose(0, 2, 1).copy()
    return centers, origin, weights, norms


@glade.jit(inline=True)
def _transpose(
    matrix: np.ndarray, rows: np.ndarray, j: int, count: int, origin: np.ndarray, tile: np.ndarray, lane: int
) -> None:
    """`count` features from j on, of eight rows."""
    square = simd.transposed(
        (
            load_first(matrix, (rows[0], j), count, _SQUARE),
            load_first(matrix, (rows[1], j), count, _SQUARE),
            load_first(matrix, (rows[2], j), count, _SQUARE),
            load_first(matrix, (rows[3], j), count, _SQUARE),
            load_first(matrix, (rows[4], j), count, _SQUARE),
            load_first(matrix, (rows[5], j), count, _SQUARE),
            load_first(matrix, (rows[6], j), count, _SQUARE),
            load_first(matrix, (rows[7], j), count, _SQUARE),
        )
    )
    for step in range(_SQUARE):
        store(tile, (j + step, lane), square[step] - origin[np.uint64(j + step)])


@glade.jit(inline=True)
def _ranked(best: Any, score: Any, cluster: int) -> Any:
    """The least score, the second least, and the cluster of the least."""
    least, second, nearest = best
    return (
        minimum(least, score),
        minimum(second, maximum(least, score)),
        select(score < least, cluster, nearest),
    )


@glade.jit
def _nearest_by_differences(matrix: np.ndarray, row: Any, centers: np.ndarray) -> int:
    nearest, least = 0, np.inf
    for cluster in range(len(centers)):
        distance = 0.0
        for j in range(matrix.shape[1]):
            apart = np.float64(matrix[row, j]) - centers[cluster, j]
            distance += apart * apart
        if distance < least:
            nearest, least = cluster, distance
    return nearest


@glade.jit(inline=True)
def _add_offset(matrix: np.ndarray, row: Any, centers: np.ndarray, offsets: np.ndarray, cluster: Any) -> Any:
    """Offsets from the center are small, so float32 can sum some thousands. Returns their squares."""
    last = centers.shape[1] - _SQUARE
    offset = load_first(matrix, (row, last), matrix.shape[1] - last, _SQUARE) - load(
        centers, (cluster, last), _SQUARE
    )
    store(offsets, (cluster, last), load(offsets, (cluster, last), _SQUARE) + offset)
    squares = offset * offset
    for j in range(0, last, _SQUARE):
        offset = load(matrix, (row, j), _SQUARE) - load(centers, (cluster, j), _SQUARE)
        store(offsets, (cluster, j), load(offsets, (cluster, j), _SQUARE) + offset)
        squares = fma(offset, offset, squares)
    return squares


@functools.cache
def kernel(dtype: np.dtype) -> Any:
    real, lanes, epsilon = dtype.type, 2 * simd.REGISTER_BYTES // dtype.itemsize, float(np.finfo(dtype).eps)

    @glade.jit(inline=True)
    def rank_centers(tile: np.ndarray, weights: np.ndarray, norms: np.ndarray, coming: Any) -> Any:
        """Each lane's cluster, or -1 where it is in doubt. Meanwhile the rows at address `coming` arrive."""
        width, own = weights.shape[1], splat(real(0), lanes)
        best = splat(real(np.inf), lanes), splat(real(np.inf), lanes), own
        for j in range(0, width, 2):  # the tile is padded with zeros
            x, y = load(tile, (j, 0), lanes), load(tile, (j + 1, 0), lanes)
            own += fma(x, x, y * y)
        pace = np.uint64(-(-2 * simd.REGISTER_BYTES // len(weights)))
        for block in range(len(weights)):
            first, start = block * _CENTERS_AT_ONCE, norms[block * _CENTERS_AT_ONCE :]
            a, b = splat(start[0], lanes), splat(start[1], lanes)
            c, d = splat(start[2], lanes), splat(start[3], lanes)
            for j in range(np.uint64(width)):
                simd.prefetch(coming)
                coming += pace
                x = load(tile, (j, 0), lanes)
                a, b = fma(x, weights[block, j, 0], a), fma(x, weights[block, j, 1], b)
                c, d = fma(x, weights[block, j, 2], c), fma(x, weights[block, j, 3], d)
            best = _ranked(
                _ranked(_ranked(_ranked(best, a, first), b, first + 1), c, first + 2), d, first + 3
            )
        least, second, nearest = best
        rounding = (own + own + abs(second)) * (4 * epsilon * math.sqrt(width + 4))
        return select(second - least >= rounding, nearest, -1)

    @glade.jit
    def assign_dense(
        matrix: np.ndarray,
        ranges: np.ndarray,
        centers: np.ndarray,
        origin: np.ndarray,
        weights: np.ndarray,
        norms: np.ndarray,
        clusters: np.ndarray,
        distances: np.ndarray,
        sizes: np.ndarray,
        sums: np.ndarray,
    ) -> float:
        matrix, centers, norms = glade.borrowed(matrix), glade.borrowed(centers), glade.borrowed(norms)
        offsets, counts = np.zeros(centers.shape, real), np.zeros(len(centers), np.int64)
        rows = np.empty(_ROWS_BETWEEN_FLUSHES + _MOST_LANES, np.uint64)
        tile, found = np.empty((len(origin), lanes), real), np.empty(len(rows), real)
        cost, done, block, row = 0.0, np.uint64(0), 0, ranges[0, 0]
        while block < len(ranges):
            count, block, row = _list_rows(ranges, block, row, rows)
            for first in range(0, count, lanes):
                for lane in range(0, lanes, _SQUARE):
                    eight, last = glade.borrowed(rows)[first + lane :], len(origin) - _SQUARE
                    for j in range(0, last, _SQUARE):
                        _transpose(matrix, eight, j, _SQUARE, origin, tile, lane)
                    _transpose(matrix, eight, last, matrix.shape[1] - last, origin, tile, lane)
                coming = matrix.ctypes.data + (rows[first] + np.uint64(2 * lanes)) * np.uint64(
                    matrix.strides[0]
                )
                store(found, first, rank_centers(tile, weights, norms, coming))
                costs = splat(real(0), _SQUARE)
                for place in range(np.uint64(first), np.uint64(min(count, first + lanes))):
                    nearest = np.int64(found[place])
                    if nearest < 0:
                        nearest = _nearest_by_differences(matrix, rows[place], centers)
                    counts[np.uint64(nearest)] += 1
                    squares = _add_offset(matrix, rows[place], centers, offsets, nearest)
                    costs += squares
                    if len(clusters):
                        clusters[done + place], distances[done + place] = nearest, simd.total(squares)
                cost += simd.total(costs)
            done += np.uint64(count)
            _flush(centers, offsets, counts, sizes, sums)
        return cost

    return assign_dense


@glade.jit
def _list_rows(ranges: np.ndarray, block: int, row: int, rows: np.ndarray) -> tuple[int, int, int]:
    """Go on from `row` of `block`. Returns the rows listed, and where to go on from next."""
    count = 0
    while block < len(ranges) and count < _ROWS_BETWEEN_FLUSHES:
        taken = min(ranges[block, 1] - row, _ROWS_BETWEEN_FLUSHES - count)
        for step in range(taken):
            rows[np.uint64(count + step)] = row + step
        count, row = count + taken, row + taken
        if row == ranges[block, 1]:
            block += 1
            row = ranges[min(block, len(ranges) - 1), 0]
    for step in range(_MOST_LANES):  # the last tile is filled up with a row that exists
        rows[count + step] = rows[0]
    return count, block, row


@glade.jit
def _flush(
    centers: np.ndarray, offsets: np.ndarray, counts: np.ndarray, sizes: np.ndarray, sums: np.ndarray
) -> None:
    for cluster in range(len(centers)):
        for j in range(sums.shape[1]):
            sums[cluster, j] += np.float64(centers[cluster, j]) * counts[cluster] + offsets[cluster, j]
            offsets[cluster, j] = 0
        sizes[cluster] += counts[cluster]
        counts[cluster] = 0
