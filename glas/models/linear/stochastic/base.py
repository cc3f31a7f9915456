"""What the dense and sparse forms of linear SGD have in common."""

from collections.abc import Iterator
from typing import Any

import numpy as np

import glade
from glas.models.stochastic import Moves, StochasticModel

# An L1 fit ends by zeroing the weights that are within one of these many standard errors of zero.
_TRIMS = (0.03, 0.1, 0.3, 0.6, 1.0, 1.5, 2.5)


class LinearStochastic(StochasticModel):
    """Candidates hold a weight for each feature and then an intercept, which stays zero if none is fitted."""

    def __init__(self, objective: Any) -> None:
        self.features, self.target, self.loss = objective.features, objective.target, objective.loss
        self.penalty, self.fit_intercept = objective.penalty, objective.fit_intercept
        self.objective = objective
        # Labels far from zero would lose their digits in float32.
        self.label_shift = self.target.mean if self.fit_intercept and self.target.classes is None else 0.0
        #: The most that the summed loss curves by, along a feature whose mean square is one.
        self.curvature = self.loss.curvature * self.target.total_weight

    def inputs(self) -> dict[str, Any]:
        return self.objective.inputs()

    def update(self, lanes: np.ndarray, chunk: glade.Chunk, moves: Moves) -> None:
        self.update_and_score(lanes, chunk, moves, [])

    def labels(self, chunk: glade.Chunk) -> tuple[np.ndarray, np.ndarray]:
        """The labels and row weights, as the kernels take them."""
        y, weights = self.target.rows(chunk)
        weights = np.ones(len(y), np.float32) if weights is None else weights.astype(np.float32)
        return (y - self.label_shift).astype(np.float32), weights

    def first_step(self, dimensions: float, rows: int) -> float:
        """The more rows there are for each weight, the more a step's noise matters and the less its reach."""
        return min(0.5, np.sqrt(dimensions / rows)) / self.loss.curvature

    def variants(self, weights: np.ndarray) -> Iterator[np.ndarray]:
        """Noise leaves the weights that L1 would zero hovering near it, so try zeroing the slightest."""
        if self.penalty.l1:
            width = self.features.width
            significance = np.abs(weights[:width]) * np.sqrt(self.curvature * self.features.variance)
            for trim in _TRIMS:
                yield np.append(weights[:width] * (significance >= trim), weights[width:])
