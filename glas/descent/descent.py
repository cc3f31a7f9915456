"""The parts of one batch descent, put together to suit the model, the table and the options."""

import copy
from collections.abc import Generator
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

import glade
from glas.models.objective import Line, Objective, Point

from .convergence import SLACK_SHARE, Convergence
from .direction import Proposal
from .fit import Fit, Report
from .options import DescentOptions
from .race import Race
from .sampling import Exact, Looks
from .scoring import score
from .sizing import Sizing, spare_memory
from .steps import StepLadder
from .strategy import curvature_aware, steepest

T = TypeVar("T")
Passes = Generator["glade.Pass", Any, T]

SMOOTH_TOLERANCE, CORNER_TOLERANCE = 1e-6, 1e-4
MOST_FAILURES = 12
MOST_UNSEEN_GAINS = 50


@dataclass(frozen=True)
class Outcome:
    winner: Point
    values: np.ndarray  # the objective after each step
    baseline: float  # and with no step, on the same rows
    records: list[dict[str, Any]]


class Descent:
    def __init__(
        self, objective: Objective, options: DescentOptions, run: Any, report: Report, resumable: bool
    ) -> None:
        self.objective = objective = copy.copy(objective)  # its smoothing will change
        self.options, self.run, self.report, self.resumable = options, run, report, resumable
        self.iteration = self.failures = self.unseen_gains = 0
        self.searching = True  # whether the first step drawn was a poor guess last time
        self.best: Fit | None = None
        self.gap: float | None = None  # relative, at the latest point

        spare = spare_memory(objective, run.workers, run.memory)
        tolerance = options.tolerance or (CORNER_TOLERANCE if objective.smoothing else SMOOTH_TOLERANCE)
        enough = max(tolerance, run.error or 0)
        if options.method == "bgd":
            strategy = steepest(objective, run, enough)
        else:
            strategy, spare = curvature_aware(objective, run, enough, 0.7 * spare), 0.3 * spare
        self.strategy, self.direction, self.distribution = strategy, strategy.direction, strategy.distribution
        self.sampling = strategy.sampling if options.approximate and strategy.sampling.pays else Exact()
        self.sizing = Sizing(objective, options, run.workers, spare)
        self.convergence = Convergence(objective, tolerance, strategy.examiner)

    def first_weights(self, start: np.ndarray | None) -> np.ndarray:
        if self.resumable and self.run.restored is not None:
            weights, self.objective.smoothing, self.iteration, self.distribution, self.sampling = (
                self.run.restored
            )
            return weights
        return np.asarray(self.objective.start(self.run.seed) if start is None else start, np.float64)

    def evaluate(self, weights: np.ndarray) -> Passes[Point]:
        """One model's loss and gradient."""
        line = Line.through(weights, curved=self.direction.curved)
        race = yield from self._race(line, self.sampling.looks(prune=False))
        point = race.point(0)
        if self.sampling.distrusts(point):
            return (yield from self.evaluate(weights))
        if self.best is None:
            if not np.isfinite(point.value):
                raise glade.InputError(
                    "the objective is not finite at the starting point; rescale the largest values"
                )
            self._offer(point, [])
        return point

    def draw_steps(self) -> np.ndarray:
        """s steps, with the likeliest winner first."""
        looks = self.sampling.looks()
        rows = looks.first if looks.most and looks.first else self.run.table.rows
        count, self.grade_all = self.sizing.choose(rows, self.direction.cost, self.searching)
        steps = self.distribution.draw(count)
        return steps[np.argsort(np.abs(np.log(steps / self.distribution.centre)), kind="stable")]

    def speculate(self, current: Point, direction: np.ndarray, steps: np.ndarray) -> Passes[Outcome]:
        """Scores every step in one pass. The current model competes too, so the objective never rises."""
        looks = self.sampling.looks(prune=len(steps) > 1 and not self.failures)
        rescored = looks.sampled or not current.exact
        shares = np.append(steps / steps[0], [0.0] * rescored)
        move = self.direction.move(current.weights, direction, steps[0])
        line = Line(
            current.weights, move, shares, len(shares) if self.grade_all else 1, self.direction.curved
        )
        race = yield from self._race(line, looks, current)
        self.sizing.update(race.sample.rows_read)

        baseline = current.value if current.exact and race.sample.exact else race.values[-1]
        best = race.best()
        gain, first_gain = baseline - race.values[best], baseline - race.values[0]
        self.searching = not first_gain >= self.direction.good_enough * gain > 0
        if 0 not in race.drops and not self.searching and (best >= line.graded or self.objective.penalty.l1):
            best = 0
        if current.exact and not (gain > 0 and shares[best]):
            winner = self._downhill_by_slopes(race, current)
            self.failures = self.failures + 1 if winner is current else 0
            if winner is not current:
                best, race.values[0] = 0, np.nextafter(baseline, -np.inf)
        elif best < line.graded:
            winner, self.failures = race.point(best), 0
        else:
            winner, self.failures = (yield from self.evaluate(line.weights(best))), 0
        self.direction.learn(0.0 if self.failures else float(steps[0] * shares[best]) or 1.0)
        if self.failures == 2:
            self.direction.restart()
        return Outcome(winner, race.values[: len(steps)], baseline, race.records(float(steps[0])))

    def sharpen(self, point: Point, proposal: Proposal) -> bool:
        """Narrows the smoothing of a loss's corner, if the time has come."""
        if self.failures >= 3:
            proposal = Proposal(proposal.direction, 0.0, 0.0)
        smoothing = self.convergence.narrower_smoothing(point, proposal, self._goal(point))
        if smoothing is not None:
            self.objective.smoothing, self.failures, self.searching = smoothing, 0, True
            self.direction.restart()
        return smoothing is not None

    def record(self, point: Point, candidates: list[dict[str, Any]]) -> None:
        """Ends an iteration."""
        self.iteration += 1
        self._offer(point, candidates)
        self._hand_over()
        if self.resumable:
            self.run.checkpoint(
                (point.weights, self.objective.smoothing, self.iteration, self.distribution, self.sampling)
            )

    def conclusion(self, point: Point, proposal: Proposal) -> Passes[Fit | None]:
        """The result, if descent should end here."""
        if point.exact and (reason := self.objective.why_unbounded(point)):
            return (yield from self.unconverged(reason))
        size, goal = self.convergence.size(point), self._goal(point)
        is_stuck = self.failures >= MOST_FAILURES or bool(
            self.failures and proposal.decrement <= 1e-16 * size and point.slack <= SLACK_SHARE * goal
        )
        gap = yield from self.convergence.gap(point, proposal, goal, is_stuck)
        self.gap = gap / size if np.isfinite(gap) else None
        self.sampling.update(point, proposal.decrement, goal)
        if point.exact and gap <= self.convergence.tolerance * size:
            yield from self._settle_zeros(point, proposal)
            return self._final(converged=True, reason=self.convergence.reason())
        if self.run.error and (gap <= goal or self._take_last_step(point, proposal, goal)):
            return (
                yield from self.unconverged(
                    f"the objective is within error = {self.run.error:g} of the optimum"
                )
            )
        if is_stuck:
            if not self.objective.convex:
                return self._final(converged=True, reason=self.convergence.reason())
            return (
                yield from self.unconverged("no step lowers the objective at this floating-point precision")
            )
        if self.iteration >= self.options.max_iterations:
            return (yield from self.unconverged(f"it reached max_iterations = {self.options.max_iterations}"))
        return None

    def unconverged(self, reason: str) -> Passes[Fit]:
        """Ends early. A sampled objective is measured afresh, since a winner's is biased low."""
        assert self.best is not None
        if not self.best.exact:
            low, objective, high = yield from score(self.objective, self.best.weights, self.run)
            self.best = replace(self.best, objective=objective, low=low, high=high, exact=low is None)
        return self._final(converged=False, reason=reason)

    def _final(self, converged: bool, reason: str) -> Fit:
        assert self.best is not None
        return replace(self.best, converged=converged, reason=reason, iterations=self.iteration, gap=self.gap)

    def _goal(self, point: Point) -> float:
        return max(self.convergence.tolerance, self.run.error or 0) * self.convergence.size(point)

    def _hand_over(self) -> None:
        reserve = self.strategy.reserve
        if reserve is None or reserve is self.direction:
            return
        if self.failures >= 3 or self.strategy.is_crawling(self.convergence):
            self.direction, self.distribution, self.failures = reserve, StepLadder(), 0
            reserve.restart()

    def _downhill_by_slopes(self, race: Race, current: Point) -> Point:
        """The first candidate, if rounding hid its gain but the slopes at both ends show one."""
        objective, hidden = self.objective, 4 * self.objective.precision * abs(current.value)
        if (
            race.drops
            or objective.penalty.l1
            or not objective.convex
            or self.unseen_gains >= MOST_UNSEEN_GAINS
        ):
            return current
        if not race.values[0] - current.value <= hidden:
            return current
        point = race.point(0)
        self.unseen_gains += 1
        return point if (current.gradient + point.gradient) @ race.line.direction < 0 else current

    def _take_last_step(self, point: Point, proposal: Proposal, goal: float) -> bool:
        """Once full Newton steps work, one more leaves little but the sample's noise."""
        if (
            self.best is None
            or point.exact
            or proposal.gap is None
            or self.searching
            or self.objective.smoothing
        ):
            return False
        if 2 * point.noise + proposal.decrement / 5 > goal:
            return False
        self.best, self.gap = replace(self.best, weights=point.weights + proposal.direction), None
        return True

    def _settle_zeros(self, point: Point, proposal: Proposal) -> Passes[None]:
        """Takes one more full step if that turns near-zero weights into exact zeros."""
        if self.objective.penalty.l1:
            weights = point.weights + self.direction.move(point.weights, proposal.direction, 1.0)
            if np.any((weights == 0) & (point.weights != 0)):
                _, objective, _ = yield from score(self.objective, weights, self.run, exact=True)
                if self.best and objective <= point.objective * (1 + self.objective.precision):
                    self.best = replace(self.best, weights=weights, objective=objective)

    def _race(self, line: Line, looks: Looks, current: Point | None = None) -> Passes[Race]:
        race = Race(self.objective, line, self.options, looks, self.direction.whiten, current)
        yield from race.run()
        return race

    def _offer(self, point: Point, candidates: list[dict[str, Any]]) -> None:
        """Keeps the best fit: the latest, unless a smoothed or fixed step has raised the exact objective."""
        best = self.best
        if best is None or not (best.exact and best.objective < point.objective):
            bounds = (
                (None, None)
                if point.exact
                else (point.objective - point.margin, point.objective + point.margin)
            )
            best = Fit(point.weights, point.objective, low=bounds[0], high=bounds[1], exact=point.exact)
        self.best = best = replace(best, iterations=self.iteration)
        self.report(best, candidates=candidates, rows=point.rows, exact=point.exact)
