"""Both halves of the model interface, for a model whose kernels sweep one float32 candidate over the rows.

Such a model fills its vectors with labels or factors, so candidates take turns. They share the work of
reading each piece of a chunk, which stays in cache between them.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from numbers import Real
from typing import Any, Generic, TypeVar

import numpy as np

import glade
from glas.models.objective import Candidates, Line, Objective
from glas.models.stochastic import Frozen, Moves, StochasticModel

Piece = TypeVar("Piece")


class SweptObjective(Objective, ABC, Generic[Piece]):
    precision = float(np.finfo(np.float32).eps)
    step: float  # SGD's first guess
    batch_size = 1
    trial_rows: int | None = None  # enough rows to tell a good step from a bad one, if a sample can

    @abstractmethod
    def pieces(self, chunk: glade.Chunk, shuffle: bool) -> Iterator[Piece]:
        """The chunk's rows in the form that the kernels read."""

    @abstractmethod
    def loss(self, piece: Piece, weights: np.ndarray, gradient: np.ndarray | None = None) -> float:
        """The summed loss of float32 `weights`. Adds its gradient to `gradient`, if given."""

    @abstractmethod
    def move(self, piece: Piece, weights: np.ndarray, step: float, batch: int, lock: np.ndarray) -> float:
        """Takes SGD's steps, penalty included, and returns the summed loss from just before each."""

    @abstractmethod
    def penalty_of(self, weights: np.ndarray) -> float:
        """The value of `penalty` for float32 weights, summed in float64."""

    def loss_and_gradient(
        self, chunk: glade.Chunk, weights: np.ndarray, gradient: np.ndarray | None
    ) -> float:
        weights = weights.astype(np.float32, copy=False)
        return sum(self.loss(piece, weights, gradient) for piece in self.pieces(chunk, shuffle=False))

    def candidates(self, line: Line) -> Candidates:
        return _SweptCandidates(self, line)

    def stochastic(self) -> StochasticModel:
        return SweptModel(self)


class _SweptCandidates(Candidates):
    objective: SweptObjective

    def keep(self, alive: np.ndarray) -> None:
        self.alive = alive
        self.models = [self.line.weights(candidate).astype(np.float32) for candidate in alive]

    def accumulate(self, state: Any, chunk: glade.Chunk) -> None:
        for piece in self.objective.pieces(chunk, shuffle=False):
            for candidate, weights in zip(self.alive, self.models, strict=True):
                gradient = state.gradients[candidate] if candidate < self.line.graded else None
                state.losses[candidate] += self.objective.loss(piece, weights, gradient)


class SweptModel(StochasticModel):
    candidates = 2
    progressive = aims_at_plateau = True

    def __init__(self, objective: SweptObjective) -> None:
        self.objective, self.step, self.trial_rows = objective, objective.step, objective.trial_rows
        self.batch_size = objective.batch_size

    def inputs(self) -> dict[str, Any]:
        return self.objective.inputs()

    def update(self, lanes: np.ndarray, chunk: glade.Chunk, moves: Moves) -> np.ndarray | None:
        return self.update_and_score(lanes, chunk, moves, [])[0]

    def update_and_score(
        self,
        lanes: np.ndarray,
        chunk: glade.Chunk,
        moves: Moves,
        frozen: Sequence[Frozen],
    ) -> tuple[np.ndarray | None, list[np.ndarray]]:
        progressive = np.zeros(len(moves.steps))
        scores = [np.zeros(len(active)) for _, active in frozen]
        for piece in self.objective.pieces(chunk, shuffle=True):
            for k in np.flatnonzero(moves.steps):
                step, batch = float(moves.steps[k]), int(moves.batch_sizes[k])
                progressive[k] += self.objective.move(piece, lanes[k], step, batch, moves.lock)
            for losses, (held, active) in zip(scores, frozen, strict=True):
                losses += self._losses(piece, held, active)
        return progressive, scores

    def score(self, lanes: np.ndarray, chunk: glade.Chunk, active: np.ndarray) -> np.ndarray:
        pieces = self.objective.pieces(chunk, shuffle=False)
        return sum((self._losses(piece, lanes, active) for piece in pieces), np.zeros(len(active)))

    def penalties(self, lanes: np.ndarray, count: int) -> np.ndarray:
        return np.array([self.objective.penalty_of(weights) for weights in lanes[:count]])

    def unpack(self, lanes: np.ndarray, candidate: int) -> np.ndarray:
        return lanes[candidate]  # frozen lanes are never written, and a copy costs a good part of a pass

    def copy_lanes(self, lanes: np.ndarray, picks: np.ndarray, out: np.ndarray) -> None:
        for lane, pick in zip(out, picks, strict=True):  # twice as fast as `take` on rows this long
            lane[:] = lanes[pick]

    def _losses(self, piece: Any, lanes: np.ndarray, active: np.ndarray) -> np.ndarray:
        return np.array([self.objective.loss(piece, lanes[k]) if on else 0.0 for k, on in enumerate(active)])


@glade.jit(fastmath=True)
def sum_of_squares(values: np.ndarray) -> float:
    total = 0.0
    for k in range(len(values)):
        total += np.float64(values[k]) * values[k]
    return total


def require_penalty(l2: Any) -> None:
    if not (isinstance(l2, Real) and 0 <= float(l2) < math.inf):
        raise glade.InputError(f"l2 must be a number, 0 or more, not {l2!r}")


def refuse_oversized(parameters: int, memory: int, advice: str) -> None:
    """Before allocating: even one candidate needs the start, a copy for each worker and their average."""
    if (needed := 32 * parameters) > memory:
        raise glade.InputError(
            f"training {parameters:,} parameters needs about {needed / 1e9:.1f} GB, "
            f"and {memory / 1e9:.1f} GB is free; {advice}"
        )
