"""Training a grid of penalties side by side, and dropping those that clearly lose."""

from __future__ import annotations

import copy
import logging
import os
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

import glade
from glas.descent.trainer import Trainer
from glas.features import Features, conformed
from glas.models.linear.problem import Problem, Solution
from glas.models.penalty import Penalty

from .folds import Folds
from .held_out import MEASURES, HeldOutLosses
from .likeness import folds_are_alike
from .lockstep import Lockstep
from .race import Race

log = logging.getLogger("glade")

ROUGH = 1e-3  # the tolerance at which clear losers show
FINE = 1e-5  # enough to rank penalties
BYTES_PER_WEIGHT = 400  # what one descent keeps, with its history

Choice = tuple[Penalty, Solution, dict[str, Any]]


@dataclass
class Search:
    """A cell is one penalty trained without one fold. With validation data there is one fold, of no rows."""

    problem: Problem
    penalties: list[Penalty]
    trainer: Trainer
    run: Any
    prunes: bool = True
    warns: bool = True
    cells: dict[tuple[int, int], Solution] = field(default_factory=dict)  # by penalty and fold

    def choose(
        self,
        folds: int | str | None,
        validation: Any,
        start: Solution | None,
        reporter: Callable[[Penalty], Any],
    ) -> Generator[Any, Any, Choice]:
        saved = self.run.branch("selection", lambda answer: answer)
        if saved.restored is not None:
            return saved.restored
        yield from (self._hold_out(validation) if folds is None else self._deal(folds))
        middle = self.penalties[len(self.penalties) // 2]
        base = yield from self.problem.solve(middle, self._to(10 * FINE), self.run, start, reporter(middle))
        race = yield from self._race(base)

        winner = race.leader
        fitted = [self.cells[winner, fold] for fold in range(len(self.training))]
        mean = Solution(
            np.mean([s.coef for s in fitted], axis=0), np.mean([s.intercept for s in fitted], axis=0)
        )
        penalty, edges = self.penalties[winner], race.edges()
        log.info("chose l1 = %g, l2 = %g", penalty.l1, penalty.l2)
        if edges and self.warns:
            log.warning(
                "The best penalty is at the edge of the grid (the %s); extend the list.", " and ".join(edges)
            )
        summary: dict[str, Any] = {"folds": None if folds is None else self.folds.count, "at_edge": edges}
        summary["measure"] = MEASURES[self.problem.loss.name]
        choice = penalty, mean, {"validation": race.curve(), "selection": summary}
        saved.checkpoint(choice)
        return choice

    def _deal(self, folds: int | str) -> Generator[Any, Any, None]:
        self.folds = Folds.of(self.run.table, folds, self.run.seed)
        targets = yield from self.folds.training_targets(self.problem.target)
        self.training = [replace(self.problem, target=target) for target in targets]
        self.judged, self.judged_table = self.problem, self.run.table

    def _hold_out(self, validation: Any) -> Generator[Any, Any, None]:
        problem, recipe = self.problem, self.problem.features.recipe
        table = conformed(self._read(validation), recipe)
        target = yield from self.run.on(table, problem.target.survey_other(table))
        features = Features(recipe, table, dtype=problem.dtype)
        self.folds, self.training = Folds(1), [problem]
        self.judged, self.judged_table = replace(problem, features=features, target=target), table

    def _read(self, data: Any) -> glade.Table:
        """Files are read as the training files were."""
        is_file = isinstance(data, list | tuple) or (
            isinstance(data, str | os.PathLike) and not Path(data).is_dir()
        )
        return glade.as_table(data, **(self.run.table.read_options if is_file else {}))

    def _race(self, base: Solution) -> Generator[Any, Any, Race]:
        race = Race(self.penalties, self.prunes)
        fine = max(self.trainer.tolerance or 0, 1e-4 if self.problem.loss.corner else FINE)
        finished: set[int] = set()
        starts = [base] * len(self.training)
        if (yield from self._suits_lockstep()):
            together = Lockstep(self.problem, self.folds, self.training, race)
            finished = yield from together.train(base, fine)
            self.cells |= together.solutions()
            if len(self.training) == 1:
                yield from self._score(race, race.alive, fine if len(finished) == len(race.alive) else 1)
        else:
            starts = yield from self._unbiased_starts(base)
        can_prune = self.prunes and len(self.penalties) > 1 and self.trainer.method != "sgd" and fine < ROUGH
        for tolerance in [ROUGH, fine] if can_prune else [fine]:
            if waiting := [candidate for candidate in race.alive if candidate not in finished]:
                gap = yield from self._train(waiting, starts, tolerance)
                yield from self._score(race, waiting, gap)
            if tolerance != fine:
                race.prune()
        return race

    def _suits_lockstep(self) -> Generator[Any, Any, bool]:
        """Its cells share a start and a Hessian, both taken from all the rows."""
        cells = len(self.penalties) * len(self.training)
        if self.trainer.method != "auto" or not Lockstep.suits(self.problem, cells, self.run.memory):
            return False
        return len(self.training) == 1 or (yield from folds_are_alike(self.problem, self.folds))

    def _unbiased_starts(self, base: Solution) -> Generator[Any, Any, list[Solution]]:
        """For each fold, a model that has not seen its rows, as `base` has.

        What a model learnt from one fold alone costs too little under a weak penalty for descent to undo it,
        and would flatter that penalty.
        """
        count, middle = len(self.training), len(self.penalties) // 2
        if count == 1:
            return [base]
        yield from self._train([middle], [None] * count, ROUGH)
        return [self.cells[middle, fold] for fold in range(count)]

    def _train(
        self, candidates: list[int], starts: Sequence[Solution | None], tolerance: float
    ) -> Generator[Any, Any, float]:
        """A descent for each cell, with as many in each shared scan as memory allows."""
        cells = [(candidate, fold) for candidate in candidates for fold in range(len(self.training))]
        size = self.problem.outputs * self.problem.features.width
        at_once = min(max(self.run.memory // (2 * BYTES_PER_WEIGHT * size), 1), len(cells))
        trainer, run = self._to(tolerance), copy.copy(self.run)
        run.memory = self.run.memory // at_once
        for first in range(0, len(cells), at_once):
            batch = cells[first : first + at_once]
            solutions = yield from glade.in_shared_scans(
                self.training[fold].solve(
                    self.penalties[candidate], trainer, run, self.cells.get((candidate, fold), starts[fold])
                )
                for candidate, fold in batch
            )
            self.cells.update(zip(batch, solutions, strict=True))
        return tolerance if all(fit and fit.converged for fit in (self.cells[c].fit for c in cells)) else 1.0

    def _score(self, race: Race, candidates: list[int], gap: float) -> Generator[Any, Any, None]:
        def scan() -> Generator[Any, Any, list[Any]]:
            return (
                yield [
                    glade.Pass(
                        HeldOutLosses(
                            self.judged, [self.cells[c, fold] for c in candidates], self.folds, fold
                        )
                    )
                    for fold in range(self.folds.count)
                ]
            )

        samples = yield from self.run.on(self.judged_table, scan())
        losses = np.stack([sample.state.losses for sample in samples], axis=1)
        weights = np.stack([sample.state.weights for sample in samples])
        for candidate, own in zip(candidates, losses, strict=True):
            race.enter(candidate, own, weights, gap)

    def _to(self, tolerance: float) -> Trainer:
        trainer = copy.copy(self.trainer)
        trainer.tolerance = tolerance
        return trainer
