"""Multinomial logistic regression: the loss log(sum_k exp(f_k)) - f_y, with a linear score f_k per class."""

from typing import Any

import numpy as np

import glade
from glas import simd
from glas.features import Features, Target
from glas.models.objective import Candidates, Line, Objective, Penalty, Point

from .panel import Panel, padded
from .panel_kernels import WIDTH

NO_CLASS = -1e30  # the score of the lanes past the last class
MOST_HESSIAN_WEIGHTS = 4000


class SoftmaxObjective(Objective):
    """The weights are a flattened [features + 1, classes] matrix, whose last row is the scores at `centre`."""

    def __init__(
        self, features: Features, target: Target, l1: float, l2: float, fit_intercept: bool, dtype: type
    ) -> None:
        self.features, self.target, self.fit_intercept = features, target, fit_intercept
        self.classes = len(target.totals)
        self.size = (features.width + fit_intercept) * self.classes
        self.penalty = Penalty(l1, l2, free=self.classes * fit_intercept)
        self.centre = features.mean if fit_intercept else np.zeros(features.width)
        self.panel = Panel(features, self.centre, dtype)
        self.precision = float(np.finfo(self.panel.dtype).eps)

        vectors = padded(self.classes) / WIDTH
        entries = features.nonzeros.sum() / features.table_rows if features.is_sparse else features.width / 2
        self.loss_cost = 25 * vectors
        self.gradient_cost = entries * vectors * (3 if features.is_sparse else 1)
        self.row_cost = self.loss_cost + 3 * self.gradient_cost
        if self.size <= MOST_HESSIAN_WEIGHTS:
            self.hessian_cost = self.size**2 / 14 + 6 * self.size

    def inputs(self) -> dict[str, Any]:
        return {name: glade.Stored(name) for name in self.features.columns + self.target.columns}

    def coefficients(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """[classes, features] and [classes]. Only the intercepts' differences matter, so they sum to zero."""
        models = self.models(weights)
        intercept = models[-1] - self.centre @ models[:-1]
        return np.ascontiguousarray(models[:-1].T), intercept - intercept.mean()

    def weights(self, coef: np.ndarray, intercept: np.ndarray) -> np.ndarray:
        return np.append(coef.T, intercept + coef @ self.centre)[: self.size]

    def models(self, weights: np.ndarray) -> np.ndarray:
        models = weights.reshape(-1, self.classes)
        return models if self.fit_intercept else np.vstack([models, np.zeros(self.classes)])

    def start(self, seed: int) -> np.ndarray:
        priors = np.log(self._shares())
        return self.weights(np.zeros((self.classes, self.features.width)), priors - priors.mean())

    def scales(self) -> np.ndarray:
        # One figure for all classes keeps steps clear of the shift of every class at once, which changes nothing.
        squares = np.append(self.features.variance + (self.features.mean - self.centre) ** 2, 1)
        shares = self._shares()
        curvature = self.target.total_weight * np.mean(shares * (1 - shares))
        return np.repeat(curvature * squares, self.classes)[: self.size]

    def candidates(self, line: Line) -> Candidates:
        return _SoftmaxCandidates(self, line)

    def loss_and_gradient(
        self, chunk: glade.Chunk, weights: np.ndarray, gradient: np.ndarray | None
    ) -> float:
        candidates = _SoftmaxCandidates(self, Line.through(weights, graded=int(gradient is not None)))
        losses, sums = np.zeros(1), np.zeros((1, *self.panel.sums_shape(self.classes)))
        candidates.add(losses, sums, chunk)
        if gradient is not None:
            gradient += candidates.flattened(sums[0])
        return float(losses[0])

    def add_hessian(self, chunk: glade.Chunk, weights: np.ndarray, hessian: np.ndarray) -> None:
        """The sum of x x' (x) (diag(p) - p p'), with the classes on the inner axis."""
        models, used = self.models(weights), self.size // self.classes
        _, row_weights = self.target.rows(chunk)
        by_class = np.zeros((self.classes, used, self.classes, used))
        for tile in self.panel.tiles(chunk, lanes=self.size, most_rows=512):
            rows = self.panel.centred(tile)
            scores = (rows @ models).T
            odds = np.exp(scores - scores.max(axis=0))
            chances = odds / odds.sum(axis=0)
            rows = np.ascontiguousarray(rows[:, :used].T)
            if row_weights is not None:
                rows *= np.sqrt(row_weights[tile.span])
            spread = (chances[:, None, :] * rows).reshape(self.size, -1)
            by_class -= (spread @ spread.T).reshape(by_class.shape)
            for k, block in enumerate((spread @ rows.T).reshape(self.classes, used, used)):
                by_class[k, :, k, :] += block
        hessian += by_class.transpose(1, 0, 3, 2).reshape(hessian.shape)

    def hessian(self, point: Point, rows: int) -> Any:
        """With curvature added along the shift of all classes at once, where the loss is flat."""
        hessian = yield from super().hessian(point, rows)
        blocks = hessian.reshape(-1, self.classes, len(hessian) // self.classes, self.classes)
        # Under an L1 penalty the best coefficients need not sum to zero, so that shift stays free.
        for j in range(self.features.width if self.penalty.l1 else 0, len(blocks)):
            blocks[j, :, j, :] += np.trace(blocks[j, :, j, :]) / self.classes**2 * 1e-3
        return hessian

    def why_unbounded(self, point: Point) -> str | None:
        lightest = np.log(2) * self.target.total_weight / self.features.table_rows
        is_penalised = self.penalty.l1 or np.any(self.penalty.l2)
        if is_penalised or point.objective > 1e-3 * lightest:
            return None
        return "the classes are separable, so with no penalty the coefficients grow without limit; set l2"

    def _shares(self) -> np.ndarray:
        return np.maximum(self.target.totals / self.target.total_weight, 1e-12)


class _SoftmaxCandidates(Candidates):
    """Scores are linear in the step, so two products with the rows give those of every candidate."""

    objective: SoftmaxObjective

    def __init__(self, objective: SoftmaxObjective, line: Line) -> None:
        super().__init__(objective, line)
        self.origin = objective.panel.lanes(objective.models(line.origin), NO_CLASS)
        self.direction = objective.panel.lanes(objective.models(line.direction)) if line.steps.any() else None

    def keep(self, alive: np.ndarray) -> None:
        self.alive = alive

    def fields(self) -> dict[str, Any]:
        sums = self.objective.panel.sums_shape(self.objective.classes)
        return {
            "losses": glade.Additive(len(self.line.steps)),
            "sums": glade.Additive((self.line.graded, *sums)),
        }

    def accumulate(self, state: Any, chunk: glade.Chunk) -> None:
        self.add(state.losses, state.sums, chunk)

    def add(self, losses: np.ndarray, sums: np.ndarray, chunk: glade.Chunk) -> None:
        y, weights = self.objective.target.rows(chunk)
        weights = np.ones(len(y)) if weights is None else weights
        for tile in self.objective.panel.tiles(chunk, lanes=3 * self.origin.shape[1]):
            scores = tile.scores(self.origin)
            moves = scores if self.direction is None else tile.scores(self.direction)
            slopes, norms = np.empty_like(scores), np.empty(len(scores), scores.dtype)
            for candidate in self.alive:
                step = float(self.line.steps[candidate])
                losses[candidate] += _terms(
                    scores, moves, step, y[tile.span], weights[tile.span], slopes, norms
                )
                if candidate < self.line.graded:
                    _normalise(slopes, norms, y[tile.span], weights[tile.span])
                    tile.add_gradients(slopes, sums[candidate])

    def gradient(self, state: Any, candidate: int) -> np.ndarray:
        return self.flattened(state.sums[..., candidate, :, :])

    def flattened(self, sums: np.ndarray) -> np.ndarray:
        gradients = self.objective.panel.gradients(sums, self.objective.classes)
        gradients -= gradients.mean(axis=-1, keepdims=True)  # which is zero but for rounding
        return gradients.reshape(*sums.shape[:-2], -1)[..., : self.objective.size]


@glade.jit(_nrt=False)
def _terms(
    scores: np.ndarray,
    moves: np.ndarray,
    step: float,
    y: np.ndarray,
    weights: np.ndarray,
    odds: np.ndarray,
    norms: np.ndarray,
) -> float:
    """The summed loss at `scores + step * moves`, leaving each class's odds and each row's sum of them."""
    lanes, loss = scores.shape[1], 0.0
    zero = simd.splat(scores.dtype.type(0), WIDTH)
    for i in range(len(y)):
        highest = zero - np.inf
        for lane in range(0, lanes, WIDTH):
            score = simd.fma(step, simd.load(moves, (i, lane), WIDTH), simd.load(scores, (i, lane), WIDTH))
            simd.store(odds, (i, lane), score)
            highest = simd.maximum(score, highest)
        norms[i] = simd.greatest(highest)
    for i in range(len(y)):
        top, total = norms[i], zero
        loss += weights[i] * (top - odds[i, np.uint64(np.int64(y[i]))])
        for lane in range(0, lanes, WIDTH):
            odd = simd.exp(simd.load(odds, (i, lane), WIDTH) - top)
            simd.store(odds, (i, lane), odd)
            total += odd
        norms[i] = simd.total(total)
    logs = simd.splat(0.0, WIDTH)
    for i in range(0, len(y), WIDTH):
        norm = simd.maximum(simd.load_first(norms, i, len(y) - i, WIDTH), 1)
        logs = simd.fma(
            simd.convert(simd.log(norm), np.float64), simd.load_first(weights, i, len(y) - i, WIDTH), logs
        )
    return loss + simd.total(logs)


@glade.jit(_nrt=False)
def _normalise(odds: np.ndarray, norms: np.ndarray, y: np.ndarray, weights: np.ndarray) -> None:
    """Turn the odds into the derivatives of each row's weighted loss by its scores."""
    for i in range(len(y)):
        factor = weights[i] / norms[i]
        for lane in range(0, odds.shape[1], WIDTH):
            simd.store(odds, (i, lane), simd.load(odds, (i, lane), WIDTH) * factor)
    for i in range(len(y)):
        odds[i, np.uint64(np.int64(y[i]))] -= weights[i]
