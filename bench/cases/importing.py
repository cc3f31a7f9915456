"""Converting files to tables, shuffle included, and measuring arrays in memory."""

import shutil
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

import data_gen
import glade
from bench import Bench, Contender, case
from bench.commands import write_flat_file, write_sparse_lines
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
def sweep_imports(bench: Bench) -> None:
    """Odd shapes, CoNLL and .npy to a shuffled table, against peers that also shuffle and save the rows."""
    saved = bench.folder / "saved"
    for rows, width in bench.size(full=[(4_000_000, 3), (400_000, 37), (8_000, 2_000)], quick=[(1_000, 37)]):
        data, shape = data_gen.Classify(rows=rows, width=width).in_memory(), f"{rows:,} x {width:,}"
        for kind in ("csv", "parquet"):
            source = write_flat_file([data], bench.folder / f"rows.{kind}")
            peers = {
                "duckdb, only loading": duckdb_load(source),
                "polars": Contender(partial(polars_import, source, saved), "polars"),
            }
            compare_imports(bench, f"{kind}, {shape}", source, rows, peers)
        np.save(source := bench.folder / "rows.npy", data["features"])
        peers = {"numpy": Contender(partial(numpy_import, source, saved), "numpy")}
        compare_imports(bench, f"npy, {shape}", source, rows, peers)
    sentences = bench.size(full=300_000, quick=1_000)
    source = write_conll(sentences, bench.folder / "rows.conll")
    peers = {"polars": Contender(partial(polars_import, source, saved), "polars")}
    compare_imports(bench, f"CoNLL, {sentences:,} sentences", source, sentences, peers)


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


def compare_imports(
    bench: Bench, title: str, source: Path, rows: int, peers: dict[str, Contender], **options: Any
) -> None:
    bench.compare(
        f"generated, {title}, {source.stat().st_size / 1e6:,.0f} MB",
        {"glade": importer(bench, source), **peers},
        score=float,
        accept=float(rows).__eq__,
        score_name="rows",
        **options,
    )


def compare_with_duckdb(bench: Bench, kind: str) -> None:
    source = bench.folder / f"rows.{kind}"
    shapes = (
        ("100 float columns", float_rows, bench.size(full=500_000, quick=10_000)),
        ("numbers, dates and text", mixed_rows, bench.size(full=8_000_000, quick=100_000)),
    )
    for title, pieces, rows in shapes:
        write_table_file(pieces(rows), source)
        compare_imports(bench, title, source, rows, {"duckdb": duckdb_load(source)}, target=0.5)


def duckdb_load(source: Path) -> Contender:
    import duckdb

    connection, query = duckdb.connect(), f"create table t as from read_{source.suffix[1:]}(?)"
    return Contender(
        lambda: connection.execute(query, [str(source)]).fetchall()[0][0],
        "duckdb",
        before=lambda: connection.execute("drop table if exists t"),
    )


def polars_import(source: Path, saved: Path) -> int:
    import polars as pl

    if source.suffix == ".conll":
        tokens = pl.read_csv(source, separator=" ", has_header=False, quote_char=None)
        is_gap = pl.first().is_null()
        numbered = tokens.with_columns(sentence=is_gap.cum_sum()).filter(~is_gap)
        frame = numbered.group_by("sentence").agg(pl.all())
    else:
        frame = pl.read_csv(source) if source.suffix == ".csv" else pl.read_parquet(source)
    saved.unlink(missing_ok=True)
    frame.sample(fraction=1, shuffle=True).write_ipc(saved, compression="uncompressed")
    return len(frame)


def numpy_import(source: Path, saved: Path) -> int:
    values = np.load(source, mmap_mode="r")
    saved.unlink(missing_ok=True)
    values.take(np.random.default_rng(0).permutation(len(values)), axis=0).tofile(saved)
    return len(values)


def write_conll(sentences: int, path: Path) -> Path:
    random = np.random.default_rng(0)
    lines = np.array([f"word{n} T{n % 45} {'BIO'[n % 3]}-{n % 7}\n" for n in range(50_000)], object)
    ends = np.cumsum(random.integers(1, 40, sentences))
    path.write_text("".join(np.insert(lines[random.zipf(1.2, ends[-1]) % len(lines)], ends, "\n")))
    return path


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
