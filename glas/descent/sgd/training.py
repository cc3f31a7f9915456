"""The GLA of one SGD pass: it trains children and scores frozen models on the same rows."""

from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

import glade
from glas.models.spin_lock import new_lock
from glas.models.stochastic import Lesson, Moves, StochasticModel, in_groups

STEP, BATCH = 0, 1  # the columns of an array of settings
NO_SETTINGS = np.empty((0, 2))
_UNITS_IN_A_CHUNK = 8


@dataclass(frozen=True)
class Generation:
    """Frozen candidates, and the step and batch size that made each. The starting model has none."""

    lanes: np.ndarray
    settings: np.ndarray | None = None
    count: int = 1  # where there are no settings to count

    def __len__(self) -> int:
        return self.count if self.settings is None else len(self.settings)


class Unit(NamedTuple):
    """The frozen models' losses on some randomly drawn rows: one observation for their estimates."""

    look: int  # how many looks came before
    rows: int
    parents: np.ndarray  # zero for those already dropped
    snapshots: list[np.ndarray]


class Training(glade.GLA):
    """Child `i * s + l` starts as parent i and moves by setting l. With no settings, this only scores."""

    def __init__(
        self,
        model: StochasticModel,
        parents: Generation,
        settings: np.ndarray,
        parallel: str,
        penalty_scale: float,
    ) -> None:
        self.model, self.parents, self.settings = model, parents, settings
        self.parallel, self.penalty_scale = parallel, penalty_scale
        self.alive = np.ones(len(parents), bool)  # the parents whose lineages go on
        self.scores_parents = True
        self.snapshots: list[np.ndarray] = []  # frozen copies of one parent's children, oldest first
        self.looks = 0
        self.estimating = False  # whether someone needs many small units, to judge a sample by

    def inputs(self) -> dict[str, Any]:
        return self.model.inputs()

    def init(self) -> dict[str, Any]:
        fields: dict[str, Any] = {"rows": glade.Additive(dtype=np.int64), "units": []}
        if len(self.settings):
            count = len(self.parents) * len(self.settings)
            fields["progressive"] = glade.Additive(count)
            fields |= self.model.notes(len(self.parents))
            if self.parallel == "merge":  # each worker fills its own, so that only the parents travel
                fields["children"] = glade.Field(self.model.lane_shape(self.parents.lanes, count), np.float32)
            else:
                fields["children"] = glade.Shared(self._newborn())
            if self.parallel == "lock":
                fields["lock"] = glade.Shared(new_lock())
        return fields

    def accumulate(self, state: Any, chunk: glade.Chunk) -> None:
        if len(self.settings) and self.parallel == "merge" and not state.rows:
            self._newborn(out=state.children)
        frozen = [(self.parents.lanes, self.alive)] * self.scores_parents
        frozen += [(lanes, np.ones(len(self.settings), bool)) for lanes in self.snapshots]
        for rows in in_groups(chunk, _UNITS_IN_A_CHUNK if self.estimating else 1):
            if len(self.settings):
                progressive, losses = self.model.update_and_score(
                    state.children, rows, self._moves(state), frozen
                )
                state.progressive += 0 if progressive is None else progressive
            else:
                losses = [self.model.score(lanes, rows, active) for lanes, active in frozen]
            if losses:
                state.units.append(
                    Unit(self.looks, len(rows), np.where(self.alive, losses[0], 0), losses[1:])
                )
            state.rows += len(rows)

    def merge(self, state: Any, other: Any) -> None:
        if len(self.settings) and self.parallel == "merge":
            _average(state.children, state.rows, other.children, other.rows)
        state.units = state.units + other.units
        super().merge(state, other)

    def children_of(self, parent: int, sample: glade.Sample) -> Generation:
        """A parent's children as they stand. Only these are averaged, since the others are not wanted."""
        picks = np.arange(len(self.settings)) + parent * len(self.settings)
        if self.parallel != "merge":
            return Generation(self.model.select(sample.state.children, picks), self.settings)
        first, *others = (sample.parts[k] for k in np.flatnonzero(sample.parts.rows))
        lanes, rows = self.model.select(first.children, picks), first.rows
        for other in others:
            _average(lanes, rows, self.model.select(other.children, picks), other.rows)
            rows += other.rows
        return Generation(lanes, self.settings)

    def lesson(self, best: int, sample: glade.Sample) -> Lesson:
        names = self.model.notes(len(self.parents))
        notes = SimpleNamespace(**{name: getattr(sample.parts, name).sum(axis=0) for name in names})
        rows = sample.parts.rows.sum() * (sample.rows / sample.rows_read)
        return Lesson(notes, self.parents.lanes, best, sample.exact, rows)

    def _newborn(self, out: np.ndarray | None = None) -> np.ndarray:
        parent_of_each = np.repeat(np.arange(len(self.parents)), len(self.settings))
        return self.model.select(self.parents.lanes, parent_of_each, out)

    def _moves(self, state: Any) -> Moves:
        # A step applies to the mean of a batch's gradients, and kernels move by their sum.
        steps = np.outer(self.alive, self.settings[:, STEP] / self.settings[:, BATCH]).astype(np.float32)
        batch_sizes = np.tile(self.settings[:, BATCH], len(self.parents)).astype(np.int64)
        lock = state.lock if self.parallel == "lock" else new_lock(needed=False)
        return Moves(steps.ravel(), batch_sizes, lock, int(state.rows), self.penalty_scale, state)


def _average(lanes: np.ndarray, rows: int, other: np.ndarray, other_rows: int) -> None:
    """Model averaging, in place, with each side weighted by the rows that it has seen."""
    share = np.float32(other_rows / max(rows + other_rows, 1))
    _move_towards(lanes.reshape(-1), glade.read_only(other).reshape(-1), share)


@glade.jit(fastmath=True)
def _move_towards(mine: np.ndarray, theirs: np.ndarray, share: np.float32) -> None:
    for i in range(len(mine)):
        mine[i] += (theirs[i] - mine[i]) * share
