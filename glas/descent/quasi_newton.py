"""The limited-memory BFGS direction for wide models, preconditioned by the Hessian's diagonal."""

import numpy as np

from glas.models.objective import Objective, Point

from .direction import SAFETY, Proposal, Proposing, Steepest
from .heavy import HeavyWeights

FEWEST_PAIRS, MOST_PAIRS = 6, 30
SETTLED = 0.01  # a relative fall in the objective
VALLEY = 20  # how many times more weights gain by moving together than singly, in a valley
SINGLE_PRECISION_FROM = 20_000  # weights; beyond this, reading the history takes much of an iteration


class QuasiNewton(Steepest):
    """Under an L1 penalty it moves only the weights that are non-zero or pulled away from zero."""

    good_enough = 0.1  # a poor step teaches as much about the curvature as a good one

    def __init__(self, objective: Objective, rows: int, spare_memory: float) -> None:
        super().__init__(objective, rows)
        # A corner's curvature jumps from row to row with every step, so the fixed scales serve better there.
        self.curved = not objective.smoothing
        real = np.dtype(
            np.float32 if objective.size >= SINGLE_PRECISION_FROM and self._is_tame() else np.float64
        )
        cheap = rows * objective.row_cost / (12 * objective.size) + 1e6 / objective.size
        fitting = spare_memory / (2 * real.itemsize * objective.size)
        pairs = int(max(min(max(cheap, FEWEST_PAIRS), MOST_PAIRS, fitting), 1))
        self.steps, self.changes = np.empty((2, pairs, objective.size), real)
        self.products = np.zeros((pairs, pairs))  # of each step with each later change in the gradient
        self.order: list[int] = []  # the rows in use, oldest first
        self.diagonal: np.ndarray | None = None
        self.summed_at = -np.inf  # the objective where `diagonal` was summed
        self.inverse = (1 / self.scales).astype(real)
        self.previous: Point | None = None
        self.heavy: HeavyWeights | None = None
        self.is_surveyed = self.moves_heavy = False
        self.cost = 3.0 * pairs * objective.size

    def propose(self, point: Point) -> Proposing:
        """The L-BFGS direction, or a Newton step on the heavy weights alone if they lie in a valley."""
        if not self.is_surveyed:
            self.is_surveyed, found = True, (yield from self.objective.heavy_weights())
            self.heavy = found and HeavyWeights(self.objective, *found)
        slope = self.objective.penalty.least_slope(point.weights, point.gradient)
        direction, decrement = self._direction(point, slope)
        if self.heavy is None:
            return Proposal(direction, decrement)
        move, gain, most = self.heavy.minimise(point, self.scales)
        singly = np.sum(slope[self.heavy.places] ** 2 * self.inverse[self.heavy.places]) / 2
        self.moves_heavy = gain > max(2 * decrement, VALLEY * float(singly))
        if self.moves_heavy:
            direction, self.previous = np.zeros_like(direction), None
            direction[self.heavy.places] = move
            direction = self.objective.balanced(direction)
        return Proposal(direction, max(decrement, gain), heavy=self.heavy.places, heavy_gap=SAFETY * most)

    def move(self, weights: np.ndarray, direction: np.ndarray, step: float) -> np.ndarray:
        return step * direction if self.moves_heavy else super().move(weights, direction, step)

    def restart(self) -> None:
        self.previous = None

    def _direction(self, point: Point, slope: np.ndarray) -> tuple[np.ndarray, float]:
        self._precondition(point)
        if self.previous is not None and self.previous is not point:
            self._remember(self.previous, point)
        self.previous, penalty = point, self.objective.penalty
        count = len(self.order)
        steps, changes = self.steps[:count], self.changes[:count]
        if penalty.l1:
            free = np.flatnonzero((point.weights != 0) | (slope != 0))
            steps, changes = steps.take(free, axis=1), changes.take(free, axis=1)
            direction = np.zeros_like(slope)
            direction[free] = _two_loops(
                slope[free], self.inverse[free], steps, changes, steps @ changes.T, self.order
            )
            w, p, g = map(penalty.penalised, (point.weights, direction, slope))
            p[(w == 0) & (p * g >= 0)] = 0
        else:
            direction = _two_loops(
                slope, self.inverse, steps, changes, self.products[:count, :count], self.order
            )
        if not slope @ direction < 0:
            self.order.clear()
            direction = -slope * self.inverse
        return self.objective.balanced(direction), -float(slope @ direction) / 2

    def _is_tame(self) -> bool:
        return bool(self.scales.min() > 1e-20 and self.scales.max() < 1e30)

    def _precondition(self, point: Point) -> None:
        """Follows the Hessian's diagonal. Passes sum it anew only once the objective has moved on."""
        if point.diagonal is None:
            point.diagonal = self.diagonal
        elif point.diagonal is not self.diagonal:
            self.diagonal, self.summed_at = point.diagonal, point.value
            diagonal = point.diagonal + 1e-4 * self.scales
            self.objective.penalty.add_curvature(diagonal)
            self.inverse = np.reciprocal(diagonal, dtype=self.inverse.dtype)
        # Under an L1 penalty the weights in play keep changing, and so does their curvature.
        if self.diagonal is not None and self.previous and not self.objective.penalty.l1:
            self.curved = max(self.previous.value, self.summed_at) - point.value > SETTLED * abs(point.value)

    def _remember(self, before: Point, after: Point) -> None:
        row = self.order.pop(0) if len(self.order) == len(self.steps) else len(self.order)
        used = max(row, len(self.order)) + 1
        np.subtract(after.weights, before.weights, out=self.steps[row])
        np.subtract(after.gradient, before.gradient, out=self.changes[row])
        self.products[:used, row] = self.steps[:used] @ self.changes[row]
        if self.products[row, row] > 0:
            self.order.append(row)
        else:  # the objective bent the wrong way, or not at all
            self.order.clear()


def _two_loops(
    slope: np.ndarray,
    inverse: np.ndarray,
    steps: np.ndarray,
    changes: np.ndarray,
    products: np.ndarray,
    order: list[int],
) -> np.ndarray:
    """The two-loop recursion, with each loop's dot products and updates gathered into matrix products."""
    real, order = steps.dtype, [row for row in order if products[row, row] > 0]
    if not order:
        return -slope * inverse
    newest, rest = changes[order[-1]], slope.astype(real)
    along, first, second = steps @ rest, np.zeros(len(steps)), np.zeros(len(steps))
    for i in reversed(order):
        first[i] = (along[i] - products[i] @ first) / products[i, i]
    rest -= first.astype(real) @ changes
    rest *= inverse
    rest *= real.type(products[order[-1], order[-1]] / max(newest @ (newest * inverse), 1e-30))
    along = changes @ rest
    for i in order:
        second[i] = first[i] - (along[i] + second @ products[:, i]) / products[i, i]
    rest += second.astype(real) @ steps
    return np.negative(rest, dtype=np.float64)
