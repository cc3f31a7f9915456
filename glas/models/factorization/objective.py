"""The squared error of a factorization, for batch and stochastic descent.

The weights describe standardised ratings, so that steps and starting points suit any scale. Losses and
penalties are in the ratings' own units.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

import glade
from glas.models.factorization.kernels import Ratings, kernels, padded_width, parts
from glas.models.factorization.reading import RatingReader
from glas.models.objective import Penalty
from glas.models.swept import SweptObjective, sum_of_squares

BIAS_WEIGHT = 4.0  # over the ratings' standard deviation: what a squared bias counts for in the penalty
_BIAS_RATE = 0.3  # of the factors' step
_PACES_KEPT = 8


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
        """Each node's step. One with few ratings has few chances to move, so its steps are longer."""
        if (pace := self._paces.get(step)) is None:
            counts = self.census.counts
            rates, columns = step * (np.maximum(counts, 20) / 100) ** -0.35, []
            for rate, l2 in ((rates, self.factor_l2), (_BIAS_RATE * rates, self.bias_l2)):
                # Each rating pays its share of the penalty, implicitly, so that no size of it can overshoot.
                keep = 1 / (1 + rate * l2 / (counts * self.census.spread**2))
                columns += [keep, keep * rate]
            pace = glade.read_only(np.stack(columns, axis=1, dtype=np.float32).ravel())
            self._paces = dict([*self._paces.items(), (step, pace)][-_PACES_KEPT:])
        return pace

    def _flat(self, for_factors: np.ndarray, for_biases: np.ndarray) -> np.ndarray:
        return np.concatenate([np.repeat(for_factors, self.width), for_biases])
