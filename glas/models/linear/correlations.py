"""How the heavy features go together: those so large that the penalty hardly holds their coefficients.

Two of them that nearly agree, such as a start and an end time, make a long, flat valley in the objective.
Descent that scales each weight alone takes its floor for the optimum, and float32 cannot see along it.
"""

from collections.abc import Generator
from dataclasses import dataclass
from typing import Any

import numpy as np

import glade
from glas.features import Features
from glas.models.penalty import Penalty

HEAVY = 1e5  # a feature's sum of squares, over the penalty's curvature
FEWEST_HITS = 100  # of a feature in a sample that is to show its correlations
BATCH_ROWS = 2048

# The shares of a feature's variance that the others may leave unexplained, for it to make a valley too flat
# for float32. Below that, the features are dependent but for rounding, and there is nothing to gain.
FLAT = (1e-13, 1e-5)
MOST_CHECKED, CHECKED_ROWS = 200, 2048


def heavy_features(
    features: Features, squares: np.ndarray, penalty: Penalty, most: int, rows: int
) -> np.ndarray:
    """The heaviest, in rising order, of those that show in a sample of `rows`. `squares` are their sums."""
    heavy = np.flatnonzero(squares > HEAVY * penalty.l2)
    # An L1 term closes every valley but the steepest, unless it is small next to the feature's sum.
    heavy = heavy[squares[heavy] * features.nonzeros[heavy] > HEAVY * penalty.l1**2]
    if rows < features.table_rows:
        heavy = heavy[features.nonzeros[heavy] * rows >= FEWEST_HITS * features.table_rows]
    return np.sort(heavy[np.argsort(-squares[heavy], kind="stable")[:most]])


def correlations(
    features: Features, chosen: np.ndarray, centre: np.ndarray, rows: int
) -> Generator["glade.Pass", Any, np.ndarray]:
    """Between the chosen features, each taken about its `centre`, on about `rows` rows."""
    sample = yield glade.Pass(_Products(features, chosen, centre), rows=rows)
    products = sample.state.products
    lengths = np.sqrt(np.maximum(products.diagonal(), np.finfo(float).tiny))
    found = products / lengths / lengths[:, None]
    np.fill_diagonal(found, 1)
    return found


def needs_float64(features: Features, table: glade.Table, penalty: Penalty) -> Generator[Any, Any, bool]:
    """Whether the features make a valley that is too flat for float32, and that the penalty leaves open."""
    heavy = heavy_features(features, features.variance * table.rows, penalty, MOST_CHECKED, CHECKED_ROWS)
    if len(heavy) < 2:
        return False
    from scipy.linalg import lapack

    exact = features if features.in_place else Features(features.recipe, table, dtype=np.float64)
    found = yield from correlations(exact, heavy, exact.mean[heavy], CHECKED_ROWS)
    factor, _, rank, _ = lapack.dpstrf(found, tol=FLAT[0])
    return bool(factor.diagonal()[:rank].min() ** 2 < FLAT[1])


@dataclass
class _Products(glade.GLA):
    features: Features
    chosen: np.ndarray
    centre: np.ndarray

    def inputs(self) -> dict[str, Any]:
        return {name: glade.Stored(name) for name in self.features.columns}

    def init(self) -> dict[str, Any]:
        return {"products": glade.Additive((len(self.chosen),) * 2)}

    def accumulate(self, state: Any, chunk: "glade.Chunk") -> None:
        for matrix, ranges, _ in self.features.rows(chunk):
            for start, stop in ranges.tolist():
                for first in range(start, stop, BATCH_ROWS):
                    rows = self._chosen(matrix, first, min(first + BATCH_ROWS, stop)) - self.centre
                    state.products += rows.T @ rows

    def _chosen(self, matrix: Any, start: int, stop: int) -> np.ndarray:
        if not isinstance(matrix, tuple):
            return matrix[start:stop].take(self.chosen, axis=1)
        offsets, indices, values = matrix
        entries = slice(offsets[start], offsets[stop])
        kept = offsets[start] + np.flatnonzero(np.isin(indices[entries], self.chosen, kind="table"))
        rows = np.zeros((stop - start, len(self.chosen)))
        owners = offsets[start : stop + 1].searchsorted(kept, "right") - 1
        rows[owners, self.chosen.searchsorted(indices[kept])] = values[kept]
        return rows
