"""Time to a given gap for linear models, against the fastest of scikit-learn, LIBLINEAR, Snap ML and glum.

Each peer is stopped at the least effort that reaches the gap. Ours is given the gap as its tolerance, so its
time includes proving that it got there. Snap ML and the dual solvers of LIBLINEAR penalise the intercept, so
they are scored on that objective.
"""

import statistics
import timeit
from typing import Any

import numpy as np

import data_gen
import glade
import glas
from bench import Bench, case
from bench.evaluator import LinearProblem, relative_gap
from bench.linear_peers import Peers, Solution


def contest(
    bench: Bench,
    title: str,
    problem: LinearProblem,
    gap: float,
    target: float,
    first: str,
    quick_enough: float = 0,
) -> Any:
    """`first` names the peers that are likely to be fastest. A quick run tries only those.

    The target is waived if we take less than `quick_enough` seconds.
    """
    table = glade.as_table({"features": problem.features, "label": problem.y})
    trainer = glas.SVM if problem.loss == "hinge" else glas.Logistic

    def ours(tolerance: float = gap) -> Solution:
        model = glade.run(trainer(l1=problem.l1, l2=problem.l2, tolerance=tolerance), table).value
        return Solution(model.coef, model.intercept)

    best = ours(gap / 20)  # this also leaves the per-column statistics with the table
    optimum = problem.objective(best.coef, best.intercept)

    def intercept_penalty(solution: Solution) -> float:
        return problem.l1 * abs(solution.intercept) + problem.l2 / 2 * solution.intercept**2

    def score(solution: Solution) -> float:
        objective = problem.objective(solution.coef, solution.intercept)
        if not solution.penalises_intercept:
            return relative_gap(objective, optimum)
        # Its own optimum is at most our model's value on its objective, so this errs in the peer's favour.
        return relative_gap(objective + intercept_penalty(solution), optimum + intercept_penalty(best))

    is_quick = quick_enough and min(timeit.repeat(ours, number=1)) < quick_enough
    peers = Peers(problem).contenders(first)
    return bench.compare(
        f"{title}, {len(problem.y):,} x {problem.features.shape[1]:,}, to a gap of {gap:g}",
        {"glade": ours} | {name: peer for name, peer in peers.items() if first in name or not bench.quick},
        score=score,
        accept=lambda found: found <= gap,
        score_name="gap",
        target=None if is_quick else target,
        repeats=bench.size(full=3, quick=1),
    )["speedup"]


def generated(dataset: Any, **objective: Any) -> LinearProblem:
    data = dataset.in_memory()
    return LinearProblem(data["features"], data["label"], **objective)


def dense(bench: Bench, rows: int, width: int, correlated: bool, **objective: Any) -> LinearProblem:
    shape = bench.size(full=(rows, width), quick=(rows // 200, width // 10))
    return generated(data_gen.Classify(rows=shape[0], width=shape[1], correlated=correlated), **objective)


def sparse(bench: Bench, **objective: Any) -> LinearProblem:
    size = bench.size(full=1_000_000, quick=10_000)
    return generated(data_gen.Sparse(rows=size, width=size), **objective)


@case
def logistic_dense(bench: Bench) -> None:
    """Logistic regression on five dense tables."""
    newton, lbfgs = "newton-cholesky float64", "lbfgs float32"
    speedups = [
        contest(bench, "generated, correlated", dense(bench, 2_000_000, 200, True), 1e-4, 10, newton),
        contest(bench, "generated, independent", dense(bench, 2_000_000, 200, False), 1e-4, 5, lbfgs),
        contest(bench, "generated, independent", dense(bench, 10_000_000, 20, False), 1e-4, 5, lbfgs),
        contest(bench, "generated, correlated", dense(bench, 200_000, 1000, True), 1e-4, 5, newton),
    ]
    if not bench.quick:
        rows = np.loadtxt(bench.public("csv/covtype.csv.gz"), np.float32, delimiter=",", skiprows=1)
        covtype = LinearProblem(np.ascontiguousarray(rows[:, :-1]), np.where(rows[:, -1] == 2, 1.0, -1.0))
        speedups.append(contest(bench, "covtype", covtype, 1e-4, 5, newton))
    if None not in speedups:
        bench.record("the geometric mean", statistics.geometric_mean(speedups), "x the speed", at_least=10)


@case
def logistic_sparse(bench: Bench) -> None:
    """Logistic regression on a million sparse features."""
    contest(bench, "generated, sparse", sparse(bench), 1e-3, 4, "LIBLINEAR")


@case
def svm(bench: Bench) -> None:
    """The hinge loss, dense and sparse."""
    contest(
        bench, "generated, independent", dense(bench, 500_000, 200, False, loss="hinge"), 1e-3, 3, "Snap ML"
    )
    contest(bench, "generated, sparse", sparse(bench, loss="hinge"), 1e-3, 3, "LIBLINEAR")


@case
def logistic_l1(bench: Bench) -> None:
    """Logistic regression with an L1 penalty, dense and sparse."""
    contest(
        bench, "generated, independent", dense(bench, 500_000, 200, False, l1=1, l2=0), 1e-3, 3, "Snap ML"
    )
    contest(bench, "generated, sparse", sparse(bench, l1=1, l2=0), 1e-3, 3, "LIBLINEAR")


@case
def logistic_small(bench: Bench) -> None:
    """Small public files, where overheads decide."""
    from sklearn.datasets import load_svmlight_file

    for name in bench.size(full=["heart_scale", "a9a.gz", "20news_tfidf.train.gz"], quick=["heart_scale"]):
        features, y = load_svmlight_file(str(bench.public(f"libsvm/{name}")))
        features.indices, features.indptr = (
            features.indices.astype(np.int32),
            features.indptr.astype(np.int32),
        )
        contest(bench, name, LinearProblem(features, y), 1e-6, 1, "LIBLINEAR", quick_enough=0.02)
