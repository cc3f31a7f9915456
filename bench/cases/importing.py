"""Converting files to tables, shuffle included, and measuring arrays in memory."""

import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

import data_gen
import glade
from bench import Bench, Contender, case
from bench.commands import write_sparse_lines
from bench.machine import PeakMemory
from glade.cli.export import write_table_file

ROWS_PER_PIECE = 100_000


@case
def import_libsvm(bench: Bench) -> None:
    """LIBSVM text to a shuffled table, against Vowpal Wabbit only reading the same rows."""
    # The values have seven decimals, which float32 cannot hold, so the table is float64.
    rows = data_gen.Sparse(rows=bench.size(full=1_000_000, quick=20_000))
    libsvm = write_sparse_lines(rows.batches(), bench.folder / "rows.libsvm")
    vw_text = write_sparse_lines(rows.batches(), bench.folder / "rows.vw", " | ")

    def vowpal_wabbit() -> int:
        from vowpalwabbit import Workspace

        workspace = Workspace(arg_list=["--noop", "--quiet", "-d", str(vw_text)])
        examples = workspace.get_weighted_examples()
        workspace.finish()
        return examples

    bench.compare(
        f"generated, {libsvm.stat().st_size / 1e6:,.0f} MB",
        {"glade": importer(bench, libsvm), "vowpal wabbit": Contender(vowpal_wabbit, "vowpalwabbit")},
        score=float,
        accept=float(rows.rows).__eq__,
        score_name="rows",
        target=2,
    )


@case
def import_csv(bench: Bench) -> None:
    """CSV to a shuffled table, against DuckDB loading it into memory."""
    compare_with_duckdb(bench, "csv")


@case
def import_parquet(bench: Bench) -> None:
    """Parquet to a shuffled table, against DuckDB loading it into memory."""
    compare_with_duckdb(bench, "parquet")


@case
def import_scaling(bench: Bench) -> None:
    """Time and private memory of an import at ten times the rows."""
    source, seconds, memory = bench.folder / "rows.csv", [], []
    smaller = bench.size(full=2_000_000, quick=20_000)
    for rows in (smaller, 10 * smaller):
        write_table_file(mixed_rows(rows), source)
        contender: Any = importer(bench, source)
        times = []
        with PeakMemory() as peak:
            for _ in range(2):
                contender.before()
                started = time.perf_counter()
                contender.run()
                times.append(time.perf_counter() - started)
        seconds.append(min(times))
        memory.append(peak.peak)
        bench.record(f"generated CSV, {rows:,} rows: time", seconds[-1], "s")
        bench.record(f"generated CSV, {rows:,} rows: peak private memory", memory[-1] / 1e6, "MB")
    bench.record("time at ten times the rows", seconds[1] / seconds[0], "x", at_most=12)


@case
def column_statistics(bench: Bench) -> None:
    """Per-feature statistics of arrays in memory, against NumPy's or SciPy's column sums alone."""
    dense = np.random.default_rng(0).random((bench.size(full=2_000_000, quick=50_000), 200), np.float32)
    sparse = data_gen.Sparse(rows=bench.size(full=1_000_000, quick=20_000)).in_memory()["features"]
    for kind, matrix, peer in (("dense", dense, "numpy"), ("sparse", sparse, "scipy")):
        bench.compare(
            f"generated, {kind}, {matrix.shape[0]:,} x {matrix.shape[1]:,}",
            {
                "glade": lambda matrix=matrix: glade.as_table({"x": matrix})["x"].stats,  # type: ignore[misc]
                f"{peer}, sums only": Contender(lambda matrix=matrix: matrix.sum(axis=0), peer),
            },
        )


def importer(bench: Bench, source: Path) -> Contender:
    table = bench.folder / "table"
    return Contender(
        lambda: glade.import_table(source, table).rows,
        before=lambda: shutil.rmtree(table, ignore_errors=True),
    )


def compare_with_duckdb(bench: Bench, kind: str) -> None:
    import duckdb

    source, connection = bench.folder / f"rows.{kind}", duckdb.connect()
    load = Contender(
        lambda: connection.execute(f"create table t as from read_{kind}(?)", [str(source)]).fetchall()[0][0],
        "duckdb",
        before=lambda: connection.execute("drop table if exists t"),
    )
    shapes = (
        ("100 float columns", float_rows, bench.size(full=500_000, quick=10_000)),
        ("numbers, dates and text", mixed_rows, bench.size(full=8_000_000, quick=100_000)),
    )
    for title, pieces, rows in shapes:
        write_table_file(pieces(rows), source)
        bench.compare(
            f"generated, {title}, {source.stat().st_size / 1e6:,.0f} MB",
            {"glade": importer(bench, source), "duckdb": load},
            score=float,
            accept=float(rows).__eq__,
            score_name="rows",
            target=0.5,
        )


def float_rows(rows: int) -> Iterator[Any]:
    random = np.random.default_rng(0)
    for start in range(0, rows, ROWS_PER_PIECE):
        values = random.standard_normal((100, min(ROWS_PER_PIECE, rows - start))).round(6)
        yield pa.table({f"x{number}": column for number, column in enumerate(values)})


def mixed_rows(rows: int) -> Iterator[Any]:
    random = np.random.default_rng(0)
    cities, users = (
        pa.array([f"{stem}{n}" for n in range(many)]) for stem, many in (("city ", 200), ("u", 50_000))
    )
    for start in range(0, rows, ROWS_PER_PIECE):
        count = min(ROWS_PER_PIECE, rows - start)
        yield pa.table(
            {
                "id": np.arange(start, start + count),
                "day": np.datetime64("2020-01-01") + random.integers(0, 1500, count),
                "city": cities.take(random.integers(0, len(cities), count)),
                "user": users.take(random.integers(0, len(users), count)),
                "items": pa.array(random.poisson(3, count), mask=random.random(count) < 0.02),
                "price": random.lognormal(3, 1, count).round(2),
                "score": random.random(count).round(6),
                "clicked": random.integers(0, 2, count),
            }
        )
