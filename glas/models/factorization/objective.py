"""The squared error of a factorization, for batch and stochastic descent.

The weights describe standardised ratings, so that steps and starting points suit any scale. Losses and
penalties are in the ratings' own units.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

import glade
from glas.models.factorization.kernels import Ratings, fill_pace, kernels, padded_width, parts
from glas.models.factorization.reading import RatingReader
from glas.models.objective import Penalty
from glas.models.swept import SweptObjective, sum_of_squares

BIAS_WEIGHT = 4.0  # over the ratings' standard deviation: what a squared bias counts for in the penalty
_BIAS_RATE = 0.3  # of the factors' step
RATE_POWER = 0.35  # a node with n ratings takes steps in proportion to n to minus this
_PACES_KEPT = 4


class RatingObjective(SweptObjective[Ratings]):
    convex = False
    batch_size = 8  # lets the processor overlap the ratings' dot products
    step = 0.12 * batch_size

    def __init__(self, reader: RatingReader, rank: int, l2: float) -> None:
        self.reader, self.census, self.rank, self.l2 = reader, reader.census, rank, l2
        counts, spread = self.census.counts, self.census.spread
        self.width = padded_width(rank)
        self.size, self.row_cost = len(counts) * (self.width + 1), 40.0 + 2 * self.width
        self.factor_l2, self.bias_l2 = l2 * spread * np.sqrt(counts), l2 * spread * BIAS_WEIGHT
        self._paces: dict[float, np.ndarray] = {}

    def with_l2(self, l2: float) -> "RatingObjective":
        return RatingObjective(self.reader, self.rank, l2)

    @cached_property
    def penalty(self) -> Penalty:  # type: ignore[override]
        return Penalty(l2=self._flat(self.factor_l2, np.full(len(self.factor_l2), self.bias_l2)))

    def penalty_of(self, weights: np.ndarray) -> float:
        factors, biases = parts(weights, self.width)
        lengths = np.einsum("ij,ij->i", factors, factors)
        return float((self.factor_l2 * lengths).sum() + self.bias_l2 * sum_of_squares(biases)) / 2

    def inputs(self) -> dict[str, Any]:
        return self.census.columns._asdict()

    def start(self, seed: int, spread: float = 0.05) -> np.ndarray:
        """Small random factors, since zero is a saddle point."""
        weights = np.zeros(self.size)
        factors = parts(weights, self.width)[0][:, : self.rank]
        factors[:] = (np.random.default_rng(seed).random(factors.shape, np.float32) - 0.5) * (
            spread * 12**0.5
        )
        return weights

    def scales(self) -> np.ndarray:
        curvature = self.census.counts * self.census.spread**2
        return self._flat(curvature / self.rank, curvature)

    def pieces(self, chunk: glade.Chunk, shuffle: bool) -> Iterator[Ratings]:
        return self.reader.pieces(chunk, shuffle)

    def loss(self, piece: Ratings, weights: np.ndarray, gradient: np.ndarray | None = None) -> float:
        errors, weights = np.empty_like(piece.values), glade.read_only(weights)
        kernels(self.width).residuals(weights, piece, errors)
        if gradient is not None:
            kernels(self.width).add_gradient(
                weights, piece, errors * np.float32(self.census.spread**2), gradient
            )
        return self.census.spread**2 / 2 * sum_of_squares(errors)

    def move(self, piece: Ratings, weights: np.ndarray, step: float, batch: int, lock: np.ndarray) -> float:
        errors, pace = np.empty_like(piece.values), self._pace(step)
        kernels(self.width).descend(weights, piece, errors, pace, batch, lock)
        return self.census.spread**2 / 2 * sum_of_squares(errors)

    def _pace(self, step: float) -> np.ndarray:
        if (pace := self._paces.get(step)) is None:
            pace = np.empty(4 * len(self.census.counts), np.float32)
            fill_pace(*self._rates_and_decays, np.float32(step), pace)
            self._paces = dict([*self._paces.items(), (step, pace)][-_PACES_KEPT:])
        return glade.read_only(pace)

    @cached_property
    def _rates_and_decays(self) -> tuple[np.ndarray, np.ndarray]:
        """For each node's factors, then its bias. Few ratings are few chances, so steps are longer."""
        counts = self.census.counts
        rates = (np.maximum(counts, 50, dtype=np.float32) / 100) ** -RATE_POWER
        share = 1 / (counts * self.census.spread**2)
        return (
            np.stack([rates, _BIAS_RATE * rates], axis=1).ravel(),
            np.stack([share * self.factor_l2, share * self.bias_l2], axis=1, dtype=np.float32).ravel(),
        )

    def _flat(self, for_factors: np.ndarray, for_biases: np.ndarray) -> np.ndarray:
        return np.concatenate([np.repeat(for_factors, self.width), for_biases])
