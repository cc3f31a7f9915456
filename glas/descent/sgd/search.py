"""One descent's passes, and what it reports of them."""

import math
from collections.abc import Callable, Generator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

import glade
from glas.models.stochastic import StochasticModel

from ..fit import Fit, Report
from ..options import DescentOptions
from .approximate import AGREEING_SNAPSHOTS, Dropped, Looks, Scored
from .settings import Settings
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
    best: Fit
    children: Generation  # the best parent's
    rows: int
    seconds: float = 0.0
    dropped: dict[int, Dropped] = field(default_factory=dict)
    gain: float = math.inf  # see `Looks.gain`


@dataclass
class Search:
    model: StochasticModel
    options: DescentOptions
    run: Any
    report: Report
    checkpoint: Callable[[Generation], None]
    standing: Standing
    settings: Settings
    snapshot: Fit | None = None  # the latest

    @property
    def passes(self) -> int:
        return self.standing.passes

    @property
    def error(self) -> float | None:
        return self.run.error if self.options.approximate else None

    def goes_on(self) -> bool:
        return self.passes < self.options.max_iterations and not self.standing.reason

    def train_and_score(self, parents: Generation, steps: np.ndarray) -> Generator[glade.Pass, Any, Outcome]:
        """One scan, in a new random order, that trains each parent by each step and scores the parents."""
        began, looks = self.run.seconds, self._looks(self._training(parents, steps))
        training = looks.training
        has_looks = self.options.approximate and self.run.table.rows >= 4 * _FIRST_LOOK_ROWS
        training.estimating = has_looks and (len(parents) > 1 or looks.snapshots_kept > 0)
        is_single = len(parents) == len(steps) == 1
        training.scores_parents = training.estimating or not (is_single and self.model.progressive)

        # Passes that end early grow longer, or slow progress would pass for none.
        lengthening = _GROWTH ** min(self.passes, 50) if self.error and len(steps) else 1
        sample = yield glade.Pass(
            training,
            first_look=int(_FIRST_LOOK_ROWS * lengthening) if training.estimating else None,
            growth=_GROWTH if looks.snapshots_kept else _GROWTH_WITHOUT_SNAPSHOTS,
            shuffle=training.estimating or len(steps) > 0,
            block_rows=self.model.block_rows if len(steps) else None,
            workers=self.model.workers if len(steps) and self.options.parallel == "merge" else None,
            steer=looks.steer,
        )
        if not (rows_used := sample.parts.rows.sum()):
            raise glade.InputError("there are no rows to train on")
        self.standing.penalty_scale = sample.rows_read / rows_used
        if not training.scores_parents:
            return self._progressive(training, sample)

        best, children = looks.best_parent(sample), parents
        fit, objectives = self._fit(best, parents.settings), looks.objectives(sample)
        if len(steps):
            lanes = training.children_of(best.index, sample).lanes
            self.model, lanes = self.model.taught(training.lesson(best.index, sample), lanes)
            children = Generation(lanes, steps)
        seconds, gain = self.run.seconds - began, math.inf if sample.exact else looks.gain
        return Outcome(parents, objectives, fit, children, sample.rows_read, seconds, looks.dropped, gain)

    def trial(
        self, parent: Generation, steps: np.ndarray, rows: int
    ) -> Generator[glade.Pass, Any, tuple[np.ndarray, Generation]]:
        """Trains a child by each step on a sample of `rows`. Returns their objectives, and the best."""
        training = self._training(parent, steps)
        training.scores_parents = False
        children = training.children_of(0, (yield glade.Pass(training, rows=rows, shuffle=True)))
        objectives = yield from self._objectives(children, rows)
        best = [objectives.argmin()]
        return objectives, Generation(self.model.select(children.lanes, best), steps[best])

    def test_convergence(self, outcome: Outcome) -> None:
        """Keeps and reports the best model so far. `goes_on` turns false once it has stopped improving."""
        standing = self.standing
        standing.note(outcome.best)
        if self.error and outcome.gain <= _SHARE_OF_ERROR * self.error:
            standing.settle(f"a pass's snapshots agreed with its start to well within error = {self.error:g}")
        fit = replace(self._answer(), iterations=outcome.best.iterations)
        candidates = _candidate_records(outcome)
        self.report(fit, objective=standing.best.objective, candidates=candidates, rows=outcome.rows)

    def next_parents(self, outcome: Outcome) -> Generation:
        """Ends a pass. The best parent's children go on, or after a divergence the best model so far."""
        standing, settings = self.standing, self.settings
        if standing.diverged or standing.jitters:
            settings.scale /= 8 if standing.diverged else 2
            if settings.fixed_step and not standing.reason:
                trouble = "diverged" if standing.diverged else "stopped improving, but did not settle,"
                standing.reason = (
                    f"SGD {trouble} with step = {settings.fixed_step:g}; lower it, or leave it out"
                )
        parents = self._generation(standing.best.weights) if standing.diverged else outcome.children
        standing.passes += 1
        self.checkpoint(parents)
        return parents

    def finish(self, last: Generation) -> Generator[glade.Pass, Any, Fit]:
        """Scores the last generation, which no later pass will, and returns the best model of all."""
        standing = self.standing
        outcome = yield from self.train_and_score(last, NO_SETTINGS)
        if not standing.best.exact and standing.best.high is None:  # a progressive loss is no objective
            if math.isinf(outcome.best.objective):
                outcome = yield from self.train_and_score(
                    self._generation(standing.best.weights), NO_SETTINGS
                )
            standing.best = replace(standing.best, objective=math.inf)
        self.test_convergence(outcome)
        best = yield from self._tidiest(standing.best)
        converged, reason = standing.verdict(self.model, self.options.max_iterations)
        return replace(best, converged=converged, reason=reason, iterations=self.passes)

    def _tidiest(self, fit: Fit) -> Generator[glade.Pass, Any, Fit]:
        """The last of the model's variants that is no worse. One pass scores them all."""
        if not (variants := list(self.model.variants(fit.weights))):
            return fit
        rows = None if fit.exact else 4 * _FIRST_LOOK_ROWS
        first, *others = yield from self._objectives(self._generation(fit.weights, *variants), rows)
        tidiest = fit
        for weights, objective in zip(variants, others, strict=True):
            if objective <= first + self.standing.tolerance * abs(first):
                tidiest = replace(fit, weights=weights, objective=float(fit.objective + objective - first))
        return tidiest

    def _objectives(self, frozen: Generation, rows: int | None) -> Generator[glade.Pass, Any, np.ndarray]:
        looks = Looks(self._training(frozen, NO_SETTINGS))
        return looks.objectives((yield glade.Pass(looks.training, rows=rows)))

    def _generation(self, *weights: np.ndarray) -> Generation:
        lanes = np.concatenate([self.model.pack(one) for one in weights], axis=self.model.lane_axis)
        return Generation(self.model.select(lanes, range(len(weights))), count=len(weights))

    def _training(self, parents: Generation, steps: np.ndarray) -> Training:
        return Training(self.model, parents, steps, self.options.parallel, self.standing.penalty_scale)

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
        """A lone child is judged by its losses on the way, which saves scoring its parent."""
        child = training.children_of(0, sample)
        objective = float(sample.parts.progressive.sum() + self.model.penalties(child.lanes, 1)[0])
        fit = self._fit(
            Scored(child.lanes, 0, objective if math.isfinite(objective) else math.inf), child.settings
        )
        fit = replace(fit, exact=False, iterations=self.passes + 1)
        return Outcome(child, np.array([fit.objective]), fit, child, sample.rows_read)

    def _fit(self, scored: Scored, settings: np.ndarray | None) -> Fit:
        weights = self.model.unpack(scored.lanes, scored.index)
        step = None if settings is None else float(settings[scored.index, STEP])
        fit = Fit(weights, scored.objective, iterations=self.passes, step=step)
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
