"""Logistic regression, as a scikit-learn estimator."""

from typing import Any

import numpy as np

from glas.estimators.base import LinearEstimator, strengths
from glas.estimators.polish import PolishedLogistic
from glas.models.linear.metrics import log_probabilities


class ProbabilisticEstimator(LinearEstimator):
    def predict_log_proba(self, X: Any) -> np.ndarray:
        scores = self.decision_function(X)
        return log_probabilities(scores.reshape(len(scores), -1))

    def predict_proba(self, X: Any) -> np.ndarray:
        return np.exp(self.predict_log_proba(X))


class LogisticRegression(ProbabilisticEstimator):
    """Minimises C times the summed log loss, plus the penalty. Several classes use the softmax.

    `penalty="auto"` mixes L1 and L2 by `l1_ratio`. `tol` is the relative distance to the optimal objective.
    `solver`, `dual` and `verbose` are accepted and ignored.
    """

    def __init__(
        self,
        penalty: str | None = "auto",
        *,
        C: float = 1.0,
        l1_ratio: float | None = 0.0,
        tol: float = 1e-6,
        fit_intercept: bool = True,
        class_weight: Any = None,
        max_iter: int = 1000,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        solver: str = "auto",
        dual: bool = False,
        verbose: int = 0,
    ) -> None:
        self.penalty = penalty
        self.C = C
        self.l1_ratio = l1_ratio
        self.tol = tol
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.solver = solver
        self.dual = dual
        self.verbose = verbose

    def _trainer(self, options: dict[str, Any], columns: dict[str, Any], X: Any, y: Any) -> PolishedLogistic:
        return PolishedLogistic(**options | strengths(self.C, self.penalty, self.l1_ratio))
