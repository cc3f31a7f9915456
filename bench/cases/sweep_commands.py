"""A sweep of the commands and readers as whole programs, against the short script that a user would write."""

import json
import os
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import data_gen
import glade
import glas
from bench import Bench, Contender, case
from bench.commands import glade_command, python, write_config, write_flat_file, write_sparse_lines
from bench.evaluator import relative_error

POLARS_MEAN = (
    "import polars, sys; print(polars.scan_{}(sys.argv[1]).select(polars.mean('label')).collect().item())"
)
DUCKDB_MEAN = "import duckdb, sys; print(duckdb.read_{}(sys.argv[1]).avg('label').fetchall()[0][0])"
LIBSVM_MEAN = "import sys, sklearn.datasets as sets; print(sets.load_svmlight_file(sys.argv[1])[1].mean())"

SCORE = """
import sys, numpy, polars
model, frame = numpy.load(sys.argv[1]), polars.read_parquet(sys.argv[2])
margin = frame.drop("label").to_numpy() @ model["coef"] + model["intercept"]
probability, prediction = 1 / (1 + numpy.exp(-margin)), numpy.where(margin > 0, 1, -1)
"""
PREDICT = (
    SCORE + "polars.DataFrame({'prediction': prediction, 'probability': probability}).write_csv(sys.argv[3])"
)
EVALUATE = (
    SCORE
    + """
import json
from sklearn.metrics import log_loss, roc_auc_score
y = frame["label"].to_numpy()
accuracy, auc = numpy.mean(prediction == y), roc_auc_score(y, margin)
print(json.dumps({"accuracy": accuracy, "log_loss": log_loss(y, probability), "auc": auc}))
"""
)


def shapes(bench: Bench) -> list[data_gen.Classify]:
    sizes = bench.size(full=[(1_000, 37), (1_000_000, 37), (20_000_000, 3)], quick=[(1_000, 37)])
    return [data_gen.Classify(rows=rows, width=width) for rows, width in sizes]


def printed_number(finished: Any) -> Any:
    printed = json.loads(finished.stdout)
    return printed.get("value", printed.get("log_loss")) if isinstance(printed, dict) else printed


def compare_mean(bench: Bench, source: Path, shape: str, expected: float, scripts: dict[str, str]) -> None:
    """A mean through `glade run`, when the file must be converted first, and when it has been."""
    config = write_config(
        bench.folder / "job.toml", data={"path": source}, gla={"name": "mean", "column": "label"}
    )
    ours = partial(glade_command, "run", config, "--json")
    peers = {name: Contender(partial(python, "-c", script, source), name) for name, script in scripts.items()}
    # Touching the file makes the next run convert it again.
    states = {"first run": Contender(ours, before=partial(os.utime, source)), "later runs": Contender(ours)}
    for state in bench.size(full=list(states), quick=["first run"]):
        bench.compare(
            f"glade run, a mean, {source.suffix[1:]}, {shape}, {state}",
            {"glade": states[state], **peers},
            score=lambda finished: abs(printed_number(finished) - expected),
            accept=lambda error: error < 1e-9,
            score_name="error",
            repeats=1,
        )
    source.unlink()


@case
def sweep_readers(bench: Bench) -> None:
    """`glade run` on generated CSV, Parquet and LIBSVM files, with and without their conversion."""
    for rows in shapes(bench):
        expected = float(rows.in_memory()["label"].mean())
        for kind in bench.size(full=["csv", "parquet"], quick=["csv"]):
            source = write_flat_file(rows.batches(), bench.folder / f"rows.{kind}")
            scripts = {"polars": POLARS_MEAN.format(kind), "duckdb": DUCKDB_MEAN.format(kind)}
            compare_mean(bench, source, f"{rows.rows:,} x {rows.width}", expected, scripts)
    for count, nonzeros in bench.size(full=[(1_000, 20), (1_000_000, 3), (2_000, 3_000)], quick=[]):
        sparse = data_gen.Sparse(rows=count, nonzeros=nonzeros).in_memory()
        source = write_sparse_lines([sparse], bench.folder / "rows.libsvm")
        shape = f"{count:,} rows of {nonzeros:,}"
        compare_mean(bench, source, shape, float(sparse["label"].mean()), {"scikit-learn": LIBSVM_MEAN})


@case
def sweep_scoring(bench: Bench) -> None:
    """`glade predict` and `glade evaluate` on a new generated Parquet file, against Polars and NumPy."""
    for rows in shapes(bench):
        _compare_scoring(bench, rows)


def _compare_scoring(bench: Bench, rows: data_gen.Classify) -> None:
    import pyarrow.csv

    source = write_flat_file(rows.batches(), bench.folder / "rows.parquet")
    model_file, output = bench.folder / "model.npz", bench.folder / "predictions.csv"
    model = glade.run(glas.Logistic(), source).value
    model.save(model_file)
    data, shape = rows.in_memory(), f"{rows.rows:,} x {rows.width}"
    margins = data["features"] @ model.coef + model.intercept
    log_loss = np.logaddexp(0, -data["label"] * margins).mean()
    touch = partial(os.utime, source)
    bench.compare(
        f"glade predict, {shape}",
        {
            "glade": Contender(
                partial(glade_command, "predict", model_file, source, "-o", output), before=touch
            ),
            "polars + numpy": Contender(partial(python, "-c", PREDICT, model_file, source, output), "polars"),
        },
        score=lambda _: relative_error(
            pyarrow.csv.read_csv(output)["probability"], 1 / (1 + np.exp(-margins))
        ),
        accept=lambda error: error < 1e-5,
        score_name="error",
        repeats=1,
    )
    if not bench.quick:
        bench.compare(
            f"glade evaluate, {shape}",
            {
                "glade": Contender(
                    partial(glade_command, "evaluate", model_file, source, "--json"), before=touch
                ),
                "polars + scikit-learn": Contender(
                    partial(python, "-c", EVALUATE, model_file, source), "polars"
                ),
            },
            score=lambda finished: relative_error(printed_number(finished), log_loss),
            accept=lambda error: error < 1e-5,
            score_name="error",
            repeats=1,
        )
