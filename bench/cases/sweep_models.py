"""A sweep of the trainers and estimators, on shapes that nothing was tuned to."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import data_gen
import glade
import glas
from bench import Bench, Contender, case
from bench.evaluator import LinearProblem, relative_gap
from bench.iterates import Solution
from bench.linear_peers import ITERATIONS, Peers

LEAD = 3  # how far behind us a peer is followed


def compare_fits(
    bench: Bench,
    title: str,
    problem: LinearProblem,
    ours: Callable[[float], Solution],
    others: dict[str, Any],
) -> None:
    """`ours` takes a tolerance. The peers are the estimators `others`, and the smooth logistic solvers.

    The optimum is ours at a tight tolerance. Were it not the lowest, a peer's gap would show as negative.
    """
    gap = 1e-3 if problem.loss == "hinge" else 1e-4
    peers = Peers(problem, ours(gap / 100), gap)
    contenders = {
        f"scikit-learn {name}": Contender(
            partial(_fitted, one, problem, "max_iter"), "scikit-learn", efforts=ITERATIONS
        )
        for name, one in others.items()
    }
    if problem.loss in ("logistic", "softmax"):
        is_quick_to_solve = problem.features.shape[1] < 100 and problem.loss == "logistic"
        contenders |= peers.contenders("cholesky" if is_quick_to_solve else "lbfgs", only="lbfgs|newton")
    peers.compare(bench, title, partial(ours, gap), contenders, LEAD)


def _fitted(estimator: Any, problem: LinearProblem, option: str, value: float) -> Solution:
    estimator.set_params(**{option: value}).fit(problem.features, problem.y)
    return Solution(estimator.coef_, estimator.intercept_, getattr(estimator, "dual", None) is True)


def _trained(trainer: Any, problem: LinearProblem, tolerance: float) -> Solution:
    model = glade.run(trainer(tolerance=tolerance), {"features": problem.features, "label": problem.y}).value
    return Solution(model.coef, model.intercept)


def _generated(rows: data_gen.Dataset, dtype: Any = np.float64) -> tuple[Any, np.ndarray]:
    data = rows.in_memory()
    return data["features"].astype(dtype, copy=False), data["label"]


def _liblinear_svm() -> dict[str, Any]:
    from sklearn.svm import LinearSVC

    return {"liblinear": LinearSVC(loss="hinge", dual=True, tol=1e-12, random_state=0)}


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
        ("10,000 x 700, correlated", dense(rows=10_000, width=700), np.float32),
        ("30,000 x 37, 30 classes", dense(rows=30_000, width=37, classes=30, correlated=False), np.float32),
        ("1M sparse rows of 3", sparse(width=100_000, nonzeros=3), np.float64),
        ("5,000 sparse rows of 3,000", sparse(rows=5_000, width=200_000, nonzeros=3_000), np.float64),
    ]
    dual = {"liblinear dual": LogisticRegression(solver="liblinear", dual=True, tol=1e-12, random_state=0)}
    for title, rows, dtype in bench.size(full=shapes, quick=shapes[:2]):
        x, y = _generated(rows, dtype)
        problem = LinearProblem(x, y, "logistic" if y.min() < 0 else "softmax")
        ours = partial(_fitted, estimators.LogisticRegression(), problem, "tol")
        compare_fits(bench, title, problem, ours, {} if isinstance(x, np.ndarray) else dual)


@case
def sweep_estimators(bench: Bench) -> None:
    """`LinearSVC` on sparse rows and `LogisticRegressionCV` on dense ones, against scikit-learn's."""
    from sklearn.linear_model import LogisticRegressionCV

    from glas import estimators

    rows = bench.size(full=70_000, quick=1_000)
    problem = LinearProblem(*_generated(data_gen.Sparse(rows=rows, width=45_000, nonzeros=37)), "hinge")
    ours = partial(_fitted, estimators.LinearSVC(), problem, "tol")
    compare_fits(bench, f"LinearSVC, {rows:,} sparse rows of 37", problem, ours, _liblinear_svm())

    shape = partial(data_gen.Classify, rows=bench.size(full=23_000, quick=1_000), width=37, correlated=True)
    (x, y), fresh = _generated(shape()), LinearProblem(*_generated(shape(draw=1)), l2=0)

    def search(estimator: Any, **options: Any) -> Any:
        options |= {"scoring": "neg_log_loss", "l1_ratios": [0], "use_legacy_attributes": False}
        return estimator(Cs=7, cv=3, **options).fit(x, y)

    theirs = partial(
        search, LogisticRegressionCV, solver="newton-cholesky"
    )  # the others crawl on such columns
    expected = fresh.objective((model := theirs()).coef_, model.intercept_)
    bench.compare(
        f"LogisticRegressionCV, 7 penalties x 3 folds, {len(y):,} x 37",
        {
            "glade": partial(search, estimators.LogisticRegressionCV),
            "scikit-learn newton-cholesky": Contender(theirs, "scikit-learn"),
        },
        score=lambda model: relative_gap(fresh.objective(model.coef_, model.intercept_), expected),
        accept=lambda excess: excess <= 1e-3,
        score_name="excess loss on fresh rows",
    )


@case
def sweep_trainers(bench: Bench) -> None:
    """The SVM, least squares and k-means through `glade.run`, against scikit-learn, on generated rows."""
    shapes = [(1_000, 37), (1_000_000, 3), (200_000, 37), (5_000, 2_000)]
    for rows, width in bench.size(full=shapes, quick=shapes[:1]):
        x, y = _generated(data_gen.Classify(rows=rows, width=width))
        shape = f"{rows:,} x {width:,}, float64"
        _compare_least_squares(bench, shape, x, y, "cholesky", "lsqr")
        if width < 100:
            problem = LinearProblem(x, y, "hinge")
            compare_fits(
                bench, f"SVM, {shape}", problem, partial(_trained, glas.SVM, problem), _liblinear_svm()
            )
        _compare_k_means(bench, shape, x)
    rows = bench.size(full=300_000, quick=1_000)
    x, y = _generated(data_gen.Sparse(rows=rows, width=70_000, nonzeros=13))
    _compare_least_squares(bench, f"{rows:,} sparse rows of 13", x, y, "sparse_cg", "lsqr")


def _compare_least_squares(bench: Bench, shape: str, x: Any, y: np.ndarray, *solvers: str) -> None:
    from sklearn.linear_model import Ridge

    problem = LinearProblem(x, y, "squared")
    ridges = {solver: Ridge(solver=solver, tol=1e-12) for solver in solvers}
    compare_fits(
        bench, f"least squares, {shape}", problem, partial(_trained, glas.LeastSquares, problem), ridges
    )


def _compare_k_means(bench: Bench, shape: str, x: np.ndarray) -> None:
    from sklearn.cluster import KMeans

    start = x[:11]

    def inertia(centers: np.ndarray) -> float:
        return float(np.sum((np.square(centers).sum(axis=1) - 2 * x @ centers.T).min(axis=1)) + np.vdot(x, x))

    def theirs() -> np.ndarray:
        return KMeans(11, init=start, max_iter=10, tol=0).fit(x).cluster_centers_

    k_means = glas.KMeans(11, "features", start=start.tolist(), tolerance=0, max_iterations=10)
    expected = inertia(theirs())
    bench.compare(
        f"k-means, 10 iterations, {shape}",
        {
            "glade": lambda: glade.run(k_means, {"features": x}).value.centers,
            "scikit-learn": Contender(theirs, "scikit-learn"),
        },
        score=lambda centers: relative_gap(inertia(np.asarray(centers)), expected),
        accept=lambda gap: gap < 1e-3,
        score_name="gap",
    )
