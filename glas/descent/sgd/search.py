"""One descent's passes, and what it reports of them."""

import math
from collections.abc import Generator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import glade
from glas.models.stochastic import StochasticModel

from ..fit import Fit, Report
from ..options import DescentOptions
from .approximate import AGREEING_SNAPSHOTS, Dropped, Looks, Scored
from .standing import Standing
from .training import BATCH, NO_SETTINGS, STEP, Generation, Training

_FIRST_LOOK_ROWS = 32_768
_GROWTH, _GROWTH_WITHOUT_SNAPSHOTS = 1.5, 4.0
_SHARE_OF_ERROR = 0.25  # a pass that gains less than this much of `run.error` is the last


@dataclass
class Outcome:
    """What one pass found."""

    parents: Generation
    objectives: np.ndarray  # the parents'; infinite for one that diverged
    best: Scored
    children: Generation  # the best parent's
    dropped: dict[int, Dropped]
    rows: int
    gain: float = math.inf
    progressive: bool = False  # `best` is the child, judged by its losses on the way


class Search:
    def __init__(
        self, model: StochasticModel, options: DescentOptions, run: Any, report: Report, standing: Standing
    ) -> None:
        self.model, self.options, self.run, self.report, self.standing = model, options, run, report, standing
        self.error = run.error if options.approximate else None
        self.snapshot: Fit | None = None  # the latest

    @property
    def passes(self) -> int:
        return self.standing.passes

    def goes_on(self) -> bool:
        return self.passes < self.options.max_iterations and not self.standing.reason

    def from_best(self) -> Generation:
        return Generation(self.model.pack(self.standing.best.weights))

    def train_and_score(
        self, parents: Generation, settings: np.ndarray
    ) -> Generator[glade.Pass, Any, Outcome]:
        """One scan, in a new random order, that trains each parent by each setting and scores the parents."""
        if self.passes and len(settings):
            self.model, lanes = yield from self.model.recalibrated(self.run, parents.lanes)
            parents = replace(parents, lanes=lanes)
        training = self._training(parents, settings)
        looks = self._looks(training)
        has_looks = self.options.approximate and self.run.table.rows >= 4 * _FIRST_LOOK_ROWS
        training.estimating = has_looks and (len(parents) > 1 or looks.snapshots_kept > 0)
        is_single = len(parents) == len(settings) == 1
        training.scores_parents = training.estimating or not (is_single and self.model.progressive)

        # Passes that end early grow longer, or slow progress would pass for none.
        lengthening = _GROWTH ** min(self.passes, 50) if self.error and len(settings) else 1
        sample = yield glade.Pass(
            training,
            first_look=int(_FIRST_LOOK_ROWS * lengthening) if training.estimating else None,
            growth=_GROWTH if looks.snapshots_kept else _GROWTH_WITHOUT_SNAPSHOTS,
            shuffle=training.estimating or len(settings) > 0,
            steer=looks.steer,
        )
        if not (rows_used := sample.parts.rows.sum()):
            raise glade.InputError("there are no rows to train on")
        self.standing.penalty_scale = sample.rows_read / rows_used
        if not training.scores_parents:
            return self._progressive(training, sample)
        best = looks.best_parent(sample)
        children = training.children_of(best.index, sample) if len(settings) else parents
        gain = math.inf if sample.exact else looks.gain
        return Outcome(
            parents, looks.objectives(sample), best, children, looks.dropped, sample.rows_read, gain
        )

    def score(self, generation: Generation) -> Generator[glade.Pass, Any, Outcome]:
        return self.train_and_score(generation, NO_SETTINGS)

    def trial(
        self, parent: Generation, settings: np.ndarray, rows: int
    ) -> Generator[glade.Pass, Any, Outcome]:
        """Trains a child by each setting on one sample of `rows`, and scores them on another."""
        training = self._training(parent, settings)
        training.scores_parents = False
        children = training.children_of(0, (yield glade.Pass(training, rows=rows, shuffle=True)))
        looks = Looks(self._training(children, NO_SETTINGS))
        sample = yield glade.Pass(looks.training, rows=rows)
        best = looks.best_parent(sample)
        winner = Generation(self.model.select(children.lanes, [best.index]), settings[[best.index]])
        return Outcome(children, looks.objectives(sample), best, winner, {}, sample.rows_read)

    def record(self, outcome: Outcome) -> None:
        """Keeps the pass's best model if it is the best yet, reports it, and tests for convergence."""
        standing, scored = self.standing, outcome.best
        if standing.note(scored.objective, scored.margin):
            standing.best = self._fit(scored, outcome.parents.settings, exact=not outcome.progressive)
        if self.error and outcome.gain <= _SHARE_OF_ERROR * self.error:
            standing.stop(f"a pass's snapshots agreed with its start to well within error = {self.error:g}")
        fit = replace(self._answer(), iterations=self.passes + outcome.progressive)
        candidates = _candidate_records(outcome)
        self.report(fit, objective=standing.best.objective, candidates=candidates, rows=outcome.rows)

    def finish(self, last: Generation) -> Generator[glade.Pass, Any, Fit]:
        """Scores the last generation, which no later pass will, and returns the best model of all."""
        standing = self.standing
        outcome = yield from self.score(last)
        if not standing.best.exact and standing.best.high is None:  # a progressive loss is no objective
            if math.isinf(outcome.best.objective):
                outcome = yield from self.score(self.from_best())
            standing.best = replace(standing.best, objective=math.inf)
        self.record(outcome)
        best = tidiest = standing.best
        for weights in self.model.variants(best.weights):
            variant = (yield from self.score(Generation(self.model.pack(weights)))).best
            if variant.objective > best.objective + standing.tolerance * abs(best.objective):
                break
            tidiest = replace(self._fit(variant, None), weights=weights, step=best.step)
        reason = standing.reason or f"SGD reached max_iterations = {self.options.max_iterations}"
        return replace(tidiest, converged=standing.converged, reason=reason, iterations=self.passes)

    def _training(self, parents: Generation, settings: np.ndarray) -> Training:
        parallel, penalty_scale = self.options.parallel, self.standing.penalty_scale
        return Training(self.model, parents, settings, parallel, self.run.workers, penalty_scale)

    def _looks(self, training: Training) -> Looks:
        def offer(snapshot: Scored) -> None:
            self.snapshot = self._fit(snapshot, training.settings)
            self.report(self._answer(), objective=snapshot.objective, snapshot=True)

        # Parents are as good as tied if they differ by a small share of what matters to the run.
        matters = max(self.standing.last_gain, (self.error or 0) * abs(self.standing.best.objective))
        epsilon = self.options.loss_epsilon * matters if math.isfinite(matters) else 0.0
        # A pass may outlast a time limit, so one snapshot keeps an answer ready.
        snapshots = AGREEING_SNAPSHOTS if self.error else int(self.run.time_limit is not None)
        return Looks(training, epsilon, self.error, snapshots, offer)

    def _answer(self) -> Fit:
        """What an interrupted run returns."""
        best, snapshot = self.standing.best, self.snapshot
        return snapshot if snapshot and (snapshot.high or snapshot.objective) < best.objective else best

    def _progressive(self, training: Training, sample: glade.Sample) -> Outcome:
        child = training.children_of(0, sample)
        objective = float(sample.parts.progressive.sum() + self.model.penalties(child.lanes, 1)[0])
        best = Scored(child.lanes, 0, objective if math.isfinite(objective) else math.inf)
        return Outcome(child, np.array([best.objective]), best, child, {}, sample.rows_read, progressive=True)

    def _fit(self, scored: Scored, settings: np.ndarray | None, exact: bool = True) -> Fit:
        weights = self.model.unpack(scored.lanes, scored.index)
        step = None if settings is None else float(settings[scored.index, STEP])
        fit = Fit(weights, scored.objective, iterations=self.passes, exact=exact, step=step)
        if scored.margin:
            low, high = scored.objective - scored.margin, scored.objective + scored.margin
            return replace(fit, low=low, high=high, exact=False)
        return fit


def _candidate_records(outcome: Outcome) -> list[dict[str, Any]]:
    if outcome.parents.settings is None:
        return []
    return [
        {
            "step": float(setting[STEP]),
            "batch_size": int(setting[BATCH]),
            "loss": float(objective) if math.isfinite(objective) else None,
            "dropped_at": outcome.dropped.get(number, Dropped()).rows,
            "reason": outcome.dropped.get(number, Dropped()).reason,
        }
        for number, (setting, objective) in enumerate(
            zip(outcome.parents.settings, outcome.objectives, strict=True)
        )
    ]
