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
        self.decrements: list[float] = []  # at every point
        self.floor: float | None = None
        self.next_examination = 0
        self.rule, self.excess = "", np.inf  # what judged the latest point, and its gap over the goal

    def size(self, point: Point) -> float:
        """What gaps are relative to: the objective, with a floor for optima at or near zero."""
        if self.floor is None:
            self.floor = max(abs(point.objective) * max(self.objective.precision, 1e-9), 1e-300)
        return max(abs(point.objective), self.floor)

    def gap(
        self, point: Point, proposal: Proposal, goal: float, is_stuck: bool
    ) -> Generator["glade.Pass", Any, float]:
        """The estimated distance from the point's objective down to the optimum.

        A flat valley can fool the trend. So where there is a bound, the trend counts only if an examiner
        checks it, or if descent `is_stuck` at the limit of its precision.
        """
        if point.exact and point.value < min(self.values[-1:], default=np.inf):
            self.values.append(point.value)
        self.decrements.append(proposal.decrement)
        bound = self._bound(point, proposal)
        if proposal.gap is not None:
            gap, self.rule = proposal.gap, "the Newton decrement"
        elif bound < np.inf and not (self.examiner or is_stuck):
            gap = np.inf
        else:
            gap, self.rule = self._trend(point, proposal), "its trend"
            if self.examiner and gap <= goal < bound:
                gap, self.rule = (yield from self._examine(self.examiner, point)), "the Newton decrement"
        # Rows' slopes would shift on the way to the smoothed optimum, hence the cross term.
        gap = (math.sqrt(max(gap, 0) + point.noise) + math.sqrt(max(point.slack, 0))) ** 2
        if bound + point.slack <= gap:
            gap, self.rule = bound + point.slack, "the duality gap"
        self.excess = (gap if gap < np.inf else TREND_SAFETY * proposal.decrement) / goal
        return gap

    def iterations_left(self) -> float:
        """Before the goal is reached, if the decrement goes on falling as it has of late."""
        half = len(self.decrements) // 2
        earlier, latest = self.decrements[-1 - half], self.decrements[-1]
        if not 0 < latest < earlier:
            return np.inf
        return half * math.log(max(self.excess, 1)) / math.log(earlier / latest)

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

    def _bound(self, point: Point, proposal: Proposal) -> float:
        """On the gap to the smoothed optimum."""
        if not point.exact:
            return np.inf
        whole = self.objective.gap_bound(point)
        if proposal.heavy is None:
            return whole
        return min(whole, self.objective.gap_bound(point, proposal.heavy) + proposal.heavy_gap)

    def _left_in_stage(self, point: Point, proposal: Proposal) -> float:
        """A rough figure, which only decides when to move on."""
        if proposal.gap is not None:
            return 2 * proposal.decrement
        if not point.exact:
            return 10 * proposal.decrement
        recent = (
            self.values[len(self.values) * 2 // 3 - 1] - self.values[-1] if len(self.values) > 3 else np.inf
        )
        return min(self._bound(point, proposal), (1 if self.examiner else 10) * recent + proposal.heavy_gap)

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
