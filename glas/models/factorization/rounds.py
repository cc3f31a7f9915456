"""The default way to train a factorization: rounds of SGD, in which steps and then penalties compete."""

import math
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

import glade
from glas.descent.fit import Fit, Report
from glas.descent.trainer import Trainer
from glas.models.factorization.holdout import LEAST_RATINGS, Holdout
from glas.models.factorization.kernels import Ratings
from glas.models.factorization.objective import RatingObjective
from glas.models.factorization.reading import RatingReader
from glas.models.stochastic import StochasticModel
from glas.models.swept import SweptModel

TOLERANCE = 5e-3  # the share of the loss that a round must gain
_FIRST_L2 = 0.5  # in standard deviations of the ratings
_ROUND_RATINGS, _LONGEST_ROUND = 500_000, 20  # a round makes as many passes as read this many ratings
_FINE_STRIDE = 1.35
_START_SPREAD = 0.01  # strong factors grow from near zero sooner than those that only fit noise


class Round(RatingObjective):
    """A few passes whose step falls in a line to zero, each step being used for `repeats` of them."""

    def __init__(
        self,
        like: RatingObjective,
        step: float,
        l2: float,
        passes: int,
        repeats: int,
        holdout: Holdout | None,
    ) -> None:
        super().__init__(like.reader, like.rank, l2)
        self.step, self.passes, self.repeats, self.holdout = step, passes, repeats, holdout

    def pieces(self, chunk: glade.Chunk, shuffle: bool) -> Iterator[Ratings]:
        if self.holdout is None:
            return super().pieces(chunk, shuffle)
        return iter(self.holdout.others(chunk, shuffle))

    def stochastic(self) -> StochasticModel:
        return _Annealed(self)


class _Annealed(SweptModel):
    objective: Round

    def decayed(self, step: float, passes: int) -> float:
        return step * (1 - (passes - passes % self.objective.repeats) / self.objective.passes)

    def score(self, lanes: np.ndarray, chunk: glade.Chunk, active: np.ndarray) -> np.ndarray:
        """Held-out ratings judge a round that has them, so SGD's closing scan need read nothing."""
        return np.zeros(len(active)) if self.objective.holdout else super().score(lanes, chunk, active)


@dataclass
class Standing:
    """The winner so far, and all else that a checkpoint needs."""

    fit: Fit
    step: float
    l2: float
    loss: float = math.inf  # the held-out ratings' mean squared error or, without any, the objective
    passes: int = 0
    stride: float = math.sqrt(2)  # the next penalties are l2 times and over this
    has_step: bool = False
    settled: bool = False
    trials: list[dict[str, float]] = field(default_factory=list)


class Rounds:
    def __init__(self, trainer: Trainer, reader: RatingReader, rank: int, l2: float | None, run: Any) -> None:
        self.trainer, self.run, self.ratings = trainer, run, reader.census.ratings
        self.holdout = Holdout(reader, run.seed) if l2 is None and self.ratings >= LEAST_RATINGS else None
        self.length = min(max(_ROUND_RATINGS // self.ratings, 1), _LONGEST_ROUND)
        # The average of many workers' models has moved only as far as one has, on its share of the ratings.
        dilution = run.workers / 2 if trainer.parallel == "merge" else 1
        self.repeats = math.ceil(dilution / math.sqrt(self.length))
        self.first = RatingObjective(reader, rank, _FIRST_L2 * reader.census.spread if l2 is None else l2)
        self.standing: Standing = run.restored or Standing(
            Fit(self.first.start(run.seed, _START_SPREAD), math.inf), self.first.step, self.first.l2
        )

    def compete(self, report: Report) -> Generator[glade.Pass, Any, None]:
        """Each round's winner is the parent of the next, until a round gains too little."""
        standing, held_out = self.standing, None
        if self.holdout:
            held_out = (yield glade.Pass(self.holdout)).value
            if not len(held_out.values):  # only where a few pairs have all the ratings
                self.holdout = held_out = None
        while not standing.settled and (left := self.trainer.max_iterations - standing.passes) > 0:
            passes = min(self.length * self.repeats, left)
            rounds = [
                Round(self.first, step, l2, passes, self.repeats, self.holdout)
                for step, l2 in self._settings()
            ]
            fits = yield from glade.in_shared_scans(map(self._train, rounds))
            losses = [_judged(one, fit, held_out) for one, fit in zip(rounds, fits, strict=True)]
            self._advance(rounds, fits, losses)
            tried = [
                {"step": one.step, "l2": one.l2, "loss": loss}
                for one, loss in zip(rounds, losses, strict=True)
                if math.isfinite(loss)
            ]
            standing.trials += tried if self.holdout else []
            candidates = [one | {"dropped_at": None, "reason": None} for one in tried]
            report(
                replace(standing.fit, converged=False, reason=Fit.reason),
                candidates=candidates,
                rows=passes * self.ratings,
            )
            self.run.checkpoint(standing)

    def finish(self, report: Report) -> Generator[glade.Pass, Any, Fit]:
        """The winner, after a last round that includes any ratings that were held out."""
        standing, fit = self.standing, self.standing.fit
        if self.holdout:
            passes = min(self.length * self.repeats, self.trainer.max_iterations)
            last = Round(self.first, self._lowered_step(), standing.l2, passes, self.repeats, holdout=None)
            fit = replace((yield from self._train(last)), iterations=standing.passes + last.passes)
            report(replace(fit, converged=False, reason=Fit.reason), rows=last.passes * self.ratings)
        judge = "the error on held-out ratings" if self.holdout else "the objective"
        reason = f"a round of SGD improved {judge} by less than {TOLERANCE:g} of itself"
        unsettled = f"SGD reached max_iterations = {self.trainer.max_iterations}"
        return replace(fit, converged=standing.settled, reason=reason if standing.settled else unsettled)

    def _settings(self) -> list[tuple[float, float]]:
        """The next round's (step, l2) pairs."""
        standing, count = self.standing, self.trainer.candidates
        if not standing.has_step:
            count = 2 + (self.length > 1) if isinstance(count, str) else count
            return [(standing.step * 2 ** (k - (count - 1) / 2), standing.l2) for k in range(count)]
        strides = {standing.stride, 1 / standing.stride} if self.holdout else {1}
        return [(self._lowered_step(), standing.l2 * stride) for stride in sorted(strides)]

    def _lowered_step(self) -> float:
        """A long round lowers its own step. Short ones do so together."""
        return self.standing.step * 0.55 ** (1 / self.length)

    def _advance(self, rounds: list[Round], fits: list[Fit], losses: list[float]) -> None:
        standing = self.standing
        # Over many passes a timid step would win on held-out ratings, by standing in for a larger penalty.
        by_objective = not standing.has_step and self.length > 2
        best = np.argmin([fit.objective for fit in fits] if by_objective else losses)
        winner, loss = rounds[best], losses[best]
        standing.passes += winner.passes
        if math.isinf(loss):  # every candidate diverged
            standing.step = winner.step / 4
            return
        standing.settled = loss >= standing.loss * (1 - TOLERANCE)
        if standing.has_step and len(rounds) > 1:
            self._aim(is_tie=max(losses) <= loss * (1 + 2 * TOLERANCE))
        if loss < standing.loss:
            standing.fit, standing.step, standing.l2 = fits[best], winner.step, winner.l2
            standing.loss = math.inf if by_objective else loss
        standing.fit, standing.has_step = replace(standing.fit, iterations=standing.passes), True

    def _aim(self, is_tie: bool) -> None:
        """A pattern search: the stride grows while the penalty gains by moving, and then closes in."""
        standing = self.standing
        if is_tie and self.length == 1:
            standing.stride = 1.0  # where passes are dear, a tie ends the search
        elif not standing.settled:
            standing.stride = min(standing.stride**1.15, 2.0)
        elif not is_tie and standing.stride > _FINE_STRIDE:
            standing.stride, standing.settled = math.sqrt(standing.stride), False

    def _train(self, one: Round) -> Generator[glade.Pass, Any, Fit]:
        options: dict[str, Any] = {"candidates": 1, "approximate": False, "step": None, "tolerance": None}
        plain = replace(self.trainer, method="sgd", max_iterations=one.passes, **options)
        on_the_way = [math.inf]  # the objective, as the losses just before each step estimate it

        def note(fit: Fit, **record: Any) -> None:
            if not fit.exact:
                on_the_way.append(fit.objective)

        fit = yield from plain.minimise(one, self.run, self.standing.fit.weights, note)
        has_moved = math.isfinite(on_the_way[-1])
        return fit if has_moved and not one.holdout else replace(fit, objective=on_the_way[-1], exact=False)


def _judged(one: Round, fit: Fit, held_out: Ratings | None) -> float:
    if held_out is None or math.isinf(fit.objective):
        return fit.objective
    return 2 * one.loss(held_out, fit.weights.astype(np.float32, copy=False)) / len(held_out.values)
