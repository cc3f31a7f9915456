"""Multiclass training, the scikit-learn estimators, and choosing a penalty by cross-validation."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import data_gen
import glade
import glas
from bench import Bench, Contender, case
from bench.evaluator import LinearProblem, relative_gap

RISING = [3, 4, 5, 6, 7, 8, 10, 12, 15, 20]
# Whether the features are correlated, then scikit-learn's fastest solver for them and the floats it needs.
PEERS = [(False, "lbfgs", np.float32), (True, "newton-cholesky", np.float64)]


def _fitted(estimator: Any, x: Any, y: Any) -> tuple[Any, Any]:
    with warnings.catch_warnings(action="ignore"):  # peers are stopped on purpose, by their iteration limit
        estimator.fit(x, y)
    return estimator.coef_, estimator.intercept_


def _scikit_learn(solver: str, x: Any, y: Any, efforts: list[int]) -> Contender:
    def run(iterations: int) -> tuple[Any, Any]:
        from sklearn.linear_model import LogisticRegression

        return _fitted(LogisticRegression(solver=solver, max_iter=iterations, tol=1e-12), x, y)

    return Contender(run, "scikit-learn", efforts=efforts)


@case
def multiclass(bench: Bench) -> None:
    """Softmax regression on covtype's seven classes, to within 1e-5 of scikit-learn's converged objective."""
    from pyarrow import csv
    from sklearn.linear_model import LogisticRegression

    frame = csv.read_csv(bench.public("csv/covtype.csv.gz"))
    columns = {
        name: frame[name].to_numpy()[:: bench.size(full=1, quick=400)].copy() for name in frame.column_names
    }
    table = glade.as_table(columns)
    y = columns.pop("Cover_Type") - 1
    x = np.column_stack(list(columns.values())).astype(np.float64)
    problem = LinearProblem(x, y, "softmax")
    # An untimed run, an iteration at a time, finds the optimum and how many iterations the peer needs.
    stepper = LogisticRegression(solver="newton-cholesky", max_iter=1, tol=1e-12, warm_start=True)
    path = [np.inf, problem.objective(*_fitted(stepper, x, y))]
    while path[-2] - path[-1] > 1e-8 * path[-1]:
        path.append(problem.objective(*_fitted(stepper, x, y)))
    optimum = min(path)
    needed = next(count for count, value in enumerate(path) if relative_gap(value, optimum) <= 1e-5)

    def ours() -> tuple[Any, Any]:
        model = glade.run(glas.Logistic("Cover_Type"), table).value
        return model.coef, model.intercept

    bench.compare(
        f"covtype, {len(y):,} x 54, 7 classes",
        {
            "glade": ours,
            "scikit-learn newton-cholesky": _scikit_learn("newton-cholesky", x, y, [needed, needed + 1]),
            # On these unscaled features the first-order solvers are hopeless; this shows how far off.
            "scikit-learn lbfgs": _scikit_learn("lbfgs", x, y, [bench.size(full=100, quick=10)]),
        },
        score=lambda model: relative_gap(problem.objective(*model), optimum),
        accept=lambda gap: gap <= 1e-5,
        score_name="gap",
        target=5,
    )


@case
def estimators(bench: Bench) -> None:
    """`LogisticRegression.fit` on generated dense arrays in C and Fortran order, statistics included."""
    from glas.estimators import LogisticRegression

    rows = bench.size(full=2_000_000, quick=4_000)
    for correlated, solver, dtype in PEERS[: bench.size(full=2, quick=1)]:
        data = data_gen.Classify(rows=rows, correlated=correlated).in_memory()
        y = data["label"]
        problem = LinearProblem(data["features"], y)
        optimum = problem.objective(*_fitted(LogisticRegression(tol=1e-8), data["features"], y))
        for order in ("C", "F"):
            x = np.asarray(data["features"], order=order)
            bench.compare(
                f"generated, {rows:,} x 200, {'correlated' if correlated else 'independent'}, {order} order",
                {
                    "glade": partial(_fitted, LogisticRegression(tol=1e-4), x, y),
                    f"scikit-learn {solver}": _scikit_learn(solver, x.astype(dtype, copy=False), y, RISING),
                },
                score=partial(_gap, problem, optimum),
                accept=lambda gap: gap <= 1e-4,
                score_name="gap",
                target=5,
            )


def _gap(problem: LinearProblem, optimum: float, model: tuple[Any, Any]) -> float:
    return relative_gap(problem.objective(*model), optimum)


@case
def cross_validation(bench: Bench) -> None:
    """10 penalties x 5 folds on generated rows, against `LogisticRegressionCV` with its fastest solver."""
    from sklearn import linear_model

    from glas.estimators import LogisticRegressionCV

    rows = bench.size(full=1_000_000, quick=4_500)
    data = data_gen.Classify(rows=rows).in_memory()
    x, y = data["features"], data["label"]
    options = {"Cs": 10, "cv": 5, "scoring": "neg_log_loss", "l1_ratios": [0], "use_legacy_attributes": False}
    fitted: dict[str, Any] = {}

    def contender(name: str, make: Callable[..., Any]) -> Callable[[], None]:
        def run() -> None:
            fitted[name] = make(**options)
            _fitted(fitted[name], x, y)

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
    scores = fitted["peer"].scores_[:, 0]
    ours, best = (
        scores[:, fitted["peer"].Cs_.tolist().index(fitted["ours"].C_)],
        scores[:, scores.mean(0).argmax()],
    )
    behind = (best - ours).mean() / (best.std(ddof=1) / np.sqrt(len(best)))
    bench.record(f"{title}: our penalty trails the peer's by", behind, "standard errors", at_most=1)
