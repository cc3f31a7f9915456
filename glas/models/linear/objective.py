"""The objective of a linear model with one output."""

import functools
import math
from collections.abc import Generator
from types import SimpleNamespace
from typing import Any

import numpy as np

import glade
from glas.features import Features, Target
from glas.models.objective import Line, Objective, Penalty, Point

from .candidates import LinearCandidates
from .curvature import Curvature
from .losses import LOGISTIC, SQUARED, Loss

FIRST_SMOOTHING = 1.0
CACHED_FEATURES = 30_000  # beyond this a sparse model's random accesses leave the core's own cache
SCATTERED_ROWS = 1 << 17  # over a hundred blocks, which a fair sample of unshuffled rows needs
COMMON = 1000  # a common feature is in more rows than this, and in more than one row of this many
RARE = 30  # a sample says little about a class or feature of which it holds fewer rows


class LinearObjective(Objective):
    """The sum of weight * loss(x.coef + intercept, y) over rows, plus the penalty on `coef`.

    The weights are `coef`, then the score at `centre`, the features' means. That score stands in for the
    intercept because it hardly depends on the coefficients.
    """

    def __init__(
        self, features: Features, target: Target, loss: Loss, l1: float, l2: float, fit_intercept: bool = True
    ) -> None:
        self.features, self.target, self.loss, self.fit_intercept = features, target, loss, fit_intercept
        self.size = features.width + fit_intercept
        self.penalty = Penalty(float(l1), float(l2), free=int(fit_intercept))
        self.centre = features.mean if fit_intercept else np.zeros(features.width)
        self.spread = features.variance if fit_intercept else features.variance + features.mean**2
        # The intercept does a constant feature's work, whose gradient would be only rounding error.
        self.constants = np.flatnonzero((self.spread == 0) & (features.mean != 0))
        self.label_shift = target.mean if loss is SQUARED and fit_intercept else 0.0
        self.smoothing = FIRST_SMOOTHING if loss.corner else 0.0
        self.real: Any = _sparse_type(features, loss) if features.is_sparse else np.dtype(features.dtype).type
        self.common = np.empty(
            0, np.intp
        )  # the features, and the intercept, whose float32 sums need emptying
        if features.is_sparse and self.real is np.float32:
            self.common = np.append(
                np.flatnonzero(features.nonzeros > max(COMMON, features.table_rows / COMMON)), features.width
            )
        self.precision = float(np.finfo(self.real).eps)
        if target.classes is not None:
            self.least_sample = int(RARE * target.total_weight / target.totals.min())
        self._set_costs()

    def _set_costs(self) -> None:
        width, wordy = self.features.width, np.dtype(self.real).itemsize / 4
        self.loss_cost = self.loss.cost * wordy**1.5
        if self.features.is_sparse:
            entries = float(self.features.nonzeros.sum()) / max(self.features.table_rows, 1)
            per_entry = 5 if width <= CACHED_FEATURES else 7
            self.row_cost, self.gradient_cost = 30 + per_entry * entries, 2 + per_entry * entries / 5
            self.hessian_cost = 20 + 1.5 * entries**2
        else:
            self.row_cost, self.gradient_cost = 12 + 0.75 * width * wordy, 1 + width * wordy / 15
            self.hessian_cost = 40 + width * wordy * (4 + width / 24)

    def inputs(self) -> dict[str, Any]:
        return {name: name for name in (*self.features.columns, *self.target.columns)}

    def coefficients(self, weights: np.ndarray) -> tuple[np.ndarray, float]:
        """`coef` and `intercept`, for the features as they are delivered."""
        coef = weights[: self.features.width]
        return coef, float(weights[-1] - coef @ self.centre) if self.fit_intercept else 0.0

    def weights(self, coef: np.ndarray, intercept: float) -> np.ndarray:
        """The inverse of `coefficients`, for a warm start."""
        weights = np.append(coef, [intercept + coef @ self.centre] if self.fit_intercept else [])
        weights[self.constants] = 0
        return weights

    def start(self, seed: int) -> np.ndarray:
        """Zero coefficients, and about the best intercept for them."""
        mean = self.target.mean
        intercept = math.log(self.target.totals[1] / self.target.totals[0]) if self.loss is LOGISTIC else mean
        return self.weights(np.zeros(self.features.width), intercept)

    def scales(self) -> np.ndarray:
        return np.append(self.spread, [1.0] * self.fit_intercept) * (
            self.target.total_weight * self.loss.curvature
        )

    def candidates(self, line: Line) -> LinearCandidates:
        return LinearCandidates(self, line)

    def loss_and_gradient(
        self, chunk: "glade.Chunk", weights: np.ndarray, gradient: np.ndarray | None
    ) -> float:
        candidates = self.candidates(Line.through(weights, graded=int(gradient is not None)))
        state = SimpleNamespace(
            **{name: np.zeros(f.shape, f.dtype) for name, f in candidates.fields().items()}
        )
        candidates.accumulate(state, chunk)
        if gradient is not None:
            gradient += candidates.gradient(state, 0)
        return float(candidates.losses(state)[0])

    def centred_gradient(self, sums: np.ndarray) -> np.ndarray:
        """The gradient by the weights, from the kernels' gradient by `coef` and `intercept`, in place."""
        gradient = sums[..., : self.size]
        if self.fit_intercept:
            gradient[..., :-1] -= sums[..., -1:] * self.centre
        gradient[..., self.constants] = 0
        return gradient

    def centred_diagonal(self, sums: np.ndarray) -> np.ndarray:
        """About the Hessian's diagonal, from the kernels' sums of curvature times x^2, in place."""
        diagonal = sums[: self.size]
        if self.fit_intercept:
            diagonal[:-1] *= self._share_of_spread
        return diagonal

    @functools.cached_property
    def _share_of_spread(self) -> np.ndarray:
        return self.spread / np.maximum(self.spread + self.centre**2, np.finfo(float).tiny)

    def hessian(self, point: Point, rows: int) -> Generator["glade.Pass", Any, np.ndarray]:
        return self.careful_hessian(point, rows, everywhere=False, blur=0.0)

    def careful_hessian(
        self, point: Point, rows: int, everywhere: bool, blur: float
    ) -> Generator["glade.Pass", Any, np.ndarray]:
        features, table_rows = self.features, self.features.table_rows
        greatest = self.loss.curvature / (self.smoothing or 1) * self.target.total_weight / table_rows
        typical = greatest / 4
        if self.fit_intercept and point.diagonal is not None:
            typical = max(point.diagonal[-1] / table_rows, greatest * 1e-12)
        scanned = min(rows * greatest / typical, max(rows, point.rows))
        if point.exact:
            scanned = max(scanned, min(SCATTERED_ROWS, table_rows / 5))
        if everywhere or scanned > table_rows / 2:
            scanned = table_rows
        threshold = typical * (scanned / rows if rows < table_rows else 1e-9)

        # Shifting sparse rows would fill them, so only features that every row holds are shifted in advance.
        shift = self.centre * (features.nonzeros == table_rows) if features.is_sparse else self.centre
        candidates = LinearCandidates(self, Line(point.weights, self._probe, np.zeros(1), graded=0), blur)
        sample = yield glade.Pass(
            Curvature(candidates, threshold, shift), rows=int(scanned) if scanned < table_rows else None
        )
        products = sample.value * (sample.rows / sample.rows_read)
        if features.is_sparse:
            products[:-1] -= np.outer(self.centre - shift, products[-1])
            products[:, :-1] -= np.outer(products[:, -1], self.centre - shift)
        products[self.constants] = products[:, self.constants] = 0
        return products[: self.size, : self.size]

    def hessian_diagonal(self, hessian: np.ndarray) -> np.ndarray:
        """What `centred_diagonal` would give for the rows behind `hessian`."""
        diagonal = hessian.diagonal().copy()
        if self.fit_intercept:
            diagonal[:-1] += self.centre * (2 * hessian[-1, :-1] + self.centre * hessian[-1, -1])
        return self.centred_diagonal(diagonal)

    def doubt(self, rows: int) -> np.ndarray:
        """Curvature that holds back the weights of features too rare to show in a sample of `rows` rows."""
        share, nonzeros = rows / self.features.table_rows, self.features.nonzeros
        hits = np.append(np.maximum(nonzeros, 1) * share, [rows] * self.fit_intercept)
        return np.where(hits < RARE, self.scales() / hits, 0)

    @functools.cached_property
    def _probe(self) -> np.ndarray:
        """A random sum of the standardised features, which exceeds one mostly on rows far from the centre."""
        signs = np.random.default_rng(0).choice([-0.5, 0.5], len(self.spread))
        units = np.sqrt(np.where(self.spread > 0, self.spread, np.inf) * len(signs))
        return np.append(signs / units, [0.0] * self.fit_intercept)

    def gap_bound(self, point: Point) -> float:
        """The duality gap of the rows' slopes, with a Newton estimate for the unpenalised intercept."""
        if not self.penalty.l2:
            return np.inf
        slope = self.penalty.least_slope(point.weights, point.gradient)
        penalised = self.penalty.penalised(slope)
        curvature = point.diagonal[-1] if point.diagonal is not None else point.value / 10
        of_intercept = slope[-1] ** 2 / max(curvature, 1e-300) if self.fit_intercept else 0.0
        return float(penalised @ penalised / (2 * self.penalty.l2) + 2 * of_intercept)

    def why_unbounded(self, point: Point) -> str | None:
        if self.loss is not LOGISTIC or self.penalty.l1 or self.penalty.l2:
            return None
        # A row on the wrong side costs at least log(2) times its weight.
        mean_weight = self.target.total_weight / self.features.table_rows
        lightest = (
            1.0 if self.target.weight is None and self.target.key_weights is None else 1e-6 * mean_weight
        )
        if point.objective >= math.log(2) * lightest:
            return None
        return "the classes are separable, so without a penalty the weights grow for ever; set l2 above 0"

    def stochastic(self) -> Any:
        from .stochastic import linear_stochastic

        return linear_stochastic(self)


def _sparse_type(features: Features, loss: Loss) -> Any:
    """Float32 where a model too wide for the cache would gain from it, and no feature needs more digits."""
    # Descent on a corner ends with many tiny gains, which rounding hides unless there are many rows.
    if features.width <= CACHED_FEATURES or (loss.corner and features.table_rows < 200_000):
        return np.float64
    variance, squared_mean = features.variance, features.mean**2
    is_tame = (variance < 1e20) & (squared_mean <= 100 * variance) & ((variance > 1e-24) | (variance == 0))
    return np.float32 if is_tame.all() else np.float64
