"""Logistic regression with C chosen by cross-validation, as a scikit-learn estimator."""

import copy
from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.metrics import get_scorer
from sklearn.model_selection import check_cv
from sklearn.utils import _safe_indexing

import glade
from glas.estimators.base import WEIGHT, strengths
from glas.estimators.logistic import ProbabilisticEstimator
from glas.estimators.polish import PolishedLogistic
from glas.models.linear.model import LinearModel
from glas.models.linear.problem import Problem, Solution
from glas.models.penalty import Penalty
from glas.selection.search import Search

FOLD = "(fold)"


class LogisticRegressionCV(ProbabilisticEstimator):
    """Trains every C, l1_ratio and fold in shared scans, and refits the best on all rows.

    `scoring=None` means "neg_log_loss", which is computed during training, and lets clear losers be dropped
    early: their entries in `scores_` come from unfinished models. Any other scorer is called on every
    finished model. The test sets of `cv` must partition the rows. See `LogisticRegression` for the rest.
    """

    C_: Any
    l1_ratio_: Any
    scores_: Any

    def __init__(
        self,
        *,
        Cs: Any = 10,
        l1_ratios: Any = None,
        cv: Any = None,
        scoring: Any = None,
        penalty: str = "auto",
        tol: float = 1e-6,
        fit_intercept: bool = True,
        class_weight: Any = None,
        max_iter: int = 1000,
        n_jobs: int | None = None,
        random_state: Any = None,
        use_legacy_attributes: bool = True,
        solver: str = "auto",
        dual: bool = False,
        verbose: int = 0,
    ) -> None:
        self.Cs = Cs
        self.l1_ratios = l1_ratios
        self.cv = cv
        self.scoring = scoring
        self.penalty = penalty
        self.tol = tol
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.use_legacy_attributes = use_legacy_attributes
        self.solver = solver
        self.dual = dual
        self.verbose = verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        super().fit(X, y, sample_weight)
        model, grid = self.model_, self._grid()
        records = {Penalty(record["l1"], record["l2"]): record for record in model.validation or []}
        by_fold = [records[p].get("scores") or np.negative(records[p]["by_fold"]) for p in grid.values()]
        scores = np.transpose(by_fold).reshape(-1, len(self.l1_ratios_), len(self.Cs_))
        ratio, C = next(key for key, penalty in grid.items() if records[penalty]["chosen"])
        self.C_, self.l1_ratio_, self.scores_ = C, ratio, scores
        if self.use_legacy_attributes:
            self.C_, self.l1_ratio_ = np.full(len(self.coef_), C), np.full(len(self.coef_), ratio)
            shaped = scores[:, 0] if self.l1_ratios is None else scores.transpose(0, 2, 1)
            self.scores_ = dict.fromkeys(self.classes_[-len(self.coef_) :], shaped)
        return self

    def _grid(self) -> dict[tuple[float, float], Penalty]:
        return {
            (ratio, C): Penalty(**strengths(C, self.penalty, ratio))
            for ratio in self.l1_ratios_.tolist()
            for C in self.Cs_.tolist()
        }

    def _trainer(self, options: dict[str, Any], columns: dict[str, Any], X: Any, y: Any) -> PolishedLogistic:
        self.Cs_ = np.logspace(-4, 4, self.Cs) if isinstance(self.Cs, Integral) else np.array(self.Cs, float)
        self.l1_ratios_ = np.array([0.0] if self.l1_ratios is None else self.l1_ratios, float)
        if len(self._grid()) != self.Cs_.size * self.l1_ratios_.size or not self._grid():
            raise glade.InputError("Cs and l1_ratios must each hold one or more distinct values")
        tests = [test for _, test in check_cv(self.cv, y, classifier=True).split(X, y)]
        columns[FOLD] = _fold_numbers(tests, len(y))

        def score(model: LinearModel, fold: int) -> float:
            fitted = copy.copy(self)
            fitted.model_, fitted.classes_ = model, np.unique(y)
            weights = {"sample_weight": columns[WEIGHT][tests[fold]]} if WEIGHT in columns else {}
            return get_scorer(self.scoring)(fitted, _safe_indexing(X, tests[fold]), y[tests[fold]], **weights)

        scorer = None if self.scoring in (None, "neg_log_loss") else score
        grid = sorted(set(self._grid().values()), key=lambda penalty: (penalty.l1 + penalty.l2, penalty.l1))
        return _GridLogistic(**options, folds=FOLD, grid=grid, scorer=scorer)


def _fold_numbers(tests: list[np.ndarray], rows: int) -> np.ndarray:
    numbers = np.full(rows, -1, np.int16)
    for fold, test in enumerate(tests):
        numbers[test] = fold
    if sum(map(len, tests)) != rows or numbers.min() < 0:
        raise glade.InputError(
            "cv must put each row in exactly one test set; for other splits use GridSearchCV"
        )
    return numbers


@dataclass
class _GridLogistic(PolishedLogistic):
    """Takes pairs of l1 and l2 that are not a product of two lists, and a judge other than the loss."""

    grid: list[Penalty] = field(default_factory=list)
    scorer: Callable[[LinearModel, int], float] | None = None

    def penalties(self) -> list[Penalty]:
        return self.grid

    def choose(
        self, problem: Problem, run: Any, start: Solution | None, reporter: Callable[[Penalty], Any]
    ) -> Generator[Any, Any, tuple[Penalty, Solution, dict[str, Any]]]:
        search = Search(problem, self.grid, self, run, prunes=self.scorer is None, warns=False)
        penalty, solution, summary = yield from search.choose(self.folds, None, start, reporter)
        if self.scorer is None:
            return penalty, solution, summary
        records = summary["validation"]
        for candidate, record in enumerate(records):
            models = (
                problem.model(self.grid[candidate], search.cells[candidate, fold])
                for fold in range(search.folds.count)
            )
            record["scores"] = [float(self.scorer(model, fold)) for fold, model in enumerate(models)]
        best = max(reversed(range(len(records))), key=lambda candidate: np.mean(records[candidate]["scores"]))
        for candidate, record in enumerate(records):
            record["chosen"] = candidate == best
        return self.grid[best], search.cells[best, 0], {"validation": records}
