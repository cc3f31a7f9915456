"""Linear classifiers that follow scikit-learn's protocol. They need the `sklearn` extra."""

from glas.estimators.cross_validated import LogisticRegressionCV
from glas.estimators.logistic import LogisticRegression
from glas.estimators.svm import LinearSVC

__all__ = ["LinearSVC", "LogisticRegression", "LogisticRegressionCV"]
