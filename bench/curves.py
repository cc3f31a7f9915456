"""Loss against time: models taken from a run as it goes, and scored while the clock is stopped."""

import time
from collections.abc import Iterator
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

SPACING = 1.6  # scoring is slow, so a model is scored only once the time has grown by this factor


def problem_of(table: glade.Table, loss: str) -> LinearProblem:
    column = table["features"]
    return LinearProblem(
        column.to_scipy() if column.type == "sparse" else column.values, table["label"].values, loss
    )


def curve(
    engine: glade.Engine, gla: glade.GLA, table: glade.Table, problem: LinearProblem, seconds: float
) -> Curve:
    """The objective of the run's best model so far, until it ends or `seconds` have passed."""
    for _ in zip(range(3), engine.stream(gla, table), strict=False):  # compiles, and starts the workers
        pass
    points: Curve = []
    for elapsed, model, is_last in _models(engine.stream(gla, table), seconds):
        if is_last or not points or elapsed > SPACING * points[-1][0]:
            points.append((elapsed, problem.objective(model.coef, model.intercept)))
    return points


def _models(results: Iterator[glade.Result], seconds: float) -> Iterator[tuple[float, Any, bool]]:
    elapsed, model = 0.0, None
    while elapsed < seconds:
        started = time.perf_counter()
        if (result := next(results, None)) is None:
            break
        if model is not None:
            paused = time.perf_counter()
            yield elapsed, model, False
            started += time.perf_counter() - paused
        elapsed, model = elapsed + time.perf_counter() - started, result.value
    yield elapsed, model, True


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
