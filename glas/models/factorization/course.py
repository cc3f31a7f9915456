"""Where rounds of SGD are run: the interface, and its form for ratings that stay in the table."""

from collections.abc import Generator
from typing import Any, NamedTuple, Protocol

import numpy as np

import glade
from glas.descent.fit import Fit
from glas.descent.sgd.training import NO_SETTINGS, Generation, Training
from glas.models.factorization.holdout import Collect, Holdout, TrainingSide
from glas.models.factorization.kernels import Ratings, joined
from glas.models.factorization.objective import RatingObjective


class Round(NamedTuple):
    """Passes whose step falls in a line, from `step` to zero."""

    objective: RatingObjective
    step: float
    batch: int
    passes: int

    def step_at(self, passes: float) -> float:
        return self.step * (1 - passes / self.passes)

    def fit(self, weights: np.ndarray, progressive_loss: float) -> Fit:
        """The losses just before the last pass's steps estimate the objective."""
        return Fit(weights, progressive_loss + self.objective.penalty_of(weights), exact=False)


class Course(Protocol):
    held_out: Ratings | None
    dilution: float  # the passes that gain as much as one pass of one worker

    def train(
        self, rounds: list[Round], parent: np.ndarray, everything: bool
    ) -> Generator[Any, Any, list[Fit]]:
        """Rounds of equal length, each from `parent`. `everything` includes the held-out ratings."""

    def loss(self, objective: RatingObjective, weights: np.ndarray) -> Generator[Any, Any, float]:
        """The sum over all the ratings."""


class Scans(Course):
    """Each pass is a scan of the table, which the candidates share."""

    def __init__(self, holdout: Holdout, held_out: Ratings | None, parallel: str, workers: int) -> None:
        self.holdout, self.held_out, self.parallel = holdout, held_out, parallel
        # The average of the workers' models has moved only as far as one has, on its share of the ratings.
        self.dilution = workers if parallel == "merge" else 1

    @classmethod
    def of(cls, holdout: Holdout, parallel: str, workers: int) -> Generator[glade.Pass, Any, "Scans"]:
        held = (yield glade.Pass(Collect(holdout, others=False))).state.held if holdout.one_in else []
        return cls(holdout, joined(held) if held else None, parallel, workers)

    def train(
        self, rounds: list[Round], parent: np.ndarray, everything: bool
    ) -> Generator[Any, Any, list[Fit]]:
        return glade.in_shared_scans(self._trained(one, parent, everything) for one in rounds)

    def loss(self, objective: RatingObjective, weights: np.ndarray) -> Generator[Any, Any, float]:
        sample = yield glade.Pass(self._pass_of(objective, weights, NO_SETTINGS))
        return float(sum(unit.parents[0] for unit in sample.state.units))

    def _trained(self, one: Round, weights: np.ndarray, everything: bool) -> Generator[glade.Pass, Any, Fit]:
        objective = one.objective if everything else TrainingSide(one.objective, self.holdout)
        for number in range(one.passes):
            training = self._pass_of(objective, weights, np.array([[one.step_at(number + 0.5), one.batch]]))
            sample = yield glade.Pass(training, shuffle=True)
            weights, loss = training.children_of(0, sample).lanes[0], sample.parts.progressive.sum()
            del sample  # and the workers' models with it, before the next are made
        return one.fit(weights, float(loss))

    def _pass_of(self, objective: RatingObjective, weights: np.ndarray, settings: np.ndarray) -> Training:
        parent = Generation(weights.astype(np.float32, copy=False)[None])
        training = Training(objective.stochastic(), parent, settings, self.parallel, penalty_scale=1.0)
        training.scores_parents = not len(settings)
        return training
