"""The Newton direction for narrow models, with the Hessian taken from a sample of rows."""

from collections.abc import Generator
from typing import Any

import numpy as np

import glade
from glas.models.objective import Objective, Point

from .direction import Proposal, Proposing, Steepest
from .quadratic import Quadratic

WIDEST = 4000
# The decrement understates the gap by 2 on a logistic tail, and by more where the sample overstates curvature.
SAFETY = 4.0
TRIFLE = 4e6  # CPU cycles that are lost in the overhead of an iteration
FEWEST_ROWS, MOST_ROWS = (
    12,
    2000,
)  # for each weight; k rows for each leave about 1 / k of the gap after a step


def newton_pays(objective: Objective, rows: int, memory: int) -> bool:
    """Whether a Hessian costs less than the extra passes that a quasi-Newton method would need."""
    size = objective.size
    if objective.hessian_cost is None or size > WIDEST or 128 * size**2 > memory:
        return False
    cost = min(rows, FEWEST_ROWS * size) * objective.hessian_cost + size**3 / 30
    passes_saved = 100 if objective.smoothing else 20
    return cost <= passes_saved * (rows * objective.row_cost + TRIFLE)


class Newton(Steepest):
    curved = True

    def __init__(self, objective: Objective, rows: int) -> None:
        super().__init__(objective, rows)
        self.rows, self.row_cost = rows, objective.hessian_cost or 0.0
        self.quadratic: Quadratic | None = None
        self.previous: Point | None = None
        self.decrements = [np.inf, np.inf]  # at the last two exact points
        self.effort = 1  # multiplies the Hessian's rows, once progress has shown them to be too few
        self.sampled_at, self.sampled_rows, self.smoothing = np.inf, 0, objective.smoothing

    def propose(self, point: Point) -> Proposing:
        if self.quadratic is not None and self.smoothing != self.objective.smoothing:
            # The optimum moves along a path as the corner narrows, and the old Hessian gives its tangent.
            self.smoothing = self.objective.smoothing
            return Proposal(self.quadratic.minimise(point.weights, point.gradient)[0], np.inf, np.inf)
        self.smoothing = self.objective.smoothing
        if self._is_stale(point):
            yield from self._sample_hessian(point)
        elif self.previous is not None and self.previous.exact and self.previous is not point:
            self._learn_from_step(self.previous, point)
        self.quadratic = Quadratic(self._completed(point), self.objective.penalty, self.objective.precision)
        direction, decrement = self.quadratic.minimise(point.weights, point.gradient)
        self.previous = point
        if point.exact:
            self.decrements = [self.decrements[1], decrement]
        return Proposal(direction, decrement, SAFETY * decrement)

    def move(self, weights: np.ndarray, direction: np.ndarray, step: float) -> np.ndarray:
        return step * direction

    def whiten(self, gradients: np.ndarray) -> np.ndarray:
        return super().whiten(gradients) if self.quadratic is None else self.quadratic.whiten(gradients)

    def restart(self) -> None:
        self.sampled_at, self.previous, self.decrements = np.inf, None, [np.inf, np.inf]

    def _wanted_rows(self, point: Point) -> int:
        """As many as a third of the last pass would pay for."""
        affordable = (point.rows * self.objective.row_cost / 3 + TRIFLE) / self.row_cost
        size = self.objective.size
        rows = self.effort * max(min(affordable, MOST_ROWS * size), FEWEST_ROWS * size)
        return self.rows if rows > self.rows / 2 else int(rows)

    def _is_stale(self, point: Point) -> bool:
        slow = self.decrements[1] > 0.2 * self.decrements[0]
        settled = abs(self.sampled_at - point.value) <= 0.01 * point.value
        if slow and settled and not self.objective.smoothing:
            self.effort = min(2 * self.effort, 16)
        wanted = self._wanted_rows(point)
        cheap = wanted * self.row_cost <= 2 * TRIFLE
        return (
            slow or cheap or not settled or wanted >= 3 * self.sampled_rows or bool(self.objective.smoothing)
        )

    def _sample_hessian(self, point: Point) -> Generator["glade.Pass", Any, None]:
        self.sampled_at, self.sampled_rows = point.value, self._wanted_rows(point)
        self.hessian = yield from self.objective.hessian(point, self.sampled_rows)
        self.cost = self.sampled_rows * self.row_cost + self.objective.size**3 / 30

    def _learn_from_step(self, before: Point, after: Point) -> None:
        """The BFGS update, which makes the Hessian agree with the change in the exact gradient."""
        step, change = after.weights - before.weights, after.gradient - before.gradient
        self.objective.penalty.add_gradient(-step, change)
        expected = self.hessian @ step
        if 0.1 < (change @ step) / max(expected @ step, 1e-300) < 10:
            self.hessian += np.outer(change, change / (change @ step))
            self.hessian -= np.outer(expected, expected / (expected @ step))

    def _completed(self, point: Point) -> np.ndarray:
        """The objective's Hessian: the sample's, put right for rare features, plus the penalty's."""
        hessian = self.hessian.copy()
        extra = 1e-12 * self.scales + (0.0 if point.exact else self.objective.doubt(self.sampled_rows))
        if point.diagonal is not None and self.sampled_rows < self.rows:
            sampled = self.objective.hessian_diagonal(hessian)
            extra += np.where(point.diagonal > 2 * sampled, point.diagonal - sampled, 0)
            if point.exact and (overstated := sampled > 2 * point.diagonal).any():
                factors = np.sqrt(np.divide(point.diagonal, sampled, np.ones(len(sampled)), where=overstated))
                hessian *= np.outer(factors, factors)
        self.objective.penalty.add_curvature(extra)
        hessian.flat[:: len(hessian) + 1] += extra
        return hessian
