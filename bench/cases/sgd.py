"""Speculative and approximate SGD: against a grid of plain runs, the optimum, and Vowpal Wabbit."""

import time
from collections.abc import Callable
from dataclasses import replace
from itertools import product
from typing import Any, get_args

import numpy as np

import data_gen
import glade
import glas
from bench import Bench, Contender, case
from bench.contest import Timed
from bench.curves import problem_of, vowpal_wabbit_curve
from bench.evaluator import LinearProblem, relative_gap
from bench.machine import PeakMemory
from glas.descent.options import Parallel
from glas.descent.sgd.training import Generation, Training
from glas.features import Features, Target
from glas.models.linear.losses import LOGISTIC
from glas.models.linear.objective import LinearObjective

FIVE_PASSES = glas.Logistic(method="sgd", max_iterations=5, tolerance=1e-12)


def judged(problem: LinearProblem, model: Any) -> float:
    return problem.objective(model.coef, model.intercept)


def covtype(bench: Bench) -> dict[str, np.ndarray]:
    """Class 2 against the rest, unscaled and in the file's order."""
    import pandas as pd

    frame = pd.read_csv(bench.public("csv/covtype.csv.gz"), nrows=bench.size(full=None, quick=10_000))
    label = np.where(frame.pop("Cover_Type") == 2, 1, -1)
    return {"features": np.ascontiguousarray(frame, np.float32), "label": label}


def generated_sparse(bench: Bench) -> glade.Table:
    size = bench.size(full=1_000_000, quick=10_000)
    return data_gen.Sparse(rows=size, width=size).write(bench.folder / "sparse")


def against_a_grid(bench: Bench, name: str, table: glade.Table, stops_early: bool = False) -> None:
    """No plain run can beat the optimum. So once ours is within 1% of that, and the runs so far have taken
    three times as long, the rest of the grid could only improve both figures, and `stops_early` skips it."""
    problem, steps = problem_of(table, "logistic"), np.geomspace(1e-3, 10, bench.size(full=16, quick=2))
    with glade.Engine() as engine:
        optimum = judged(problem, engine.run(glas.Logistic(), table).value) if stops_early else None
        for warm_up in (
            replace(FIVE_PASSES, max_iterations=2),
            replace(FIVE_PASSES, step=0.1, max_iterations=1),
        ):
            engine.run(warm_up, table)
        for parallel in get_args(Parallel):
            gla = replace(FIVE_PASSES, parallel=parallel)
            ours, grid = engine.run(gla, table), []
            reached = judged(problem, ours.value)
            for step in steps:
                grid.append(engine.run(replace(gla, step=step), table))
                share = ours.seconds / sum(result.seconds for result in grid)
                if optimum and relative_gap(reached, optimum) <= 0.01 and share <= 1 / 3:
                    rival, best = "the optimum", optimum
                    break
            else:
                winner = min(grid, key=lambda result: result.value.objective)
                rival, best = "the grid's best", judged(problem, winner.value)
            title = f"{name}, {parallel}"
            bench.record(f"{title}: above {rival}", 100 * relative_gap(reached, best), "%", at_most=1)
            bench.record(
                f"{title}: share of the time of {len(grid)} of the grid's runs", share, at_most=1 / 3
            )


@case
def sgd_grid(bench: Bench) -> None:
    """Five speculative passes with no step given, against 16 plain runs, on covtype and 20news."""
    against_a_grid(bench, "covtype", glade.import_table(covtype(bench), bench.folder / "covtype"))
    if not bench.quick:
        news = glade.import_table(bench.public("libsvm/20news_tfidf.train.gz"), bench.folder / "news")
        against_a_grid(bench, "20news", news)


@case
def sgd_grid_sparse(bench: Bench) -> None:
    """The same on the generated sparse set."""
    against_a_grid(bench, "generated sparse", generated_sparse(bench), stops_early=True)


@case
def sgd_narrow(bench: Bench) -> None:
    """Five speculative passes on narrow, unscaled rows that are scanned in order, against the optimum."""
    drifting = data_gen.Classify(rows=bench.size(full=500_000, quick=10_000), width=30, correlated=True)
    rows = drifting.in_memory()
    order = np.argsort(rows["features"][:, 0])
    dates = 1.7e9 + 60.0 * np.arange(len(order))
    dated = {"features": np.column_stack((dates, rows["features"][order])), "label": rows["label"][order]}
    for name, data in (("generated, in date order", dated), ("covtype, in the file's order", covtype(bench))):
        problem = LinearProblem(data["features"], data["label"])
        # Centring leaves the optimum as it is, and lets the reference solver find it.
        optimum = replace(problem, features=data["features"] - data["features"].mean(axis=0)).optimum()
        gap = relative_gap(judged(problem, glade.run(FIVE_PASSES, data).value), optimum)
        bench.record(f"{name}: above the optimum", 100 * gap, "%", at_most=2)


def public_rows(bench: Bench, file: str, label: str | None) -> tuple[np.ndarray, np.ndarray]:
    """A CSV file with this label, or a LIBSVM file, as dense features and labels of -1 and +1."""
    import pandas as pd
    from sklearn.datasets import load_svmlight_file

    if label is None:
        features, labels = load_svmlight_file(bench.public(file), dtype=np.float32)
        return features.toarray(), labels
    frame = pd.read_csv(bench.public(file))
    labels = np.where(frame.pop(label) > 0, 1, -1)
    return np.ascontiguousarray(frame, np.float64), labels


@case
def sgd_separable(bench: Bench) -> None:
    """Five speculative passes on narrow public tables that are nearly separable, against the optimum."""
    files = [("csv/wdbc.csv", "target"), ("csv/shuttle.csv.gz", "anomaly"), ("libsvm/w8a.gz", None)]
    trainers = {"logistic": glas.Logistic, "hinge": glas.SVM}
    for file, label in bench.size(full=files, quick=files[:1]):
        features, labels = public_rows(bench, file, label)
        table = glade.as_table({"features": features, "label": labels})
        for loss, l1 in bench.size(full=list(product(trainers, (0, 1))), quick=[("logistic", 0)]):
            problem, batch = LinearProblem(features, labels, loss, l1, 1 - l1), trainers[loss](l1=l1)
            optimum = judged(problem, glade.run(batch, table).value)
            gla = replace(batch, method="sgd", max_iterations=5)
            reached = [judged(problem, glade.run(gla, table, seed=seed).value) for seed in range(3)]
            title = f"{file}, {loss}, {'L1' if l1 else 'L2'}: above the optimum, median of 3 seeds"
            bench.record(title, 100 * relative_gap(float(np.median(reached)), optimum), "%", at_most=2)


@case
def sgd_approximate(bench: Bench) -> None:
    """SGD with error = 0.01 on 20M dense rows: how near it gets, and how little it reads."""
    rows = data_gen.Classify(rows=bench.size(full=20_000_000, quick=200_000), width=40, correlated=True)
    table = glade.as_table(rows.in_memory())
    problem = problem_of(table, "logistic")
    result = glade.run(glas.Logistic(method="sgd"), table, error=0.01)
    optimum = judged(problem, glade.run(glas.Logistic(), table).value)
    title = f"generated, {table.rows:,} x 40, correlated"
    gap = relative_gap(judged(problem, result.value), optimum)
    bench.record(f"{title}: above the optimum", 100 * gap, "%", at_most=1)
    bench.record(f"{title}: rows read", 100 * result.rows_read / table.rows, "%", at_most=10)


class SixteenModels(glade.GLA):
    """The seconds of one pass that trains 16 models, from copying the parents to averaging the children."""

    def iterate(self, run: Any) -> Any:
        features, target = Features.fit(run.table, ["features"]), Target.fit(run.table, "label")
        objective = LinearObjective(features, target, LOGISTIC, 0, 1)
        model = yield from objective.stochastic().calibrated(run, objective.start(0))
        settings = np.column_stack((np.geomspace(0.1, 1, 4), np.ones(4)))
        parents = Generation(model.select(model.pack(objective.start(0)), [0] * 4), settings)
        training = Training(model, parents, settings, "merge", 1.0)
        training.scores_parents = False
        started = time.perf_counter()
        training.children_of(0, (yield glade.Pass(training, shuffle=True)))
        return time.perf_counter() - started


@case
def sgd_lanes(bench: Bench) -> None:
    """A sparse pass with 16 models, against our one-model gradient pass and a cached Vowpal Wabbit pass."""
    table = generated_sparse(bench)
    title = f"generated, {table.rows:,} x {table['features'].width:,} sparse"
    with glade.Engine() as engine:

        def iteration(gla: glade.GLA) -> Callable[[], Timed]:
            def median() -> Timed:
                clock = [record["seconds"] for record in engine.run(gla, table).history]
                return Timed(float(np.median(np.diff(clock)[:-1])))

            return median

        def vowpal_wabbit() -> Timed:
            return Timed(vowpal_wabbit_curve(problem_of(table, "logistic"), bench.folder, [1])[0][0])

        sixteen = {
            "glade, 16 models": lambda: Timed(engine.run(SixteenModels(), table).value),
            "glade, 16 models, scoring their parents": iteration(replace(FIVE_PASSES, max_iterations=4)),
        }
        plain = glas.Logistic(method="bgd", step=1e-3, approximate=False, max_iterations=4)
        bench.compare(f"{title}: one pass", sixteen | {"one gradient": iteration(plain)}, target=1 / 1.5)
        peer = Contender(vowpal_wabbit, "vowpalwabbit", once=True)
        bench.compare(f"{title}: one pass", sixteen | {"Vowpal Wabbit, one model": peer}, target=5)


@case
def sgd_splice(bench: Bench) -> None:
    """An SVM with 13M features, by SGD with two step sizes."""
    rows = bench.size(full=data_gen.Splice(rows=500_000), quick=data_gen.Splice(rows=5_000, width=20_000))
    table = rows.write(bench.folder / "splice")
    problem, title = problem_of(table, "hinge"), f"generated, {table.rows:,} x {rows.width:,}"
    with PeakMemory() as memory:
        result = glade.run(glas.SVM(method="sgd", candidates=2, max_iterations=5), table)
    constant = problem.objective(np.zeros(rows.width), -1)
    bench.record(f"{title}: five passes", result.seconds, "s")
    bench.record(f"{title}: peak memory", memory.growth / 1e9, "GB")
    share = judged(problem, result.value) / constant
    bench.record(f"{title}: objective, as a share of the best constant model's", share, at_most=0.5)
