"""Approximate SGD: what is done at each look of a pass, and what the pass has learned at its end."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

import glade

from ..stopping import drop_reasons
from .training import Generation, Training, Unit

AGREEING_SNAPSHOTS = 3
_LEAST_UNITS = 8  # fewer say too little about a variance


@dataclass(frozen=True)
class Scored:
    """A frozen candidate with its objective, which is exact if `margin` is zero."""

    lanes: np.ndarray
    index: int
    objective: float
    margin: float = 0.0


class Dropped(NamedTuple):
    rows: int | None = None
    reason: str | None = None
    behind: float = 0.0


class Looks:
    """Steers one pass of `training`. All candidates see the same rows, so it compares them in pairs."""

    def __init__(
        self,
        training: Training,
        epsilon: float = 0.0,  # a parent that can win by no more than this is dropped
        error: float | None = None,  # without it, the pass reads every row
        snapshots_kept: int = 0,
        on_snapshot: Callable[[Scored], None] = lambda snapshot: None,
    ) -> None:
        self.training, self.epsilon, self.error = training, epsilon, error
        self.snapshots_kept, self.on_snapshot = snapshots_kept, on_snapshot
        self.penalties = training.model.penalties(training.parents.lanes, len(training.parents))
        self.dropped: dict[int, Dropped] = {}
        self.gain = np.inf  # at most how much lower the best child is than its parent, as a share of that
        self._snapshot_penalties: list[np.ndarray] = []

    def steer(self, sample: glade.Sample) -> bool:
        """One look of the slides' approximate SGD. True ends the pass."""
        training, units = self.training, _units(sample)
        if len(units) < _LEAST_UNITS:
            return False
        self._stop_loss(sample, units)
        if training.alive.sum() == 1:
            parent = self.best_parent(sample)
            is_known = self.error is not None and parent.margin <= self.error * abs(parent.objective)
            if (not len(training.settings) or self._lineage_finished(sample, units)) and is_known:
                return True
            self._take_snapshot(sample, parent.index)
        training.estimating = training.alive.sum() > 1 or self.snapshots_kept > 0
        training.looks += 1
        return False

    def best_parent(self, sample: glade.Sample) -> Scored:
        objectives, margins = self._objectives(sample, _units(sample))
        best = int(np.argmin(objectives)) if np.isfinite(objectives).any() else self.training.alive.argmax()
        return Scored(self.training.parents.lanes, int(best), float(objectives[best]), float(margins[best]))

    def objectives(self, sample: glade.Sample) -> np.ndarray:
        """Every parent's objective. A dropped one keeps the distance by which it trailed."""
        objectives, _ = self._objectives(sample, _units(sample))
        best = objectives.min()
        for parent, record in self.dropped.items():
            objectives[parent] = best + record.behind
        return objectives

    def _objectives(self, sample: glade.Sample, units: list[Unit]) -> tuple[np.ndarray, np.ndarray]:
        totals, margins = _totals(sample, units, [unit.parents for unit in units])
        return _finite_or_worst(np.where(self.training.alive, totals + self.penalties, np.inf)), margins

    def _stop_loss(self, sample: glade.Sample, units: list[Unit]) -> None:
        objectives, _ = self._objectives(sample, units)
        leader, alive = self.best_parent(sample).index, self.training.alive
        with np.errstate(invalid="ignore", over="ignore"):
            losses = np.array([unit.parents for unit in units])
            reasons = drop_reasons(_by_unit(sample, units), losses, objectives, leader, self.epsilon)
            behind = _finite_or_worst(objectives - objectives[leader])
        for parent in np.flatnonzero(alive).tolist():
            if reasons[parent] and parent != leader:
                alive[parent] = False
                self.dropped[parent] = Dropped(sample.rows_read, reasons[parent], behind[parent])

    def _lineage_finished(self, sample: glade.Sample, units: list[Unit]) -> bool:
        """Whether the best child's last few snapshots agree, on the rows read since the newest was taken."""
        recent = [unit for unit in units if unit.look == self.training.looks and unit.snapshots]
        if len(recent) < 2:
            return False
        losses, penalties = np.array([unit.snapshots for unit in recent]), np.array(self._snapshot_penalties)
        totals, margins = _totals(sample, recent, losses[:, -1])
        objectives = _finite_or_worst(totals + penalties[-1])
        child = int(np.argmin(objectives))
        if not np.isfinite(objective := float(objectives[child])):
            return True
        self.on_snapshot(Scored(self.training.snapshots[-1], child, objective, float(margins[child])))
        if self.error is None or len(penalties) < AGREEING_SNAPSHOTS:
            return False
        parent = int(self.training.alive.argmax())
        earlier = np.column_stack(([unit.parents[parent] for unit in recent], losses[:, :-1, child]))
        above, margins = _totals(sample, recent, earlier - losses[:, -1:, child])
        above += np.append(self.penalties[parent], penalties[:-1, child]) - penalties[-1, child]
        self.gain = (above[0] + margins[0]) / abs(objective)
        return bool(np.all(np.abs(above[1:]) + margins[1:] <= self.error * abs(objective)))

    def _take_snapshot(self, sample: glade.Sample, parent: int) -> None:
        """A moving model cannot be scored, so freeze a copy to score on the rows to come."""
        training, kept = self.training, self.snapshots_kept
        if kept and len(training.settings):
            frozen: Generation = training.children_of(parent, sample)
            penalties = training.model.penalties(frozen.lanes, len(frozen))
            training.snapshots = [*training.snapshots, frozen.lanes][-kept:]
            self._snapshot_penalties = [*self._snapshot_penalties, penalties][-kept:]


def _units(sample: glade.Sample) -> list[Unit]:
    return [unit for part in sample.parts.units for unit in part]


def _by_unit(sample: glade.Sample, units: list[Unit]) -> glade.Sample:
    """The sample with `units` for its parts. Under a filter they hold fewer rows than were read for them."""
    read_for_each = sample.rows_read / sample.parts.rows.sum()
    edges = np.rint(np.cumsum([unit.rows for unit in units]) * read_for_each)
    return replace(sample, part_rows=np.diff(edges, prepend=0).astype(np.int64))


def _totals(sample: glade.Sample, units: list[Unit], sums: Any) -> tuple[np.ndarray, np.ndarray]:
    """Estimates for the whole table, and their margins, from a row of sums for each of `units`."""
    by_unit = _by_unit(sample, units)
    with np.errstate(invalid="ignore", over="ignore"):
        totals, variances = by_unit.total(np.array(sums))
    return totals, np.sqrt(variances) * (0 if by_unit.exact else by_unit.critical)


def _finite_or_worst(values: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(values), values, np.inf)
