"""Linear SGD on wide sparse rows, with the candidates interleaved by feature."""

from collections.abc import Generator
from dataclasses import replace
from typing import Any

import numpy as np

import glade
from glas.models.stochastic import Moves, StochasticModel, short_runs

from . import sparse_kernels
from .base import LinearStochastic

_MIXED_RUN_ROWS = 16
_GREATEST_RATE = 1e30  # within float32


def _width(count: int) -> int:
    """The candidates that one call of a kernel takes."""
    return 1 if count == 1 else 4 if count <= 8 else 16


class SparseModel(LinearStochastic):
    lane_axis = 1

    def calibrated(self, run: Any, weights: np.ndarray) -> Generator[glade.Pass, Any, StochasticModel]:
        """Each feature's step is inverse to the objective's curvature along it, so rare features keep up."""
        yield from ()
        features, rows = self.features, run.table.rows
        squares = np.append(features.variance + features.mean**2, float(self.fit_intercept))
        curvatures = self.curvature * squares
        curvatures[:-1] += self.penalty.l2
        rates = np.divide(1, curvatures, out=np.zeros_like(squares), where=squares > 0)
        dimensions = max(self.curvature * float(rates @ squares), 1e-12)
        rates = np.minimum(rates * (self.loss.curvature * rows / dimensions), _GREATEST_RATE)
        shares = np.append(rates[:-1] / np.maximum(features.nonzeros, 1), 0)
        self.paces = np.stack((rates, shares), axis=1, dtype=np.float32).ravel()
        self.step = self.first_step(dimensions, rows)
        return self

    def pack(self, weights: np.ndarray) -> np.ndarray:
        coef, intercept = self.objective.coefficients(weights)
        # No row would ever bring the penalty to a weight whose feature is always zero.
        coef = np.where(self.features.nonzeros > 0, coef, 0)
        return np.append(coef, intercept - self.label_shift).astype(np.float32)[:, None]

    def unpack(self, lanes: np.ndarray, candidate: int) -> np.ndarray:
        weights = lanes[:, candidate].astype(np.float64)
        return self.objective.weights(weights[:-1], weights[-1] + self.label_shift)

    def padded(self, count: int) -> int:
        return -(-count // _width(count)) * _width(count)

    def copy_lanes(self, lanes: np.ndarray, picks: np.ndarray, out: np.ndarray) -> None:
        sparse_kernels.copy_lanes(glade.read_only(lanes), picks, out)

    def penalties(self, lanes: np.ndarray, count: int) -> np.ndarray:
        absolute, squared = np.zeros((2, lanes.shape[1]))
        sparse_kernels.norms(glade.read_only(lanes), absolute, squared)
        return (self.penalty.l1 * absolute + self.penalty.l2 / 2 * squared)[:count]

    def update(self, lanes: np.ndarray, chunk: glade.Chunk, moves: Moves) -> None:
        random = np.random.default_rng(chunk.seed)
        if not (self.features.in_place or chunk.table.shuffled):
            # Packed rows come a piece at a time, so each piece must draw on the whole chunk.
            chunk = replace(chunk, ranges=random.permutation(short_runs(chunk.ranges, _MIXED_RUN_ROWS)))
        labels, row_weights = self.labels(chunk)
        width = _width(lanes.shape[1])
        train = sparse_kernels.trainer(self.loss, width, lanes.shape[1], self.penalty.l1 > 0)
        l1, l2 = np.array([self.penalty.l1, self.penalty.l2], np.float32) * np.float32(moves.penalty_scale)
        constants = glade.read_only(self.paces), l1, l2
        for matrix, ranges, offset in self.features.rows(chunk):
            rows = replace(chunk, ranges=ranges).positions
            order = random.permutation(len(rows))
            shuffled = rows[order], labels[offset:][order], row_weights[offset:][order]
            for first in range(0, len(moves.steps), width):
                if (batches := _batches(moves, first, width, len(rows))) is not None:
                    train(matrix, *shuffled, lanes, first, *constants, *batches, moves.lock)

    def score(self, lanes: np.ndarray, chunk: glade.Chunk, active: np.ndarray) -> np.ndarray:
        labels, row_weights = self.labels(chunk)
        width = min(lanes.shape[1], 4)
        score = sparse_kernels.scorer(self.loss, width)
        losses = np.zeros(lanes.shape[1])
        for matrix, ranges, offset in self.features.rows(chunk):
            for first in np.unique(np.flatnonzero(active) // width * width):
                known = labels[offset:], row_weights[offset:]
                score(matrix, ranges, *known, glade.read_only(lanes), first, losses)
        return losses[: len(active)]


def _batches(moves: Moves, first: int, width: int, rows: int) -> tuple[np.ndarray, ...] | None:
    """The kernel's `batch_sizes`, `steps` and scratch for one vector of lanes. None if all were dropped."""
    steps, sizes = moves.steps[first : first + width], moves.batch_sizes[first : first + width]
    if not steps.any():
        return None
    distinct = np.unique(sizes[steps > 0])
    by_size = np.zeros((len(distinct), width), np.float32)
    by_size[:, : len(steps)] = steps * (sizes == distinct[:, None])
    ring = 1 << (int(min(distinct[-1], rows)) - 1).bit_length()
    return distinct, by_size, np.empty((ring, width), np.float32), np.zeros_like(distinct)
