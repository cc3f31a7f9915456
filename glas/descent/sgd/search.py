"""One descent's passes and bookkeeping: the best model so far, the history, and when to stop."""

import math
from collections.abc import Generator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import glade
from glas.models.stochastic import StochasticModel

from ..fit import Fit, Report
from ..options import DescentOptions
from .approximate import Dropped, Looks, Scored
from .training import BATCH, NO_SETTINGS, STEP, Generation, Training

PATIENCE = 3  # passes in a row without improvement
DIVERGED = 2.0  # times the best objective
_FIRST_LOOK_ROWS = 32_768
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


@dataclass
class Standing:
    """All that a checkpoint needs of a search."""

    best: Fit
    passes: int = 0
    stalls: int = 0
    last_gain: float = 0.0
    converged: str | None = None  # the rule that was met


class Search:
    def __init__(
        self,
        model: StochasticModel,
        options: DescentOptions,
        tolerance: float,
        run: Any,
        report: Report,
        standing: Standing,
    ) -> None:
        self.model, self.options, self.tolerance, self.run, self.report = (
            model,
            options,
            tolerance,
            run,
            report,
        )
        self.error = run.error if options.approximate else None
        self.standing = standing

    @property
    def passes(self) -> int:
        return self.standing.passes

    def goes_on(self) -> bool:
        return self.passes < self.options.max_iterations and not self.standing.converged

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
        looks = Looks(training, self.options.loss_epsilon * self.standing.last_gain, self.error)
        if self.run.time_limit and not self.error:  # a pass may outlast the limit, so keep an answer ready
            looks.snapshots_kept = 1
        looks.on_snapshot = lambda snapshot: self.report(self._fit(snapshot, settings), snapshot=True)
        has_looks = self.options.approximate and self.run.table.rows >= 4 * _FIRST_LOOK_ROWS
        training.estimating = has_looks and (len(parents) > 1 or looks.snapshots_kept > 0)
        is_single = len(parents) == len(settings) == 1
        training.scores_parents = training.estimating or not (is_single and self.model.progressive)

        # Passes that end early grow longer, or slow progress would pass for none.
        first_look = _FIRST_LOOK_ROWS << (min(self.passes, 20) if self.error and len(settings) else 0)
        sample = yield glade.Pass(
            training,
            first_look=first_look if training.estimating else None,
            growth=1.5 if self.error else 2.0 if looks.snapshots_kept else 4.0,
            shuffle=training.estimating or len(settings) > 0,
            steer=looks.steer,
        )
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
        looks = Looks(self._training(children, NO_SETTINGS), 0.0, None)
        sample = yield glade.Pass(looks.training, rows=rows)
        best = looks.best_parent(sample)
        winner = Generation(self.model.select(children.lanes, [best.index]), settings[[best.index]])
        return Outcome(children, looks.objectives(sample), best, winner, {}, sample.rows_read)

    def record(self, outcome: Outcome) -> None:
        """Keeps the pass's best model if it is the best yet, reports it, and tests for convergence."""
        standing, scored, before = self.standing, outcome.best, self.standing.best
        gain = before.objective - scored.objective
        # Estimates from different samples cannot be ranked finely, so the later model gets the benefit.
        doubt = scored.margin + (0 if before.high is None else before.high - before.objective)
        if math.isfinite(scored.objective) and gain + doubt >= 0:
            standing.best = self._fit(scored, outcome.parents.settings, exact=not outcome.progressive)
            standing.last_gain = max(gain, 0) if math.isfinite(gain) else 0.0
        improved = gain + doubt > self.tolerance * abs(scored.objective) or self.has_diverged(outcome)
        standing.stalls = 0 if improved else standing.stalls + 1
        if standing.stalls >= PATIENCE:
            standing.converged = (
                f"the objective improved by less than {self.tolerance:g} of itself in each of {PATIENCE} "
                "passes; SGD has no bound on its distance from the optimum"
            )
        elif self.error and outcome.gain <= _SHARE_OF_ERROR * self.error:
            standing.converged = (
                f"a pass's snapshots agreed with its start to well within error = {self.error:g}"
            )
        fit = replace(standing.best, iterations=self.passes + outcome.progressive)
        self.report(fit, candidates=_candidate_records(outcome), rows=outcome.rows)

    def has_diverged(self, outcome: Outcome) -> bool:
        return not outcome.best.objective <= DIVERGED * abs(self.standing.best.objective) or math.isinf(
            outcome.best.objective
        )

    def finish(self, last: Generation) -> Generator[glade.Pass, Any, Fit]:
        """Scores the last generation, which no later pass will, and returns the best model of all."""
        standing, converged = self.standing, self.standing.converged
        outcome = yield from self.score(last)
        if not standing.best.exact and standing.best.high is None:  # a progressive loss is no objective
            if math.isinf(outcome.best.objective):
                outcome = yield from self.score(self.from_best())
            standing.best = replace(standing.best, objective=math.inf)
        self.record(outcome)
        converged = converged or standing.converged
        best = standing.best
        for weights in self.model.variants(best.weights):
            variant = (yield from self.score(Generation(self.model.pack(weights)))).best
            if variant.objective - variant.margin > standing.best.objective:
                break
            standing.best = replace(self._fit(variant, None), weights=weights, step=best.step)
        reason = converged or f"SGD reached max_iterations = {self.options.max_iterations}"
        return replace(standing.best, converged=bool(converged), reason=reason, iterations=self.passes)

    def _training(self, parents: Generation, settings: np.ndarray) -> Training:
        return Training(self.model, parents, settings, self.options.parallel, self.run.workers)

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
