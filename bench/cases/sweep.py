"""A wide sweep of the Python API and the estimators, on shapes that nothing was tuned to."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import data_gen
import glade
import glas
from bench import Bench, Contender, case
from bench.evaluator import LinearProblem, relative_error, relative_gap

ITERATIONS = sorted({round(1.2**power) for power in range(39)})


def sizes(bench: Bench) -> list[int]:
    return bench.size(full=[1_000, 1_000_000, 20_000_000], quick=[1_000])


def aggregate_jobs() -> dict[str, tuple[glade.GLA, str, Callable[[Any, Any], Any], float]]:
    """Our GLA, DuckDB's query, Polars's, and the relative error allowed against Polars's answer."""

    def grouped(key: str) -> Any:
        query = f"select avg(x) from t group by {key}"
        mean = lambda pl, t: t.group_by(key).agg(pl.col("x").mean()).select("x")  # noqa: E731
        return glade.GroupBy([key], glas.Mean("x")), query, mean, 1e-9

    def top_counts(pl: Any, t: Any) -> Any:
        return t.group_by("text").len().top_k(10, by="len").select("len")

    def bins(pl: Any, t: Any) -> Any:
        return t.group_by((pl.col("x") * 10).cast(pl.Int8)).len().select("len")

    return {
        "count where": (
            glade.Where("x < 0.3", glas.Count()),
            "select count(*) from t where x < 0.3",
            lambda pl, t: t.select((pl.col("x") < 0.3).sum()),
            0,
        ),
        "sum": (glas.Sum("few"), "select sum(few) from t", lambda pl, t: t.select(pl.sum("few")), 0),
        "mean": (glas.Mean("x"), "select avg(x) from t", lambda pl, t: t.select(pl.mean("x")), 1e-9),
        "variance": (
            glas.Variance("x"),
            "select var_samp(x) from t",
            lambda pl, t: t.select(pl.var("x")),
            1e-9,
        ),
        "min": (glas.Min("x"), "select min(x) from t", lambda pl, t: t.select(pl.min("x")), 0),
        "max": (glas.Max("many"), "select max(many) from t", lambda pl, t: t.select(pl.max("many")), 0),
        "median": (
            glas.Quantiles("x", 0.5),
            "select approx_quantile(x, 0.5) from t",
            lambda pl, t: t.select(pl.median("x")),
            0.01,
        ),
        "distinct": (
            glas.Distinct("many"),
            "select count(distinct many) from t",
            lambda pl, t: t.select(pl.n_unique("many")),
            0.03,
        ),
        "top 10": (
            glas.TopK("text"),
            "select count(*) n from t group by text order by n desc limit 10",
            top_counts,
            0,
        ),
        "histogram": (
            glas.Histogram("x", 10, range=(0, 1)),
            "select count(*) from t group by floor(x * 10)",
            bins,
            1e-5,
        ),
        "covariance": (
            glas.Covariance(["x", "y"]),
            "select unnest([var_samp(x), var_samp(y), covar_samp(x, y), covar_samp(x, y)]) from t",
            lambda pl, t: t.select(a=pl.var("x"), b=pl.var("y"), c=pl.cov("x", "y"), d=pl.cov("x", "y")),
            1e-6,
        ),
        "mean by 7 integers": grouped("few"),
        "mean by 1,000 texts": grouped("text"),
        "mean by a key for every 10 rows": grouped("many"),
    }


def sorted_numbers(value: Any) -> np.ndarray:
    """Any contender's answer in one form. Groups come in any order, so their values are sorted."""
    if isinstance(value, dict):
        value = value["counts"]
    if hasattr(value, "column_names"):
        value = value[
            next(name for name in ("count", "value", value.column_names[0]) if name in value.column_names)
        ]
    return np.sort(np.asarray(value, np.float64), axis=None)


@case
def sweep_aggregates(bench: Bench) -> None:
    """The built-in aggregates on a stored table, against DuckDB and Polars with the rows in their memory."""
    import duckdb
    import polars
    import pyarrow as pa

    engine, connection = glade.Engine(), duckdb.connect()
    for rows in sizes(bench):
        rng = np.random.default_rng(0)
        texts = pa.array([f"text {n}" for n in range(1000)]).take((1000 * rng.random(rows) ** 2).astype(int))
        numbers = {"few": rng.integers(7, size=rows), "many": 1_000_003 * rng.integers(rows // 10, size=rows)}
        source = pa.table({"x": rng.random(rows), "y": rng.random(rows), "text": texts, **numbers})
        table = glade.import_table(source, bench.folder / "table")
        frame = polars.DataFrame(source).cast({"text": polars.Categorical})
        connection.execute("create or replace table t as from source")
        jobs = aggregate_jobs() | {
            "sample of 100": (
                glas.Sample(100, columns=["few"]),
                "select few from t using sample reservoir(100 rows)",
                lambda pl, t: t.select("few").sample(100),
                0.5,
            )
        }
        for name, (gla, query, in_polars, allowed) in jobs.items():
            expected = sorted_numbers(in_polars(polars, frame))
            bench.compare(
                f"{name}, {rows:,} rows",
                {
                    "glade": partial(lambda gla, table: engine.run(gla, table).value, gla, table),
                    "duckdb": Contender(
                        partial(lambda sql: connection.sql(sql).to_arrow_table(), query), "duckdb"
                    ),
                    "polars": Contender(partial(in_polars, polars, frame), "polars"),
                },
                score=partial(
                    lambda expected, value: relative_error(sorted_numbers(value), expected), expected
                ),
                accept=float(allowed).__ge__,
                score_name="error",
            )
    engine.close()


def compare_fits(bench: Bench, title: str, problem: LinearProblem, ours: Any, peers: dict[str, Any]) -> None:
    """`ours` takes a tolerance and each peer an iteration count, and they return coef and intercept.

    The optimum is ours at a tight tolerance. Were it not the lowest, a peer's gap would show as negative.
    """
    optimum = problem.objective(*ours(1e-6 if problem.loss == "hinge" else 1e-7))
    gap = 1e-3 if problem.loss == "hinge" else 1e-4
    contenders = {name: Contender(run, "scikit-learn", efforts=ITERATIONS) for name, run in peers.items()}
    bench.compare(
        title,
        {"glade": partial(ours, gap), **contenders},
        score=lambda model: relative_gap(problem.objective(*model), optimum),
        accept=lambda found: found <= gap,
        score_name="gap",
        repeats=min(bench.repeats, 2),
    )


def fitted(estimator: Any, x: Any, y: Any, **options: Any) -> tuple[Any, Any]:
    estimator.set_params(**options).fit(x, y)
    return estimator.coef_, estimator.intercept_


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
        ("30,000 x 37, 30 classes", dense(rows=30_000, width=37, classes=30, correlated=False), np.float32),
        ("1M sparse rows of 3", sparse(width=100_000, nonzeros=3), np.float64),
        ("5,000 sparse rows of 3,000", sparse(rows=5_000, width=200_000, nonzeros=3_000), np.float64),
    ]
    for title, rows, dtype in bench.size(full=shapes, quick=shapes[:2]):
        data = rows.in_memory()
        x, y = data["features"].astype(dtype, copy=False), data["label"]
        is_binary, is_narrow = y.min() < 0, x.shape[1] < 100
        solvers = ["newton-cholesky"] * bool(is_narrow and is_binary) + ["lbfgs", "newton-cg"]
        estimator: dict[str, Any] = {
            solver: LogisticRegression(solver=solver, tol=1e-12) for solver in solvers
        }
        if not isinstance(x, np.ndarray):
            dual = LogisticRegression(solver="liblinear", dual=True, tol=1e-12, random_state=0)
            estimator = {"liblinear dual": dual} | estimator  # the likely winner first, to cut the rest short
        peers = {
            f"scikit-learn {name}": partial(_with_iterations, one, x, y) for name, one in estimator.items()
        }
        ours = partial(_with_tolerance, estimators.LogisticRegression(), x, y)
        compare_fits(bench, title, LinearProblem(x, y, "logistic" if is_binary else "softmax"), ours, peers)


def _with_iterations(estimator: Any, x: Any, y: Any, iterations: int) -> tuple[Any, Any]:
    return fitted(estimator, x, y, max_iter=iterations)


def _with_tolerance(estimator: Any, x: Any, y: Any, tolerance: float) -> tuple[Any, Any]:
    return fitted(estimator, x, y, tol=tolerance)


@case
def sweep_trainers(bench: Bench) -> None:
    """The SVM, least squares and k-means through `glade.run`, against scikit-learn, on generated rows."""
    shapes = [(1_000, 37), (1_000_000, 3), (200_000, 37), (5_000, 2_000)]
    for rows, width in bench.size(full=shapes, quick=shapes[:1]):
        data = data_gen.Classify(rows=rows, width=width).in_memory()
        data["features"] = data["features"].astype(np.float64)
        _compare_trainers(bench, f"{rows:,} x {width:,}, float64", data)


def _compare_trainers(bench: Bench, shape: str, data: dict[str, Any]) -> None:
    from sklearn.cluster import KMeans
    from sklearn.linear_model import Ridge
    from sklearn.svm import LinearSVC

    x, y = data["features"], data["label"]

    def ours(trainer: Any, tolerance: float) -> tuple[Any, Any]:
        model = glade.run(trainer(tolerance=tolerance), dict(data)).value
        return model.coef, model.intercept

    ridges = {
        f"scikit-learn {s}": partial(_with_iterations, Ridge(solver=s, tol=1e-12), x, y)
        for s in ("cholesky", "lsqr")
    }
    compare_fits(
        bench,
        f"least squares, {shape}",
        LinearProblem(x, y, "squared"),
        partial(ours, glas.LeastSquares),
        ridges,
    )
    if x.shape[1] < 100 or bench.quick:
        svm = LinearSVC(loss="hinge", tol=1e-12, random_state=0)
        liblinear = {"scikit-learn liblinear": lambda effort: _with_iterations(svm, x, y, 10 * effort)}
        compare_fits(bench, f"SVM, {shape}", LinearProblem(x, y, "hinge"), partial(ours, glas.SVM), liblinear)

    start = x[:11]

    def inertia(centers: np.ndarray) -> float:
        return float(np.sum((np.square(centers).sum(axis=1) - 2 * x @ centers.T).min(axis=1)) + np.vdot(x, x))

    def theirs() -> np.ndarray:
        return KMeans(11, init=start, max_iter=10, tol=0).fit(x).cluster_centers_

    k_means = glas.KMeans(11, "features", start=start, tolerance=0, max_iterations=10)
    expected = inertia(theirs())
    bench.compare(
        f"k-means, 10 iterations, {shape}",
        {
            "glade": lambda: glade.run(k_means, dict(data)).value.centers,
            "scikit-learn": Contender(theirs, "scikit-learn"),
        },
        score=lambda centers: relative_gap(inertia(np.asarray(centers)), expected),
        accept=lambda gap: gap < 1e-3,
        score_name="gap",
    )
