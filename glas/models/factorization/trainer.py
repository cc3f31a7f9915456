"""The GLA that trains a factorization."""

import logging
from collections.abc import Generator
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

import glade
from glas.descent.fit import Fit
from glas.descent.trainer import Trainer
from glas.models.factorization.course import Course, Scans
from glas.models.factorization.grid import Grid, fits_in_memory
from glas.models.factorization.holdout import LEAST_RATINGS, Holdout
from glas.models.factorization.ids import Ids, id_column
from glas.models.factorization.kernels import padded_width, parts
from glas.models.factorization.model import FactorizationModel
from glas.models.factorization.objective import RatingObjective
from glas.models.factorization.reading import RatingReader
from glas.models.factorization.rounds import FIRST_L2, Rounds
from glas.models.factorization.survey import Census, Columns, Survey, rating_column
from glas.models.swept import refuse_oversized, require_penalty

log = logging.getLogger("glade")

MOST_RANK = 4096


@dataclass(kw_only=True)
class Factorization(Trainer):
    """Predicts ratings from a bias and a vector of factors for each user and each item."""

    user: Annotated[str, "the column of user ids: numbers, text or dates"] = "user"
    item: Annotated[str, "the column of item ids"] = "item"
    rating: Annotated[str, "the column of ratings"] = "rating"
    rank: Annotated[int, "factors for each user and item"] = 32
    l2: Annotated[
        float | None,
        "the penalty, weighted by the root of each rating count; chosen on held-out ratings if not given",
    ] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_count("rank", most=MOST_RANK)
        if self.l2 is not None:
            require_penalty(self.l2)
        if len({self.user, self.item, self.rating}) < 3:
            raise glade.InputError("user, item and rating must name three different columns")

    def prepare(self, table: glade.Table) -> None:
        self._id_columns = id_column(table, self.user), id_column(table, self.item)
        self._data_options = table.read_options
        rating_column(table, self.rating)

    def iterate(self, run: Any) -> Generator[glade.Pass, Any, Any]:
        centre = float(run.table[self.rating].stats.mean or 0)
        census = (yield glade.Pass(Survey(Columns(self.user, self.item, self.rating), centre))).value
        refuse_oversized(len(census.counts) * padded_width(self.rank), run.memory, "lower the rank")
        if self.l2 is None and census.ratings < LEAST_RATINGS:
            log.warning("Fewer than %d ratings are too few to choose l2 on; it is a guess.", LEAST_RATINGS)
        l2 = FIRST_L2 * census.spread if self.l2 is None else self.l2
        objective, start = RatingObjective(RatingReader(census), self.rank, l2), None
        self._trials: list[dict[str, float]] = []
        if self.method == "auto" or self.l2 is None:
            objective, fit = yield from self._by_rounds(objective, run)
            start = fit.weights.astype(np.float64) if self.method == "auto" and self.tolerance else None
        if self.method != "auto" or self.tolerance:
            report = self.reporter(objective, run)
            fit = yield from self.minimise(objective, run, start, report, resumable=True)
        if not fit.converged:
            log.warning("Training has not converged: %s.", fit.reason)
        return self.answer(objective, fit)

    def _by_rounds(
        self, first: RatingObjective, run: Any
    ) -> Generator[glade.Pass, Any, tuple[RatingObjective, Fit]]:
        """The objective with the winning penalty, and the winner, which only `method = "auto"` finishes."""
        holdout = Holdout(first.reader, run.seed)
        if self.parallel == "merge" and fits_in_memory(first.census, run.memory):
            course: Course = yield from Grid.of(holdout, run.workers)
        else:
            course = yield from Scans.of(holdout, self.parallel, run.workers)
        rounds = Rounds(self, first, self.l2 is None, course, run.branch("rounds", lambda answer: answer))
        standing = rounds.standing
        self._trials = standing.trials

        def report(fit: Fit, **record: Any) -> None:
            self.reporter(first.with_l2(standing.l2), run)(fit, **record)

        yield from rounds.compete(report)
        fit = (yield from rounds.finish(report)) if self.method == "auto" else standing.fit
        return first.with_l2(standing.l2), fit

    def model(self, objective: RatingObjective, fit: Fit) -> FactorizationModel:
        census: Census = objective.census
        users, items = map(Ids.of, self._id_columns, (census.user_keys, census.item_keys))
        factors, biases = parts(fit.weights, objective.width)
        model = FactorizationModel(
            users,
            items,
            factors[:, : self.rank] * np.float32(census.spread**0.5),
            biases * np.float32(census.spread),
            {
                "columns": list(census.columns),
                "mean": census.mean,
                "range": [census.lowest, census.highest],
                "l2": objective.l2,
                "validation": self._trials,
            },
        )
        model.objective, model.converged, model.reason = fit.objective, fit.converged, fit.reason
        model.data_options = self._data_options
        return model
