import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import linear_model, metrics, model_selection

import glade
import glas
from glas.selection.folds import BUCKETS, Folds

PENALTIES = [0.01, 3.0, 30.0, 1e5]


def problem(rows=1500, width=12, classes=2, seed=0, signal=0.4):
    """Few features matter, so that a middling penalty is best."""
    random = np.random.default_rng(0)
    truth = random.normal(0, signal, (width, classes))
    random = np.random.default_rng(seed + 1)
    x = random.normal(2, 1, (rows, width))
    return x, ((x - 2) @ truth + random.gumbel(size=(rows, classes))).argmax(axis=1)


def logistic(l2):
    return linear_model.LogisticRegression(C=1 / l2, solver="newton-cholesky", tol=1e-10)


def curve(model):
    return np.array([record["loss"] for record in model.validation])


@pytest.mark.parametrize(
    ("classes", "rows", "layout"),
    [(2, 1500, np.asarray), (2, 1500, sparse.csr_array), (2, 150, np.asarray), (3, 600, np.asarray)],
)
def test_the_curve_and_the_refit_match_scikit_learn(classes, rows, layout):
    x, y = problem(rows, classes=classes)
    folds = np.arange(rows) % 3
    model = glade.run(
        glas.Logistic(l2=PENALTIES, folds="fold"), {"x": layout(x), "label": y, "fold": folds}
    ).value
    split = model_selection.PredefinedSplit(folds)
    expected = [
        -model_selection.cross_val_score(logistic(l2), x, y, cv=split, scoring="neg_log_loss").mean()
        for l2 in PENALTIES
    ]
    np.testing.assert_allclose(curve(model), expected, rtol=5e-3)
    assert model.l2 == PENALTIES[np.argmin(expected)]
    np.testing.assert_allclose(np.atleast_2d(model.coef), logistic(model.l2).fit(x, y).coef_, atol=2e-3)
    assert model.converged
    assert json.loads(json.dumps(model.summary(), allow_nan=False))["validation"] == model.validation


def test_clear_losers_are_pruned_and_the_grid_shares_its_scans():
    x, y = problem()
    data = {"x": x, "label": y}
    result = glade.run(glas.Logistic(l2=PENALTIES), data)
    assert [record["pruned"] for record in result.value.validation] == [False, False, False, True]
    assert result.rows_read < 4 * glade.run(glas.Logistic(), data).rows_read


def test_a_winner_at_the_edge_of_the_grid_is_reported(caplog):
    x, y = problem()
    model = glade.run(glas.Logistic(l2=[1e3, 1e4]), {"x": x, "label": y}).value
    assert model.selection == {"folds": 5, "at_edge": ["smallest l2"], "measure": "log loss"}
    assert "edge of the grid" in caplog.text


def test_a_validation_file_with_text_in_another_order(tmp_path):
    def frame(seed):
        x, y = problem(900, width=3, seed=seed)
        return pd.DataFrame(x, columns=list("abc")).assign(
            label=np.array(["no", "yes"])[y], city=np.where(x[:, 0] > 2, "n", "s")
        )

    training, held = frame(0), frame(1).sort_values("label", ascending=False)
    held.to_csv(tmp_path / "held.csv", index=False)
    model = glade.run(glas.Logistic(l2=PENALTIES, validation=tmp_path / "held.csv"), training).value
    expected = [
        glade.run(glas.Logistic(l2=l2), training).value.evaluate(held)["log_loss"] for l2 in PENALTIES
    ]
    np.testing.assert_allclose(curve(model), expected, rtol=1e-3)
    with pytest.raises(glade.InputError, match="not trained on: 'maybe'"):
        glade.run(glas.Logistic(validation=held.assign(label="maybe")), training)


def test_a_weighted_lasso_path_matches_scikit_learn():
    x, _ = problem(600)
    random = np.random.default_rng(2)
    y, weights, folds = 1e6 + x[:, 0] + random.normal(size=600), random.uniform(size=600), np.arange(600) % 2
    grid = [0.1, 10.0, 100.0]
    data = {"x": x, "label": y, "w": weights, "fold": folds}
    model = glade.run(glas.LeastSquares(l1=grid, weight="w", folds="fold"), data).value
    for l1, found in zip(grid, curve(model), strict=True):
        predicted = np.empty(600)
        for held in (folds == 0, folds == 1):
            lasso = linear_model.Lasso(l1 / weights[~held].sum(), tol=1e-10).fit(
                x[~held], y[~held], weights[~held]
            )
            predicted[held] = lasso.predict(x[held])
        assert found == pytest.approx(
            metrics.mean_squared_error(y, predicted, sample_weight=weights) / 2, rel=3e-3
        )


@pytest.mark.parametrize("classes", [2, 3])
def test_an_svm_is_chosen_by_its_held_out_error_rate(classes):
    (x, y), (held_x, held_y) = (problem(300, 4, classes, seed, signal=3) for seed in (0, 1))
    svm = glas.SVM(l2=[1, 1e4], validation={"x": held_x, "label": held_y})
    model = glade.run(svm, {"x": x, "label": y}).value
    accuracy = model.evaluate({"x": held_x, "label": held_y})["accuracy"]
    assert (model.l2, min(curve(model))) == (1, pytest.approx(1 - accuracy, abs=0.011))


def test_folds_are_even_and_follow_the_source_through_a_shuffle(tmp_path):
    data = {"place": np.arange(1000)}
    plain, shuffled = glade.as_table(data), glade.import_table(data, tmp_path / "table")
    folds = [
        Folds(5).groups(glade.Chunk(table, np.array([[0, 1000]]))) // BUCKETS for table in (plain, shuffled)
    ]
    assert np.array_equal(folds[0][shuffled["place"].values], folds[1])
    assert np.bincount(folds[0][:20]).tolist() == [4] * 5
    assert len(set(folds[0][::5])) == 5


@pytest.mark.parametrize(
    ("labels", "message"), [([0, 1, 0, 1], "has no rows"), ([0] * 9 + [1], "only one class")]
)
def test_too_few_rows_for_the_folds_are_refused(labels, message):
    with pytest.raises(glade.InputError, match=message):
        glade.run(glas.Logistic(folds=5), {"x": np.arange(len(labels)), "label": labels})


def test_a_resumed_run_keeps_the_choice_that_it_had_made(tmp_path):
    x, y = problem()
    table, gla = glade.import_table({"x": x, "label": y}, tmp_path / "table"), glas.Logistic(l2=PENALTIES)
    whole = glade.run(gla, table, workers=1)
    with glade.Engine(workers=1) as engine:
        for partial in engine.stream(gla, table, checkpoint=tmp_path / "saved"):
            if partial.value.validation:
                break
        resumed = engine.run(gla, table, checkpoint=tmp_path / "saved", resume=True)
    assert resumed.value.validation == whole.value.validation
    assert resumed.value.objective == pytest.approx(whole.value.objective, rel=1e-6)
    assert resumed.rows_read < whole.rows_read / 2


@pytest.mark.parametrize(("rare", "method"), [(70, "auto"), (300, "auto"), (300, "sgd")])
def test_a_category_seen_only_in_the_held_out_fold_does_not_flatter_weak_penalties(rare, method):
    random = np.random.default_rng(0)
    x = random.normal(size=1500)
    data = {"x": x, "label": x + random.logistic(size=1500) > 0}
    plain = glade.run(glas.Logistic(folds=3), data).value
    data["visitor"] = [f"v{row}" if row < rare else "guest" for row in range(1500)]
    model = glade.run(glas.Logistic(l2=[1e-6, 1e-3, 1], folds=3, method=method), data).value
    assert curve(model).min() > 0.995 * curve(plain)[0]


def test_columns_that_differ_only_in_the_held_out_fold_do_not_flatter_weak_penalties():
    random = np.random.default_rng(0)
    x = random.normal(size=(1500, 35))
    label = x[:, 0] + random.logistic(size=1500) > 0
    plain = glade.run(glas.Logistic(l2=1e-6, folds=3), {"x": x, "label": label}).value
    twins = {"x": x, "twin": x + 5 * np.eye(*x.shape), "label": label}
    model = glade.run(glas.Logistic(l2=[1e-6, 1e-3, 1e-2], folds=3), twins).value
    assert curve(model).min() > 0.995 * curve(plain)[0]
