"""The linear support vector machine, as a scikit-learn estimator."""

from typing import Any

import glade
from glas.estimators.base import LinearEstimator, strengths
from glas.models.linear.trainers import SVM


class LinearSVC(LinearEstimator):
    """Minimises C times the summed hinge loss, plus the penalty. Several classes each face the rest.

    Unlike scikit-learn's class, the loss is the hinge and not its square, and the intercept is not penalised:
    for two classes this is the problem of `SVC(kernel="linear")`. `tol` is the relative distance to the
    optimal objective. `dual` and `verbose` are accepted and ignored.
    """

    def __init__(
        self,
        penalty: str = "l2",
        loss: str = "hinge",
        *,
        C: float = 1.0,
        tol: float = 1e-4,
        fit_intercept: bool = True,
        class_weight: Any = None,
        max_iter: int = 1000,
        n_jobs: int | None = None,
        random_state: Any = None,
        dual: Any = "auto",
        verbose: int = 0,
    ) -> None:
        self.penalty = penalty
        self.loss = loss
        self.C = C
        self.tol = tol
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.dual = dual
        self.verbose = verbose

    def _trainer(self, options: dict[str, Any], columns: dict[str, Any], X: Any, y: Any) -> SVM:
        if self.loss != "hinge":
            raise glade.InputError(f'LinearSVC has only loss="hinge", not {self.loss!r}')
        return SVM(**options | strengths(self.C, self.penalty))
