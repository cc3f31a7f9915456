"""Many linear models applied to the same rows at once: a softmax's classes, or a grid's penalties.

A model is a column of `width + 1` weights: its coefficients, then its score at the features' centre.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

import glade
from glas.features import Features
from glas.features.packer import split_ranges

from . import panel_kernels as kernels
from .panel_kernels import WIDTH

TILE_BYTES = 1 << 19


def padded(count: int) -> int:
    return -(-count // WIDTH) * WIDTH


@dataclass(frozen=True)
class DenseTile:
    """Centred rows with a 1 after the features, padded to whole vectors."""

    span: slice  # of the chunk's rows
    values: np.ndarray

    def scores(self, models: np.ndarray) -> np.ndarray:
        rows = self.span.stop - self.span.start
        scores = np.empty((padded(rows), models.shape[1]), models.dtype)
        kernels.dense_scores(self.values.ravel(), self.values.shape[1], rows, glade.read_only(models), scores)
        return scores[:rows]

    def add_gradients(self, slopes: np.ndarray, sums: np.ndarray) -> None:
        kernels.dense_gradients(self.values.ravel(), self.values.shape[1], len(slopes), slopes, sums)

    def dense(self, width: int) -> np.ndarray:
        return self.values[: self.span.stop - self.span.start, : width + 1]


@dataclass(frozen=True)
class SparseTile:
    span: slice
    matrix: tuple[np.ndarray, ...]
    ranges: np.ndarray
    width: int

    def scores(self, models: np.ndarray) -> np.ndarray:
        scores = np.empty((self.span.stop - self.span.start, models.shape[1]))
        kernels.sparse_scores(*self.matrix, self.ranges, glade.read_only(models), scores)
        return scores

    def add_gradients(self, slopes: np.ndarray, sums: np.ndarray) -> None:
        kernels.sparse_gradients(*self.matrix, self.ranges, slopes, sums, self.width)

    def dense(self, width: int) -> np.ndarray:
        offsets, indices, values = self.matrix
        rows = (
            glade.SparseColumn("", offsets, indices, values, width + 1).take(self.ranges).to_scipy().toarray()
        )
        rows[:, -1] = 1
        return rows


class Panel:
    """Dense rows are multiplied in `dtype`, and sparse ones in float64, since they cannot be centred first."""

    def __init__(self, features: Features, centre: np.ndarray, dtype: type) -> None:
        self.features, self.width = features, features.width
        self.dtype = np.dtype(np.float64 if features.is_sparse else dtype)
        # Rounded as the kernel will subtract it; `lanes` and `gradients` make up the difference.
        self.subtracted = np.zeros(self.width) if features.is_sparse else centre.astype(features.dtype)
        self.remainder = centre - self.subtracted

    def lanes(self, models: np.ndarray, spare_score: float = 0.0) -> np.ndarray:
        """The columns of `models`, as `tile.scores` takes them. Spare lanes give `spare_score`."""
        count = models.shape[1]
        lanes = np.zeros((self.width + 1, padded(count)), self.dtype)
        lanes[:-1, :count] = models[:-1]
        lanes[-1, :count], lanes[-1, count:] = models[-1] - self.remainder @ models[:-1], spare_score
        return lanes

    def sums_shape(self, count: int) -> tuple[int, int]:
        """Of the float64 array that `tile.add_gradients` adds to."""
        return padded(self.width + 1), padded(count)

    def gradients(self, sums: np.ndarray, count: int) -> np.ndarray:
        """A column for each model. `sums` may have leading axes."""
        gradients = sums[..., : self.width + 1, :count].copy()
        gradients[..., :-1, :] -= self.remainder[:, None] * gradients[..., -1:, :]
        return gradients

    def tiles(self, chunk: glade.Chunk, lanes: int, most_rows: int = 4096) -> Iterator[Any]:
        """The chunk in pieces that stay in cache, with their scores. A tile is valid until the next is made."""
        stored = 0 if self.features.is_sparse else padded(self.width + 1)
        limit = min(max(TILE_BYTES // (self.dtype.itemsize * (stored + lanes)) // 64, 1) * 64, most_rows)
        if stored:
            values = np.zeros((padded(min(limit, len(chunk))), stored), self.dtype)
            values[:, self.width] = 1
        for matrix, all_ranges, offset in self.features.rows(chunk):
            for ranges, rows in split_ranges(all_ranges, limit):
                span = slice(offset, offset := offset + rows)
                if isinstance(matrix, tuple):
                    yield SparseTile(span, matrix, ranges, self.width)
                else:
                    kernels.centre_rows(matrix, ranges, glade.read_only(self.subtracted), values)
                    yield DenseTile(span, values)

    def centred(self, tile: Any) -> np.ndarray:
        """The tile's rows as a new dense float64 array: the features less their centre, then a 1."""
        return tile.dense(self.width) - np.append(self.remainder, 0)
