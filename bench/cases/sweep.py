"""A sweep of the built-in aggregates, on sizes and keys that nothing was tuned to."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import glade
import glas
from bench import Bench, Contender, case
from bench.evaluator import relative_error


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
