import json

import numpy as np
import pandas as pd
import pytest
from sklearn import linear_model, metrics

import glade
import glas
from bench.evaluator import LinearProblem


def train(gla, data, **options):
    return glade.run(gla, data, **options).value


def classified(rows=600, width=5, classes=2, seed=0):
    random = np.random.default_rng(seed)
    x = random.normal(1, 1, (rows, width))
    return x, (x @ random.normal(size=(width, classes)) + random.gumbel(size=(rows, classes))).argmax(axis=1)


def reference(x, y, sample_weight=None, **options):
    solver = linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-10, **options)
    return solver.fit(x, y, sample_weight)


@pytest.mark.parametrize("labels", [[1, 0], [1.0, -1.0], ["yes", "no"]])
@pytest.mark.parametrize("order", [1, -1])
def test_spelling_and_order_of_labels_do_not_matter(labels, order):
    data = {"x": [2.0, -2.0][::order], "label": labels[::order]}
    model = train(glas.Logistic(), data)
    assert model.coef == pytest.approx(reference([[2], [-2]], [1, 0]).coef_[0], rel=2e-3)
    assert model.predict(data)["prediction"].to_pylist() == labels[::order]


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("options", [{}, {"class_weight": "balanced"}, {"fit_intercept": False}])
def test_weighted_logistic_models_match_scikit_learn(classes, options):
    x, y = classified(classes=classes)
    weights = np.random.default_rng(1).uniform(0, 2, len(y))
    model = train(
        glas.Logistic(weight="w", l2=2, tolerance=1e-12, **options), {"x": x, "label": y, "w": weights}
    )
    expected = reference(x, y, weights, C=0.5, **options)
    assert model.converged
    np.testing.assert_allclose(np.atleast_2d(model.coef), expected.coef_, atol=1e-4)
    np.testing.assert_allclose(model.intercept, expected.intercept_, atol=1e-4)


def test_softmax_with_an_l1_penalty_has_exact_zeros():
    x, y = classified(rows=300, classes=3)
    model = train(glas.Logistic(l1=15), {"x": x, "label": y})
    expected = linear_model.LogisticRegression(
        C=1 / 15, l1_ratio=1, solver="saga", tol=1e-9, max_iter=9999
    ).fit(x, y)
    problem = LinearProblem(x, y, "softmax", l1=15, l2=0)
    assert model.objective == pytest.approx(problem.objective(expected.coef_, expected.intercept_), rel=1e-6)
    assert np.array_equal(model.coef == 0, expected.coef_ == 0)


@pytest.mark.parametrize(("method", "gap"), [("bgd", 1e-5), ("sgd", 2e-2)])
def test_softmax_trains_by_every_method(method, gap):
    x, y = classified(classes=3)
    problem, best = LinearProblem(x, y, "softmax"), reference(x, y)
    model = train(glas.Logistic(method=method), {"x": x, "label": y})
    optimum = problem.objective(best.coef_, best.intercept_)
    assert problem.objective(model.coef, model.intercept) == pytest.approx(optimum, rel=gap)


def test_a_class_seen_only_in_the_last_row_makes_a_third_class():
    labels = np.append(np.arange(20_000) % 2, 2)
    model = train(
        glas.Logistic(), {"x": labels + np.random.default_rng(0).normal(size=len(labels)), "label": labels}
    )
    assert (model.classes, model.coef.shape, model.converged) == ([0, 1, 2], (3, 1), True)


def test_a_multiclass_svm_sets_each_class_against_the_rest_in_shared_scans():
    x, y = classified(classes=3)
    data = {"x": x, "label": y}
    together = glade.run(glas.SVM(), data)
    apart = [glade.run(glas.SVM(positive=k), data) for k in range(3)]
    for k, alone in enumerate(apart):
        problem = LinearProblem(x, np.where(y == k, 1, -1), "hinge")
        found = problem.objective(together.value.coef[k], together.value.intercept[k])
        assert found == pytest.approx(alone.value.objective, rel=2e-4)
    assert together.rows_read < 0.7 * sum(alone.rows_read for alone in apart)


def test_columns_of_very_different_sizes_reach_the_reference_objective():
    x, y = classified(width=2)
    columns = {"small": 0.001 * x[:, 0], "seconds": 1.7e9 + 600 * x[:, 1], "constant": np.full(len(y), 0.1)}
    model = train(glas.Logistic(), columns | {"label": y})
    raw = np.column_stack(list(columns.values()))
    optimum = LinearProblem(raw - raw.mean(axis=0), 2 * y - 1).optimum()
    assert LinearProblem(raw, 2 * y - 1).objective(model.coef, model.intercept) == pytest.approx(
        optimum, rel=1e-6
    )


@pytest.mark.parametrize("classes", [2, 3])
def test_separable_classes_without_a_penalty_are_reported(classes):
    labels = np.arange(30) % classes
    model = train(glas.Logistic(l2=0), {"x": labels * 1.0, "label": labels})
    assert np.isfinite(model.coef).all()
    assert not model.converged
    assert "separable" in model.reason


def test_metrics_match_scikit_learn():
    x, y = classified()
    data = {"x": x.round(), "label": y}
    model = train(glas.Logistic(), data)
    chances = model.predict(data)["probability"].to_numpy()
    assert model.evaluate(data) == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(y, chances > 0.5),
            "log_loss": metrics.log_loss(y, chances),
            "auc": metrics.roc_auc_score(y, chances),
            "rows": len(y),
        }
    )
    assert model.evaluate({"x": x[y == 1], "label": y[y == 1]})["auc"] is None

    data = {"x": x[:, 1:], "label": x[:, 0] + x[:, 1]}
    ridge = linear_model.Ridge().fit(*data.values())
    expected = metrics.root_mean_squared_error(data["label"], ridge.predict(data["x"]))
    assert train(glas.LeastSquares(), data).evaluate(data)["rmse"] == pytest.approx(expected)


@pytest.fixture(scope="module")
def customers():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"age": random.uniform(20, 70, 400), "zip": random.choice(["42", "007", "x"], 400)})
    frame["label"] = np.where((frame.zip == "42") ^ (random.random(400) < 0.1), "stays", "leaves")
    frame.loc[:9, "age"] = np.nan
    return frame


def test_a_saved_model_applies_its_recipe_to_new_data(customers, tmp_path):
    trained = train(glas.Logistic(), customers)
    trained.save(tmp_path / "model.npz")
    model = glade.load_model(tmp_path / "model.npz")
    assert json.dumps(model.summary()) == json.dumps(trained.summary())
    assert model.summary()["missing"] == {"age": 10}
    assert model.largest_coefficients(1)[0][0] == "zip=42"
    with np.load(tmp_path / "model.npz", allow_pickle=False) as saved:
        assert np.array_equal(saved["coef"], trained.coef)

    coef = dict(zip(model.feature_names, model.coef, strict=True))
    base = model.intercept + coef["age"] * customers.age.mean()
    assert model.scores({"zip": [42, 43], "age": [None, None]}) == pytest.approx(
        [base + coef["zip=42"], base]
    )
    (tmp_path / "new.csv").write_text("zip,age\n007,\n42,\n")
    assert model.scores(tmp_path / "new.csv") == pytest.approx(
        [base + coef["zip=007"], base + coef["zip=42"]]
    )
    with pytest.raises(glade.InputError, match="'age' holds text, but the model was trained on numbers"):
        model.predict({"zip": ["42"], "age": ["old"]})
    with pytest.raises(glade.InputError, match="unknown column 'zip'"):
        model.predict({"age": [1.0]})


def test_predictions_on_a_shuffled_table_come_in_the_source_order(customers, tmp_path):
    model = train(glas.Logistic(), customers)
    table = glade.import_table(customers, tmp_path / "table")
    assert model.predict(table).equals(model.predict(customers))
    assert np.array_equal(model.scores(table), model.scores(customers))


def test_unknown_labels_are_named_and_never_scored(customers):
    model = train(glas.Logistic(), customers)
    with pytest.raises(glade.InputError, match=r"not trained on: 'leaves\.', 'stays\.'"):
        model.evaluate(customers.assign(label=customers.label + ".").sort_values("label"))


def libsvm(folder, name, text):
    (folder / name).write_text(text.replace(" / ", "\n") + "\n")
    return folder / name


def test_a_model_remembers_the_index_base(tmp_path):
    model = train(glas.Logistic(), libsvm(tmp_path, "train", "1 0:1 2:5 / -1 1:1"), workers=1)
    new = libsvm(tmp_path, "new", "1 2:5")
    for data in (new, glade.import_table(new, tmp_path / "table")):
        assert model.scores(data) == pytest.approx([5 * model.coef[2] + model.intercept])


def test_unknown_indices_are_counted_and_ignored(tmp_path):
    model = train(glas.Logistic(), libsvm(tmp_path, "train", "1 1:1 3:5 / 0 2:1"), workers=1)
    new = libsvm(tmp_path, "new", "0 1:1 / 0 1:1 900:7 / 0 0:3 1:1")
    assert model.scores(new) == pytest.approx([model.coef[0] + model.intercept] * 3)
    assert model.evaluate(new)["unknown_features"] == 2


def test_a_warm_start_matches_columns_and_categories_by_name(customers):
    earlier = train(glas.Logistic(tolerance=1e-10), customers)
    model = train(glas.Logistic(features=["zip", "age"], warm_start=earlier), customers)
    assert (model.iterations, model.converged) == (0, True)
    with pytest.raises(glade.InputError, match="warm_start's model predicts"):
        train(glas.Logistic(label="zip", warm_start=earlier), customers)


@pytest.mark.parametrize(
    "options",
    [
        {"l2": -1},
        {"l1": []},
        {"l2": [1, np.nan]},
        {"folds": 1},
        {"folds": 3, "validation": "x"},
        {"class_weight": "even"},
        {"features": ["label"]},
    ],
)
def test_bad_options_are_refused(options):
    with pytest.raises(glade.InputError, match=next(iter(options)).rstrip("s")):
        glas.Logistic(**options)


def test_adult_trains_given_only_its_label(public_data):
    model = train(glas.Logistic(label="target"), public_data / "csv/adult.data.csv.gz", workers=1)
    with pytest.raises(glade.InputError, match=r"'>50K\.'"):
        model.evaluate(public_data / "csv/adult.test.csv.gz")
    test = pd.read_csv(public_data / "csv/adult.test.csv.gz", skipinitialspace=True)
    assert model.converged
    assert model.evaluate(test.assign(target=test.target.str.rstrip(".")))["accuracy"] >= 0.85


def test_a_filter_decides_the_classes_and_can_leave_out_missing_labels():
    x, y = classified(classes=4)
    labels = np.where(y == 3, np.nan, y)
    model = train(glade.Where("label >= 1", glas.Logistic()), {"x": x, "label": labels})
    assert model.classes == [1, 2]
    np.testing.assert_allclose(model.coef, reference(x[labels >= 1], y[labels >= 1]).coef_[0], atol=5e-3)


def test_a_class_whose_rows_weigh_nothing_leaves_the_others_unchanged():
    x, y = classified(classes=4)
    model = train(glas.Logistic(weight="w"), {"x": x, "label": y, "w": 1.0 * (y < 3)})
    assert model.converged
    np.testing.assert_allclose(model.coef[:3], reference(x[y < 3], y[y < 3]).coef_, atol=5e-3)


def test_dates_given_as_text_may_have_a_zone():
    days = np.arange("2026-01-01", "2026-01-09", dtype="datetime64[D]")
    model = glade.run(glas.LeastSquares(l2=0), {"when": days, "label": np.arange(8.0)}).value
    for text in ("2026-01-03 12:00:00", "2026-01-03 14:00:00+02:00"):
        assert model.scores({"when": [text]}) == pytest.approx([2.5], abs=1e-3)
