"""What the objectives of one-output and softmax models share."""

import math
from collections.abc import Generator
from types import SimpleNamespace
from typing import Any

import numpy as np

import glade
from glas.features import Features, Target
from glas.models.objective import Line, Objective, Penalty, Point

from .valleys import FEWEST_HITS, heavy_features, sampled_covariance

MOST_HEAVY_WEIGHTS = 128  # of one output
LEAST_SAMPLE_ROWS, MOST_SAMPLE_ROWS = 4096, 30_000


class FeatureObjective(Objective):
    """The weights are a flattened [features + 1, outputs] matrix, which ends in the scores at `centre`.

    Those scores stand in for the intercepts because they hardly depend on the coefficients.
    """

    def __init__(
        self, features: Features, target: Target, l1: float, l2: float, fit_intercept: bool, outputs: int
    ) -> None:
        self.features, self.target, self.fit_intercept, self.outputs = (
            features,
            target,
            fit_intercept,
            outputs,
        )
        self.size = (features.width + fit_intercept) * outputs
        self.penalty = Penalty(float(l1), float(l2), free=outputs * fit_intercept)
        self.centre = features.mean if fit_intercept else np.zeros(features.width)
        self.spread = features.variance if fit_intercept else features.variance + features.mean**2

    def inputs(self) -> dict[str, Any]:
        return {name: glade.Stored(name) for name in (*self.features.columns, *self.target.columns)}

    def loss_and_gradient(
        self, chunk: "glade.Chunk", weights: np.ndarray, gradient: np.ndarray | None
    ) -> float:
        candidates = self.candidates(Line.through(weights, graded=int(gradient is not None)))
        state = SimpleNamespace(
            **{name: np.zeros(field.shape, field.dtype) for name, field in candidates.fields().items()}
        )
        candidates.accumulate(state, chunk)
        if gradient is not None:
            gradient += candidates.gradient(state, 0)
        return float(candidates.losses(state)[0])

    def heavy_weights(self) -> Generator["glade.Pass", Any, tuple[np.ndarray, np.ndarray] | None]:
        most = int(MOST_HEAVY_WEIGHTS / self.outputs ** (1 / 3))
        squares = self.spread * self.target.total_weight
        heavy = heavy_features(self.features, squares, self.penalty, most, MOST_SAMPLE_ROWS)
        if not len(heavy):
            return None
        needed = FEWEST_HITS * self.features.table_rows / self.features.nonzeros[heavy].min()
        rows = int(min(max(3 * needed, LEAST_SAMPLE_ROWS), MOST_SAMPLE_ROWS))
        covariance, _ = yield from sampled_covariance(self.features, heavy, rows, self.fit_intercept)
        return heavy * self.outputs + np.arange(self.outputs)[:, None], covariance

    def gap_bound(self, point: Point, apart: np.ndarray | None = None) -> float:
        """The duality gap of the rows' slopes, with a Newton estimate for the unpenalised intercepts."""
        if not self.penalty.l2:
            return np.inf
        slope = self.penalty.least_slope(point.weights, point.gradient)
        if apart is not None:
            slope = slope.copy()
            slope[apart] = 0
        penalised = self.penalty.penalised(slope)
        free = slice(len(penalised), None)
        curvatures = point.value / 10 if point.diagonal is None else point.diagonal[free]
        of_intercepts = np.sum(slope[free] ** 2 / np.maximum(curvatures, 1e-300))
        return float(penalised @ penalised / (2 * self.penalty.l2) + 2 * of_intercepts)

    def why_separable(self, point: Point) -> str | None:
        """`why_unbounded`, for the logistic loss. A row on the wrong side costs log(2) times its weight."""
        if self.penalty.l1 or self.penalty.l2:
            return None
        is_weighted = self.target.weight is not None or self.target.key_weights is not None
        lightest = 1e-6 * self.target.total_weight / self.features.table_rows if is_weighted else 1.0
        if point.objective >= math.log(2) * lightest:
            return None
        return "the classes are separable, so without a penalty the weights grow for ever; set l2 above 0"
