"""Whole jobs, from a file to a model."""

import shutil
from functools import partial
from typing import Any

import numpy as np

import data_gen
import glade
import glas
from bench import Bench, Contender, Skip, case
from bench.commands import glade_command, python, write_config, write_flat_file
from bench.evaluator import LinearProblem, relative_gap

GAP = 1e-4

READERS = {
    "polars": """
import polars
names = polars.read_csv(source, n_rows=1).columns
frame = polars.read_csv(source, schema=dict.fromkeys(names, polars.Float32))
y = frame.drop_in_place("label").to_numpy()
x, mean, scale = frame.to_numpy(writable=True), frame.mean().to_numpy()[0], frame.std().to_numpy()[0]
""",
    "pandas": """
import pandas
frame = pandas.read_csv(source, engine="pyarrow", dtype="float32")
y, x = frame.pop("label"), frame.to_numpy(copy=True)
mean, scale = x.mean(axis=0), x.std(axis=0)
""",
}

# float32 is quickest, and converges only once scaled. At this size, scaling moves the optimum by far less
# than the gap.
PEER_SCRIPT = """
import sys
import numpy as np
from sklearn.linear_model import LogisticRegression
source, target, solver, iterations = sys.argv[1:]
{read}
x -= mean
x /= scale
model = LogisticRegression(solver=solver, tol=1e-12, max_iter=int(iterations)).fit(x, y)
coef = model.coef_[0].astype(float) / scale
np.savez(target, coef=coef, intercept=model.intercept_ - coef @ mean)
"""
ITERATIONS = {"newton-cholesky": [2, 3, 4, 6, 10], "lbfgs": [50, 100, 200, 400, 1000]}


@case
def file_to_model(bench: Bench) -> None:
    """From a generated 1 GB CSV file to a saved logistic model within a gap of 1e-4, as whole programs."""
    rows = data_gen.Classify(rows=bench.size(full=2_000_000, quick=20_000), width=50, correlated=True)
    source, model = write_flat_file(rows.batches(), bench.folder / "rows.csv"), bench.folder / "model.npz"
    data = rows.in_memory()
    problem = LinearProblem(data["features"], data["label"])
    optimum = problem.optimum()
    config = write_config(
        bench.folder / "job.toml",
        data={"path": source},
        gla={"name": "logistic", "tolerance": GAP},
        output={"model": model},
    )

    def gap_of_saved_model(_: Any) -> float:
        with np.load(model) as saved:
            gap = relative_gap(problem.objective(saved["coef"], saved["intercept"]), optimum)
        model.unlink()
        return gap

    def forget_conversion() -> None:
        for entry in glade.list_cache():
            if entry.source == str(source.resolve()):
                shutil.rmtree(entry.path)

    ours = [("glade run", ()), ("glade run, without the shuffle", ("--set", "data.shuffle=false"))]
    contenders = {
        name: Contender(partial(glade_command, "run", config, *flags), before=forget_conversion)
        for name, flags in bench.size(full=ours, quick=ours[:1])
    }
    peers = [("polars", "newton-cholesky"), ("polars", "lbfgs"), ("pandas", "newton-cholesky")]
    for reader, solver in bench.size(full=peers, quick=peers[:1]):
        run = partial(python, "-c", PEER_SCRIPT.format(read=READERS[reader]), source, model, solver)
        efforts = bench.size(full=ITERATIONS[solver], quick=[10])
        contenders[f"{reader} + scikit-learn {solver}"] = Contender(run, reader, efforts=efforts)
    bench.compare(
        f"{source.stat().st_size / 1e6:,.0f} MB, {rows.rows:,} x 50, correlated",
        contenders,
        score=gap_of_saved_model,
        accept=lambda gap: gap <= GAP,
        score_name="gap",
        target=3,
    )


@case
def own_data(bench: Bench) -> None:
    """Logistic regression on the numeric columns of the file given by --data and --label."""
    if bench.own_data is None:
        raise Skip("give a file with --data, and its label column with --label")
    features, y = _matrix_and_signs(glade.as_table(bench.own_data), bench.own_label)
    data, problem = {"features": features, "label": y}, LinearProblem(features, y)

    def ours(tolerance: float = GAP) -> tuple[Any, Any]:
        model = glade.run(glas.Logistic(tolerance=tolerance), data).value
        return model.coef, model.intercept

    def scikit_learn(solver: str, iterations: int) -> tuple[Any, Any]:
        from sklearn.linear_model import LogisticRegression

        model = LogisticRegression(solver=solver, max_iter=iterations, tol=1e-12).fit(features, y)
        return model.coef_, model.intercept_

    is_narrow = features.shape[1] <= 2000
    # With no reference solver, the optimum is the lowest that either side reaches when pressed.
    pressed = [ours(1e-8), scikit_learn("newton-cholesky" if is_narrow else "newton-cg", 100)]
    optimum = min(problem.objective(*model) for model in pressed)
    iterations = sorted({round(1.3**power) for power in range(27)})
    peers = {
        f"scikit-learn {solver}": Contender(partial(scikit_learn, solver), "scikit-learn", efforts=iterations)
        for solver in ["newton-cholesky"] * is_narrow + ["newton-cg", "lbfgs", "liblinear"]
    }
    bench.compare(
        f"{bench.own_data.name}, {features.shape[0]:,} x {features.shape[1]:,}",
        {"glade": ours, **peers},
        score=lambda model: relative_gap(problem.objective(*model), optimum),
        accept=lambda gap: gap <= GAP,
        score_name="gap",
    )


def _matrix_and_signs(table: glade.Table, label: str) -> tuple[Any, np.ndarray]:
    """The commonest label against the rest. A missing number becomes its column's mean."""
    import scipy.sparse

    labels = table[label].values
    classes, counts = np.unique(labels, return_counts=True)
    parts = []
    for name, column in table.columns.items():
        if column.type == "sparse":
            parts.append(column.to_scipy())
        elif column.type == "dense":
            parts.append(column.values)
        elif column.type in ("int", "float", "bool") and name != label:
            missing = False if (mask := column.missing()) is None else mask
            parts.append(np.where(missing, column.stats.mean or 0.0, column.values)[:, None])
    if not parts:
        raise Skip("the file has no numeric features")
    is_sparse = any(map(scipy.sparse.issparse, parts))
    features = scipy.sparse.csr_matrix(scipy.sparse.hstack(parts)) if is_sparse else np.hstack(parts)
    return features, np.where(labels == classes[counts.argmax()], 1, -1)
