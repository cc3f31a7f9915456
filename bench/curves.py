"""Loss against time: models taken from a run as it goes, and scored afterwards."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import glade
import glas
from bench.commands import write_sparse_lines
from bench.evaluator import LinearProblem
from glas.descent.descent import Descent

Curve = list[tuple[float, float]]

SPACING = 1.4  # scoring is slow, so a model is kept only once the time has grown by this factor


def problem_of(table: glade.Table, loss: str) -> LinearProblem:
    column = table["features"]
    return LinearProblem(
        column.to_scipy() if column.type == "sparse" else column.values, table["label"].values, loss
    )


def curve(
    engine: glade.Engine, gla: glade.GLA, table: glade.Table, problem: LinearProblem, seconds: float
) -> Curve:
    """The objective of the run's best model so far, until it ends or `seconds` have passed."""
    for _ in zip(range(3), engine.stream(gla, table), strict=False):  # compiles
        pass
    kept: list[tuple[float, Any]] = []
    started = time.perf_counter()
    for result in engine.stream(gla, table):
        elapsed = time.perf_counter() - started
        if len(kept) > 1 and kept[-1][0] < SPACING * kept[-2][0]:
            kept.pop()
        kept.append((elapsed, result.value))
        if elapsed > seconds:
            break
    return [(elapsed, problem.objective(model.coef, model.intercept)) for elapsed, model in kept]


@dataclass
class LineSearchSVM(glas.SVM):
    """The classical baseline: batch descent that backtracks, paying a pass for every step that it tries."""

    def minimise(
        self, objective: Any, run: Any, start: Any = None, report: Any = None, resumable: bool = False
    ) -> Any:
        descent, step = Descent(objective, self, run, report, resumable), 1.0
        point = yield from descent.evaluate(descent.first_weights(start))
        while True:
            proposal = yield from descent.direction.propose(point)
            if fit := (yield from descent.conclusion(point, proposal)):
                return fit
            if descent.sharpen(point, proposal):
                point = yield from descent.evaluate(point.weights)
                continue
            move = descent.direction.move(point.weights, proposal.direction, step)
            trial = yield from descent.evaluate(point.weights + move)
            point, step = (trial, step * 1.5) if trial.value < point.value else (point, step / 2)
            descent.record(point, [])


def vowpal_wabbit_curve(problem: LinearProblem, folder: Path, passes: list[int]) -> Curve:
    """Its default adaptive updates, reading its binary cache, which is built off the clock."""
    import pyarrow.csv
    import scipy.sparse
    from vowpalwabbit import Workspace

    rows, width = problem.features.shape
    text, weights = folder / "rows.vw", folder / "weights.txt"
    pieces = (slice(start, start + 20_000) for start in range(0, rows, 20_000))
    batches = (
        {"label": problem.y[at], "features": scipy.sparse.csr_matrix(problem.features[at])} for at in pieces
    )
    write_sparse_lines(batches, text, after_label=" | 0:1 ")  # feature 0 is the intercept
    common = (
        f"--quiet --noconstant --holdout_off -b {width.bit_length()} --loss_function {problem.loss}".split()
    )
    common += ["-d", str(text), "--cache_file", str(folder / "rows.cache")]
    Workspace(arg_list=[*common, "--kill_cache"]).finish()
    points = []
    for count in passes:
        options = ["--passes", str(count), "--l2", str(problem.l2 / rows), "--predict_only_model"]
        started = time.perf_counter()
        workspace = Workspace(arg_list=[*common, *options, "--readable_model", str(weights)])
        seconds = time.perf_counter() - started
        workspace.finish()
        with weights.open("rb") as file:
            next(line for line in file if line == b":0\n")  # the end of its header
            names = pyarrow.csv.ReadOptions(column_names=["index", "weight"])
            found = pyarrow.csv.read_csv(file, names, pyarrow.csv.ParseOptions(delimiter=":"))
        model = np.zeros(width + 1)
        model[found["index"].to_numpy()] = found["weight"].to_numpy()
        points.append((seconds, problem.objective(model[1:], model[0])))
    return points
