"""Each row's nearest center."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

import glade
from glas.features import Features, Matrix

from . import dense

_NO_SUMS = np.empty((0, 0))


@dataclass
class Assigned:
    """A piece of a chunk, with each row's cluster and squared distance."""

    matrix: Matrix
    ranges: np.ndarray
    clusters: np.ndarray
    distances: np.ndarray


class Centers:
    """Centers laid out for the kernel that suits the features."""

    def __init__(self, features: Features, points: np.ndarray) -> None:
        self.features, self.count = features, len(points)
        self._arrays: tuple[np.ndarray, ...]
        if features.is_sparse:
            self._arrays = np.ascontiguousarray(points.T, np.float64), np.einsum("kj,kj->k", points, points)
        else:
            self._arrays = dense.laid_out(points, features.dtype)

    def assign(self, chunk: glade.Chunk) -> Iterator[Assigned]:
        for matrix, ranges, _ in self.features.rows(chunk):
            rows = int((ranges[:, 1] - ranges[:, 0]).sum())
            piece = Assigned(matrix, ranges, np.empty(rows, np.intp), np.empty(rows))
            self._run(
                matrix, ranges, piece.clusters, piece.distances, np.zeros(self.count, np.int64), _NO_SUMS
            )
            yield piece

    def tally(self, chunk: glade.Chunk, sizes: np.ndarray, sums: np.ndarray | None) -> float:
        """Add each row to its cluster's size and sum, and return the total squared distance."""
        outputs = np.empty(0, np.intp), np.empty(0), sizes, _NO_SUMS if sums is None else sums
        return sum(self._run(matrix, ranges, *outputs) for matrix, ranges, _ in self.features.rows(chunk))

    def _run(self, matrix: Matrix, ranges: np.ndarray, *outputs: np.ndarray) -> float:
        """The kernels fill those of clusters, distances, sizes and sums that are not empty."""
        centers = map(glade.read_only, self._arrays)
        if isinstance(matrix, tuple):
            return _assign_sparse(*matrix, ranges, *centers, *outputs)
        return dense.kernel(matrix.dtype)(matrix, ranges, *centers, *outputs)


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
    sizes: np.ndarray,
    sums: np.ndarray,
) -> float:
    scores, done, cost = np.empty(len(norms)), 0, 0.0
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
            distance = 0.0 if distance <= 1e-14 * own_norm else distance  # what is left is rounding
            if len(clusters):
                clusters[done], distances[done] = cluster, distance
            sizes[cluster] += 1
            done, cost = done + 1, cost + distance
            if len(sums):
                for entry in entries:
                    sums[cluster, np.uint32(indices[entry])] += values[entry]
    return cost
