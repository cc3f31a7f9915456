"""A sweep of the trainers and estimators, on shapes that nothing was tuned to."""

from functools import partial
from typing import Any

import numpy as np

import data_gen
import glade
import glas
from bench import Bench, Contender, case
from bench.evaluator import LinearProblem, relative_gap

ITERATIONS = sorted({round(1.2**power) for power in range(39)})


def compare_fits(bench: Bench, title: str, problem: LinearProblem, ours: Any, peers: dict[str, Any]) -> None:
    """`ours` takes a tolerance and each peer an iteration count, and they return coef and intercept.

    The optimum is ours at a tight tolerance. Were it not the lowest, a peer's gap would show as negative.
    """
    optimum = problem.objective(*ours(1e-6 if problem.loss == "hinge" else 1e-7))
    gap = 1e-3 if problem.loss == "hinge" else 1e-4
    contenders = {name: Contender(run, "scikit-learn", efforts=ITERATIONS) for name, run in peers.items()}
    bench.compare(
        title,
        {"glade": partial(ours, gap), **contenders},
        score=lambda model: relative_gap(problem.objective(*model), optimum),
        accept=lambda found: found <= gap,
        score_name="gap",
        repeats=min(bench.repeats, 2),
    )


def fitted(estimator: Any, x: Any, y: Any, **options: Any) -> tuple[Any, Any]:
    estimator.set_params(**options).fit(x, y)
    return estimator.coef_, estimator.intercept_


@case
def sweep_logistic(bench: Bench) -> None:
    """`LogisticRegression.fit` against scikit-learn's on odd generated shapes, statistics included."""
    from sklearn.linear_model import LogisticRegression

    from glas import estimators

    dense, sparse = partial(data_gen.Classify, correlated=True), data_gen.Sparse
    shapes: list[tuple[str, data_gen.Dataset, Any]] = [
        ("1,000 x 37, float64", dense(rows=1_000, width=37), np.float64),
        ("1,000 sparse rows of 20", sparse(rows=1_000, width=5_000, nonzeros=20), np.float64),
        ("1M x 3", dense(rows=1_000_000, width=3), np.float32),
        ("20M x 3", dense(rows=20_000_000, width=3), np.float32),
        ("1M x 37, float64", dense(rows=1_000_000, width=37), np.float64),
        ("20,000 x 2,000", dense(rows=20_000, width=2_000, correlated=False), np.float32),
        ("30,000 x 37, 30 classes", dense(rows=30_000, width=37, classes=30, correlated=False), np.float32),
        ("1M sparse rows of 3", sparse(width=100_000, nonzeros=3), np.float64),
        ("5,000 sparse rows of 3,000", sparse(rows=5_000, width=200_000, nonzeros=3_000), np.float64),
    ]
    for title, rows, dtype in bench.size(full=shapes, quick=shapes[:2]):
        data = rows.in_memory()
        x, y = data["features"].astype(dtype, copy=False), data["label"]
        is_binary, is_narrow = y.min() < 0, x.shape[1] < 100
        solvers = ["newton-cholesky"] * bool(is_narrow and is_binary) + ["lbfgs", "newton-cg"]
        estimator: dict[str, Any] = {
            solver: LogisticRegression(solver=solver, tol=1e-12) for solver in solvers
        }
        if not isinstance(x, np.ndarray):
            dual = LogisticRegression(solver="liblinear", dual=True, tol=1e-12, random_state=0)
            estimator = {"liblinear dual": dual} | estimator  # the likely winner first, to cut the rest short
        peers = {
            f"scikit-learn {name}": partial(_with_iterations, one, x, y) for name, one in estimator.items()
        }
        ours = partial(_with_tolerance, estimators.LogisticRegression(), x, y)
        compare_fits(bench, title, LinearProblem(x, y, "logistic" if is_binary else "softmax"), ours, peers)


def _with_iterations(estimator: Any, x: Any, y: Any, iterations: int) -> tuple[Any, Any]:
    return fitted(estimator, x, y, max_iter=iterations)


def _with_tolerance(estimator: Any, x: Any, y: Any, tolerance: float) -> tuple[Any, Any]:
    return fitted(estimator, x, y, tol=tolerance)


@case
def sweep_trainers(bench: Bench) -> None:
    """The SVM, least squares and k-means through `glade.run`, against scikit-learn, on generated rows."""
    shapes = [(1_000, 37), (1_000_000, 3), (200_000, 37), (5_000, 2_000)]
    for rows, width in bench.size(full=shapes, quick=shapes[:1]):
        data = data_gen.Classify(rows=rows, width=width).in_memory()
        data["features"] = data["features"].astype(np.float64)
        _compare_trainers(bench, f"{rows:,} x {width:,}, float64", data)


def _compare_trainers(bench: Bench, shape: str, data: dict[str, Any]) -> None:
    from sklearn.cluster import KMeans
    from sklearn.linear_model import Ridge
    from sklearn.svm import LinearSVC

    x, y = data["features"], data["label"]

    def ours(trainer: Any, tolerance: float) -> tuple[Any, Any]:
        model = glade.run(trainer(tolerance=tolerance), dict(data)).value
        return model.coef, model.intercept

    ridges = {
        f"scikit-learn {s}": partial(_with_iterations, Ridge(solver=s, tol=1e-12), x, y)
        for s in ("cholesky", "lsqr")
    }
    compare_fits(
        bench,
        f"least squares, {shape}",
        LinearProblem(x, y, "squared"),
        partial(ours, glas.LeastSquares),
        ridges,
    )
    if x.shape[1] < 100 or bench.quick:
        svm = LinearSVC(loss="hinge", tol=1e-12, random_state=0)
        liblinear = {"scikit-learn liblinear": lambda effort: _with_iterations(svm, x, y, 10 * effort)}
        compare_fits(bench, f"SVM, {shape}", LinearProblem(x, y, "hinge"), partial(ours, glas.SVM), liblinear)

    start = x[:11]

    def inertia(centers: np.ndarray) -> float:
        return float(np.sum((np.square(centers).sum(axis=1) - 2 * x @ centers.T).min(axis=1)) + np.vdot(x, x))

    def theirs() -> np.ndarray:
        return KMeans(11, init=start, max_iter=10, tol=0).fit(x).cluster_centers_

    k_means = glas.KMeans(11, "features", start=start, tolerance=0, max_iterations=10)
    expected = inertia(theirs())
    bench.compare(
        f"k-means, 10 iterations, {shape}",
        {
            "glade": lambda: glade.run(k_means, dict(data)).value.centers,
            "scikit-learn": Contender(theirs, "scikit-learn"),
        },
        score=lambda centers: relative_gap(inertia(np.asarray(centers)), expected),
        accept=lambda gap: gap < 1e-3,
        score_name="gap",
    )
