"""Lloyd's algorithm, a pass for each iteration."""

import logging
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated

import numpy as np

import glade
from glas.features import Recipe

from ..columns import NUMBERS, VECTORS, checked_column, require, require_count
from .model import Clusters, features_of
from .nearest import Centers
from .passes import Assign, Draw
from .start import DRAWN_PER_CLUSTER, ROUNDS, choose_start

log = logging.getLogger("glade")

_MOST_CLUSTERS = 1 << 20


@dataclass
class KMeans(glade.GLA):
    """k clusters that minimise the squared distances from rows to their centers."""

    k: Annotated[int, "The number of clusters"] = 8
    features: Annotated[
        str | Sequence[str] | None, "The columns to use; by default the vector columns, or else all numbers"
    ] = None
    _: KW_ONLY
    start: Annotated[Sequence[Sequence[float]] | None, "k centers to start from, in place of k-means||"] = (
        None
    )
    tolerance: Annotated[
        float, "Stop when the centers' squared moves are this share of a feature's variance"
    ] = 1e-4
    max_iterations: Annotated[int, "The most times to move the centers"] = 300

    def __post_init__(self) -> None:
        require_count("k", self.k, 1, _MOST_CLUSTERS)
        require_count("max_iterations", self.max_iterations, 0, 10**9)
        require(self.tolerance >= 0, f"tolerance cannot be {self.tolerance}")

    def prepare(self, table: glade.Table) -> None:
        names = [self.features] if isinstance(self.features, str) else self.features
        if names is None:
            vectors = [name for name in table.columns if table[name].type in VECTORS]
            names = vectors or [name for name in table.columns if table[name].type in NUMBERS]
        for name in names:
            checked_column(self, table, name, NUMBERS + VECTORS)
        require(table.rows >= self.k, f"k is {self.k:,}, but the data has only {table.rows:,} rows")
        self.space = features_of(Recipe.fit(table, list(names)), table)

    def iterate(self, run: glade.Run) -> glade.Passes:
        self._check_memory(run)
        first, centers = run.restored or (0, self._given_start())
        if centers is None:
            centers = yield from choose_start(run, self.space, self.k)
        moved = np.inf
        for iteration in range(first, self.max_iterations + 1):
            run.checkpoint((iteration, centers))
            state = (yield glade.Pass(Assign(Centers(self.space, centers)))).state
            require(state.sizes.any(), "there are no rows to cluster")
            require(np.isfinite(state.cost), "the squared distances overflow; scale the features down")
            means = yield from self._means(state, centers)
            # With a filter, the whole table's variance says nothing of the rows that are clustered.
            variance = state.cost / state.sizes.sum() / self.space.width
            if not run.filtered:
                variance = self.space.variance.mean()
            converged = bool(
                moved <= self.tolerance * variance or self._is_rounding(means - centers, centers, state)
            )
            model = self._model(centers, state, iteration, converged)
            run.report(model, iteration=iteration, objective=model.objective)
            if converged:
                return model
            moved, centers = np.square(means - centers).sum(), means
        log.warning("k-means did not converge in %s iterations; raise max_iterations", self.max_iterations)
        return model

    def _means(self, state: glade.State, centers: np.ndarray) -> glade.Passes:
        """Each cluster's mean. An empty cluster moves to a row that is far from all the others."""
        filled = state.sizes > 0
        means = centers.copy()
        means[filled] = state.sums[filled] / state.sizes[filled, None]
        if len(empty := np.flatnonzero(~filled)):
            drawn = (yield glade.Pass(Draw(Centers(self.space, means[filled]), len(empty)))).value
            means[empty[: len(drawn)]] = drawn
        return means

    def _is_rounding(self, moves: np.ndarray, centers: np.ndarray, state: glade.State) -> bool:
        """Whether no row changed cluster, as far as the features' precision can tell."""
        spread = np.sqrt(state.cost / state.sizes.sum() / self.space.width)
        return bool((np.abs(moves) <= np.finfo(self.space.dtype).eps * (np.abs(centers) + 4 * spread)).all())

    def _model(self, centers: np.ndarray, state: glade.State, iterations: int, converged: bool) -> Clusters:
        return Clusters(
            centers=centers,
            sizes=state.sizes,
            recipe=self.space.recipe,
            iterations=iterations,
            objective=float(state.cost),
            converged=converged,
            reason="the centers moved less than the tolerance"
            if converged
            else "the centers are still moving",
        )

    def _given_start(self) -> np.ndarray | None:
        if self.start is None:
            return None
        shape = self.k, self.space.width
        message = f"start must be {shape[0]:,} lists of {shape[1]:,} finite numbers, one for each center"
        require(all(np.shape(center) == shape[1:] for center in self.start), message)
        centers = np.array(self.start, np.float64)
        require(centers.shape == shape and np.isfinite(centers).all(), message)
        return centers

    def _check_memory(self, run: glade.Run) -> None:
        candidates = min(run.table.rows, self.k * (ROUNDS * DRAWN_PER_CLUSTER if self.start is None else 1))
        needed = 4 * 8 * candidates * (self.space.width + (self.k if self.start is None else 0))
        require(
            needed <= run.memory,
            f"{self.k:,} clusters of {self.space.width:,} features need {needed / 1e9:,.1f} GB, "
            f"and {run.memory / 1e9:,.1f} GB of memory is free",
        )
