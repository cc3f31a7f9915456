"""The default way to train a factorization: rounds of SGD, in which steps and then penalties compete."""

import math
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

import glade
from glas.descent.fit import Fit, Report
from glas.descent.trainer import Trainer
from glas.models.factorization.kernels import Ratings, keep_side
from glas.models.factorization.objective import RatingObjective
from glas.models.factorization.reading import RatingReader
from glas.models.stochastic import StochasticModel
from glas.models.swept import SweptModel

FIRST_L2 = 0.7  # in standard deviations of the ratings
TOLERANCE = 5e-3
LEAST_RATINGS = 200  # to hold any out
_MOST_HELD_OUT = 200_000
_ROUND_RATINGS, _LONGEST_ROUND = 4_000_000, 20  # a round makes as many passes as read this many ratings
_START_SPREAD = 0.005  # strong factors grow from near zero sooner than those that only fit noise


class Round(RatingObjective):
    """A few passes whose step falls in a line to zero.

    With `one_in`, that share of the ratings is held out: SGD moves on the others, and is scored on these.
    """

    def __init__(
        self, reader: RatingReader, rank: int, l2: float, step: float, passes: int, one_in: int, seed: int
    ):
        super().__init__(reader, rank, l2)
        self.step, self.passes, self.one_in, self.salt = step, passes, one_in, seed % 2**63

    def pieces(self, chunk: glade.Chunk, shuffle: bool) -> Iterator[Ratings]:
        for piece in super().pieces(chunk, shuffle):
            # SGD shuffles the rows that it trains on, and no others.
            kept = keep_side(piece, self.one_in, not shuffle, self.salt) if self.one_in else None
            yield Ratings(*(array[:kept] for array in piece))

    def stochastic(self) -> StochasticModel:
        return _Annealed(self)


class _Annealed(SweptModel):
    objective: Round

    def decayed(self, step: float, passes: int) -> float:
        return step * (1 - passes / self.objective.passes)


@dataclass
class Standing:
    """The winner so far, and all else that a checkpoint needs."""

    fit: Fit
    l2: float
    step: float
    loss: float = math.inf  # on the held-out ratings or, without any, the objective
    passes: int = 0
    stride: float = math.sqrt(2)  # the next penalties are l2 times and over this; below 1 on the way down
    settled: bool = False
    trials: list[dict[str, float]] = field(default_factory=list)


class Rounds:
    def __init__(self, trainer: Trainer, reader: RatingReader, rank: int, l2: float | None, run: Any) -> None:
        self.trainer, self.reader, self.rank, self.run = trainer, reader, rank, run
        ratings = reader.census.ratings
        self.one_in = max(10, ratings // _MOST_HELD_OUT) if l2 is None and ratings >= LEAST_RATINGS else 0
        self.length = min(max(_ROUND_RATINGS // ratings, 1), _LONGEST_ROUND, trainer.max_iterations)
        self.tolerance = trainer.tolerance or TOLERANCE
        first = RatingObjective(reader, rank, FIRST_L2 * reader.census.spread if l2 is None else l2)
        self.standing: Standing = run.restored or Standing(
            Fit(first.start(run.seed, _START_SPREAD), math.inf), first.l2, first.step
        )

    def compete(self, report: Report) -> Generator[glade.Pass, Any, None]:
        """Each round's winner is the parent of the next, until a round gains too little."""
        standing = self.standing
        while not standing.settled and standing.passes < self.trainer.max_iterations:
            passes = min(self.length + (not standing.passes), self.trainer.max_iterations - standing.passes)
            rounds = [self._round(step, l2, passes, self.one_in) for step, l2 in self._settings()]
            # Until a round ends, an interrupted run has only the first candidate's progress to return.
            reports = [report if not standing.passes and one is rounds[0] else _ignore for one in rounds]
            fits = yield from glade.in_shared_scans(map(self._train, rounds, reports))
            losses = [self._judged(one, fit) for one, fit in zip(rounds, fits, strict=True)]
            best = int(np.argmin(losses))
            self._advance(rounds[best], fits[best], losses[best])
            tried = [
                {"step": one.step, "l2": one.l2, "loss": loss, "dropped_at": None, "reason": None}
                for one, loss in zip(rounds, losses, strict=True)
            ]
            standing.trials += [{"l2": one["l2"], "loss": one["loss"]} for one in tried if self.one_in]  # type: ignore[misc]
            report(standing.fit, candidates=tried, rows=self.reader.census.ratings)
            self.run.checkpoint(standing)

    def finish(self, report: Report) -> Generator[glade.Pass, Any, Fit]:
        """The winner, after a last round that includes any ratings that were held out."""
        standing, fit = self.standing, self.standing.fit
        if self.one_in:
            self._slow_down()
            last = self._round(standing.step, standing.l2, self.length, one_in=0)
            fit = yield from self._train(last, _ignore)
            fit = replace(fit, iterations=standing.passes + last.passes)
            report(fit, rows=self.reader.census.ratings)
        judge = "the error on held-out ratings" if self.one_in else "the objective"
        reason = f"a round of SGD improved {judge} by less than {self.tolerance:g} of itself"
        unsettled = f"SGD reached max_iterations = {self.trainer.max_iterations}"
        return replace(fit, converged=standing.settled, reason=reason if standing.settled else unsettled)

    def _settings(self) -> list[tuple[float, float]]:
        """The next round's (step, l2) pairs."""
        standing = self.standing
        if not standing.passes:
            count = (
                self.trainer.candidates
                if not isinstance(self.trainer.candidates, str)
                else 2 + (self.length > 1)
            )
            return [(standing.step * 2 ** (k - (count - 1) / 2), standing.l2) for k in range(count)]
        self._slow_down()
        strides = (standing.stride, 1 / standing.stride) if self.one_in else (1,)
        return [(standing.step, standing.l2 * stride) for stride in strides]

    def _slow_down(self) -> None:
        """A long round lowers its own step. Short ones do so together."""
        self.standing.step *= 0.5 ** (1 / self.length)

    def _advance(self, winner: Round, fit: Fit, loss: float) -> None:
        standing = self.standing
        standing.settled = loss >= standing.loss * (1 - self.tolerance)
        if standing.passes and self.one_in:
            went_on = (winner.l2 > standing.l2) == (standing.stride > 1)
            standing.stride = float(np.clip(standing.stride ** (1.3 if went_on else -0.8), 1 / 3, 3))
        standing.passes += winner.passes
        if loss < standing.loss:
            standing.l2, standing.step, standing.loss = winner.l2, winner.step, loss
            if self.one_in:  # no pass has seen the whole objective, so the held-out ratings stand for it
                fit = replace(fit, objective=fit.objective + loss * (self.one_in - 1), exact=False)
            standing.fit = fit
        standing.fit = replace(standing.fit, iterations=standing.passes)

    def _judged(self, one: Round, fit: Fit) -> float:
        return max(fit.objective - one.penalty_of(fit.weights), 0.0) if self.one_in else fit.objective

    def _round(self, step: float, l2: float, passes: int, one_in: int) -> Round:
        return Round(self.reader, self.rank, l2, step, passes, one_in, self.run.seed)

    def _train(self, one: Round, report: Report) -> Generator[glade.Pass, Any, Fit]:
        options: dict[str, Any] = {"candidates": 1, "approximate": False, "step": None, "tolerance": None}
        plain = replace(self.trainer, method="sgd", max_iterations=one.passes, **options)
        return plain.minimise(one, self.run, self.standing.fit.weights, report)


def _ignore(fit: Fit, **record: Any) -> None:
    pass
