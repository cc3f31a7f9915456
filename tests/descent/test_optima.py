"""Training with defaults reaches the optimum that outside solvers found, and says so only when it has."""

import csv
import functools

import numpy as np
import pytest
import scipy.sparse
from scipy.optimize import linprog
from scipy.sparse.linalg import spsolve
from scipy.special import expit

import data_gen
import glade
import glas
from bench.evaluator import LinearProblem

TRAINERS = {"logistic": glas.Logistic, "hinge": glas.SVM, "squared": glas.LeastSquares}


def gap(problem, optimum, **options):
    """The model, and its relative gap by an objective recomputed from its coefficients."""
    trainer = TRAINERS[problem.loss](l1=problem.l1, l2=problem.l2, **options)
    model = glade.run(trainer, {"features": problem.features, "label": problem.y}).value
    objective = problem.objective(model.coef, model.intercept)
    assert model.objective == pytest.approx(objective, rel=1e-6)
    return model, objective / optimum - 1


@functools.cache
def read(path, label, positive, regression):
    if label:
        import pandas as pd

        frame = pd.read_csv(path)
        y, x = frame.pop(label).to_numpy(), np.ascontiguousarray(frame, np.float32 if positive else float)
    else:
        from sklearn.datasets import load_svmlight_file

        x, y = load_svmlight_file(str(path))
    return x, y if regression else np.where(y == float(positive or y.max()), 1.0, -1.0)


@pytest.fixture(scope="module")
def published(public_data):
    with (public_data / "optima.csv").open() as file:
        rows = list(csv.DictReader(file))

    def problems(name="", loss="", l1=""):
        for row in rows:
            if name in row["file"] and loss in row["loss"] and l1 in row["l1"]:
                x, y = read(
                    public_data / row["file"], row["label"], row["positive"], row["loss"] == "squared"
                )
                yield (
                    LinearProblem(x, y, row["loss"], float(row["l1"]), float(row["l2"])),
                    float(row["objective"]),
                )

    return problems


@pytest.mark.parametrize(
    "name", ["heart", "breast", "wdbc", "a9a", "w8a", "shuttle", "20news", "covtype", "casp"]
)
def test_every_published_optimum(published, name):
    found = [(problem.loss, *gap(problem, optimum)) for problem, optimum in published(name)]
    assert found
    for loss, model, distance in found:
        assert model.converged
        assert distance <= (1e-4 if loss == "hinge" else 1e-6)


@pytest.mark.parametrize(
    ("name", "loss", "limit"),
    [("a9a", "logistic", 1e-3), ("covtype", "logistic", 1e-3), ("a9a", "hinge", 1e-2)],
)
def test_steepest_descent_with_no_step_given(published, name, loss, limit):
    ((problem, optimum),) = published(name, loss, l1="0")
    assert gap(problem, optimum, method="bgd", max_iterations=60)[1] <= limit


def noisy_rows(rows, width, seed=0, offset=0.0):
    rng = np.random.default_rng(seed)
    x = (rng.normal(size=(rows, width)) @ (np.eye(width) + 0.5)).astype(np.float32)
    return x, np.where(rng.random(rows) < expit(x @ rng.normal(0, 0.3, width) + offset), 1.0, -1.0)


def awkward(kind):
    x, y = noisy_rows(300_000, 8, offset=-7.8 if "rare class" in kind else 0)
    if "ten rows" in kind:
        x[:, 0] = 0
        x[np.flatnonzero(y > 0)[:10], 0] = 1
    if "duplicated" in kind:
        x[:, 1] = x[:, 2] = x[:, 3]
    order = np.argsort(y, kind="stable") if "sorted" in kind else np.arange(len(y))
    return x[order], y[order]


AWKWARD = ["plain", "sorted", "rare class", "sorted rare class", "ten rows", "duplicated"]


@pytest.mark.parametrize("kind", AWKWARD)
def test_awkward_tables_large_enough_to_be_sampled(kind):
    problem = LinearProblem(*awkward(kind))
    model, distance = gap(problem, problem.optimum())
    assert model.converged
    assert distance <= 1e-6


@pytest.mark.parametrize("kind", AWKWARD)
def test_the_hinge_and_l1_do_not_depend_on_samples(kind):
    for problem, limit in (
        (LinearProblem(*awkward(kind), "hinge"), 1e-4),
        (LinearProblem(*awkward(kind), l1=1, l2=0), 1e-6),
    ):
        exact, _ = gap(problem, 1, approximate=False, tolerance=limit / 4)
        model, distance = gap(problem, exact.objective)
        assert model.converged
        assert distance <= limit


def test_the_l1_hinge_matches_a_linear_program():
    x, y = noisy_rows(400, 12)
    signed = y[:, None] * np.column_stack([x, np.ones(len(y))])
    costs = np.concatenate([np.tile([5.0] * 12 + [0], 2), np.ones(len(y))])
    program = linprog(costs, -np.hstack([signed, -signed, np.eye(len(y))]), -np.ones(len(y)))
    assert gap(LinearProblem(x.astype(float), y, "hinge", l1=5, l2=0), program.fun)[1] <= 1e-4


@pytest.mark.parametrize("method", ["auto", "bgd"])
def test_the_elastic_net_has_the_same_zeros_as_coordinate_descent(method):
    from sklearn.linear_model import ElasticNet

    rng = np.random.default_rng(1)
    x = rng.normal(size=(500, 30))
    y = x[:, :5] @ np.arange(1, 6) + rng.normal(1e6, 1, 500)
    peer = ElasticNet(alpha=60 / 500, l1_ratio=50 / 60, tol=1e-12).fit(x, y)
    problem = LinearProblem(x, y, "squared", l1=50, l2=10)
    model, distance = gap(problem, problem.objective(peer.coef_, peer.intercept_), method=method)
    assert distance <= 1e-6
    assert (peer.coef_ == 0).sum() > 15
    np.testing.assert_array_equal(model.coef == 0, peer.coef_ == 0)


def test_a_wide_l1_model_meets_the_optimality_conditions():
    rng = np.random.default_rng(2)
    x = scipy.sparse.random(2000, 6000, density=0.004, format="csr", random_state=rng)
    y = np.where(rng.random(2000) < expit(x @ rng.normal(0, 2, 6000)), 1.0, -1.0)
    model, _ = gap(LinearProblem(x, y, l1=0.7, l2=0), 1, tolerance=1e-9)
    gradient = x.T @ (-y * expit(-y * (x @ model.coef + model.intercept)))
    used = model.coef != 0
    assert model.converged
    assert 100 < used.sum() < 2000
    np.testing.assert_allclose(gradient[used], -0.7 * np.sign(model.coef[used]), atol=2e-3)
    assert np.abs(gradient[~used]).max() <= 0.7 + 2e-3


@pytest.mark.parametrize("sparse", [False, True])
def test_tiny_huge_and_constant_columns(sparse):
    x, y = noisy_rows(3000, 2)
    columns = np.column_stack(
        [0.001 + 1e-4 * x[:, 0].astype(float), 1.7e9 + 600 * x[:, 1].astype(float), np.full(len(y), 0.1)]
    )
    optimum = LinearProblem(columns - columns.mean(axis=0), y).optimum()
    model, distance = gap(LinearProblem(scipy.sparse.csr_matrix(columns) if sparse else columns, y), optimum)
    assert model.converged
    assert distance <= 1e-6


def test_separable_classes_with_no_penalty_give_a_finite_unconverged_model():
    x, _ = noisy_rows(200, 3)
    model = glade.run(glas.Logistic(l2=0), {"features": x.astype(float), "label": x[:, 0] > 0}).value
    assert not model.converged
    assert "separable" in model.reason
    np.testing.assert_array_equal(x @ model.coef + model.intercept > 0, x[:, 0] > 0)


def test_an_exact_fit_converges():
    x = noisy_rows(100, 4)[0].astype(float)
    model = glade.run(glas.LeastSquares(l2=0), {"features": x, "label": x @ [1, 2, 3, 4] + 5}).value
    assert model.converged
    np.testing.assert_allclose(model.coef, [1, 2, 3, 4], atol=1e-6)


def test_steepest_descent_does_not_mistake_a_valley_for_the_optimum():
    rng = np.random.default_rng(3)
    common, faint = rng.normal(size=(2, 2000))
    x, y = np.column_stack([common, common + 1e-4 * faint]), common + faint + rng.normal(size=2000)
    best = np.linalg.lstsq(np.column_stack([x, np.ones(2000)]), y)[1][0] / 2
    model, distance = gap(LinearProblem(x, y, "squared", l2=0), best, method="bgd", max_iterations=60)
    assert model.converged == (distance <= 1e-6)


def test_gains_hidden_by_float32_rounding_do_not_stop_the_proof():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((3000, 2000), np.float32)
    assert gap(LinearProblem(x, rng.choice([-1.0, 1.0], 3000)), 1)[0].converged


def start_and_end(rows, spread):
    """Two large columns whose small difference is what matters, and a rotation that has the same optimum."""
    start, duration = np.random.default_rng(4).normal(size=(2, rows))
    x = np.column_stack([spread * start, spread * start + duration])
    return x, x @ np.array([[1, -1], [1, 1]]) / np.sqrt(2), duration


@pytest.mark.parametrize(("spread", "l1"), [(3, 0), (1e5, 0), (1e5, 0.1)])
def test_a_wide_model_does_not_mistake_a_valley_for_the_optimum(spread, l1):
    rng = np.random.default_rng(5)
    x, rotated, duration = start_and_end(8000, 300)
    x, rotated = x * (spread / 300), rotated * (spread / 300)
    hot = scipy.sparse.eye(5000, format="csr")[rng.integers(5000, size=8000)]
    y = 0.05 * duration + hot @ rng.normal(size=5000) + rng.normal(size=8000) + (spread > 3) * duration
    rows = scipy.sparse.hstack([rotated, hot, np.ones((8000, 1))], "csc")
    ridge = spsolve(rows.T @ rows + scipy.sparse.diags([1.0] * 5002 + [0]), rows.T @ y)
    ridge[:2] = np.array([[1, -1], [1, 1]]) / np.sqrt(2) @ ridge[:2]
    problem = LinearProblem(scipy.sparse.hstack([x, hot], "csr"), y, "squared", l1=l1, l2=float(not l1))
    model, distance = gap(problem, problem.objective(ridge[:-1], ridge[-1]))
    assert model.converged
    assert distance <= 1e-6  # under L1 the ridge solution is only a ceiling


@pytest.mark.parametrize("loss", ["logistic", "hinge"])
def test_a_valley_too_flat_for_float32(loss):
    x, rotated, duration = start_and_end(60_000, 1e5)
    others, _ = noisy_rows(60_000, 18)
    y = np.where(duration + np.random.default_rng(6).logistic(size=60_000) > 0, 1.0, -1.0)
    best, _ = gap(LinearProblem(np.column_stack([rotated, others]), y, loss), 1)
    problem = LinearProblem(np.asfortranarray(np.column_stack([x, others])), y, loss)
    model, distance = gap(problem, best.objective)
    assert model.converged
    assert distance <= (1e-4 if loss == "hinge" else 1e-6)


def test_newtons_method_takes_over_where_quasi_newton_steps_crawl():
    data = data_gen.Classify(rows=1500, width=500, correlated=True).in_memory()
    problem = LinearProblem(data["features"].astype(float), data["label"])
    model, distance = gap(problem, problem.optimum())
    assert "Newton" in model.reason
    assert model.iterations < 40
    assert distance <= 1e-6


def test_a_feature_whose_squares_overflow_is_refused():
    x, y = noisy_rows(100, 2)
    with pytest.raises(glade.InputError, match="'vast'"):
        glade.run(glas.Logistic(), {"x": x[:, 0], "vast": 1e160 * x[:, 1].astype(float), "label": y})
