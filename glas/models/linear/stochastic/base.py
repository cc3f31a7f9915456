"""What the dense and sparse forms of linear SGD have in common."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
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

    @abstractmethod
    def shuffled(
        self, chunk: glade.Chunk, least_rows: int = 1
    ) -> Iterator[tuple[Any, np.ndarray, np.ndarray]]:
        """The chunk in random order, as groups of rows in the kernels' form, with labels and row weights.

        A group is valid only until the next is made.
        """

    @abstractmethod
    def losses(self, lanes: np.ndarray, active: np.ndarray, *rows: Any) -> np.ndarray:
        """The frozen candidates' losses on one such group."""

    @abstractmethod
    def mover(self, lanes: np.ndarray, moves: Moves, longest_batch: int) -> Callable[..., None]:
        """The function that trains `lanes` on one such group after another."""

    def update(self, lanes: np.ndarray, chunk: glade.Chunk, moves: Moves) -> None:
        self.update_and_score(lanes, chunk, moves, [])

    def score(self, lanes: np.ndarray, chunk: glade.Chunk, active: np.ndarray) -> np.ndarray:
        return sum(
            (self.losses(lanes, active, *rows) for rows in self.shuffled(chunk)), np.zeros(len(active))
        )

    def update_and_score(
        self,
        lanes: np.ndarray,
        chunk: glade.Chunk,
        moves: Moves,
        frozen: Sequence[tuple[np.ndarray, np.ndarray]],
    ) -> tuple[None, list[np.ndarray]]:
        longest_batch = int(min(moves.batch_sizes.max(), len(chunk)))
        move, scores = (
            self.mover(lanes, moves, longest_batch),
            [np.zeros(len(active)) for _, active in frozen],
        )
        for rows in self.shuffled(chunk, longest_batch):
            for losses, (held, active) in zip(scores, frozen, strict=True):
                losses += self.losses(held, active, *rows)
            move(*rows)
        return None, scores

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
