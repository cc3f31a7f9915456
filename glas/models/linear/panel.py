"""Many linear models applied to the same rows at once: a softmax's classes, or a grid's penalties.

A model is a column of `width + 1` weights: its coefficients, then its score at the features' centre.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

import glade
from glas.features import Features
from glas.features.packer import split_ranges

from . import panel_kernels as kernels
from .panel_kernels import WIDTH

TILE_BYTES = 1 << 20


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

    def squared(self) -> "DenseTile":
        return DenseTile(self.span, np.square(self.values))


@dataclass(frozen=True)
class SparseTile:
    span: slice
    matrix: tuple[np.ndarray, ...]
    ranges: np.ndarray
    width: int
    is_squared: bool = False

    def scores(self, models: np.ndarray) -> np.ndarray:
        scores = np.empty((self.span.stop - self.span.start, models.shape[1]))
        kernels.sparse_scores(*self.matrix, self.ranges, glade.read_only(models), scores)
        return scores

    def add_gradients(self, slopes: np.ndarray, sums: np.ndarray) -> None:
        kernels.sparse_gradients(*self.matrix, self.ranges, slopes, sums, self.width, self.is_squared)

    def squared(self) -> "SparseTile":
        """For `add_gradients` only."""
        return replace(self, is_squared=True)


class Panel:
    """Dense rows are multiplied in `dtype`; sparse ones in float64, since they cannot be centred first."""

    def __init__(self, features: Features, centre: np.ndarray, dtype: DTypeLike, dense: bool = False) -> None:
        """With `dense`, sparse rows too are delivered in dense tiles."""
        self.features, self.width, self.centre = features, features.width, centre
        self.is_sparse = features.is_sparse and not dense
        self.dtype: np.dtype[Any] = np.dtype(np.float64 if features.is_sparse else dtype)
        # Rounded as the kernel will subtract it; `lanes` and `gradients` make up the difference.
        self.subtracted = np.zeros(self.width) if self.is_sparse else centre.astype(features.dtype)
        self.remainder = centre - self.subtracted

    def dense(self) -> "Panel":
        return Panel(self.features, self.centre, self.dtype, dense=True)

    def padded(self, columns: np.ndarray) -> np.ndarray:
        lanes = np.zeros((self.width + 1, padded(columns.shape[1])), self.dtype)
        lanes[:, : columns.shape[1]] = columns
        return lanes

    def lanes(self, models: np.ndarray, spare_score: float = 0.0) -> np.ndarray:
        """The columns of `models`, as `tile.scores` takes them. Spare lanes give `spare_score`."""
        lanes, count = self.padded(models), models.shape[1]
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

    def tiles(self, chunk: glade.Chunk, lanes: int) -> Iterator[Any]:
        """The chunk in pieces that fit in cache with `lanes` more numbers a row, each on top of the last."""
        stored = 0 if self.is_sparse else padded(self.width + 1)
        limit = max(TILE_BYTES // (self.dtype.itemsize * (stored + lanes)) // 64, 1) * 64
        values = np.zeros((padded(min(limit, len(chunk))), stored), self.dtype)
        values[:, self.width : self.width + 1] = 1
        for matrix, all_ranges, offset in self.features.rows(chunk):
            for ranges, rows in split_ranges(all_ranges, limit):
                span = slice(offset, offset := offset + rows)
                if not isinstance(matrix, tuple):
                    kernels.centre_rows(matrix, ranges, glade.read_only(self.subtracted), values)
                elif self.is_sparse:
                    yield SparseTile(span, matrix, ranges, self.width)
                    continue
                else:
                    values[:, : self.width] = -self.subtracted
                    kernels.spread_rows(*matrix, ranges, values)
                yield DenseTile(span, values[: padded(rows)])
