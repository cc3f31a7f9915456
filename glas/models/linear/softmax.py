"""Multinomial logistic regression: the loss log(sum_k exp(f_k)) - f_y, with a linear score f_k per class."""

from collections.abc import Generator
from typing import Any

import numpy as np

import glade
from glas.features import Features, Target
from glas.models.objective import Candidates, Line, Point

from .base import FeatureObjective
from .panel import Panel, padded
from .panel_kernels import WIDTH
from .softmax_curvature import SoftmaxCurvature
from .softmax_kernels import to_curvatures, to_odds, to_slopes

NO_CLASS = -1e30  # the score of the lanes past the last class
PICKS_PER_WEIGHT = 30
EXACT_WORK = 1e7  # rows times weights squared, up to which the Hessian is not sampled
RARE = 10  # rows of the rarest class that a useful sample holds


class SoftmaxObjective(FeatureObjective):
    def __init__(
        self, features: Features, target: Target, l1: float, l2: float, fit_intercept: bool, dtype: type
    ) -> None:
        self.classes = len(target.totals)
        super().__init__(features, target, l1, l2, fit_intercept, outputs=self.classes)
        self.panel = Panel(features, self.centre, dtype)
        self.precision = float(np.finfo(self.panel.dtype).eps)

        vectors, width = padded(self.classes) / WIDTH, features.width
        entries = features.nonzeros.sum() / features.table_rows
        self.loss_cost = 30 * vectors
        self.gradient_cost = vectors * (3 * entries if features.is_sparse else width / 2)
        self.row_cost = self.loss_cost + 4 * self.gradient_cost + (0 if features.is_sparse else width)
        self.hessian_cost = 100 + 10 * width + width**2 / 20 + 8 * self.classes**2
        self.least_sample = int(RARE / self._shares().min()) if target.totals.all() else 0

    def coefficients(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """[classes, features] and [classes]. Only the intercepts' differences matter, so they sum to zero."""
        models = self.models(weights)
        intercept = models[-1] - self.centre @ models[:-1]
        return np.ascontiguousarray(models[:-1].T), intercept - intercept.mean()

    def weights(self, coef: np.ndarray, intercept: np.ndarray) -> np.ndarray:
        return self.balanced(np.append(coef.T, intercept + coef @ self.centre)[: self.size])

    def balanced(self, vector: np.ndarray) -> np.ndarray:
        """A shift of every class at once changes only the penalty, and the L2 term is least with none."""
        rows = vector.reshape(-1, self.classes)
        return vector if self.penalty.l1 else (rows - rows.mean(axis=1, keepdims=True)).ravel()

    def models(self, weights: np.ndarray) -> np.ndarray:
        models = weights.reshape(-1, self.classes)
        return models if self.fit_intercept else np.vstack([models, np.zeros(self.classes)])

    def start(self, seed: int) -> np.ndarray:
        priors = np.log(self._shares())
        return self.weights(np.zeros((self.classes, self.features.width)), priors - priors.mean())

    def scales(self) -> np.ndarray:
        # One figure for all classes keeps steps from shifting every class at once, which gains nothing.
        shares = self._shares()
        curvature = self.target.total_weight * np.mean(shares * (1 - shares))
        return np.repeat(curvature * np.append(self.spread, 1), self.classes)[: self.size]

    def candidates(self, line: Line) -> Candidates:
        return _SoftmaxCandidates(self, line)

    def hessian(
        self, point: Point, rows: int, everywhere: bool = False, blur: float = 0.0
    ) -> Generator[glade.Pass, Any, np.ndarray]:
        """From about `rows` pairs of classes, picked among as many rows as `point` rests on."""
        rows *= 4 if everywhere else 1
        table_rows, panel = self.features.table_rows, self.panel.dense()
        diagonal = self.scales() if point.diagonal is None else point.diagonal + 1e-9 * self.scales()
        self.penalty.add_curvature(diagonal)
        scanned = min(max(rows, point.rows), table_rows)
        picks = max(rows, PICKS_PER_WEIGHT * self.size) * table_rows / scanned
        rates = self.models(np.minimum(picks / self.size / np.maximum(diagonal, 1e-300), 1e20))
        if table_rows * self.size**2 <= EXACT_WORK:
            rates[:] = 1e20
        lanes = panel.lanes(self.models(point.weights), NO_CLASS)
        gla = SoftmaxCurvature(panel, self.target, lanes, panel.padded(rates))
        sample = yield glade.Pass(gla, rows=scanned if scanned < table_rows else None)
        hessian = sample.value[: self.size, : self.size] * (sample.rows / sample.rows_read)
        if self.fit_intercept:  # adding one number to every intercept changes nothing, so that move is barred
            intercepts = hessian[-self.classes :, -self.classes :]
            intercepts += intercepts.diagonal().min() / self.classes
        return hessian

    def why_unbounded(self, point: Point) -> str | None:
        return self.why_separable(point)

    def _shares(self) -> np.ndarray:
        return np.maximum(self.target.totals / self.target.total_weight, 1e-12)


class _SoftmaxCandidates(Candidates):
    """Scores are linear in the step, so two products with the rows give those of every candidate."""

    objective: SoftmaxObjective

    def __init__(self, objective: SoftmaxObjective, line: Line) -> None:
        super().__init__(objective, line)
        self.origin = objective.panel.lanes(objective.models(line.origin), NO_CLASS)
        self.direction = objective.panel.lanes(objective.models(line.direction)) if line.steps.any() else None
        # Curvature is summed against squared features; in sparse rows, which are uncentred, plain ones too.
        self.moments = line.curved * (1 + objective.features.is_sparse)

    def keep(self, alive: np.ndarray) -> None:
        self.alive = alive

    def fields(self) -> dict[str, Any]:
        sums = self.objective.panel.sums_shape(self.objective.classes)
        return {
            "losses": glade.Additive(len(self.line.steps)),
            "slopes": glade.Additive((self.line.graded, *sums)),
            "curvatures": glade.Additive((self.moments, *sums)),
        }

    def accumulate(self, state: Any, chunk: glade.Chunk) -> None:
        all_y, all_weights = self.objective.target.weighted_rows(chunk)
        for tile in self.objective.panel.tiles(chunk, lanes=4 * self.origin.shape[1]):
            y, weights = all_y[tile.span], all_weights[tile.span]
            scores = tile.scores(self.origin)
            moves = scores if self.direction is None else tile.scores(self.direction)
            odds, norms = np.empty_like(scores), np.empty(len(scores), scores.dtype)
            for candidate in self.alive:
                step = float(self.line.steps[candidate])
                state.losses[candidate] += to_odds(scores, moves, step, y, weights, odds, norms)
                if self.moments and candidate == self.alive[0]:
                    curvatures = np.empty_like(odds)
                    to_curvatures(odds, norms, weights, curvatures)
                    for moment, sums in zip((tile.squared(), tile), state.curvatures, strict=False):
                        moment.add_gradients(curvatures, sums)
                if candidate < self.line.graded:
                    to_slopes(odds, norms, y, weights)
                    tile.add_gradients(odds, state.slopes[candidate])

    def gradient(self, state: Any, candidate: int) -> np.ndarray:
        gradients = self.objective.panel.gradients(state.slopes[..., candidate, :, :], self.objective.classes)
        gradients -= gradients.mean(axis=-1, keepdims=True)  # which is zero but for rounding
        return gradients.reshape(*gradients.shape[:-2], -1)[..., : self.objective.size]

    def diagonal(self, state: Any) -> np.ndarray | None:
        if not self.moments:
            return None
        objective = self.objective
        sums = state.curvatures[:, : objective.features.width + 1, : objective.classes]
        diagonal, centre = sums[0].copy(), objective.centre[:, None]
        if objective.features.is_sparse:
            diagonal[:-1] += centre * (centre * diagonal[-1] - 2 * sums[1, :-1])
        return np.maximum(diagonal.ravel()[: objective.size], 0)
