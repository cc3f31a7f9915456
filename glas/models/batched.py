"""SGD for a model that offers only the batch half of the interface."""

from collections.abc import Generator
from dataclasses import replace
from typing import Any

import numpy as np

import glade

from .objective import Objective
from .spin_lock import held
from .stochastic import Moves, StochasticModel, short_runs

_RUNS_IN_A_BATCH = 16  # a batch gathers a few short runs, since a range for every row is slow to take


class BatchedModel(StochasticModel):
    """Calls `loss_and_gradient` for each mini-batch and candidate, so batches are large and s is small."""

    batch_size = 64
    candidates = 3
    step = 1.0

    def __init__(self, objective: Objective) -> None:
        self.objective = objective

    def inputs(self) -> dict[str, Any]:
        return self.objective.inputs()

    def calibrated(self, run: Any, weights: np.ndarray) -> Generator[glade.Pass, Any, StochasticModel]:
        """Where the objective knows its scales, a step of one is about Newton's for each weight alone."""
        yield from ()
        self.rows, self.rates = run.table.rows, np.ones(len(weights))
        if (scales := self.objective.scales()) is not None:
            curvatures = np.array(scales, np.float64)
            self.objective.penalty.add_curvature(curvatures)
            self.rates = np.divide(self.rows, curvatures, out=np.zeros(len(weights)), where=curvatures > 0)
        self.step = min(0.2, self.batch_size / len(weights))
        return self

    def update(self, lanes: np.ndarray, chunk: glade.Chunk, moves: Moves) -> None:
        with np.errstate(all="ignore"):  # a candidate may diverge
            for size in np.unique(moves.batch_sizes[moves.steps > 0]):
                candidates = np.flatnonzero((moves.batch_sizes == size) & (moves.steps > 0))
                for batch in _batches(chunk, size):
                    share = len(batch) * moves.penalty_scale / self.rows
                    for candidate in candidates:
                        with held(moves.lock):
                            self._move(lanes[candidate], batch, moves.steps[candidate] * self.rates, share)

    def _move(self, lane: np.ndarray, batch: glade.Chunk, rates: np.ndarray, share: float) -> None:
        """A gradient step on the batch's loss, then a proximal step on its share of the penalty."""
        penalty, gradient = self.objective.penalty, np.zeros(len(lane))
        self.objective.loss_and_gradient(batch, lane.astype(np.float64), gradient)
        lane -= rates * gradient
        shares = rates * share
        penalty.shrink(lane, shares)
        penalty.penalised(lane)[:] /= 1 + penalty.l2 * penalty.penalised(shares)

    def score(self, lanes: np.ndarray, chunk: glade.Chunk, active: np.ndarray) -> np.ndarray:
        losses = np.zeros(len(active))
        with np.errstate(all="ignore"):
            for candidate in np.flatnonzero(active).tolist():
                losses[candidate] = self.objective.loss_and_gradient(
                    chunk, self.unpack(lanes, candidate), None
                )
        return losses

    def penalties(self, lanes: np.ndarray, count: int) -> np.ndarray:
        with np.errstate(all="ignore"):
            return np.array([self.objective.penalty.value(self.unpack(lanes, k)) for k in range(count)])


def _batches(chunk: glade.Chunk, size: int) -> list[glade.Chunk]:
    run_rows = 1 if size % _RUNS_IN_A_BATCH else size // _RUNS_IN_A_BATCH
    runs = np.random.default_rng(chunk.seed).permutation(short_runs(chunk.ranges, run_rows))
    each = size // run_rows
    return [replace(chunk, ranges=runs[first : first + each]) for first in range(0, len(runs), each)]
