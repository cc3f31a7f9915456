"""Linear SGD on dense rows, in coordinates where the features are standardised and, if few, uncorrelated."""

import copy
from collections.abc import Callable, Generator, Iterator
from typing import Any

import numpy as np

import glade
from glas.models.stochastic import Moves, StochasticModel, in_groups

from . import dense_kernels
from .base import LinearStochastic
from .coordinates import Coordinates
from .dense_kernels import AVERAGE, VECTOR

WIDEST_WHITENED = 320  # whitening a row costs its width squared
_SAMPLE_ROWS = 20_000
_LEAST_CURVATURE = 0.003  # of the greatest: a step may bring a row back to where the loss is curved
_SMOOTHING = 0.5  # gives the hinge a curvature
_GROUP_BYTES = 4 << 20  # of rows shuffled together


class DenseModel(LinearStochastic):
    """Rows end in the intercept's constant feature, which is a zero centred on minus one."""

    dimensions: float  # how many directions the loss, rather than the penalty, decides
    row_penalties: np.ndarray  # one row's share of each coordinate's L1 and L2

    def __init__(self, objective: Any) -> None:
        super().__init__(objective)
        features, width = self.features, self.features.width
        self.length = (width // VECTOR + 1) * VECTOR
        self.centre, squares, l1, l2 = np.zeros((4, self.length))
        self.centre[: width + 1] = np.append(features.mean, -1) * self.fit_intercept
        squares[: width + 1] = np.append(objective.spread, self.fit_intercept)
        l1[:width], l2[:width] = self.penalty.l1, self.penalty.l2
        units = Coordinates((squares > 0).astype(float), l1, l2, squares)
        self.standard = self.coordinates = units.evened(self.curvature * squares)

    def calibrated(self, run: Any, weights: np.ndarray) -> Generator[glade.Pass, Any, StochasticModel]:
        model = yield from self._fitted_to_curvature(run, self._coefficients(weights))
        model.step = self.first_step(model.dimensions, run.table.rows)
        return model

    def recalibrated(
        self, run: Any, lanes: np.ndarray
    ) -> Generator[glade.Pass, Any, tuple[StochasticModel, np.ndarray]]:
        """A classifier's curvature moves to the rows near its boundary. A pass starts from averages."""
        model, coefs = self, self.coordinates.coefficients(lanes[:, AVERAGE])
        sound = coefs[np.isfinite(coefs).all(axis=1)]
        if len(sound) and self.target.classes is not None:
            model = yield from self._fitted_to_curvature(run, sound[(len(sound) - 1) // 2])
        return model, model._lanes(coefs)

    def _fitted_to_curvature(self, run: Any, coefs: np.ndarray) -> Generator[glade.Pass, Any, "DenseModel"]:
        model, rows = copy.copy(self), run.table.rows
        model.coordinates = coordinates = self.standard
        if self.features.width <= WIDEST_WHITENED:
            hessian = yield from _Hessian(model, coefs).estimated()
            # The L1 term can be applied only along the features themselves.
            coordinates = (
                coordinates.evened(np.diag(hessian)) if self.penalty.l1 else coordinates.whitened(hessian)
            )
        model.dimensions = max(float(coordinates.curvatures.sum()), 1e-12)
        model.coordinates = coordinates.stretched(np.sqrt(self.loss.curvature * rows / model.dimensions))
        model.row_penalties = (np.array([model.coordinates.l1, model.coordinates.l2]) / rows).astype(
            np.float32
        )
        return model

    def _coefficients(self, weights: np.ndarray) -> np.ndarray:
        """The objective's weights, as coefficients on the centred and padded rows."""
        coefs = np.pad(weights, (0, self.length - len(weights)))
        coefs[self.features.width] -= self.label_shift
        return coefs

    def _lanes(self, coefs: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return np.stack([self.coordinates.of_coefficients(coefs)] * 2, axis=1).astype(
                np.float32, order="C"
            )

    def pack(self, weights: np.ndarray) -> np.ndarray:
        return self._lanes(self._coefficients(weights)[None])

    def unpack(self, lanes: np.ndarray, candidate: int) -> np.ndarray:
        coefs = self.coordinates.coefficients(lanes[candidate, AVERAGE])
        coefs[self.features.width] += self.label_shift
        return coefs[: self.objective.size]

    def lane_bytes(self, parameters: int, count: int) -> int:
        return 8 * self.length * count

    def penalties(self, lanes: np.ndarray, count: int) -> np.ndarray:
        with np.errstate(all="ignore"):
            return np.array([self.penalty.value(self.unpack(lanes, k)) for k in range(count)])

    def mover(self, lanes: np.ndarray, moves: Moves, longest_batch: int) -> Callable[..., None]:
        train, rotation = dense_kernels.trainer(self.loss), self.coordinates.rotation
        moving, rows_before = np.flatnonzero(moves.steps), moves.rows_before
        l1, l2 = self.row_penalties * np.float32(moves.penalty_scale)
        least_bend = np.float32(self.loss.curvature if self.target.classes is None else 0)
        paces = moving, moves.steps[moving], moves.batch_sizes[moving], l1, l2, least_bend
        ring = 1 << (longest_batch - 1).bit_length()
        slopes = np.empty((ring, -(-len(moving) // VECTOR) * VECTOR), np.float32)

        def move(rows: np.ndarray, *known: np.ndarray) -> None:
            nonlocal rows_before
            rotated = rows if rotation is None else rows @ rotation
            train(rotated, *known, lanes, *paces, rows_before, slopes, moves.lock)
            rows_before += len(rows)

        return move

    def shuffled(
        self, chunk: glade.Chunk, least_rows: int = 1
    ) -> Iterator[tuple[Any, np.ndarray, np.ndarray]]:
        """The rows are scaled, but not yet rotated."""
        scatter = dense_kernels.scatter_sparse if self.features.is_sparse else dense_kernels.scatter_dense
        centre, scale = glade.read_only(self.centre), glade.read_only(self.coordinates.scale)
        for group in in_groups(chunk, -(-len(chunk) // max(_GROUP_BYTES // (4 * self.length), least_rows))):
            places = np.random.default_rng(group.seed).permutation(len(group))
            rows = np.empty((len(group), self.length), np.float32)
            for matrix, ranges, offset in self.features.rows(group):
                scatter(matrix, ranges, places[offset:], centre, scale, rows)
            labels, row_weights = np.empty((2, len(group)), np.float32)
            labels[places], row_weights[places] = self.labels(group)
            yield rows, labels, row_weights

    def losses(self, lanes: np.ndarray, active: np.ndarray, *group: Any) -> np.ndarray:
        rows, *known = group
        weights, losses = lanes[np.flatnonzero(active), AVERAGE], np.zeros(len(active))
        with np.errstate(all="ignore"):  # a candidate may have diverged
            weights = self.coordinates.unrotated(weights)
            losses[active] = [dense_kernels.scorer(self.loss)(scores, *known) for scores in weights @ rows.T]
        return losses


class _Hessian(glade.GLA):
    """The loss's Hessian at `coefs`, and the rows' weighted squares, in the model's coordinates."""

    def __init__(self, model: DenseModel, coefs: np.ndarray) -> None:
        self.model, self.weights = model, model.coordinates.of_coefficients(coefs).astype(np.float32)

    def inputs(self) -> dict[str, Any]:
        return self.model.inputs()

    def init(self) -> dict[str, Any]:
        length = self.model.length
        return {
            "hessian": glade.Additive((length, length)),
            "squares": glade.Additive(length),
            "weight": glade.Additive(),
        }

    def accumulate(self, state: Any, chunk: glade.Chunk) -> None:
        loss = self.model.loss
        for rows, labels, row_weights in self.model.shuffled(chunk):
            state.squares += np.einsum("i,ij,ij->j", row_weights, rows, rows)
            state.weight += row_weights.sum(dtype=np.float64)
            curvatures = dense_kernels.curvatures(loss)(rows @ self.weights, labels, np.float32(_SMOOTHING))
            curvatures = np.maximum(curvatures, loss.curvature * _LEAST_CURVATURE)
            rows = rows * np.sqrt(curvatures * row_weights, dtype=np.float64)[:, None]
            state.hessian += rows.T @ rows

    def estimated(self) -> Generator[glade.Pass, Any, np.ndarray]:
        """For the whole table. A direction in which the sample is flat may be steep for a row outside it."""
        sample = yield glade.Pass(self, rows=_SAMPLE_ROWS)
        state, greatest = sample.state, self.model.coordinates.curvatures
        hessian = state.hessian * (sample.rows / sample.rows_read)
        seen = state.squares * (self.model.curvature / max(state.weight, 1e-300))
        unseen = np.where(seen < greatest / 2, greatest - seen, 0)
        typical = np.trace(hessian) / max(greatest.sum(), 1e-300)
        return hessian + np.diag(typical * unseen + (1e-5 if sample.exact else 2 / sample.rows_read))
