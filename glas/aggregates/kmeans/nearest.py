"""Each row's nearest center."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

import glade
from glas.features import Features, Matrix
from glas.simd import (
    REGISTER_BYTES,
    borrow,
    convert,
    fma,
    load,
    minimum,
    select,
    splat,
    store,
)

_CENTERS_AT_ONCE = 4


@dataclass
class Assigned:
    """A piece of a chunk, with each row's cluster and squared distance."""

    matrix: Matrix
    ranges: np.ndarray
    clusters: np.ndarray
    distances: np.ndarray


class Centers:
    """Centers laid out for the kernel that suits the features. `points` is what the kernel measures from."""

    def __init__(self, features: Features, points: np.ndarray) -> None:
        self.features = features
        if features.is_sparse:
            self._by_feature = np.ascontiguousarray(points.T, np.float64)
            self._norms = np.einsum("kj,kj->k", points, points)
        else:
            # Padding repeats the last center, and a tie goes to the first.
            spare = -len(points) % _CENTERS_AT_ONCE
            self._padded = np.pad(points, ((0, spare), (0, 0)), mode="edge").astype(features.dtype, order="C")
        self.count = len(points)

    def assign(self, chunk: glade.Chunk, sums: np.ndarray | None = None) -> Iterator[Assigned]:
        """Also adds each row to its cluster's row of `sums`, while it is still in the cache."""
        sums = np.empty((0, 0)) if sums is None else sums
        for matrix, ranges, _ in self.features.rows(chunk):
            rows = int((ranges[:, 1] - ranges[:, 0]).sum())
            results = np.empty(rows, np.intp), np.empty(rows)
            if isinstance(matrix, tuple):
                centers = glade.read_only(self._by_feature), glade.read_only(self._norms)
                _assign_sparse(*matrix, ranges, *centers, *results, sums)
            else:
                _dense_kernel(matrix.dtype)(matrix, ranges, glade.read_only(self._padded), *results, sums)
            yield Assigned(matrix, ranges, *results)


@functools.cache
def _dense_kernel(dtype: np.dtype) -> Any:
    """Rows lie across the lanes, so that finding the least distance needs no work between lanes.

    Distances come from differences. The usual |x|^2 - 2 x.c + |c|^2 cancels far from the origin.
    """
    real, lanes, wide = dtype.type, 2 * REGISTER_BYTES // dtype.itemsize, REGISTER_BYTES // 8

    @glade.jit(inline=True)
    def nearest(tile: np.ndarray, centers: np.ndarray, found: np.ndarray) -> None:
        least, cluster = splat(real(np.inf), lanes), splat(real(0), lanes)
        for first in range(0, len(centers), _CENTERS_AT_ONCE):
            a = b = c = d = splat(real(0), lanes)
            at, one = np.uint64(first), np.uint64(1)
            for j in range(np.uint64(len(tile))):
                x = load(tile, (j, 0), lanes)
                apart = x - centers[at, j]
                a = fma(apart, apart, a)
                apart = x - centers[at + one, j]
                b = fma(apart, apart, b)
                apart = x - centers[at + one + one, j]
                c = fma(apart, apart, c)
                apart = x - centers[at + one + one + one, j]
                d = fma(apart, apart, d)
            cluster, least = select(a < least, first, cluster), minimum(least, a)
            cluster, least = select(b < least, first + 1, cluster), minimum(least, b)
            cluster, least = select(c < least, first + 2, cluster), minimum(least, c)
            cluster, least = select(d < least, first + 3, cluster), minimum(least, d)
        store(found, (0, 0), cluster)
        store(found, (1, 0), least)

    @glade.jit(inline=True)
    def add_row(matrix: np.ndarray, row: int, sums: np.ndarray, cluster: int) -> None:
        width = matrix.shape[1]
        whole = width - width % wide
        for j in range(0, whole, wide):
            x = convert(load(matrix, (row, j), wide), np.float64)
            store(sums, (cluster, j), load(sums, (cluster, j), wide) + x)
        for j in range(np.uint64(whole), np.uint64(width)):
            sums[cluster, j] += matrix[row, j]

    @glade.jit
    def assign_dense(
        matrix: np.ndarray,
        ranges: np.ndarray,
        centers: np.ndarray,
        clusters: np.ndarray,
        distances: np.ndarray,
        sums: np.ndarray,
    ) -> None:
        matrix, centers, sums = borrow(matrix), borrow(centers), borrow(sums)
        width = np.uint64(matrix.shape[1])
        tile, found = np.zeros((matrix.shape[1], lanes), real), np.empty((2, lanes), real)
        rows, done = np.zeros(lanes, np.uint64), np.uint64(0)
        block, row = 0, ranges[0, 0]
        while done < len(clusters):
            count = np.uint64(min(lanes, len(clusters) - np.int64(done)))
            for lane in range(count):
                while row == ranges[block, 1]:
                    block += 1
                    row = ranges[block, 0]
                rows[lane] = row
                row += 1
            for lane in range(count):
                source = rows[lane]
                for j in range(width):
                    tile[j, lane] = matrix[source, j]
            nearest(tile, centers, found)
            for lane in range(count):
                cluster = np.int64(found[0, lane])
                clusters[done + lane], distances[done + lane] = cluster, found[1, lane]
                if len(sums):
                    add_row(matrix, rows[lane], sums, np.uint64(cluster))
            done += count

    return assign_dense


@glade.jit(fastmath=True)
def _assign_sparse(
    offsets: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    ranges: np.ndarray,
    by_feature: np.ndarray,
    norms: np.ndarray,
    clusters: np.ndarray,
    distances: np.ndarray,
    sums: np.ndarray,
) -> None:
    scores, done = np.empty(len(norms)), 0
    for block in range(len(ranges)):
        for row in range(ranges[block, 0], ranges[block, 1]):
            entries, own_norm = range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])), 0.0
            for k in range(len(norms)):
                scores[k] = norms[k]
            for entry in entries:
                value, feature = np.float64(values[entry]), np.uint32(indices[entry])
                own_norm += value * value
                for k in range(len(norms)):
                    scores[k] -= 2 * value * by_feature[feature, k]
            cluster = 0
            for k in range(len(norms)):
                cluster = k if scores[k] < scores[cluster] else cluster
            distance = scores[cluster] + own_norm
            clusters[done], distances[done] = cluster, distance if distance > 1e-14 * own_norm else 0.0
            done += 1
            if len(sums):
                for entry in entries:
                    sums[cluster, np.uint32(indices[entry])] += values[entry]
