"""The two passes that k-means is made of."""

from dataclasses import dataclass
from typing import Any

import numpy as np

import glade

from .nearest import Assigned, Centers


@dataclass
class Assign(glade.GLA):
    """Each cluster's size and, if wanted, the sum of its rows; and the total squared distance."""

    centers: Centers
    with_sums: bool = True

    def reads(self, table: glade.Table) -> list[str]:
        return self.centers.features.columns

    def init(self) -> dict[str, Any]:
        count, width = self.centers.count, self.centers.features.width
        fields = {"sizes": glade.Additive(count, np.int64), "cost": glade.Additive()}
        return fields | ({"sums": glade.Additive((count, width))} if self.with_sums else {})

    def accumulate(self, state: glade.State, chunk: glade.Chunk) -> None:
        state.cost += self.centers.tally(chunk, state.sizes, state.sums if self.with_sums else None)


@dataclass
class Draw(glade.GLA):
    """Up to `count` rows, with chances in proportion to their squared distance from the nearest center.

    Each row waits an exponential time at that rate, and the first to arrive win. That needs no total.
    """

    centers: Centers
    count: int
    uniformly: bool = False

    def reads(self, table: glade.Table) -> list[str]:
        return self.centers.features.columns

    def init(self) -> dict[str, Any]:
        return {
            "waits": glade.Field(self.count, initial=np.inf),
            "points": glade.Field((self.count, self.centers.features.width)),
        }

    def accumulate(self, state: glade.State, chunk: glade.Chunk) -> None:
        random = np.random.default_rng(chunk.seed)
        for piece in self.centers.assign(chunk):
            with np.errstate(divide="ignore"):
                waits = random.standard_exponential(len(piece.distances)) / (
                    self.uniformly or piece.distances
                )
            slots, winners = self._admit(state, waits)
            if len(winners):
                state.points[slots] = _dense_rows(piece, winners, self.centers.features.width)

    def merge(self, state: glade.State, other: glade.State) -> None:
        slots, winners = self._admit(state, other.waits)
        state.points[slots] = other.points[winners]

    def _admit(self, state: glade.State, waits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Keep the shortest waits. Returns the slots that changed hands, and who took them."""
        hopefuls = np.flatnonzero(waits < state.waits.max())
        kept = np.argpartition(np.concatenate((state.waits, waits[hopefuls])), self.count - 1)[: self.count]
        slots, winners = (
            np.setdiff1d(np.arange(self.count), kept),
            hopefuls[kept[kept >= self.count] - self.count],
        )
        state.waits[slots] = waits[winners]
        return slots, winners

    def terminate(self, state: glade.State) -> np.ndarray:
        return state.points[np.isfinite(state.waits)]


def _dense_rows(piece: Assigned, positions: np.ndarray, width: int) -> np.ndarray:
    ends = np.cumsum(piece.ranges[:, 1] - piece.ranges[:, 0])
    blocks = ends.searchsorted(positions, "right")
    rows = piece.ranges[blocks, 1] - (ends[blocks] - positions)
    if not isinstance(piece.matrix, tuple):
        return piece.matrix[rows]
    offsets, indices, values = piece.matrix
    points = np.zeros((len(rows), width))
    for point, start, stop in zip(points, offsets[rows], offsets[rows + 1], strict=True):
        point[indices[start:stop]] = values[start:stop]
    return points
