"""A whole grid trained in lockstep: each pass multiplies the rows by all the cells' models at once.

Cells differ only by a penalty or a fold, so they start from one model and share one sampled Hessian, which
each corrects by BFGS. A few quasi-Newton steps then reach every optimum.
"""

from __future__ import annotations

from collections.abc import Callable, Generator
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

import glade
from glas import simd
from glas.descent.newton import match_secant
from glas.descent.quadratic import Quadratic
from glas.models.linear.losses import Loss
from glas.models.linear.panel import Panel, padded
from glas.models.linear.panel_kernels import WIDTH
from glas.models.linear.problem import Problem, Solution
from glas.models.objective import Penalty, Point

from .folds import BUCKETS, Folds
from .race import Race

MOST_WEIGHTS = 1024
LEAST_ROWS_PER_WEIGHT = 20  # with fewer, the cells' optima are too far apart to share a Hessian
MOST_ROUNDS = 20  # penalties unfinished by then are left to the general descent
HESSIAN_ROWS_PER_WEIGHT = 200
HESSIAN_SHARE = 0.1  # of the cost of one pass with every cell
GAP_SAFETY = 2.0
PRECISION = 1e-9  # of the Hessian, where it is nearly singular


@dataclass(eq=False)
class _Cell:
    penalty: Penalty
    fold: int
    weights: np.ndarray
    hessian: np.ndarray  # of the loss alone, like `gradient`
    gradient: np.ndarray
    value: float = np.inf
    held_out: np.ndarray | None = None
    trial: Any = None  # the weights to score next
    reach: float = 1.0
    gap: float = np.inf

    def observe(self, weights: np.ndarray, loss: float, gradient: np.ndarray, held_out: np.ndarray) -> None:
        """Move to `weights` unless they are worse, and plan the next step."""
        value, is_first = loss + self.penalty.value(weights), self.trial is None
        if not is_first and np.isfinite(value):
            match_secant(self.hessian, weights - self.weights, gradient - self.gradient)
        if value <= self.value * (1 + 1e-7):
            self.weights, self.value, self.gradient, self.held_out = weights, value, gradient, held_out
            self.reach = 1.0
        else:
            self.reach /= 3
        smooth = self.gradient.copy()
        self.penalty.add_gradient(self.weights, smooth)
        direction, gain = Quadratic(self.hessian.copy(), self.penalty, PRECISION).minimise(
            self.weights, smooth
        )
        self.trial = self.weights + self.reach * direction
        # The first model has seen the held-out rows, so a cell must step away from it however close it is.
        self.gap = np.inf if is_first else GAP_SAFETY * gain / max(self.value, 1e-300)


class Lockstep:
    def __init__(self, problem: Problem, folds: Folds, training: list[Problem], race: Race) -> None:
        self.problem, self.folds, self.race = problem, folds, race
        self.shares = [each.target.total_weight / problem.target.total_weight for each in training]
        self.objective = problem.objectives(Penalty())[0]
        self.panel = Panel(problem.features, self.objective.centre, problem.dtype)
        self.cells: list[list[_Cell]] = []

    @staticmethod
    def suits(problem: Problem, cells: int, memory: int) -> bool:
        size = problem.features.width + 1
        is_narrow = size <= MOST_WEIGHTS and problem.features.table_rows >= LEAST_ROWS_PER_WEIGHT * size
        return (
            problem.outputs == 1 and not problem.loss.corner and is_narrow and 32 * cells * size**2 < memory
        )

    def train(self, base: Solution, tolerance: float) -> Generator[Any, Any, set[int]]:
        """Returns the penalties whose cells all came within `tolerance`. Scores and prunes as it goes."""
        start = self.problem.weights(self.objective, base, 0)
        hessian = yield from self._hessian(start)
        folds = range(len(self.shares))
        for each in self.race.penalties:
            penalty = Penalty(each.l1, each.l2, self.objective.penalty.free)
            self.cells.append(
                [_Cell(penalty, fold, start, hessian * self.shares[fold], start) for fold in folds]
            )

        found, weights = yield from self._evaluate([start] * len(folds), list(folds))
        for cell in (cell for row in self.cells for cell in row):
            cell.observe(start, *found[cell.fold])
        for _ in range(MOST_ROUNDS):
            moving = [cell for c in self.race.alive for cell in self.cells[c] if cell.gap > tolerance]
            if not moving:
                break
            found, _ = yield from self._evaluate([c.trial for c in moving], [c.fold for c in moving])
            for cell, figures in zip(moving, found, strict=True):
                cell.observe(cell.trial, *figures)
            if len(folds) > 1:
                for c in self.race.alive:
                    self.race.enter(
                        c, np.array([cell.held_out for cell in self.cells[c]]), weights, self._gap(c)
                    )
                self.race.prune()
        return {c for c in self.race.alive if self._gap(c) <= tolerance}

    def solutions(self) -> dict[tuple[int, int], Solution]:
        return {
            (candidate, cell.fold): self.problem.solution([self.objective], [cell.weights])
            for candidate, row in enumerate(self.cells)
            for cell in row
        }

    def _gap(self, candidate: int) -> float:
        return max(cell.gap for cell in self.cells[candidate])

    def _hessian(self, weights: np.ndarray) -> Generator[Any, Any, np.ndarray]:
        objective, table_rows = self.objective, self.problem.features.table_rows
        pass_cost = table_rows * objective.gradient_cost * 2 * len(self.race.penalties) * len(self.shares)
        rows = max(
            HESSIAN_ROWS_PER_WEIGHT * objective.size, HESSIAN_SHARE * pass_cost / objective.hessian_cost
        )
        rows = int(min(rows, table_rows))
        hessian = yield from objective.hessian(Point.unscored(weights, table_rows), rows)
        floor = 1e-12 * objective.scales() + (objective.doubt(rows) if rows < table_rows else 0)
        return hessian + np.diag(np.where(floor > 0, floor, 1))

    def _evaluate(self, models: list[np.ndarray], folds: list[int]) -> Generator[Any, Any, Any]:
        """Each model's training loss, gradient and held-out losses by bucket; and the buckets' weights."""
        size, count = self.objective.size, len(models)
        columns = np.zeros((self.panel.width + 1, count))
        columns[:size] = np.transpose(models)
        trains_on = np.ones((self.folds.count, padded(count)), self.panel.dtype)
        if self.folds.count > 1:
            trains_on[folds, range(count)] = 0
        gla = _GridPass(self.problem, self.folds, self.panel, self.panel.lanes(columns), trains_on)
        state = (yield glade.Pass(gla)).state
        losses = state.losses.reshape(self.folds.count, BUCKETS, -1)
        training = (losses.sum(axis=1) * trains_on).sum(axis=0)
        gradients = self.panel.gradients(state.sums, count)[:size]
        gradients[self.objective.constants] = 0
        found = [(training[i], gradients[:, i].copy(), losses[fold, :, i]) for i, fold in enumerate(folds)]
        return found, state.weights.reshape(self.folds.count, BUCKETS)


@dataclass
class _GridPass(glade.GLA):
    problem: Problem
    folds: Folds
    panel: Panel
    lanes: np.ndarray
    trains_on: np.ndarray  # [folds, lanes]: 0 where the lane's model holds that fold out

    def inputs(self) -> dict[str, Any]:
        return self.problem.inputs(*self.folds.columns)

    def init(self) -> dict[str, Any]:
        groups, lanes = self.folds.count * BUCKETS, self.lanes.shape[1]
        sums = glade.Additive(self.panel.sums_shape(lanes))
        return {"losses": glade.Additive((groups, lanes)), "weights": glade.Additive(groups), "sums": sums}

    def accumulate(self, state: Any, chunk: glade.Chunk) -> None:
        y, weights = self.problem.target.weighted_rows(chunk)
        groups, respond = self.folds.groups(chunk), _responder(self.problem.loss)
        trains_on, losses, group_weights, sums = (
            glade.read_only(self.trains_on),
            state.losses,
            state.weights,
            state.sums,
        )
        for tile in self.panel.tiles(chunk, self.lanes.shape[1]):
            scores, span = tile.scores(self.lanes), tile.span
            respond(scores, y[span], weights[span], groups[span], trains_on, losses, group_weights)
            tile.add_gradients(scores, sums)


@cache
def _responder(loss: Loss) -> Callable[..., None]:
    terms = loss.terms

    @glade.jit(_nrt=False)
    def respond(
        scores: Any, y: Any, weights: Any, groups: Any, trains_on: Any, losses: Any, group_weights: Any
    ) -> None:
        """Add up the losses by group, and replace each score by the slope that its model trains on."""
        real = scores.dtype.type
        for i in range(len(y)):
            label, weight, group = simd.splat(real(y[i]), WIDTH), real(weights[i]), groups[i]
            group_weights[group] += weights[i]
            for lane in range(0, scores.shape[1], WIDTH):
                value, slope, _ = terms(simd.load(scores, (i, lane), WIDTH), label, real(0))
                value = simd.convert(value * weight, np.float64)
                simd.store(losses, (group, lane), simd.load(losses, (group, lane), WIDTH) + value)
                simd.store(
                    scores, (i, lane), slope * weight * simd.load(trains_on, (group // BUCKETS, lane), WIDTH)
                )

    return respond
