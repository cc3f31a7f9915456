"""The Newton direction for narrow models, with the Hessian taken from a sample of rows."""

from collections.abc import Generator
from typing import Any

import numpy as np

import glade
from glas.models.objective import Objective, Point

from .direction import SAFETY, Proposal, Proposing, Steepest
from .quadratic import Quadratic

WIDEST = 4000
TRIFLE = 4e6  # CPU cycles that are lost in the overhead of an iteration
FEWEST_ROWS, MOST_ROWS = 12, 2000  # per weight; with k, a step leaves about 1 / k of the gap
LEAST_CAUTION = 2e-3
FAR_ROWS = 0.01  # the curvature of a row some five units from a corner, over the squared smoothing


def hessian_price(objective: Objective, run: Any) -> float:
    """What it costs to sample and factorise a Hessian, in exact passes. Infinite where there is none."""
    size, rows = objective.size, run.table.rows
    if objective.hessian_cost is None or size > WIDEST or 128 * size**2 > run.memory:
        return np.inf
    sampling = min(rows, FEWEST_ROWS * size) * objective.hessian_cost
    return (sampling + run.workers * _solving_cost(size)) / (rows * objective.row_cost + TRIFLE)


def _solving_cost(size: int) -> float:
    return size**2 * (20 + size / 35)


class Newton(Steepest):
    curved = True

    def __init__(self, objective: Objective, rows: int, tolerance: float) -> None:
        super().__init__(objective, rows)
        self.rows, self.row_cost = rows, objective.hessian_cost or 0.0
        self.tolerance = tolerance
        self.quadratic: Quadratic | None = None
        self.far_rows: np.ndarray | None = None  # the first Hessian, whose wide corner takes in every row
        self.previous: Point | None = None
        self.decrement = np.inf  # the outlook at the last exact point
        self.effort = 1  # multiplies the Hessian's rows, once steps have failed
        self.everywhere = False  # whether samples have been seen to miss rows that matter
        self.caution = 0.0  # from 0 to 1; it rises when full steps overshoot
        self.sampled_at, self.sampled_rows, self.smoothing = np.inf, 0, objective.smoothing

    def propose(self, point: Point) -> Proposing:
        narrowed, self.smoothing = self.smoothing != self.objective.smoothing, self.objective.smoothing
        if narrowed and self.quadratic is not None:
            # The optimum moves along a path as the corner narrows, and the old Hessian gives its tangent.
            return Proposal(self.quadratic.minimise(point.weights, point.gradient)[0], np.inf, np.inf)
        outlook = self._outlook(point)
        rows = self._wanted_rows(point, outlook)
        if self._is_stale(point, outlook, rows):
            yield from self._sample_hessian(point, rows)
        elif self.quadratic is not None and point.exact and 4 * SAFETY * outlook < self.tolerance:
            direction, decrement = self.quadratic.minimise(point.weights, point.gradient)
            return Proposal(
                direction, decrement, SAFETY * decrement
            )  # well within the goal: no need to solve anew
        elif self.previous is not None and self.previous is not point:
            self._learn_from_step(self.previous, point)

        # A sample's weakest directions are mostly noise, so they are held back.
        direction, decrement = self._solve(point, 0.0 if point.exact else 0.1 * len(self.scales) / point.rows)
        decrement *= self._blur() ** 2  # the most by which blurring can have overstated the curvature
        self.previous, self.decrement = point, self._outlook(point) if point.exact else np.inf
        if self.caution and not self.smoothing:
            direction, _ = self._solve(point, self.caution**2)
        return Proposal(direction, decrement, SAFETY * decrement)

    def move(self, weights: np.ndarray, direction: np.ndarray, step: float) -> np.ndarray:
        return step * direction

    def whiten(self, gradients: np.ndarray) -> np.ndarray:
        return super().whiten(gradients) if self.quadratic is None else self.quadratic.whiten(gradients)

    def learn(self, step: float) -> None:
        if step < 0.1:
            self.effort = min(2 * self.effort, 16)
        if step < 0.4:
            self.caution = min(max(self.caution, LEAST_CAUTION) / (2 * max(step, 0.01)), 1.0)
        elif step > 0.7:
            self.caution = self.caution / 4 if self.caution > LEAST_CAUTION else 0.0

    def restart(self) -> None:
        self.sampled_at, self.previous, self.decrement = np.inf, None, np.inf

    def _blur(self) -> float:
        """The factor by which the Hessian widens the corner, so that steps see the rows in their way."""
        return 1 + 100 * self.caution if self.smoothing else 1.0

    def _outlook(self, point: Point) -> float:
        """The decrement by the curvature at hand, as a share of the objective."""
        slope = self.whiten(self.objective.penalty.least_slope(point.weights, point.gradient))
        return max(float(slope @ slope) / 2 / max(abs(point.value), 1e-300), 1e-300)

    def _wanted_rows(self, point: Point, outlook: float) -> int:
        """Enough for the next step to reach the tolerance, if the quadratic model and the cost allow."""
        size = self.objective.size
        useful = size * min(8 * SAFETY * outlook / self.tolerance, 4 / outlook, MOST_ROWS)
        affordable = max(point.rows, self.rows / 6) * self.objective.row_cost / 3 / self.row_cost
        rows = max(min(max(useful, 100 * size), affordable), FEWEST_ROWS * size, TRIFLE / self.row_cost)
        rows *= self.effort
        return self.rows if rows > self.rows / 2 else int(rows)

    def _is_stale(self, point: Point, outlook: float, rows: int) -> bool:
        """A Hessian that costs many passes is kept for longer, and corrected by the gradients."""
        cost, is_slow = rows * self.row_cost, outlook > 0.25 * self.decrement
        if self.smoothing or is_slow or cost <= TRIFLE or rows >= 3 * self.sampled_rows:
            return True
        drift = 0.01 if cost < self.rows * self.objective.row_cost else 0.3
        has_moved = not self.objective.quadratic and abs(self.sampled_at - point.value) > drift * point.value
        return has_moved or self.sampled_at == np.inf or self._disagrees(point)

    def _disagrees(self, point: Point) -> bool:
        """Whether the exact diagonal shows the Hessian to be far off somewhere, as for a rare feature."""
        if not point.exact or point.diagonal is None:
            return False
        exact, sampled = (
            point.diagonal + 1e-9 * self.scales,
            self.objective.hessian_diagonal(self.hessian) + 1e-9 * self.scales,
        )
        self.objective.penalty.add_curvature(exact)
        self.objective.penalty.add_curvature(sampled)
        return bool(np.any((exact > 2 * sampled) | (sampled > 2 * exact)))

    def _sample_hessian(self, point: Point, rows: int) -> Generator["glade.Pass", Any, None]:
        self.sampled_at, self.sampled_rows = point.value, rows
        self.cost = self.sampled_rows * self.row_cost + _solving_cost(self.objective.size)
        blur = self.smoothing * self._blur()
        self.hessian = yield from self.objective.hessian(point, self.sampled_rows, self.everywhere, blur)
        if (
            not self.everywhere
            and self.sampled_rows < self.rows
            and self._blur() == 1
            and self._disagrees(point)
        ):
            self.everywhere = True
            yield from self._sample_hessian(point, rows)

    def _learn_from_step(self, before: Point, after: Point) -> None:
        step, change = after.weights - before.weights, after.gradient - before.gradient
        self.objective.penalty.add_gradient(-step, change)
        if before.diagonal is not None and after.diagonal is not None:
            self.hessian *= (after.diagonal / self.scales).sum() / max(
                (before.diagonal / self.scales).sum(), 1e-300
            )
        if before.exact:
            match_secant(self.hessian, step, change)

    def _solve(self, point: Point, damping: float) -> tuple[np.ndarray, float]:
        hessian, extra = self.hessian.copy(), (1e-14 + damping) * self.scales
        if self.smoothing:  # holds back the directions that meet no row near a corner
            if self.far_rows is None:
                self.far_rows = _with_diagonal(hessian, self.scales)
            hessian += FAR_ROWS * (self.smoothing * self._blur()) ** 2 * self.far_rows
        if point.diagonal is not None and self.sampled_rows < self.rows:
            sampled = self.objective.hessian_diagonal(self.hessian)
            extra += np.where(point.diagonal > 2 * sampled, point.diagonal - sampled, 0)
        hessian.flat[:: len(hessian) + 1] += extra
        self.quadratic = Quadratic(hessian, self.objective.penalty, self.objective.precision)
        return self.quadratic.minimise(point.weights, point.gradient)


def _with_diagonal(hessian: np.ndarray, diagonal: np.ndarray) -> np.ndarray:
    """The same correlations, on other scales."""
    factors = np.sqrt(diagonal / np.maximum(hessian.diagonal(), 1e-12 * diagonal))
    scaled = hessian * factors * factors[:, None]
    np.fill_diagonal(scaled, diagonal)
    return scaled


def match_secant(hessian: np.ndarray, step: np.ndarray, change: np.ndarray) -> None:
    """The BFGS update, in place: makes the Hessian agree with the `change` in the gradient over `step`."""
    expected = hessian @ step
    if 0.1 < (change @ step) / max(expected @ step, 1e-300) < 10:
        vectors = np.array([change, expected])
        hessian += (vectors.T / [change @ step, -(expected @ step)]) @ vectors
