import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets, linear_model, svm
from sklearn.model_selection import GridSearchCV, ShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from glas.estimators import LinearSVC, LogisticRegression, LogisticRegressionCV

WEIGHT_EQUIVALENCE = {
    f"check_sample_weight_equivalence_on_{kind}_data": "inexact" for kind in ("dense", "sparse")
}


@pytest.fixture(scope="module")
def data():
    return datasets.make_classification(300, 8, flip_y=0.1, random_state=0)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize(
    ("estimator", "misses"),
    [
        (LogisticRegression(), {}),
        (LogisticRegressionCV(Cs=[0.1, 10], cv=2), {}),
        (LinearSVC(), WEIGHT_EQUIVALENCE),
    ],
    ids=["logistic", "cross-validated", "svm"],
)
def test_scikit_learns_own_checks_pass(estimator, misses):
    results = check_estimator(estimator, expected_failed_checks=misses, on_fail=None)
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}


def test_the_svm_solves_the_problem_of_a_linear_kernel_svc(data):
    ours, theirs = LinearSVC(C=0.1, tol=1e-7).fit(*data), svm.SVC(C=0.1, kernel="linear", tol=1e-8).fit(*data)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-3)


def test_a_grid_search_over_a_pipeline_agrees_with_scikit_learns(data):
    scores = [
        GridSearchCV(
            make_pipeline(StandardScaler(), model),
            {"logisticregression__C": [0.01, 1]},
            cv=2,
            scoring="neg_log_loss",
        )
        .fit(*data)
        .cv_results_["mean_test_score"]
        for model in (LogisticRegression(), linear_model.LogisticRegression(tol=1e-10))
    ]
    np.testing.assert_allclose(*scores, rtol=1e-5)


@pytest.mark.parametrize("scoring", ["neg_log_loss", "roc_auc"])
def test_cross_validation_agrees_with_scikit_learns(data, scoring):
    options = {
        "Cs": [0.003, 0.1, 100],
        "cv": 3,
        "scoring": scoring,
        "l1_ratios": [0],
        "use_legacy_attributes": False,
    }
    ours = LogisticRegressionCV(**options).fit(*data)
    theirs = linear_model.LogisticRegressionCV(**options, tol=1e-10).fit(*data)
    assert ours.C_ == theirs.C_
    finished = [not record["pruned"] for record in ours.model_.validation][::-1]
    np.testing.assert_allclose(ours.scores_[..., finished], theirs.scores_[..., finished], rtol=2e-3)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-5)


def test_splits_that_overlap_are_refused(data):
    with pytest.raises(ValueError, match="exactly one test set"):
        LogisticRegressionCV(cv=ShuffleSplit(3, random_state=0)).fit(*data)


def test_a_frame_with_text_is_one_hot_encoded(data):
    x, y = data
    frame = pd.DataFrame({"size": x[:, 0], "colour": np.where(x[:, 1] > 0, "red", "blue")})
    dummies = pd.get_dummies(frame)
    expected = linear_model.LogisticRegression(tol=1e-10).fit(dummies, y).predict_proba(dummies)
    np.testing.assert_allclose(LogisticRegression().fit(frame, y).predict_proba(frame), expected, atol=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_c_ordered_array_is_not_copied(dtype):
    x = np.random.default_rng(0).random((100_000, 60)).astype(dtype)
    y = x[:, 0] + x[:, 1] ** 3 > np.roll(x[:, 2], 1)
    LogisticRegression().fit(x, y).predict(x)  # compiling allocates too
    tracemalloc.start()
    LogisticRegression().fit(x, y).predict(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 3
