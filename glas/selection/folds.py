"""Dealing rows into folds, and each fold into buckets, whose spread gives standard errors."""

from __future__ import annotations

from collections.abc import Generator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

import glade
from glas.features import Target
from glas.features.census import gather
from glas.models.key_index import mix

BUCKETS = 32
MOST_FOLDS = 100


@dataclass(frozen=True)
class Folds:
    """Row i is in the group `fold * BUCKETS + bucket`, which depends only on its place in the source."""

    count: int
    seed: int = 0
    column: str | None = None

    @classmethod
    def of(cls, table: glade.Table, folds: int | str, seed: int) -> Self:
        if not isinstance(folds, str):
            return cls(int(folds), seed)
        column = table[folds]
        stats = column.stats
        if column.type != "int" or stats.missing or stats.minimum != 0 or not 0 < stats.maximum < MOST_FOLDS:
            raise glade.InputError(f"the folds column {folds!r} must number 2 to {MOST_FOLDS} folds, from 0")
        return cls(stats.maximum + 1, seed, folds)

    @property
    def columns(self) -> list[str]:
        return [] if self.column is None else [self.column]

    def groups(self, chunk: glade.Chunk) -> np.ndarray:
        places = chunk.source_rows
        if self.column is not None:
            return gather(chunk, self.column).astype(np.int64) * BUCKETS + places % BUCKETS
        return _dealt(glade.read_only(places.astype(np.int64, copy=False)), self.count, self.seed % 2**62)

    def training_targets(self, target: Target) -> Generator[glade.Pass, Any, list[Target]]:
        """For each fold, the target in which that fold's rows weigh nothing."""
        totals = (yield glade.Pass(_FoldTotals(self, target))).state.totals
        targets: list[Target] = []
        for fold, held_out in enumerate(totals):
            kept = np.delete(totals, fold, axis=0).sum(axis=0)
            if not held_out.any():
                raise glade.InputError(f"fold {fold} of {self.count} has no rows; use fewer folds")
            if target.classes is not None and np.count_nonzero(kept) < 2:
                raise glade.InputError(
                    f"without fold {fold}, column {target.label!r} has only one class; "
                    "cross-validation needs more rows of the rare class"
                )
            rest = target.with_totals(kept)
            targets.append(_WithoutFold(**vars(rest), folds=self, fold=fold))
        return targets


@glade.jit
def _dealt(places: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Every `count` neighbours go one to each fold, from a random first, so sorted labels are stratified."""
    groups = np.empty(len(places), np.int64)
    for i in range(len(places)):
        hand = np.uint64(places[i]) // np.uint64(count)
        fold = (np.uint64(places[i]) + mix(np.int64(hand) + seed * 0x9E3779B1)) % np.uint64(count)
        groups[i] = fold * np.uint64(BUCKETS) + hand % np.uint64(BUCKETS)
    return groups


@dataclass(frozen=True, eq=False, kw_only=True)
class _WithoutFold(Target):
    folds: Folds
    fold: int

    @property
    def columns(self) -> list[str]:
        return super().columns + self.folds.columns

    def rows(self, chunk: glade.Chunk) -> tuple[np.ndarray, np.ndarray]:
        y, weights = super().rows(chunk)
        kept = self.folds.groups(chunk) // BUCKETS != self.fold
        return y, kept.astype(np.float64) if weights is None else weights * kept


@dataclass
class _FoldTotals(glade.GLA):
    """The weight of each class in each fold."""

    folds: Folds
    target: Target

    def inputs(self) -> dict[str, Any]:
        return {name: glade.Stored(name) for name in self.target.columns + self.folds.columns}

    def init(self) -> dict[str, Any]:
        return {"totals": glade.Additive((self.folds.count, len(self.target.totals)))}

    def accumulate(self, state: Any, chunk: glade.Chunk) -> None:
        y, weights = self.target.rows(chunk)
        cells = self.folds.groups(chunk) // BUCKETS * len(self.target.totals)
        if self.target.classes is not None:
            cells += np.maximum(y, 0).astype(np.int64)
        state.totals += np.bincount(cells, weights, state.totals.size).reshape(state.totals.shape)
