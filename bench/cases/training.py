"""Time to a given gap for linear models, against the fastest of scikit-learn, LIBLINEAR, Snap ML and glum.

Each peer is stopped at the least effort that reaches the gap, or given up once it is clearly past the target.
Ours is given the gap as its tolerance, so its time includes proving that it got there. Snap ML and the dual
solvers of LIBLINEAR penalise the intercept, so they are scored on that objective.
"""

import statistics
import timeit
from functools import partial
from typing import Any

import numpy as np

import data_gen
import glade
import glas
from bench import Bench, case
from bench.evaluator import LinearProblem
from bench.iterates import Solution
from bench.linear_peers import Peers

DENSE_MEAN = 10  # the target for the geometric mean
NEWTON = "newton-cholesky float64"
# Rows, width and whether the features are correlated; the target; and the peer that is likely to be fastest.
DENSE_TABLES = [
    ("generated, correlated", (2_000_000, 200, True), 10, NEWTON),
    ("generated, independent", (2_000_000, 200, False), 5, "lbfgs"),
    ("generated, independent", (10_000_000, 20, False), 5, "lbfgs"),
    ("generated, correlated", (200_000, 1000, True), 5, NEWTON),
]


def contest(
    bench: Bench,
    title: str,
    problem: LinearProblem,
    gap: float,
    target: float,
    first: str,
    lead: float = 0,
    quick_enough: float = 0,
) -> Any:
    """`first` names the peers that are likely to be fastest. A quick run tries only those.

    Peers are followed up to the target or `lead`. The target is waived below `quick_enough` seconds.
    """
    table = glade.as_table({"features": problem.features, "label": problem.y})
    trainer = glas.SVM if problem.loss == "hinge" else glas.Logistic

    def ours(tolerance: float = gap) -> Solution:
        model = glade.run(trainer(l1=problem.l1, l2=problem.l2, tolerance=tolerance), table).value
        return Solution(model.coef, model.intercept)

    peers = Peers(problem, ours(gap / 10), gap)  # this also leaves the per-column statistics with the table
    is_quick = quick_enough and min(timeit.repeat(ours, number=1)) < quick_enough
    return peers.compare(
        bench,
        f"{title}, {len(problem.y):,} x {problem.features.shape[1]:,}, to a gap of {gap:g}",
        ours,
        peers.contenders(first, only=bench.size(full="", quick=first)),
        lead=max(lead, target),
        target=None if is_quick else target,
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


def public(bench: Bench, name: str, **objective: Any) -> LinearProblem:
    from sklearn.datasets import load_svmlight_file

    features, y = load_svmlight_file(str(bench.public(f"libsvm/{name}")))
    features.indices, features.indptr = features.indices.astype(np.int32), features.indptr.astype(np.int32)
    return LinearProblem(features, y, **objective)


@case
def logistic_dense(bench: Bench) -> None:
    """Logistic regression on five dense tables."""
    on_dense = partial(contest, bench, gap=1e-4, lead=DENSE_MEAN)
    speedups = [
        on_dense(title, dense(bench, *shape), target=target, first=first)
        for title, shape, target, first in DENSE_TABLES
    ]
    if not bench.quick:
        rows = np.loadtxt(bench.public("csv/covtype.csv.gz"), np.float32, delimiter=",", skiprows=1)
        covtype = LinearProblem(np.ascontiguousarray(rows[:, :-1]), np.where(rows[:, -1] == 2, 1.0, -1.0))
        speedups.append(on_dense("covtype", covtype, target=5, first=NEWTON))
    if None not in speedups:
        mean = statistics.geometric_mean(speedups)
        bench.record("the geometric mean is at least", mean, "x the speed", at_least=DENSE_MEAN)


@case
def logistic_sparse(bench: Bench) -> None:
    """Logistic regression on a million sparse features."""
    contest(bench, "generated, sparse", sparse(bench), 1e-3, 4, "Snap ML dual")


@case
def svm(bench: Bench) -> None:
    """The hinge loss: dense, sparse, and on text whose classes are all but separable."""
    contest(
        bench, "generated, independent", dense(bench, 500_000, 200, False, loss="hinge"), 1e-3, 3, "Snap ML"
    )
    contest(bench, "generated, sparse", sparse(bench, loss="hinge"), 1e-3, 3, "LIBLINEAR")
    if not bench.quick:
        contest(bench, "20news", public(bench, "20news_tfidf.train.gz", loss="hinge"), 1e-3, 1, "LIBLINEAR")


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
    for name in bench.size(full=["heart_scale", "a9a.gz", "20news_tfidf.train.gz"], quick=["heart_scale"]):
        contest(bench, name, public(bench, name), 1e-6, 1, "LIBLINEAR", quick_enough=0.02)
