"""The part of descent that can be swapped, and the slides' own choice: the steepest direction."""

from collections.abc import Generator
from dataclasses import dataclass
from typing import Any

import numpy as np

import glade
from glas.models.objective import Objective, Point

# The decrement is half the gap on a logistic tail, and less where a sample overstates the curvature.
SAFETY = 4.0


@dataclass(frozen=True)
class Proposal:
    direction: np.ndarray
    decrement: float  # the gain that a step of one would bring, if the curvature were as assumed
    gap: float | None = None  # how far the point is above the optimum, if the curvature is known well enough
    # Failing that, some weights whose curvature is known, and how far they alone are from their best.
    heavy: np.ndarray | None = None
    heavy_gap: float = 0.0


Proposing = Generator["glade.Pass", Any, Proposal]


class Steepest:
    """Against the gradient, with each weight measured on its own scale."""

    curved = False  # whether passes should sum the Hessian's diagonal
    good_enough = 0.5  # of the best gain; the first step need gain no more to be taken, which may save a pass
    cost = 0.0  # of one proposal, in CPU cycles

    def __init__(self, objective: Objective, rows: int) -> None:
        self.objective = objective
        scales = objective.scales()
        self.scales = np.full(objective.size, float(rows)) if scales is None else np.array(scales, float)
        objective.penalty.add_curvature(self.scales)
        self.scales[self.scales <= 0] = 1.0

    def propose(self, point: Point) -> Proposing:
        yield from ()
        slope = self.objective.penalty.least_slope(point.weights, point.gradient)
        direction = -slope / self.scales
        return Proposal(direction, -float(slope @ direction) / 2)

    def move(self, weights: np.ndarray, direction: np.ndarray, step: float) -> np.ndarray:
        """The move for `step`. Under an L1 penalty, a weight that would change sign stops at zero."""
        move = direction if step == 1 else step * direction
        if self.objective.penalty.l1:
            move = move.copy()
            w, m = map(self.objective.penalty.penalised, (weights, move))
            np.negative(w, out=m, where=w * (w + m) < 0)
        return move

    def whiten(self, gradients: np.ndarray) -> np.ndarray:
        """Gradients in units in which half the squared length is the decrement."""
        return gradients / np.sqrt(self.scales)

    def learn(self, step: float) -> None:
        """Hears which step along the last direction was best; zero if none gained."""

    def restart(self) -> None:
        """Called when the objective has changed, or the last direction led nowhere."""
