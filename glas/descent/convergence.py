"""The honest stop: how far a point is above the optimum, and what follows from that."""

import math
from collections.abc import Generator
from typing import Any

import numpy as np

import glade
from glas.models.objective import Objective, Point

from .direction import Proposal, Steepest

TREND_SAFETY = 10.0  # the early, quick gains of a quasi-Newton method hide its slower directions
SLACK_SHARE = 0.6  # of the goal, which smoothing may use up


class Convergence:
    """Judges points. `examiner` checks on a direction that knows too little curvature to judge for itself."""

    def __init__(self, objective: Objective, tolerance: float, examiner: Steepest | None = None) -> None:
        self.objective, self.examiner = objective, examiner
        self.tolerance = tolerance
        self.values: list[float] = []  # at the exact points since the smoothing last changed
        self.earlier = 0  # how many came before that
        self.floor: float | None = None
        self.next_examination = 0
        self.rule = ""

    def size(self, point: Point) -> float:
        """What gaps are relative to: the objective, with a floor for optima at or near zero."""
        if self.floor is None:
            self.floor = max(abs(point.objective) * max(self.objective.precision, 1e-9), 1e-300)
        return max(abs(point.objective), self.floor)

    def gap(self, point: Point, proposal: Proposal, goal: float) -> Generator["glade.Pass", Any, float]:
        """The estimated distance from the point's objective down to the optimum."""
        if point.exact and point.value < min(self.values[-1:], default=np.inf):
            self.values.append(point.value)
        if proposal.gap is not None:
            gap, self.rule = proposal.gap, "the Newton decrement"
        else:
            gap, self.rule = self._trend(point, proposal), "its trend"
            if self.examiner and gap <= goal:
                gap, self.rule = (yield from self._examine(self.examiner, point)), "the Newton decrement"
        # Rows' slopes would shift on the way to the smoothed optimum, hence the cross term.
        gap = (math.sqrt(max(gap, 0) + point.noise) + math.sqrt(max(point.slack, 0))) ** 2
        if point.exact and (bound := self.objective.gap_bound(point) + point.slack) < gap:
            gap, self.rule = bound, "the duality gap"
        return gap

    def reason(self) -> str:
        if not self.objective.convex:
            return "the objective stopped improving"
        return f"the objective is within {self.tolerance:g} of the optimum, by {self.rule}"

    def narrower_smoothing(self, point: Point, proposal: Proposal, goal: float) -> float | None:
        """The next stage's smoothing, once this stage's is what keeps the point from the optimum."""
        if (
            point.slack <= SLACK_SHARE * goal
            or self._left_in_stage(point, proposal) + point.noise > point.slack
        ):
            return None
        self.earlier += len(self.values)
        self.values.clear()
        self.next_examination = 0
        return self.objective.smoothing * float(np.clip((0.4 * goal / point.slack) ** 0.6, 0.25, 0.8))

    def _left_in_stage(self, point: Point, proposal: Proposal) -> float:
        """A rough figure, which only decides when to move on."""
        if proposal.gap is not None:
            return 2 * proposal.decrement
        if not point.exact:
            return 10 * proposal.decrement
        recent = (
            self.values[len(self.values) * 2 // 3 - 1] - self.values[-1] if len(self.values) > 3 else np.inf
        )
        return min(self.objective.gap_bound(point), (1 if self.examiner else 10) * recent)

    def _trend(self, point: Point, proposal: Proposal) -> float:
        """What is left to gain, if each stretch of iterations gains a fixed share of the one before."""
        if proposal.decrement == 0:
            return 0.0
        if not point.exact:
            return proposal.decrement if self.examiner else np.inf
        stretch = max(2, (self.earlier + len(self.values)) // 4)
        if len(self.values) <= 2 * stretch:
            return np.inf
        oldest, middle, newest = self.values[-1 - 2 * stretch :: stretch]
        if not self.objective.convex:
            return middle - newest
        share = (middle - newest) / (oldest - middle)
        remaining = (middle - newest) * max(share, 0.1) / (1 - share) if share < 1 else np.inf
        return (1 if self.examiner else TREND_SAFETY) * max(remaining, proposal.decrement)

    def _examine(self, examiner: Steepest, point: Point) -> Generator["glade.Pass", Any, float]:
        """Steepest descent can crawl along a valley as if it had arrived, which only curvature reveals."""
        if len(self.values) < self.next_examination:
            return np.inf
        self.next_examination = int(1.2 * len(self.values))
        examiner.restart()
        proposal = yield from examiner.propose(point)
        return np.inf if proposal.gap is None else proposal.gap
