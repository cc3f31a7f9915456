"""Multiclass training, the scikit-learn estimators, and choosing a penalty by cross-validation."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

import data_gen
import glade
import glas
from bench import Bench, Contender, case
from bench.cases.training import DENSE_TABLES, dense
from bench.evaluator import LinearProblem
from bench.iterates import Solution
from bench.linear_peers import Peers


def fitted(estimator: Any, problem: LinearProblem) -> Solution:
    estimator.fit(problem.features, problem.y)
    return Solution(estimator.coef_, estimator.intercept_)


@case
def multiclass(bench: Bench) -> None:
    """Softmax regression on covtype's seven classes, to within 1e-5 of scikit-learn's converged objective."""
    from pyarrow import csv
    from sklearn.linear_model import LogisticRegression

    frame, gap = csv.read_csv(bench.public("csv/covtype.csv.gz")), 1e-5
    columns = {
        name: frame[name].to_numpy()[:: bench.size(full=1, quick=400)].copy() for name in frame.column_names
    }
    table = glade.as_table(columns)
    y = columns.pop("Cover_Type") - 1
    problem = LinearProblem(np.column_stack(list(columns.values())).astype(np.float64), y, "softmax")

    def ours(tolerance: float = gap) -> Solution:
        model = glade.run(glas.Logistic("Cover_Type", tolerance=tolerance), table).value
        return Solution(model.coef, model.intercept)

    # From zero it takes minutes to converge. The objective is convex, so it ends at the same value from ours.
    near = ours(gap / 10)
    reference = LogisticRegression(solver="newton-cholesky", tol=1e-7, warm_start=True)
    reference.coef_, reference.intercept_ = near.coef, near.intercept
    peers = Peers(problem, fitted(reference, problem), gap)
    bench.record("scikit-learn's converged objective", peers.optimum)
    solvers = peers.contenders("newton-cholesky", only=bench.size(full="", quick="newton-cholesky"))
    peers.compare(bench, f"covtype, {len(y):,} x 54, 7 classes", ours, solvers, lead=5, target=5)


@case
def estimators(bench: Bench) -> None:
    """`LogisticRegression.fit` on generated dense arrays in C and Fortran order, statistics included."""
    from glas.estimators import LogisticRegression

    for title, shape, _, first in DENSE_TABLES[: bench.size(full=4, quick=2)]:
        problem = dense(bench, *shape)
        best, (rows, width) = fitted(LogisticRegression(tol=1e-6), problem), problem.features.shape
        for order in ("C", "F"):
            problem = replace(problem, features=np.asarray(problem.features, order=order))
            peers = Peers(problem, best, 1e-4)
            peers.compare(
                bench,
                f"{title}, {rows:,} x {width:,}, {order} order",
                partial(fitted, LogisticRegression(tol=1e-4), problem),
                peers.contenders(first, only="lbfgs|newton"),
                lead=5,
                target=5,
            )


@case
def cross_validation(bench: Bench) -> None:
    """10 penalties x 5 folds on generated rows, against `LogisticRegressionCV` with its fastest solver."""
    from sklearn import linear_model

    from glas.estimators import LogisticRegressionCV

    rows = bench.size(full=1_000_000, quick=4_500)
    data = data_gen.Classify(rows=rows).in_memory()
    x, y = data["features"], data["label"]
    options = {"Cs": 10, "cv": 5, "scoring": "neg_log_loss", "l1_ratios": [0], "use_legacy_attributes": False}
    searches: dict[str, Any] = {}

    def contender(name: str, make: Callable[..., Any]) -> Callable[[], None]:
        def run() -> None:
            searches[name] = make(**options).fit(x, y)

        return run

    title = f"generated, {rows:,} x 200, independent"
    peer = contender("peer", partial(linear_model.LogisticRegressionCV, solver="lbfgs"))
    bench.compare(
        title,
        {
            "glade": contender("ours", LogisticRegressionCV),
            "scikit-learn lbfgs": Contender(peer, "scikit-learn"),
        },
        target=20,
    )
    # A statistical tie: by the peer's own scores, our choice is within a standard error of its best.
    scores = searches["peer"].scores_[:, 0]
    ours, best = (
        scores[:, searches["peer"].Cs_.tolist().index(searches["ours"].C_)],
        scores[:, scores.mean(0).argmax()],
    )
    behind = (best - ours).mean() / (best.std(ddof=1) / np.sqrt(len(best)))
    bench.record(f"{title}: our penalty trails the peer's by", behind, "standard errors", at_most=1)
