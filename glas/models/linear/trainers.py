"""The GLAs that train linear models."""

from __future__ import annotations

import logging
import math
import os
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from numbers import Integral, Real
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

import numpy as np

import glade
from glas.descent.descent import CORNER_TOLERANCE
from glas.descent.fit import Fit, Report
from glas.descent.trainer import Trainer
from glas.features import Features, Target, default_features
from glas.models.penalty import Penalty
from glas.selection.folds import MOST_FOLDS

from . import dual
from .losses import HINGE, LOGISTIC, SQUARED, Loss
from .model import LinearModel
from .problem import Problem, Solution
from .valleys import needs_float64
from .warm_start import carried_over

log = logging.getLogger("glade")

DEFAULT_FOLDS = 5
MOST_PENALTIES = 256
LEAST_BYTES_PER_WEIGHT = 80
# Below this many values a pass is too short for float32 to save any time.
FLOAT32_FROM = 1 << 20
LARGEST_VALUE = 1e140  # beyond this a feature's sum of squares would overflow
CLOSE_FIT_ROWS = 20  # for each feature; with fewer, classes are all but separable


@dataclass
class LinearTrainer(Trainer):
    """Minimises the sum of weight * loss(y, w.x + b), plus l1 |w| + l2 / 2 |w|^2, in the user's units."""

    loss: ClassVar[Loss]

    label: Annotated[str, "the column to predict"] = "label"
    features: Annotated[
        list[str] | None, "the columns to predict from (all but the label, the weight and the folds)"
    ] = None
    weight: Annotated[str | None, "a column of row weights"] = None
    l1: Annotated[float | list[float], "the L1 penalty, or a list to choose from"] = 0.0
    l2: Annotated[
        float | list[float] | None, "the L2 penalty, or a list to choose from (1, or 0 when l1 is given)"
    ] = None
    folds: Annotated[
        int | str | None,
        "how many cross-validation folds (5 for a list of penalties), or a column numbering them from 0",
    ] = None
    validation: Annotated[Path | Any, "data on which to choose the penalty, in place of folds"] = None
    fit_intercept: Annotated[bool, "whether the model has an intercept, which is never penalised"] = True
    hash_buckets: Annotated[
        int | None, "hash a text column into this many features if it has more categories than that"
    ] = None
    warm_start: Annotated[Path | LinearModel | None, "an earlier model to start from"] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.penalties()) > MOST_PENALTIES:
            raise glade.InputError(
                f"l1 and l2 give {len(self.penalties())} pairs; the limit is {MOST_PENALTIES}"
            )
        if not isinstance(self.folds, str | None) and not (
            isinstance(self.folds, Integral) and 2 <= self.folds <= MOST_FOLDS
        ):
            raise glade.InputError(
                f"folds must be a number from 2 to {MOST_FOLDS}, or a column, not {self.folds!r}"
            )
        if self.folds is not None and self.validation is not None:
            raise glade.InputError("give either folds or validation, not both")
        self._require_count("hash_buckets", None, most=2**30)
        if isinstance(self.features, str):
            self.features = [self.features]
        if self.features is not None and self.label in self.features:
            raise glade.InputError(f"the label {self.label!r} cannot also be a feature")

    def penalties(self) -> list[Penalty]:
        """Every pair of an l1 and an l2, the weakest first."""
        l1s = _strengths("l1", self.l1)
        l2s = _strengths("l2", self.l2) if self.l2 is not None else [0.0 if any(l1s) else 1.0]
        return [Penalty(l1, l2) for l1, l2 in product(l1s, l2s)]

    def prepare(self, table: glade.Table) -> None:
        for name in (*self._other_columns(), *(self.features or ())):
            table[name]

    def iterate(self, run: Any) -> Generator[Any, Any, glade.Estimate]:
        problem = yield from self.problem(run)
        problem.features.log_gaps()
        penalty, *rivals = self.penalties()
        start = self._start(problem)
        choice: dict[str, Any] = {}

        def reporter(penalty: Penalty) -> Callable[..., None]:
            def report(solution: Callable[[], Solution], **record: Any) -> None:
                run.report(lambda: self._answer(problem, penalty, solution(), run.table, choice), **record)

            return report

        if rivals or self.folds is not None or self.validation is not None:
            penalty, start, choice = yield from self.choose(problem, run, start, reporter)
            # The folds' mean is already nearer the optimum than a sample's own optimum would be.
            self.approximate &= self.method != "auto" or run.error is not None
        solution = yield from self.solve(problem, penalty, run, start, reporter(penalty))
        if solution.fit and not solution.fit.converged:
            log.warning("Training has not converged: %s.", solution.fit.reason)
        return self._answer(problem, penalty, solution, run.table, choice)

    def problem(self, run: Any) -> Generator[Any, Any, Problem]:
        table = run.table
        target = yield from self.target(run)
        names = self.features
        if names is None:
            names = default_features(table, self._other_columns(), self.hash_buckets)
        width = sum(getattr(table[name], "width", 1) for name in names)
        _refuse_too_wide(width * (len(target.totals) if target.is_multiclass else 1), run.memory)
        # A close fit's losses are far smaller than its scores, so where one is likely every digit is kept.
        may_fit_closely = self.loss is SQUARED or table.rows < CLOSE_FIT_ROWS * width
        dtype = np.float64 if may_fit_closely or table.rows * width < FLOAT32_FROM else np.float32
        features = Features.fit(
            table, names, hash_buckets=self.hash_buckets, dtype=dtype, centre=self.fit_intercept
        )
        for name in names:
            _refuse_too_large(table[name])
        if features.dtype == np.float32 and (yield from needs_float64(features, table, self.penalties()[0])):
            dtype = np.float64
            features = Features(
                features.recipe, table, dtype=dtype, centre=self.fit_intercept, in_place=False
            )
        return Problem(features, target, self.loss, self.fit_intercept, dtype)

    def target(self, run: Any) -> Generator[Any, Any, Target]:
        return Target.survey(
            run.table, self.label, weight=self.weight, regression=True, filtered=run.filtered
        )

    def choose(
        self, problem: Problem, run: Any, start: Solution | None, reporter: Callable[[Penalty], Any]
    ) -> Generator[Any, Any, tuple[Penalty, Solution, dict[str, Any]]]:
        """The best penalty, a model near its optimum, and what the model's summary says about the choice."""
        from glas.selection.search import Search

        folds = None if self.validation is not None else self.folds or DEFAULT_FOLDS
        return Search(problem, self.penalties(), self, run).choose(folds, self.validation, start, reporter)

    def solve(
        self,
        problem: Problem,
        penalty: Penalty,
        run: Any,
        start: Solution | None,
        report: Callable[..., None],
    ) -> Generator[Any, Any, Solution]:
        return problem.solve(penalty, self, run, start, report, resumable=True)

    def _other_columns(self) -> list[str]:
        return [name for name in (self.label, self.weight, self.folds) if isinstance(name, str)]

    def _start(self, problem: Problem) -> Solution | None:
        model = self.warm_start
        if model is None:
            return None
        return carried_over(
            glade.load_model(model) if isinstance(model, str | os.PathLike) else model, problem
        )

    def _answer(
        self,
        problem: Problem,
        penalty: Penalty,
        solution: Solution,
        table: glade.Table,
        choice: dict[str, Any],
    ) -> glade.Estimate:
        fit, model = solution.fit, problem.model(penalty, solution, **choice)
        assert fit is not None
        used = {*problem.features.columns, self.label}
        types = {name: table[name].type for name in table.columns if name in used}
        model.data_options = table.read_options if table.path else {"like": types}
        return glade.Estimate(model, fit.low, fit.high, exact=fit.exact)


@dataclass
class LinearClassifier(LinearTrainer):
    positive: Annotated[
        Any, "the positive class, against all the rest (of two, the greater; of more, the fit is multiclass)"
    ] = None
    class_weight: Annotated[
        Literal["balanced"] | dict[Any, float] | None,
        "a weight for each class's rows; balanced gives all classes the same total weight",
    ] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.class_weight, dict):
            _strengths("class_weight", list(self.class_weight.values()))
        elif self.class_weight not in (None, "balanced"):
            raise glade.unknown_name("class_weight", self.class_weight, ["balanced"])

    def target(self, run: Any) -> Generator[Any, Any, Target]:
        return Target.survey(
            run.table,
            self.label,
            self.positive,
            self.weight,
            filtered=run.filtered,
            class_weight=self.class_weight,
        )


@dataclass
class Logistic(LinearClassifier):
    """Logistic regression, or softmax regression for more than two classes."""

    loss = LOGISTIC


@dataclass
class SVM(LinearClassifier):
    """A linear support vector machine, with the hinge loss. Several classes are each set against the rest."""

    loss = HINGE

    def minimise(
        self,
        objective: Any,
        run: Any,
        start: np.ndarray | None = None,
        report: Report = lambda fit, **record: None,
        resumable: bool = False,
    ) -> Generator[Any, Any, Fit]:
        """Only the run's own fit is `resumable`, and only that one sees all rows, as the dual method must."""
        is_free = self.method == "auto" and resumable and run.restored is None and run.error is None
        if is_free and dual.suits(objective, run):
            tolerance = self.tolerance or CORNER_TOLERANCE
            fit = yield from dual.ascend(objective, tolerance, self.max_iterations, run, report)
            if fit.converged:
                return fit
            further = yield from super().minimise(objective, run, fit.weights, report, resumable)
            best = min(further, fit, key=lambda one: one.objective)
            return replace(further, weights=best.weights, objective=best.objective)
        return (yield from super().minimise(objective, run, start, report, resumable))


@dataclass
class LeastSquares(LinearTrainer):
    """Linear regression: ridge, lasso or elastic net."""

    loss = SQUARED


def _refuse_too_wide(weights: int, memory: int) -> None:
    if (needed := weights * LEAST_BYTES_PER_WEIGHT) > memory:
        raise glade.InputError(
            f"a model with {weights:,} weights needs at least {needed / 1e9:,.1f} GB to train, "
            f"but {memory / 1e9:,.1f} GB are free; every index up to the highest has a weight"
        )


def _refuse_too_large(column: Any) -> None:
    if column.values.dtype == np.float64:
        extremes = np.array([column.stats.minimum, column.stats.maximum], np.float64)
        if (np.abs(extremes) > LARGEST_VALUE).any():
            raise glade.InputError(f"column {column.name!r} has values beyond {LARGEST_VALUE:g}; rescale it")


def _strengths(name: str, given: Any) -> list[float]:
    values = (
        list(given) if isinstance(given, Sequence | np.ndarray) and not isinstance(given, str) else [given]
    )
    if not values or not all(isinstance(value, Real) and 0 <= float(value) < math.inf for value in values):
        raise glade.InputError(f"{name} takes finite numbers that are not negative, not {given!r}")
    return sorted(set(map(float, values)))
