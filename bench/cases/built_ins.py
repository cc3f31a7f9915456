"""Each standard aggregate against DuckDB, Polars or scikit-learn."""

import functools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

import glade
import glas
from bench import Bench, Contender, case
from bench.cases.aggregates import ROWS, Loaded, relative_gap


@dataclass
class Job:
    gla: glade.GLA
    columns: list[str]
    sql: str
    polars: Callable[[Any], Any]  # from a lazy frame to a query
    #: Our answer's error against NumPy, and the most that it may be.
    error: Callable[[Any], float]
    allowed: float = 1e-9


@glade.jit
def _read(words: np.ndarray) -> int:
    seen = 0
    for index in range(len(words)):
        seen ^= words[index]
    return seen


def plain_read(pool: ThreadPoolExecutor, arrays: list[np.ndarray]) -> None:
    shares = [np.array_split(array.view(np.int64), glade.usable_cores()) for array in arrays]
    list(pool.map(_read, [share for column in shares for share in column]))


def hold(bench: Bench, jobs_for: Callable[[Any, dict[str, np.ndarray]], dict[str, Job]]) -> None:
    """A job must be no slower than the faster peer, or else within twice a plain read of its bytes."""
    rows, random = bench.size(full=ROWS, quick=100_000), np.random.default_rng(0)
    data = {
        "x": random.lognormal(size=rows),
        "id": random.integers(0, rows // 30, rows),
        "zipf": random.zipf(1.3, rows) % (rows // 30),
        "word": random.integers(0, 1000, rows, np.int32),
    }
    data["y"] = np.where(random.random(rows) < 0.01, np.nan, data["x"] + random.normal(size=rows))
    data["z"] = data["x"] + random.normal(size=rows)
    words = pa.DictionaryArray.from_arrays(data["word"], [f"w{code:03}" for code in range(1000)])
    columns = {name: pa.array(values, from_pandas=True) for name, values in data.items()}
    loaded = Loaded(pa.table(columns | {"word": words}))
    with ThreadPoolExecutor(glade.usable_cores()) as pool:
        for title, job in jobs_for(loaded.pl, data).items():
            contenders = loaded.contenders(job.gla, job.sql, job.polars)
            if (error := job.error(contenders["glade"]())) > job.allowed:
                raise AssertionError(f"{title} is wrong by {error:.2g}")
            peers = bench.compare(title, contenders)
            read = functools.partial(plain_read, pool, [data[name] for name in job.columns])
            reading = bench.compare(
                f"{title}, against reading", {"glade": contenders["glade"], "plain read": read}
            )
            margin = max(peers["speedup"], 2 * reading["speedup"])
            bench.record(
                f"{title}: the slower of the best peer and two reads, over ours", margin, "x", at_least=1
            )


@case
def moments(bench: Bench) -> None:
    """Counts, sums, moments, extremes and histograms of 18M rows."""

    def jobs(pl: Any, data: dict[str, np.ndarray]) -> dict[str, Job]:
        x, ids = data["x"], data["id"]

        def single(gla: Any, sql: str, method: str, expected: float) -> Job:
            query = getattr(pl.col(gla.column), method)()
            error = functools.partial(relative_gap, expected=expected)
            return Job(gla, [gla.column], f"select {sql} from t", lambda frame: frame.select(query), error)

        return {
            "count of a column with gaps": single(
                glas.Count("y"), "count(y)", "count", np.isfinite(data["y"]).sum()
            ),
            "sum of floats": single(glas.Sum("x"), "sum(x)", "sum", x.sum()),
            "sum of integers": single(glas.Sum("id"), "sum(id)", "sum", ids.sum()),
            "mean": single(glas.Mean("x"), "avg(x)", "mean", x.mean()),
            "variance": single(glas.Variance("x"), "var_samp(x)", "var", x.var(ddof=1)),
            "min of floats": single(glas.Min("x"), "min(x)", "min", x.min()),
            "max of integers": single(glas.Max("id"), "max(id)", "max", ids.max()),
            "covariance": Job(
                glas.Covariance(["x", "z"]),
                ["x", "z"],
                "select var_samp(x), covar_samp(x, z), var_samp(z) from t",
                lambda frame: frame.select(pl.var("x", 1), pl.cov("x", "z").alias("both"), pl.var("z", 1)),
                lambda matrix: relative_gap(matrix, np.cov(x, data["z"])),
            ),
            "histogram": Job(
                glas.Histogram("x", 50, range=(0, 10)),
                ["x"],
                "select floor(x * 5)::int, count(*) from t where x < 10 group by 1",
                lambda frame: frame.select(pl.col("x").hist(np.linspace(0, 10, 51).tolist())),
                lambda found: relative_gap(found["counts"], np.histogram(x, 50, (0, 10))[0]),
            ),
        }

    hold(bench, jobs)


@case
def sketches(bench: Bench) -> None:
    """Quantiles, distinct counts, top values and samples of 18M rows. Peers may use sketches."""

    def jobs(pl: Any, data: dict[str, np.ndarray]) -> dict[str, Job]:
        x = data["x"]

        def most_frequent(name: str) -> Job:
            counts = np.sort(np.bincount(data[name]))[:-11:-1]
            return Job(
                glas.TopK(name),
                [name],
                f"select approx_top_k({name}, 10) from t"
                if name == "zipf"
                else f"select {name}, count(*) from t group by 1 order by 2 desc limit 10",
                lambda frame: frame.group_by(name).len().top_k(10, by="len"),
                lambda found: relative_gap(found["count"], counts),
                0.01,
            )

        def median(gla: glade.GLA, sql: str, allowed: float) -> Job:
            return Job(
                gla,
                ["x"],
                f"select {sql} from t",
                lambda frame: frame.select(pl.median("x")),
                lambda found: abs(np.mean(x < found) - 0.5),
                allowed,
            )

        return {
            "median, sketched": median(glas.Quantiles("x", 0.5), "approx_quantile(x, 0.5)", 0.003),
            "median, exact": median(glas.ExactQuantiles("x", 0.5), "median(x)", 1e-9),
            "distinct count": Job(
                glas.Distinct("id"),
                ["id"],
                "select approx_count_distinct(id) from t",
                lambda frame: frame.select(pl.approx_n_unique("id")),
                lambda found: relative_gap(found, np.count_nonzero(np.bincount(data["id"]))),
                0.01,
            ),
            "most frequent integers": most_frequent("zipf"),
            "most frequent words": most_frequent("word"),
            "largest rows": Job(
                glas.Largest("x", columns=["x", "id"]),
                ["x"],
                "select x, id from t order by x desc limit 10",
                lambda frame: frame.select("x", "id").top_k(10, by="x"),
                lambda found: relative_gap(found["x"], np.sort(x)[:-11:-1]),
            ),
            "sample": Job(
                glas.Sample(1000, ["x"]),
                ["x"],
                "select x from t using sample reservoir(1000 rows)",
                lambda frame: frame.select(pl.col("x").sample(1000)),
                lambda found: abs(np.mean(found["x"].to_numpy() < np.median(x)) - 0.5),
                0.07,
            ),
        }

    hold(bench, jobs)


@case
def kmeans(bench: Bench) -> None:
    """Ten of Lloyd's iterations from the same start, against both of scikit-learn's algorithms."""
    shapes = bench.size(
        full=[(ROWS, 4, 8), (2_000_000, 20, 16), (500_000, 100, 50)], quick=[(20_000, 20, 16)]
    )
    for rows, width, k in shapes:
        compare_kmeans(bench, rows, width, k)


def compare_kmeans(bench: Bench, rows: int, width: int, k: int) -> None:
    random = np.random.default_rng(0)
    points = random.standard_normal((rows, width), np.float32)
    points += random.standard_normal((k, width), np.float32)[random.integers(0, k, rows)]
    start = points[:k].copy()

    def ours() -> np.ndarray:
        gla = glas.KMeans(k, start=start, tolerance=0, max_iterations=10)  # type: ignore[arg-type]
        return glade.run(gla, {"points": points}).value.centers

    def scikit_learn(algorithm: str) -> np.ndarray:
        from sklearn.cluster import KMeans

        model = KMeans(k, init=start, n_init=1, tol=0, max_iter=10, algorithm=algorithm, copy_x=False)
        return model.fit(points).cluster_centers_

    def cost(centers: np.ndarray) -> float:
        some = points[:200_000].astype(float)
        nearest = (np.square(centers).sum(axis=1) - 2 * some @ centers.T).min(axis=1)
        return float(nearest.sum() + np.square(some).sum())

    peers = {
        f"scikit-learn {name}": Contender(functools.partial(scikit_learn, name), "scikit-learn")
        for name in ("lloyd", "elkan")
    }
    reached = cost(ours())
    bench.compare(
        f"{rows:,} x {width} float32, k = {k}",
        {"glade": ours} | peers,
        score=lambda centers: cost(centers) / reached - 1,
        accept=lambda gap: abs(gap) < 1e-3,
        score_name="cost against ours",
        target=2,
    )
