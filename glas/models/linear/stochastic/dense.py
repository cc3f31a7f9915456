"""Linear SGD on dense rows, in coordinates where the features are standardised and, if few, uncorrelated."""

import copy
from collections.abc import Generator, Iterator, Sequence
from typing import Any

import numpy as np

import glade
from glas.models.stochastic import Moves, StochasticModel, in_groups

from . import dense_kernels
from .base import LinearStochastic
from .dense_kernels import AVERAGE, VECTOR

WIDEST_WHITENED = 320  # whitening a row costs its width squared
_WORTH_WHITENING = 20.0  # the least condition number
_SAMPLE_ROWS = 20_000
_GROUP_BYTES = 4 << 20  # of rows shuffled together


class DenseModel(LinearStochastic):
    """A row x becomes z = ((x, 1) - centre) * scale @ rotation, and a candidate's score is its dot with z."""

    rotation: np.ndarray | None = None

    def __init__(self, objective: Any) -> None:
        super().__init__(objective)
        features, width = self.features, self.features.width
        self.length = (width // VECTOR + 1) * VECTOR
        # The intercept's constant feature is a zero, centred on minus one.
        self.centre, squares, self.scale, self.l1, self.l2 = np.zeros((5, self.length))
        self.centre[: width + 1] = np.append(features.mean, -1) * self.fit_intercept
        squares[:width] = features.variance + (features.mean - self.centre[:width]) ** 2
        squares[width] = self.fit_intercept
        self.l1[:width], self.l2[:width] = self.penalty.l1, self.penalty.l2
        np.divide(1, np.sqrt(self.curvature * squares + self.l2), out=self.scale, where=squares > 0)
        self.l1 *= self.scale
        self.l2 *= self.scale**2
        self.curvatures = self.curvature * squares * self.scale**2  # with `l2`, these add up to one

    def calibrated(self, run: Any, weights: np.ndarray) -> Generator[glade.Pass, Any, StochasticModel]:
        model = copy.copy(self)
        # The L1 term can be applied only along the features themselves.
        if self.features.width <= WIDEST_WHITENED and not self.penalty.l1:
            sample = yield glade.Pass(_Moments(self), rows=_SAMPLE_ROWS)
            model._whiten(sample.state.products * self.curvature / max(sample.state.weight, 1e-300), sample)
        dimensions = max(float(model.curvatures.sum()), 1e-12)
        shrink = self.loss.curvature * run.table.rows / dimensions
        model.scale, model.l1, model.l2 = model.scale * shrink**0.5, model.l1 * shrink**0.5, model.l2 * shrink
        model.row_penalties = (np.array([model.l1, model.l2]) / run.table.rows).astype(np.float32)
        model.step = self.first_step(dimensions, run.table.rows)
        return model

    def _whiten(self, hessian: np.ndarray, sample: Any) -> None:
        """Find the axes along which the sampled Hessian and the L2 term are both diagonal, and sum to one."""
        used = np.flatnonzero(self.scale)
        unseen = np.where(np.diag(hessian) < self.curvatures / 2, self.curvatures - np.diag(hessian), 0)
        # A direction in which the sample is flat may still be steep for a row outside it.
        floor = 1e-6 if sample.exact else 2 / sample.rows_read
        hessian = (hessian + np.diag(unseen))[np.ix_(used, used)]
        values, axes = np.linalg.eigh(hessian + np.diag(self.l2[used] + floor))
        if not len(used) or values[-1] < _WORTH_WHITENING * values[0]:
            return
        axes /= np.sqrt(values)
        l2, turn = np.linalg.eigh((axes.T * self.l2[used]) @ axes)
        axes = axes @ turn
        self.rotation = np.eye(self.length, dtype=np.float32)
        self.rotation[np.ix_(used, used)] = axes
        self.l2, self.curvatures = np.zeros(self.length), np.einsum("jk,jk->k", axes, hessian @ axes)
        self.l2[used] = np.maximum(l2, 0)

    def pack(self, weights: np.ndarray) -> np.ndarray:
        coef, intercept = self.objective.coefficients(weights)
        flat = np.zeros(self.length)
        flat[: len(coef) + 1] = np.append(
            coef, intercept - self.label_shift + coef @ self.centre[: len(coef)]
        )
        flat = np.divide(flat, self.scale, out=np.zeros_like(flat), where=self.scale > 0)
        flat = flat if self.rotation is None else np.linalg.solve(self.rotation.astype(np.float64), flat)
        return np.array([[flat, flat]], np.float32)

    def unpack(self, lanes: np.ndarray, candidate: int) -> np.ndarray:
        flat, width = self._unscaled(lanes[candidate, AVERAGE]), self.features.width
        return self.objective.weights(flat[:width], self.label_shift - flat @ self.centre)

    def lane_bytes(self, parameters: int, count: int) -> int:
        return 8 * self.length * count

    def penalties(self, lanes: np.ndarray, count: int) -> np.ndarray:
        coefs = self._unscaled(lanes[:count, AVERAGE])[:, : self.features.width]
        return self.penalty.l1 * np.abs(coefs).sum(axis=1) + self.penalty.l2 / 2 * (coefs**2).sum(axis=1)

    def _unscaled(self, weights: np.ndarray) -> np.ndarray:
        weights = weights.astype(np.float64)
        return (weights if self.rotation is None else weights @ self.rotation.T) * self.scale

    def update(self, lanes: np.ndarray, chunk: glade.Chunk, moves: Moves) -> None:
        self.update_and_score(lanes, chunk, moves, [])

    def score(self, lanes: np.ndarray, chunk: glade.Chunk, active: np.ndarray) -> np.ndarray:
        return sum((self._losses(lanes, active, *rows) for rows in self.standardised(chunk)), np.zeros(1))

    def update_and_score(
        self,
        lanes: np.ndarray,
        chunk: glade.Chunk,
        moves: Moves,
        frozen: Sequence[tuple[np.ndarray, np.ndarray]],
    ) -> tuple[None, list[np.ndarray]]:
        scores = [np.zeros(len(active)) for _, active in frozen]
        moving, rows_before = np.flatnonzero(moves.steps), moves.rows_before
        longest = int(min(moves.batch_sizes.max(), len(chunk)))
        slopes = np.empty((1 << (longest - 1).bit_length(), -(-len(moving) // VECTOR) * VECTOR), np.float32)
        paces = (
            moving,
            moves.steps[moving],
            moves.batch_sizes[moving],
            *map(glade.read_only, self.row_penalties),
        )
        for rows, labels, row_weights in self.standardised(chunk, longest):
            for losses, (held, active) in zip(scores, frozen, strict=True):
                losses += self._losses(held, active, rows, labels, row_weights)
            rows = rows if self.rotation is None else rows @ self.rotation
            train = dense_kernels.trainer(self.loss)
            train(rows, labels, row_weights, lanes, *paces, rows_before, slopes, moves.lock)
            rows_before += len(rows)
        return None, scores

    def standardised(self, chunk: glade.Chunk, least_rows: int = 1) -> Iterator[tuple[np.ndarray, ...]]:
        """The chunk in groups of shuffled rows, not yet rotated, with their labels and weights."""
        scatter = dense_kernels.scatter_sparse if self.features.is_sparse else dense_kernels.scatter_dense
        centre, scale = glade.read_only(self.centre), glade.read_only(self.scale)
        for group in in_groups(chunk, -(-len(chunk) // max(_GROUP_BYTES // (4 * self.length), least_rows))):
            places = np.random.default_rng(group.seed).permutation(len(group))
            rows = np.empty((len(group), self.length), np.float32)
            for matrix, ranges, offset in self.features.rows(group):
                scatter(matrix, ranges, places[offset:], centre, scale, rows)
            labels, row_weights = np.empty((2, len(group)), np.float32)
            labels[places], row_weights[places] = self.labels(group)
            yield rows, labels, row_weights

    def _losses(
        self, lanes: np.ndarray, active: np.ndarray, rows: np.ndarray, *known: np.ndarray
    ) -> np.ndarray:
        weights, losses = lanes[np.flatnonzero(active), AVERAGE], np.zeros(len(active))
        with np.errstate(all="ignore"):  # a candidate may have diverged
            weights = weights if self.rotation is None else weights @ self.rotation.T
            losses[active] = [dense_kernels.scorer(self.loss)(scores, *known) for scores in weights @ rows.T]
        return losses


class _Moments(glade.GLA):
    """The weighted second moments of the standardised rows."""

    def __init__(self, model: DenseModel) -> None:
        self.model = model

    def inputs(self) -> dict[str, Any]:
        return self.model.inputs()

    def init(self) -> dict[str, Any]:
        return {"products": glade.Additive((self.model.length,) * 2), "weight": glade.Additive()}

    def accumulate(self, state: Any, chunk: glade.Chunk) -> None:
        for rows, _, row_weights in self.model.standardised(chunk):
            rows = rows * np.sqrt(row_weights, dtype=np.float64)[:, None]
            state.products += rows.T @ rows
            state.weight += row_weights.sum(dtype=np.float64)
