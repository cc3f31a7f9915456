"""The stochastic half of the model interface: what SGD asks of a model.

SGD moves many candidate models at once. It holds them in one float32 array, called the *lanes*, whose
layout is the model's own choice: interleaved by feature where candidates fit in a vector register, one
after another where they do not. A candidate may carry more than its weights, such as a running average
or sums of squared gradients. All of it is inherited by children, and averaged between workers.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

import glade

Frozen = tuple[np.ndarray, np.ndarray]  # lanes, and a bool for each candidate: whether to score it


@dataclass(frozen=True)
class Moves:
    """How each candidate moves on one chunk."""

    steps: np.ndarray  # float32 [candidates]; 0 marks a dropped candidate, which needs no work
    batch_sizes: np.ndarray  # int64 [candidates]; a batch moves by step * the sum of its rows' gradients
    lock: np.ndarray  # for `acquire` and `release` around each update; empty unless parallel="lock"
    rows_before: int  # rows that this worker has trained on in this pass, before this chunk
    penalty_scale: float = 1.0  # the table's rows for each one trained on: above 1 under a filter
    notes: Any = None  # the worker's state, in which to add to the model's `notes`


@dataclass(frozen=True)
class Lesson:
    """What a training pass found out."""

    notes: Any  # the sums that the model asked for
    parents: np.ndarray  # their lanes
    best: int
    exact: bool  # whether the pass read every row
    rows: float  # in the table, after any filter


class StochasticModel(ABC):
    """A model that SGD can train. It is sent to every worker, so it holds no table."""

    #: A first guess at the step, around which the search starts.
    step: float = 0.01
    #: The share of what the search has learned about the step that it carries over to the next pass. It is
    #: less for a model whose own guesses are good.
    step_memory: float = 1.0
    #: Rows per update where the user names none.
    batch_size: int = 1
    #: The axis of the lanes that counts candidates.
    lane_axis: int = 0
    #: s, where the user leaves it to "auto" and memory allows.
    candidates: int = 4
    #: For a model whose candidates each cost a whole pass. With candidates="auto", steps are then tried
    #: on samples of this many rows, and one lineage goes on from the best, by `decayed` steps.
    trial_rows: int | None = None
    #: The most neighbouring rows that a training pass keeps together, if the engine's blocks are too long.
    block_rows: int | None = None
    #: The most workers whose models are worth averaging.
    workers: int | None = None
    #: Whether `update` returns progressive losses.
    progressive: bool = False
    #: At most how far the last pass's best parent is above the least objective, if `taught` can tell.
    gap: float = math.inf
    #: Whether levelling off counts as convergence, since predictions are the aim rather than the optimum.
    aims_at_plateau: bool = False

    @abstractmethod
    def inputs(self) -> dict[str, Any]:
        """The columns that `update` and `score` read, as `glade.GLA.inputs` names them."""

    @abstractmethod
    def update(self, lanes: np.ndarray, chunk: glade.Chunk, moves: Moves) -> np.ndarray | None:
        """Move every candidate in place, over the chunk's rows in the order that `chunk.seed` draws.

        The penalty is applied here too, so that a whole pass applies it once. A `progressive` model
        returns each candidate's progressive loss, the sum of the rows' losses just before their updates.
        One lineage is then followed without scoring a frozen copy.
        """

    @abstractmethod
    def score(self, lanes: np.ndarray, chunk: glade.Chunk, active: np.ndarray) -> np.ndarray:
        """Each frozen candidate's loss summed over the chunk, as float64 [candidates].

        Entries where the bool array `active` is False are ignored. Candidates are ranked by this plus
        `penalties`, so a model that scores held-out rows alone returns penalties of zero.
        """

    @abstractmethod
    def penalties(self, lanes: np.ndarray, count: int) -> np.ndarray:
        """The penalty of each of the first `count` candidates."""

    def calibrated(self, run: Any, weights: np.ndarray) -> Generator[glade.Pass, Any, StochasticModel]:
        """The model to train with. If it reads rows, to learn a preconditioner, it returns a copy.

        Checkpoints hold such a copy, while a model that returns itself is calibrated again on resuming.
        """
        yield from ()
        return self

    def notes(self, parents: int) -> dict[str, glade.Additive]:
        """Sums to take while training, such as the parents' gradients or the loss's curvature."""
        return {}

    def taught(self, lesson: Lesson, children: np.ndarray) -> tuple[StochasticModel, np.ndarray]:
        """After a pass: a copy that has learned from it, or this model, and the children in its layout."""
        return self, children

    def decayed(self, step: float, passes: int) -> float:
        """What `step` falls to after this many passes."""
        return step / (1 + passes)

    def variants(self, weights: np.ndarray) -> Iterable[np.ndarray]:
        """Ever tidier forms of the final weights, such as sparser ones. The last that is no worse is kept."""
        return ()

    def pack(self, weights: np.ndarray) -> np.ndarray:
        """Lanes that hold one candidate, from a flat parameter vector."""
        return np.expand_dims(weights.astype(np.float32), self.lane_axis)

    def unpack(self, lanes: np.ndarray, candidate: int) -> np.ndarray:
        """One candidate's flat parameter vector."""
        return lanes.take(candidate, axis=self.lane_axis).ravel().astype(np.float64)

    def padded(self, count: int) -> int:
        """The lanes that `count` candidates take up, where kernels work on whole vectors of them."""
        return count

    def copy_lanes(self, lanes: np.ndarray, picks: np.ndarray, out: np.ndarray) -> None:
        """Fills each lane of `out` from the lane that `picks` names for it."""
        lanes.take(picks, axis=self.lane_axis, out=out, mode="clip")

    def lane_bytes(self, parameters: int, count: int) -> int:
        """The size of lanes that hold `count` candidates with `parameters` weights each."""
        return 4 * parameters * self.padded(count)

    def lane_shape(self, lanes: np.ndarray, count: int) -> tuple[int, ...]:
        """The shape of such lanes with `count` candidates."""
        return (*lanes.shape[: self.lane_axis], self.padded(count), *lanes.shape[self.lane_axis + 1 :])

    def select(self, lanes: np.ndarray, candidates: ArrayLike, out: np.ndarray | None = None) -> np.ndarray:
        """Lanes that hold copies of the given candidates, which may repeat."""
        count = np.size(candidates)
        out = np.empty(self.lane_shape(lanes, count), np.float32) if out is None else out
        self.copy_lanes(lanes, np.resize(candidates, self.padded(count)), out)
        return out

    def update_and_score(
        self, lanes: np.ndarray, chunk: glade.Chunk, moves: Moves, frozen: Sequence[Frozen]
    ) -> tuple[np.ndarray | None, list[np.ndarray]]:
        """`update`, and `score` for each of `frozen`, parents first. Override it to prepare rows once."""
        return self.update(lanes, chunk, moves), [self.score(held, chunk, active) for held, active in frozen]


def short_runs(ranges: np.ndarray, longest: int) -> np.ndarray:
    """The same rows in the same order, as ranges of at most `longest` rows."""
    counts = -((ranges[:, 0] - ranges[:, 1]) // longest)
    numbers = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
    starts = np.repeat(ranges[:, 0], counts) + numbers * longest
    return np.column_stack((starts, np.minimum(starts + longest, np.repeat(ranges[:, 1], counts))))


def in_groups(chunk: glade.Chunk, count: int) -> list[glade.Chunk]:
    """The chunk as up to `count` smaller ones."""
    if count == 1:
        return [chunk]
    runs = short_runs(chunk.ranges, -(-len(chunk) // count))
    groups = np.array_split(runs, min(count, len(runs)))
    return [replace(chunk, ranges=ranges) for ranges in groups]
