"""Linear SGD on wide sparse rows, with the candidates interleaved by feature."""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

import glade
from glas.models.stochastic import Frozen, Moves, StochasticModel, short_runs

from . import sparse_kernels
from .base import LinearStochastic
from .tiles import Tiles

_MIXED_RUN_ROWS = 16
_MIXED_BY_BLOCKS = 1 << 17  # rows, for blocks that are over a hundred batches long
_TILE_ROWS = 2048
_GREATEST_RATE = 1e30  # within float32


def _width(count: int) -> int:
    """The candidates that one call of a kernel takes."""
    return 1 if count == 1 else 4 if count <= 8 else 16


class SparseModel(LinearStochastic):
    """Features take their slots commonest first, so that most non-zeros touch the same few pages of memory.

    Those that no row holds share one slot, which stays zero. The intercept's comes last.
    """

    lane_axis = 1

    def __init__(self, objective: Any) -> None:
        super().__init__(objective)
        self.held = int(np.count_nonzero(self.features.nonzeros))

    def calibrated(self, run: Any, weights: np.ndarray) -> Generator[glade.Pass, Any, StochasticModel]:
        """Each feature's step is inverse to the objective's curvature along it, so rare features keep up."""
        yield from ()
        features, rows = self.features, run.table.rows
        rarity = 255 - np.ceil(4 * np.log2(1 + features.nonzeros)).astype(np.uint8)  # bytes sort quickly
        in_slot = np.argsort(rarity, kind="stable")[: self.held]
        self.slot_of = np.full(features.width, self.held, np.uint32)
        self.slot_of[in_slot] = np.arange(self.held)

        squares = np.append(features.variance[in_slot] + features.mean[in_slot] ** 2, [0, self.fit_intercept])
        curvatures = self.curvature * squares
        curvatures[:-1] += self.penalty.l2
        rates = np.divide(1, curvatures, out=np.zeros_like(squares), where=squares > 0)
        dimensions = max(self.curvature * float(rates @ squares), 1e-12)
        rates = np.minimum(rates * (self.loss.curvature * rows / dimensions), _GREATEST_RATE)
        shares = np.append(rates[: self.held] / features.nonzeros[in_slot], [0, 0])
        self.paces = np.stack((rates, shares), axis=1, dtype=np.float32).ravel()
        self.step = self.first_step(dimensions, rows)
        return self

    def pack(self, weights: np.ndarray) -> np.ndarray:
        coef, intercept = self.objective.coefficients(weights)
        lanes = np.zeros((self.held + 2, 1), np.float32)
        lanes[self.slot_of, 0] = coef
        lanes[-2:, 0] = 0, intercept - self.label_shift
        return lanes

    def unpack(self, lanes: np.ndarray, candidate: int) -> np.ndarray:
        weights = lanes[:, candidate].astype(np.float64)
        return self.objective.weights(weights[self.slot_of], weights[-1] + self.label_shift)

    def lane_bytes(self, parameters: int, count: int) -> int:
        return super().lane_bytes(self.held + 2, count)

    def padded(self, count: int) -> int:
        return -(-count // _width(count)) * _width(count)

    def copy_lanes(self, lanes: np.ndarray, picks: np.ndarray, out: np.ndarray) -> None:
        sparse_kernels.copy_lanes(glade.read_only(lanes), picks, out)

    def penalties(self, lanes: np.ndarray, count: int) -> np.ndarray:
        absolute, squared = np.zeros((2, lanes.shape[1]))
        sparse_kernels.norms(glade.read_only(lanes), absolute, squared)
        return (self.penalty.l1 * absolute + self.penalty.l2 / 2 * squared)[:count]

    def score(self, lanes: np.ndarray, chunk: glade.Chunk, active: np.ndarray) -> np.ndarray:
        return sum((self.losses(lanes, active, *rows) for rows in self.shuffled(chunk)), 0.0 * active)

    def update_and_score(
        self, lanes: np.ndarray, chunk: glade.Chunk, moves: Moves, frozen: Sequence[Frozen]
    ) -> tuple[None, list[np.ndarray]]:
        width, longest_batch = _width(lanes.shape[1]), int(min(moves.batch_sizes.max(), len(chunk)))
        train = sparse_kernels.trainer(self.loss, width, lanes.shape[1], self.penalty.l1 > 0)
        l1, l2 = np.array([self.penalty.l1, self.penalty.l2], np.float32) * np.float32(moves.penalty_scale)
        firsts = [
            first for first in range(0, len(moves.steps), width) if moves.steps[first : first + width].any()
        ]
        vectors = {first: _batches(moves, first, width, longest_batch) for first in firsts}
        scores = [np.zeros(len(active)) for _, active in frozen]
        for rows in self.shuffled(chunk, longest_batch):
            for losses, (held, active) in zip(scores, frozen, strict=True):
                losses += self.losses(held, active, *rows)
            for first, batches in vectors.items():
                train(*rows, lanes, first, glade.read_only(self.paces), l1, l2, *batches, moves.lock)
        return None, scores

    def shuffled(self, chunk: glade.Chunk, least_rows: int = 1) -> Iterator[tuple[Any, ...]]:
        """The chunk in random order, as tiles with their labels and row weights. Each overwrites the last."""
        random = np.random.default_rng(chunk.seed)
        if not (self.features.in_place or chunk.table.shuffled):
            # Packed rows come a piece at a time, so each piece must draw on the whole chunk.
            chunk = replace(chunk, ranges=random.permutation(short_runs(chunk.ranges, _MIXED_RUN_ROWS)))
        labels, row_weights = self.labels(chunk)
        tile_rows, tiles = -(-_TILE_ROWS // least_rows) * least_rows, Tiles(self.slot_of)
        # A large shuffled table's blocks come in random order, which mixes it well enough.
        is_mixed = chunk.table.shuffled and chunk.table.rows >= _MIXED_BY_BLOCKS * least_rows
        for matrix, ranges, offset in self.features.rows(chunk):
            for tile, picks in (
                tiles.in_order(matrix, short_runs(ranges, tile_rows))
                if is_mixed
                else tiles.permuted(matrix, replace(chunk, ranges=ranges).positions, tile_rows, random)
            ):
                yield tile, labels[offset:][picks], row_weights[offset:][picks]

    def losses(self, lanes: np.ndarray, active: np.ndarray, *rows: Any) -> np.ndarray:
        width, losses = min(lanes.shape[1], 4), np.zeros(lanes.shape[1])
        for first in {lane // width * width for lane in np.flatnonzero(active).tolist()}:
            sparse_kernels.scorer(self.loss, width)(*rows, glade.read_only(lanes), first, losses)
        return losses[: len(active)]


def _batches(moves: Moves, first: int, width: int, rows: int) -> tuple[np.ndarray, ...]:
    """The kernel's `batch_sizes`, `steps` and scratch for one vector of lanes."""
    steps, sizes = moves.steps[first : first + width], moves.batch_sizes[first : first + width]
    distinct = np.unique(sizes[steps > 0])
    by_size = np.zeros((len(distinct), width), np.float32)
    by_size[:, : len(steps)] = steps * (sizes == distinct[:, None])
    ring = 1 << (int(min(distinct[-1], rows)) - 1).bit_length()
    return distinct, by_size, np.empty((ring, width), np.float32), np.zeros_like(distinct)
