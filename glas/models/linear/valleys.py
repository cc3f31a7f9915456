"""How the heavy features go together: those so large that the penalty hardly holds their coefficients.

Two of them that nearly agree, such as a start and an end time, make a long, flat valley in the objective.
Descent that scales each weight alone takes its floor for the optimum, and float32 cannot see along it.
"""

from collections.abc import Generator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import glade
from glas.features import Features
from glas.models.penalty import Penalty

HEAVY = 1e5  # a feature's sum of squares, over the penalty's curvature
FEWEST_HITS = 100  # of a feature in a sample that is to show its correlations
SCATTERED_ROWS = 1 << 17  # over a hundred blocks, which a fair sample of unshuffled rows needs
RUN_ROWS = 8

# The variances of a combination of standardised features that make a valley too flat for float32.
# Below them, the features are dependent but for rounding, and there is nothing to gain.
FLAT = (1e-13, 1e-5)
MOST_CHECKED, CHECKED_ROWS = 128, 2048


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


def sampled_covariance(
    features: Features, chosen: np.ndarray, rows: int, centred: bool = True
) -> Generator["glade.Pass", Any, tuple[np.ndarray, float]]:
    """That of the chosen features, on about `rows` scattered rows, and the flatness of its flattest valley.

    Features that depend on each other in the sample may differ in a row that it missed, so such directions
    get that much variance, and do not count as valleys.
    """
    centre = features.mean[chosen] * centred
    scanned = min(max(rows, SCATTERED_ROWS), features.table_rows)
    sample = yield glade.Pass(_Products(features, chosen, centre, max(scanned // rows, 1)), rows=scanned)
    count, sums = max(sample.state.count, 1), sample.state.sums * centred
    covariance = (sample.state.products - np.outer(sums, sums / count)) / count
    deviations = np.sqrt(np.maximum(covariance.diagonal(), features.variance[chosen] / count))
    units = np.outer(deviations, deviations)
    variances, axes = np.linalg.eigh(covariance / units)
    missed = axes[:, variances < FLAT[0]]
    return covariance + units * (missed @ missed.T) / count, variances[variances >= FLAT[0]].min(initial=1)


def needs_float64(features: Features, table: glade.Table, penalty: Penalty) -> Generator[Any, Any, bool]:
    """Whether the features make a valley that is too flat for float32, and that the penalty leaves open."""
    heavy = heavy_features(features, features.variance * table.rows, penalty, MOST_CHECKED, CHECKED_ROWS)
    if len(heavy) < 2:
        return False
    exact = features if features.in_place else Features(features.recipe, table, dtype=np.float64)
    _, flatness = yield from sampled_covariance(exact, heavy, CHECKED_ROWS)
    return bool(flatness < FLAT[1])


@dataclass
class _Products(glade.GLA):
    features: Features
    chosen: np.ndarray
    centre: np.ndarray
    stride: int  # it takes one run of rows in this many

    def inputs(self) -> dict[str, Any]:
        return {name: glade.Stored(name) for name in self.features.columns}

    def init(self) -> dict[str, Any]:
        size = len(self.chosen)
        return {
            "count": glade.Additive(),
            "sums": glade.Additive(size),
            "products": glade.Additive((size, size)),
        }

    def accumulate(self, state: Any, chunk: "glade.Chunk") -> None:
        runs = _runs(chunk.ranges, RUN_ROWS * self.stride)
        for matrix, ranges, _ in self.features.rows(replace(chunk, ranges=runs)):
            places = replace(chunk, ranges=ranges).positions
            if isinstance(matrix, tuple):
                rows = _gather(*matrix, places, glade.read_only(self.chosen)) - self.centre
            else:
                rows = matrix[places].take(self.chosen, axis=1) - self.centre
            state.count += len(rows)
            state.sums += rows.sum(axis=0)
            state.products += rows.T @ rows


def _runs(ranges: np.ndarray, spacing: int) -> np.ndarray:
    runs = [
        (at, min(at + RUN_ROWS, stop))
        for start, stop in ranges.tolist()
        for at in range(start, stop, spacing)
    ]
    return np.array(runs, np.int64).reshape(-1, 2)


@glade.jit
def _gather(
    offsets: np.ndarray, indices: np.ndarray, values: np.ndarray, rows: np.ndarray, chosen: np.ndarray
) -> np.ndarray:
    """The chosen features of these sparse rows, whose indices rise as `chosen` does."""
    gathered = np.zeros((len(rows), len(chosen)))
    for i in range(len(rows)):
        slot = 0
        for at in range(offsets[rows[i]], offsets[rows[i] + 1]):
            while slot < len(chosen) - 1 and chosen[slot] < indices[at]:
                slot += 1
            if chosen[slot] == indices[at]:
                gathered[i, slot] = values[at]
    return gathered
