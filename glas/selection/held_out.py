"""Scoring finished models on the rows that they were not trained on."""

from typing import Any

import numpy as np

import glade
from glas.models.linear.losses import HINGE, SQUARED
from glas.models.linear.metrics import log_probabilities, predicted_classes
from glas.models.linear.panel import Panel
from glas.models.linear.problem import Problem, Solution

from .folds import BUCKETS, Folds

# Among overlapping classes the hinge loss favours a model of zeros, so an SVM is judged by its mistakes.
MEASURES = {"logistic": "log loss", "squared": "half the squared error", "hinge": "error rate"}


class HeldOutLosses(glade.GLA):
    """Each solution's weighted loss on one fold, summed by bucket."""

    def __init__(self, problem: Problem, solutions: list[Solution], folds: Folds, fold: int) -> None:
        self.problem, self.folds, self.fold, self.count = problem, folds, fold, len(solutions)
        features = problem.features
        coef = np.concatenate([solution.coef for solution in solutions])
        intercept = np.concatenate([solution.intercept for solution in solutions])
        self.panel = Panel(features, features.mean, problem.dtype)
        self.lanes = self.panel.lanes(
            np.vstack([coef.T, intercept + coef @ (features.shift + features.mean)])
        )

    def inputs(self) -> dict[str, Any]:
        return self.problem.inputs(*self.folds.columns)

    def init(self) -> dict[str, Any]:
        return {"losses": glade.Additive((self.count, BUCKETS)), "weights": glade.Additive(BUCKETS)}

    def accumulate(self, state: Any, chunk: glade.Chunk) -> None:
        folds, buckets = np.divmod(self.folds.groups(chunk), BUCKETS)
        chunk, buckets = chunk.where(folds == self.fold), buckets[folds == self.fold]
        if len(chunk) == 0:
            return
        y, weights = self.problem.target.weighted_rows(chunk)
        state.weights += np.bincount(buckets, weights, BUCKETS)
        outputs = self.problem.outputs
        for tile in self.panel.tiles(chunk, self.lanes.shape[1]):
            scores = tile.scores(self.lanes)[:, : self.count * outputs].reshape(-1, self.count, outputs)
            losses = self._losses(scores.astype(np.float64), y[tile.span]) * weights[tile.span, None]
            for candidate, column in enumerate(losses.T):
                state.losses[candidate] += np.bincount(buckets[tile.span], column, BUCKETS)

    def _losses(self, scores: np.ndarray, y: np.ndarray) -> np.ndarray:
        """[rows, solutions], from scores [rows, solutions, outputs]."""
        if self.problem.loss is SQUARED:
            return (scores[..., 0] - y[:, None]) ** 2 / 2
        truth = np.maximum(y, 0).astype(np.int64)
        if self.problem.loss is HINGE:
            return predicted_classes(scores) != truth[:, None]
        return -log_probabilities(scores)[np.arange(len(y)), :, truth]
