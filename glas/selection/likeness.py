"""Whether the rows outside each fold say as much about the features as the whole table does."""

from collections.abc import Generator
from dataclasses import dataclass
from typing import Any

import numpy as np

import glade
from glas.models.linear.panel import Panel
from glas.models.linear.problem import Problem

from .folds import BUCKETS, Folds

SAMPLE_ROWS = 30_000
# The shares that those rows must show, of one feature's variance and of any combination's.
LEAST_SHARE, LEAST_JOINT_SHARE = 0.7, 0.4
NEGLIGIBLE = 1e-9  # the variance of a combination of standardised features


def folds_are_alike(problem: Problem, folds: Folds) -> Generator[glade.Pass, Any, bool]:
    """Not where a feature or a combination of them varies mostly within one fold, as a rare category does."""
    features = problem.features
    panel = Panel(features, features.mean, np.float64, dense=True)
    products = (yield glade.Pass(_FoldProducts(problem, folds, panel), rows=SAMPLE_ROWS)).state.products
    whole, varying = products.sum(axis=0), np.flatnonzero(features.variance > 0)
    deviations = np.sqrt(features.variance[varying])

    def standard_covariance(sums: np.ndarray) -> np.ndarray:
        moments = sums / max(sums[-1, -1], 1)
        covariance = moments[np.ix_(varying, varying)] - np.outer(*[moments[-1, varying]] * 2)
        return covariance / np.outer(deviations, deviations)

    least = LEAST_JOINT_SHARE * standard_covariance(whole) - NEGLIGIBLE * np.eye(len(varying))
    training = (standard_covariance(whole - held_out) for held_out in products)
    return all((each.diagonal() >= LEAST_SHARE).all() and _is_positive(each - least) for each in training)


def _is_positive(matrix: np.ndarray) -> bool:
    try:
        np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        return False
    return True


@dataclass
class _FoldProducts(glade.GLA):
    """Each fold's sum of x x', over the rows x = (centred features, 1) that have a weight."""

    problem: Problem
    folds: Folds
    panel: Panel

    def inputs(self) -> dict[str, Any]:
        return self.problem.inputs(*self.folds.columns)

    def init(self) -> dict[str, Any]:
        return {"products": glade.Additive((self.folds.count, self.panel.width + 1, self.panel.width + 1))}

    def accumulate(self, state: Any, chunk: glade.Chunk) -> None:
        _, weights = self.problem.target.weighted_rows(chunk)
        folds = np.where(weights > 0, self.folds.groups(chunk) // BUCKETS, -1)
        size = self.panel.width + 1
        waiting: list[np.ndarray] = []
        for tile in self.panel.tiles(chunk, lanes=0):
            waiting.append(tile.values[: tile.span.stop - tile.span.start, :size].copy())
            count = sum(map(len, waiting))
            if count >= self.folds.count * size or tile.span.stop == len(folds):
                rows, owners = np.concatenate(waiting), folds[tile.span.stop - count : tile.span.stop]
                for fold, products in enumerate(state.products):
                    own = rows[owners == fold]
                    products += own.T @ own
                waiting.clear()
