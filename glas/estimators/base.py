"""What the estimators share: scikit-learn's inputs as a table, and a fitted model as its attributes."""

import math
import warnings
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array, check_consistent_length, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

import glade
from glas.models.linear.metrics import predicted_classes
from glas.models.linear.trainers import LinearClassifier

# Odd enough not to clash with a frame's own columns.
LABEL, WEIGHT = "(y)", "(sample_weight)"
# Gaps and infinities are found by the column statistics, which training needs anyway.
_AS_THEY_LIE = {"accept_sparse": "csr", "dtype": [np.float64, np.float32], "ensure_all_finite": False}
_L1_SHARES = {"l2": 0.0, "l1": 1.0}


class LinearEstimator(ClassifierMixin, BaseEstimator):
    fit_intercept: bool
    class_weight: Any
    tol: float | None
    max_iter: int
    n_jobs: int | None
    random_state: Any
    model_: Any

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """X is an array, a sparse matrix or a frame, which may have text and date columns."""
        y = validate_data(self, y=y)
        self._reads_columns = _has_other_than_numbers(X)
        columns = self._columns(X, reset=True)
        check_consistent_length(next(iter(columns.values())), y)
        names = None
        if y.dtype.kind in "biuf":
            columns[LABEL] = y
        else:
            check_classification_targets(y)
            names, columns[LABEL] = np.unique(y, return_inverse=True)
        if sample_weight is not None:
            columns[WEIGHT] = _checked_weights(sample_weight, len(y))
        options = {
            "label": LABEL,
            "weight": None if sample_weight is None else WEIGHT,
            "class_weight": self._class_weights(y),
            "fit_intercept": self.fit_intercept,
            "tolerance": self.tol,
            "max_iterations": self.max_iter,
            "warm_start": getattr(self, "model_", None) if getattr(self, "warm_start", False) else None,
        }
        try:
            trainer = self._trainer(options, columns, X, y)
            model = glade.run(trainer, columns, workers=self._workers(), seed=self._seed()).value
        except glade.InputError:
            check_classification_targets(y)  # scikit-learn's own words, where the labels are at fault
            raise
        self.model_ = model
        self.classes_ = np.array(model.classes, y.dtype) if names is None else names
        self.coef_, self.intercept_ = np.atleast_2d(model.coef), np.atleast_1d(model.intercept)
        self.n_iter_ = np.array([max(model.iterations, 1)])
        if not model.converged:
            warnings.warn(f"Training has not converged: {model.reason}.", ConvergenceWarning, stacklevel=2)
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self.model_.scores(self._columns(X, reset=False))

    def predict(self, X: Any) -> np.ndarray:
        scores = self.decision_function(X)
        return self.classes_[predicted_classes(scores.reshape(len(scores), -1))]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def _trainer(self, options: dict[str, Any], columns: dict[str, Any], X: Any, y: Any) -> LinearClassifier:
        """The GLA to run. It may add to `columns`."""
        raise NotImplementedError

    def _columns(self, X: Any, reset: bool) -> dict[str, Any]:
        if self._reads_columns:
            validate_data(self, X, reset=reset, skip_check_array=True)
            return dict(glade.as_table(X).columns)
        X = validate_data(self, X, reset=reset, **_AS_THEY_LIE)
        column = glade.as_table({"X": X})["X"]
        if (
            column.stats.missing
            or np.isinf(column.stats.minimum).any()
            or np.isinf(column.stats.maximum).any()
        ):
            check_array(X, accept_sparse=True, estimator=self, input_name="X")
        return {"X": column}

    def _class_weights(self, y: np.ndarray) -> Any:
        """As in scikit-learn, a dict may name absent classes, provided that it names all the others."""
        if not isinstance(self.class_weight, dict):
            return self.class_weight
        from sklearn.utils.class_weight import compute_class_weight

        classes = np.unique(y)
        keys = classes.tolist() if y.dtype.kind in "biuf" else range(len(classes))
        return dict(zip(keys, compute_class_weight(self.class_weight, classes=classes, y=y), strict=True))

    def _workers(self) -> int | None:
        return (
            self.n_jobs
            if self.n_jobs is None or self.n_jobs > 0
            else max(glade.usable_cores() + 1 + self.n_jobs, 1)
        )

    def _seed(self) -> int:
        if isinstance(self.random_state, Integral | None):
            return int(self.random_state or 0)
        return int(check_random_state(self.random_state).randint(2**31))


def strengths(C: Any, penalty: str | None, l1_ratio: Any = None) -> dict[str, Any]:
    """scikit-learn's C, penalty and l1_ratio, as l1 and l2."""
    if not (isinstance(C, Real) and 0 < float(C) <= math.inf):
        raise glade.InputError(f"C must be a positive number, not {C!r}")
    if penalty not in (*_L1_SHARES, "elasticnet", "auto", None):
        raise glade.unknown_name("penalty", str(penalty), [*_L1_SHARES, "elasticnet", "auto"])
    share = _L1_SHARES.get(str(penalty), l1_ratio or 0.0)
    if not (isinstance(share, Real) and 0 <= float(share) <= 1):
        raise glade.InputError(f"l1_ratio must lie between 0 and 1, not {l1_ratio!r}")
    strength = 0.0 if penalty is None else 1 / float(C)
    return {"l1": strength * float(share), "l2": strength * (1 - float(share))}


def _has_other_than_numbers(X: Any) -> bool:
    """Whether X is a pandas or Polars frame with text, categories or dates."""
    if not (hasattr(X, "columns") and hasattr(X, "dtypes")):
        return False
    return not all(
        dtype.is_numeric() if hasattr(dtype, "is_numeric") else dtype.kind in "biuf" for dtype in X.dtypes
    )


def _checked_weights(sample_weight: Any, rows: int) -> np.ndarray:
    if isinstance(sample_weight, Real):
        return np.full(rows, float(sample_weight))
    weights = check_array(sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.shape != (rows,):
        raise glade.InputError(f"sample_weight has the shape {weights.shape}, but there are {rows:,} samples")
    return weights
