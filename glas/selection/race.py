"""The standings of a grid's penalties, by their losses on held-out rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from glas.models.penalty import Penalty

CLEAR = 4.0  # standard errors by which a penalty must trail to be dropped
# Models a relative distance g from their optima can be wrong about held-out losses this many times g apart.
UNFINISHED = 10.0
FEWEST_GROUPS = 20


class Race:
    """Every penalty is scored on the same groups of rows, so they are compared by paired differences."""

    def __init__(self, penalties: list[Penalty], prunes: bool = True) -> None:
        self.penalties, self.prunes = penalties, prunes
        self.alive = list(range(len(penalties)))
        self._scores: dict[int, _Score] = {}
        self._weights = np.empty(0)

    def enter(self, candidate: int, losses: np.ndarray, weights: np.ndarray, gap: float) -> None:
        """Each group's summed loss and weight, from models within `gap` of their optima."""
        used = weights.ravel() > 0
        with np.errstate(invalid="ignore", divide="ignore"):
            by_fold = losses.sum(axis=1) / weights.sum(axis=1)
        self._weights = weights.ravel()[used]
        self._scores[candidate] = _Score(np.nan_to_num(losses.ravel()[used], nan=1e300), by_fold, gap)

    @property
    def leader(self) -> int:
        """Of equals, the strongest penalty."""
        scored = [candidate for candidate in self.alive if candidate in self._scores]
        return min(reversed(scored), key=lambda candidate: self._scores[candidate].losses.sum())

    def prune(self) -> None:
        if self.prunes and len(self._weights) >= FEWEST_GROUPS:
            best = self._scores[self.leader]
            self.alive = [
                c for c in self.alive if c not in self._scores or not self._trails(self._scores[c], best)
            ]

    def curve(self) -> list[dict[str, Any]]:
        """A JSON-able record of each penalty: its mean loss, and how far that is behind the leader's."""
        best = self._scores[self.leader]
        records = []
        for candidate, penalty in enumerate(self.penalties):
            score = self._scores[candidate]
            loss, error = self._mean(score.losses)
            behind, behind_error = self._mean(score.losses - best.losses)
            records.append(
                {"l1": penalty.l1, "l2": penalty.l2, "loss": loss, "error": error}
                | {"behind": behind, "behind_error": behind_error, "by_fold": score.by_fold.tolist()}
                | {"pruned": candidate not in self.alive, "chosen": score is best}
            )
        return records

    def edges(self) -> list[str]:
        """Where the leader lies at an end of a list, beyond which a better penalty may lie."""
        edges = []
        for name in ("l1", "l2"):
            values = [getattr(penalty, name) for penalty in self.penalties]
            chosen = values[self.leader]
            if min(values) < chosen == max(values):
                edges.append(f"largest {name}")
            elif 0 < min(values) == chosen < max(values):
                edges.append(f"smallest {name}")
        return edges

    def _trails(self, score: "_Score", best: "_Score") -> bool:
        behind, error = self._mean(score.losses - best.losses)
        return behind > CLEAR * error + UNFINISHED * (score.gap + best.gap) * self._mean(score.losses)[0]

    def _mean(self, sums: np.ndarray) -> tuple[float, float]:
        """The mean per unit of weight, and its standard error."""
        total, groups = self._weights.sum(), len(sums)
        mean = sums.sum() / total
        spread = np.square(sums - mean * self._weights).sum() * groups / max(groups - 1, 1)
        return float(mean), float(np.sqrt(spread) / total)


@dataclass(frozen=True, eq=False)
class _Score:
    losses: np.ndarray
    by_fold: np.ndarray
    gap: float
