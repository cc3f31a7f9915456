import numpy as np
import pytest
from sklearn.svm import SVC, LinearSVC

import data_gen
import glade
import glas
from bench.evaluator import LinearProblem


@pytest.fixture(scope="module")
def rows():
    data = data_gen.Sparse(rows=600, width=3000, nonzeros=20).in_memory()
    rng = np.random.default_rng(0)
    label = np.where(rng.random(600) < 0.5, data["label"], -1)  # unbalanced, so that the intercept matters
    return {
        "features": data["features"].astype(np.float64),
        "label": label,
        "weight": rng.integers(0, 4, 600),
    }


@pytest.mark.parametrize(("l2", "fit_intercept"), [(1, True), (0.05, True), (1, False)])
def test_the_dual_method_reaches_the_optimum_of_weighted_rows(rows, l2, fit_intercept):
    copies = np.repeat(np.arange(600), rows["weight"])
    x, y = rows["features"][copies].toarray(), rows["label"][copies]
    if fit_intercept:
        reference = SVC(kernel="precomputed", C=1 / l2, tol=1e-7).fit(x @ x.T, y)
        coef = reference.dual_coef_ @ x[reference.support_]
    else:
        reference = LinearSVC(loss="hinge", C=1 / l2, fit_intercept=False, tol=1e-8, random_state=0).fit(x, y)
        coef = reference.coef_
    problem = LinearProblem(x, y, "hinge", l2=l2)
    result = glade.run(glas.SVM(l2=l2, weight="weight", fit_intercept=fit_intercept), rows)
    model = result.value
    assert model.converged and not any("candidates" in record for record in result.history)
    assert model.objective == pytest.approx(problem.objective(model.coef, model.intercept))
    assert model.objective == pytest.approx(problem.objective(coef, reference.intercept_), rel=1e-4)


def test_a_filtered_svm_sees_only_its_rows(rows):
    kept = rows["weight"] > 1
    svm = glas.SVM(features=["features"])
    filtered = glade.run(glade.Where("weight > 1", svm), rows).value
    alone = glade.run(svm, {name: column[kept] for name, column in rows.items()}).value
    assert filtered.objective == pytest.approx(alone.objective, rel=2e-4)


def test_descent_takes_over_from_an_unfinished_dual(rows):
    result = glade.run(glas.SVM(features=["features"], l2=0.05, max_iterations=2), rows)
    assert not result.value.converged and "max_iterations" in result.value.reason
    assert result.value.objective <= min(record["objective"] for record in result.history)
