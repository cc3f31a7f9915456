"""The objective of a linear model with one output."""

import functools
import math
from collections.abc import Generator
from typing import Any

import numpy as np

import glade
from glas.features import Features, Target
from glas.models.objective import Line, Point

from .base import FeatureObjective
from .candidates import LinearCandidates
from .curvature import Curvature, add_mirrored
from .losses import LOGISTIC, SQUARED, Loss
from .valleys import SCATTERED_ROWS

FIRST_SMOOTHING = 1.0
CACHED_FEATURES = 30_000  # beyond this a sparse model's random accesses leave the core's own cache
WEAK_L2 = 0.01
COMMON = 1000  # a common feature is in more rows than this, and in more than one row of this many
RARE = 30  # a sample says little about a class or feature of which it holds fewer rows


class LinearObjective(FeatureObjective):
    """The sum of weight * loss(x.coef + intercept, y) over rows, plus the penalty on `coef`."""

    def __init__(
        self, features: Features, target: Target, loss: Loss, l1: float, l2: float, fit_intercept: bool = True
    ) -> None:
        super().__init__(features, target, l1, l2, fit_intercept, outputs=1)
        self.loss, self.quadratic = loss, loss is SQUARED
        # The intercept does a constant feature's work, whose gradient would be only rounding error.
        self.constants = np.flatnonzero((self.spread == 0) & (features.mean != 0))
        self.label_shift = target.mean if loss is SQUARED and fit_intercept else 0.0
        self.smoothing = FIRST_SMOOTHING if loss.corner else 0.0
        creeps = bool(loss.corner or l1 or l2 < WEAK_L2)
        self.real: Any = (
            _sparse_type(features, creeps) if features.is_sparse else np.dtype(features.dtype).type
        )
        # The features, and the intercept, whose float32 sums need emptying.
        self.common = np.empty(0, np.intp)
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
        return np.append(np.zeros(self.features.width), [intercept] * self.fit_intercept)

    def scales(self) -> np.ndarray:
        return np.append(self.spread, [1.0] * self.fit_intercept) * (
            self.target.total_weight * self.loss.curvature
        )

    def candidates(self, line: Line) -> LinearCandidates:
        return LinearCandidates(self, line)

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

    def hessian(
        self, point: Point, rows: int, everywhere: bool = False, blur: float = 0.0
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
        products = sample.value if sample.exact else sample.value * (sample.rows / sample.rows_read)
        if features.is_sparse:
            rest = np.append(self.centre - shift, 0)
            add_mirrored(products, rest, rest * products[-1, -1] / 2 - products[-1])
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

    def why_unbounded(self, point: Point) -> str | None:
        return self.why_separable(point) if self.loss is LOGISTIC else None

    def stochastic(self) -> Any:
        from .stochastic import linear_stochastic

        return linear_stochastic(self)


def _sparse_type(features: Features, creeps: bool) -> Any:
    """Float32 where a model too wide for the cache would gain from it, and no feature needs more digits."""
    # A descent that creeps ends with many tiny gains, which rounding hides unless there are many rows.
    if features.width <= CACHED_FEATURES or (creeps and features.table_rows < 200_000):
        return np.float64
    variance, squared_mean = features.variance, features.mean**2
    is_tame = (variance < 100) & (squared_mean <= 100 * variance) & ((variance > 1e-24) | (variance == 0))
    return np.float32 if is_tame.all() else np.float64
