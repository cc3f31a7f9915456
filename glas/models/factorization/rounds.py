"""The default way to train a factorization: rounds of SGD, in which steps and penalties compete."""

import math
from collections.abc import Generator
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

import numpy as np

import glade
from glas.descent.fit import Fit, Report
from glas.descent.options import DescentOptions
from glas.models.factorization.course import Course, Round
from glas.models.factorization.objective import RATE_POWER, RatingObjective

FIRST_L2 = 0.5  # in standard deviations of the ratings
_HELD_OUT_GAIN, _OBJECTIVE_GAIN = 0.02, 0.005  # the share that a round must gain, for another to follow
_FIRST_STEP = 0.21  # for each rating of a batch
_STEP_STRIDE, _L2_STRIDE = 1.4, 1.5
_LATER_STEP, _LAST_STEP = 0.3, 0.1  # of the first round's
_START_SPREAD = 0.01  # strong factors grow from near zero sooner than those that only fit noise
_GROWING_PASSES, _LONGEST_ROUND = 72, 20
_SLIGHT_SHARE = 0.02  # of the ratings: too few held out to be worth making a round again for
_CHEAP_UPDATES = 1_000_000  # in a round, below which more candidates are tried


@dataclass
class Standing:
    """The winner so far, and all else that a checkpoint needs."""

    fit: Fit
    step: float
    l2: float
    loss: float = math.inf  # the held-out ratings' mean squared error or, without any, the objective
    passes: int = 0
    stride: float = _L2_STRIDE  # the next penalties are l2 times and over this
    origin: tuple[np.ndarray, float, int] | None = None  # the winner's parent, step and passes
    settled: bool = False
    trials: list[dict[str, float]] = field(default_factory=list)


class Rounds:
    def __init__(
        self, options: DescentOptions, first: RatingObjective, chooses_l2: bool, course: Course, run: Any
    ) -> None:
        self.chooses_l2 = chooses_l2 and course.held_out is not None
        self.options, self.first, self.course, self.run = options, first, course, run
        self.batch = options.batch_size if isinstance(options.batch_size, int) else first.batch_size
        self.length = math.ceil(_growing_passes(first) * course.dilution)
        self.is_cheap = self.length * first.census.ratings <= _CHEAP_UPDATES
        self.tolerance = _HELD_OUT_GAIN if course.held_out else _OBJECTIVE_GAIN
        self.standing: Standing = run.restored or Standing(
            Fit(first.start(run.seed, _START_SPREAD), math.inf), _FIRST_STEP * self.batch, first.l2
        )

    def compete(self, report: Report) -> Generator[glade.Pass, Any, None]:
        """Each round's winner is the parent of the next, until a round gains too little."""
        standing = self.standing
        while not standing.settled and (left := self.options.max_iterations - standing.passes) > 0:
            is_first = math.isinf(standing.loss)
            passes = min(self.length if is_first else self._later_length(), left)
            settings = self._first_settings() if is_first else self._later_settings()
            rounds = [Round(self.first.with_l2(l2), step, self.batch, passes) for step, l2 in settings]
            fits = yield from self.course.train(rounds, standing.fit.weights, everything=False)
            losses = list(map(self._judged, fits))
            self._advance(rounds, fits, losses)
            tried = [
                {"step": step, "l2": l2, "loss": loss}
                for (step, l2), loss in zip(settings, losses, strict=True)
                if math.isfinite(loss)
            ]
            standing.trials += tried if self.course.held_out else []
            candidates = [one | {"dropped_at": None, "reason": None} for one in tried]
            report(standing.fit, candidates=candidates, rows=passes * self.first.census.ratings)
            self.run.checkpoint(standing)

    def finish(self, report: Report) -> Generator[glade.Pass, Any, Fit]:
        """The winner with its exact objective, after a last round that includes the held-out ratings."""
        standing, fit, objective = self.standing, self.standing.fit, self.first.with_l2(self.standing.l2)
        if (held_out := self.course.held_out) and standing.origin:
            is_slight = len(held_out.values) < _SLIGHT_SHARE * objective.census.ratings
            # More training would overfit, so the winning round is made again, or a very gentle one added.
            gentle = fit.weights, _LAST_STEP * standing.step, 1
            parent, step, passes = gentle if is_slight else standing.origin
            last = Round(objective, step, self.batch, passes)
            (trained,) = yield from self.course.train([last], parent, everything=True)
            if not self._has_diverged(trained):
                fit = replace(trained, iterations=standing.passes + passes)
            report(fit, rows=passes * objective.census.ratings)
        loss = yield from self.course.loss(objective, fit.weights)
        judge = "the error on held-out ratings" if self.course.held_out else "the objective"
        reason = f"a round of SGD improved {judge} by less than {self.tolerance:g} of itself"
        return Fit(
            fit.weights,
            loss + objective.penalty_of(fit.weights),
            standing.settled,
            reason if standing.settled else f"SGD reached max_iterations = {self.options.max_iterations}",
            fit.iterations,
        )

    def _first_settings(self) -> list[tuple[float, float]]:
        """Pairs of step and l2. A penalty that starts too weak lets in noise that is slow to get out."""
        standing, count = self.standing, self.options.candidates
        count = 1 + self.is_cheap if isinstance(count, str) else count
        steps = [standing.step * _STEP_STRIDE ** (k - (count - 1) / 2) for k in range(count)]
        strides = (0.75, 2) if self.is_cheap and self.chooses_l2 else (1,)
        return list(product(steps, [standing.l2 * stride for stride in strides]))

    def _later_settings(self) -> list[tuple[float, float]]:
        standing = self.standing
        strides = (1 / standing.stride, standing.stride) if self.chooses_l2 else (1,)
        return [(_LATER_STEP * standing.step, standing.l2 * stride) for stride in strides]

    def _later_length(self) -> int:
        """Rounds lengthen while they gain, or slow progress would pass for none."""
        share = 1 if self.is_cheap else 0.5
        return math.ceil(share * min(max(self.standing.passes, self.length), 4 * self.length))

    def _has_diverged(self, fit: Fit) -> bool:
        """Whether it is far worse than predicting the mean."""
        census = self.first.census
        return not fit.objective < census.ratings * census.spread**2

    def _judged(self, fit: Fit) -> float:
        if self._has_diverged(fit):
            return math.inf
        if held_out := self.course.held_out:
            return 2 * self.first.loss(held_out, fit.weights) / len(held_out.values)
        return fit.objective

    def _advance(self, rounds: list[Round], fits: list[Fit], losses: list[float]) -> None:
        standing, loss = self.standing, min(losses)
        best = losses.index(loss)
        standing.passes += rounds[best].passes
        if math.isinf(loss):
            standing.step /= 2
            return
        standing.settled = loss >= standing.loss * (1 - self.tolerance)
        if math.isinf(standing.loss):
            standing.step = rounds[best].step
        else:  # the penalty gains by moving, so it moves further
            standing.stride = min(standing.stride**1.2, 2.5)
        if loss < standing.loss:
            standing.origin = standing.fit.weights, rounds[best].step, rounds[best].passes
            standing.fit, standing.l2, standing.loss = fits[best], rounds[best].objective.l2, loss
        standing.fit = replace(standing.fit, iterations=standing.passes)


def _growing_passes(objective: RatingObjective) -> float:
    """The passes in which factors grow out of their random start: more where each node has few ratings."""
    census = objective.census
    ratings_of_a_node = census.ratings / math.sqrt(len(census.user_keys) * len(census.item_keys))
    return min(_GROWING_PASSES / ratings_of_a_node ** (1 - RATE_POWER), _LONGEST_ROUND)
