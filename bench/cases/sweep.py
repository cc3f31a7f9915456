"""A sweep of the built-in aggregates, on sizes and keys that nothing was tuned to.

Ours read a stored table, and an Arrow frame that they have not seen before. The peers have the rows in
their own memory.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

import glade
import glas
from bench import Bench, case
from bench.cases.aggregates import Loaded
from bench.cases.online import Ratio
from bench.evaluator import relative_error

_IN_MEMORY = "glade, from a frame"


@dataclass
class Job:
    gla: glade.GLA
    sql: str
    polars: Callable[[Any], Any]  # from a lazy frame to a query
    allowed: float = 1e-9  # the relative error against the SQL's answer
    exact_sql: str = ""  # where `sql` is approximate


class WeightedMean(Ratio):
    def inputs(self) -> dict[str, str]:
        return {"units": "y"}


def aggregate_jobs(pl: Any) -> dict[str, Job]:
    x, y = pl.col("x"), pl.col("y")

    def one(gla: glade.GLA, sql: str, *outputs: Any, **options: Any) -> Job:
        named = [output.alias(str(number)) for number, output in enumerate(outputs)]
        return Job(gla, f"select {sql} from t", lambda t: t.select(named), **options)

    def mean_where(condition: str, test: Any) -> Job:
        gla = glade.Where(condition, glas.Mean("x"))
        return Job(gla, f"select avg(x) from t where {condition}", lambda t: t.filter(test).select(x.mean()))

    return {
        "count where": Job(
            glade.Where("x < 0.3", glas.Count()),
            "select count(*) from t where x < 0.3",
            lambda t: t.select((x < 0.3).sum()),
        ),
        "mean where half pass": mean_where("y < 0.5", y < 0.5),
        "mean where few pass": mean_where(
            "y < 0.1 and few in (1, 3)", (y < 0.1) & pl.col("few").is_in([1, 3])
        ),
        "sum": one(glas.Sum("few"), "sum(few)", pl.sum("few")),
        "mean": one(glas.Mean("x"), "avg(x)", x.mean()),
        "variance": one(glas.Variance("x"), "var_samp(x)", x.var()),
        "min": one(glas.Min("x"), "min(x)", x.min()),
        "max": one(glas.Max("many"), "max(many)", pl.max("many")),
        "a user's row kernel": one(WeightedMean(), "sum(x * y) / sum(y)", x.dot(y) / y.sum()),
        "median": one(
            glas.Quantiles("x", 0.5),
            "approx_quantile(x, 0.5)",
            x.median(),
            allowed=0.01,
            exact_sql="select median(x) from t",
        ),
        "exact median": one(glas.ExactQuantiles("x", 0.5), "median(x)", x.median()),
        "distinct": one(glas.Distinct("many"), "count(distinct many)", pl.n_unique("many"), allowed=0.03),
        "covariance": one(
            glas.Covariance(["x", "y"]),
            "var_samp(x), var_samp(y), covar_samp(x, y), covar_samp(y, x)",
            *(x.var(), y.var(), pl.cov(x, y), pl.cov(x, y)),
        ),
        "top 10": Job(
            glas.TopK("text"),
            "select count(*) n from t group by text order by n desc limit 10",
            lambda t: t.group_by("text").len().top_k(10, by="len").select("len"),
        ),
        "largest rows": Job(
            glas.Largest("x", columns=["x", "y"]),
            "select x, y from t order by x desc limit 10",
            lambda t: t.select("x", "y").top_k(10, by="x"),
        ),
        "histogram": Job(
            glas.Histogram("x", 10, range=(0, 1)),
            "select count(*) from t group by floor(x * 10)",
            lambda t: t.group_by((x * 10).cast(pl.Int8)).len().select("len"),
            1e-5,
        ),
        "sample of 100": Job(
            glas.Sample(100, columns=["x"]),
            "select x from t using sample reservoir(100 rows)",
            lambda t: t.select(x.sample(100)),
            0.35,
        ),
    }


def group_jobs(pl: Any) -> dict[str, Job]:
    x, y = pl.col("x"), pl.col("y")

    def by(keys: str, gla: glade.GLA, sql: str, *outputs: Any, allowed: float = 1e-9) -> Job:
        names, named = keys.split(", "), [one.alias(str(number)) for number, one in enumerate(outputs)]
        query = f"select {keys}, {sql} from t group by {keys}"
        return Job(glade.GroupBy(names, gla), query, lambda t: t.group_by(names).agg(named), allowed)

    keys = {
        "7 integers": "few",
        "1,000 texts": "text",
        "3,000 dates": "day",
        "1,000 floats": "price",
        "two keys": "day, text",
        "a key for every 10 rows": "many",
        "a text for every 20 rows": "user",
    }
    four = glade.Together([glas.Mean("x"), glas.Max("y"), glas.Variance("y"), WeightedMean()])
    return {f"mean by {name}": by(key, glas.Mean("x"), "avg(x)", x.mean()) for name, key in keys.items()} | {
        "four together by a key for every 10 rows": by(
            "many",
            four,
            "avg(x), max(y), var_samp(y), sum(x * y) / sum(y)",
            *(x.mean(), y.max(), y.var(), (x * y).sum() / y.sum()),
        ),
        "median by 3,000 dates": by("day", glas.Quantiles("x", 0.5), "median(x)", x.median(), allowed=0.02),
        "distinct by 3,000 dates": by(
            "day", glas.Distinct("many"), "count(distinct many)", pl.n_unique("many"), allowed=0.04
        ),
    }


def generated(rows: int, names: list[str]) -> pa.Table:
    rng = np.random.default_rng(0)

    def texts(stem: str, count: int, codes: np.ndarray) -> pa.Array:
        words = [f"{stem} {number}" for number in rng.permutation(count).tolist()]
        return pa.DictionaryArray.from_arrays(codes.astype(np.int32), words)

    makers = {
        "x": lambda: rng.random(rows),
        "y": lambda: rng.random(rows),
        "few": lambda: rng.integers(7, size=rows),
        "many": lambda: 1_000_003 * rng.integers(rows // 10, size=rows),
        "text": lambda: texts("text", 1000, 1000 * rng.random(rows) ** 2),
        "user": lambda: texts("user", rows // 20, rng.integers(rows // 20, size=rows)),
        "day": lambda: np.datetime64("2020-01-01") + rng.integers(3000, size=rows),
        "price": lambda: rng.integers(1000, size=rows) / 100,
    }
    return pa.table({name: makers[name]() for name in names})


def sorted_numbers(value: Any, gla: glade.GLA) -> np.ndarray:
    """Any contender's answer in one form. Groups come in any order, so their values are sorted."""
    if isinstance(value, dict):
        value = value["counts"]
    elif hasattr(value, "__arrow_c_stream__"):
        table = pa.table(value).drop_columns(gla.keys if isinstance(gla, glade.GroupBy) else []).flatten()
        ours = [name for name in ("count", "value") if name in table.column_names]
        table = table.select(ours[:1] or table.column_names)
        value = [column.cast(pa.float64()).to_numpy() for column in table.columns]
    return np.sort(np.nan_to_num(np.asarray(value, np.float64)), axis=None)


def sweep(bench: Bench, columns: list[str], jobs_for: Callable[[Any], dict[str, Job]]) -> None:
    for rows in bench.size(full=[1_000, 1_000_000, 20_000_000], quick=[1_000]):
        frame = generated(rows, columns)
        loaded = Loaded(frame, glade.import_table(frame, bench.folder / "table"))
        for name, job in jobs_for(loaded.pl).items():
            compare(bench, f"{name}, {rows:,} rows", job, loaded, frame)


def compare(bench: Bench, title: str, job: Job, loaded: Loaded, frame: pa.Table) -> None:
    expected = sorted_numbers(loaded.duckdb.sql(job.exact_sql or job.sql).to_arrow_table(), job.gla)
    contenders = loaded.contenders(job.gla, job.sql, job.polars)
    is_long = isinstance(job.gla, glade.GroupBy) and len(frame) > 1_000_000
    ours = {"glade": contenders.pop("glade"), _IN_MEMORY: lambda: glade.run(job.gla, frame).value}
    found = bench.compare(
        title,
        ours | {name: replace(peer, once=is_long) for name, peer in contenders.items()},
        score=lambda value: relative_error(sorted_numbers(value, job.gla), expected),
        accept=lambda error: error <= job.allowed,
        score_name="error",
        repeats=1 if is_long else None,
    )
    if found["speedup"] and (seconds := found["medians"][_IN_MEMORY]):
        bench.record(f"{title}, from a frame", found["speedup"] * found["medians"]["glade"] / seconds, "x")


@case
def sweep_aggregates(bench: Bench) -> None:
    """The built-in aggregates, filters and a user's kernel, against DuckDB and Polars."""
    sweep(bench, ["x", "y", "few", "many", "text"], aggregate_jobs)


@case
def sweep_groups(bench: Bench) -> None:
    """Grouping by few and by millions of keys of each type, against DuckDB and Polars."""
    sweep(bench, ["x", "y", "few", "many", "text", "user", "day", "price"], group_jobs)
