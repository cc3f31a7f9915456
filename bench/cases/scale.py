"""More data than memory, wide models, and a cluster."""

import shutil
import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import psutil

import data_gen
import glade
import glas
from bench import Bench, Contender, Skip, case
from bench.cases.kernels import candidate_pass
from bench.cases.online import Costly
from bench.cluster import LoopbackCluster
from bench.commands import glade_command, write_config, write_flat_file
from bench.machine import PeakMemory, evict


def read_through(folder: Path) -> None:
    buffer = bytearray(16 << 20)
    for path in folder.iterdir():
        with path.open("rb", buffering=0) as file:
            while file.readinto(buffer):
                pass


@case
def out_of_core(bench: Bench) -> None:
    """Training on generated classify50M, which is larger than memory, against one cold read of it."""
    rows = bench.size(full=50_000_000, quick=100_000)
    if (
        not bench.quick
        and not psutil.virtual_memory().total < rows * 800 < shutil.disk_usage(bench.folder).free
    ):
        raise Skip("it needs 40 GB of free disk, and less memory than that")
    path, warm_up = bench.folder / "table.glade", bench.folder / "small.glade"
    data_gen.Classify(rows=rows).write(path)
    data_gen.Classify(rows=100_000).write(warm_up)
    engine = glade.Engine()

    def cold(run: Any) -> Contender:
        """Workers are started afresh, since their mapped pages cannot be evicted, and load their kernels."""

        def before() -> None:
            engine.close()
            run(warm_up)
            evict(path)

        return Contender(partial(run, path), before=before, once=True)

    def train(data: Path, **options: Any) -> glade.Result:
        with PeakMemory() as memory:
            result = engine.run(glas.Logistic(), data, **options)
        if data == path:
            setting = f"error = {options['error']}" if options else "defaults"
            bench.record(f"{setting}: passes", result.rows_read / rows)
            bench.record(f"{setting}: private memory of all processes", memory.peak / 1e9, "GB", at_most=1)
            bench.record(f"{setting}: objective", result.value.objective)
        return result

    def one_pass(count: int, data: Path) -> Any:
        return engine.run(candidate_pass(glade.open_table(data), count), data)

    title, read = f"generated, {rows:,} x 200", cold(read_through)
    with engine:
        bench.compare(f"{title}, defaults", {"glade": cold(train), "one cold read": read}, target=1 / 3)
        early = cold(partial(train, error=0.001))
        bench.compare(f"{title}, error = 0.001", {"glade": early, "one cold read": read}, target=4)
        passes = {f"glade, s = {count}": cold(partial(one_pass, count)) for count in (32, 1)}
        bench.compare(f"{title}, one cold exact pass", passes, target=1 / 1.15)


@case
def growth(bench: Bench) -> None:
    """Time and private memory of whole commands, at some rows and at ten times as many."""
    base = bench.size(full=4_000_000, quick=20_000)
    source, table = bench.folder / "rows.parquet", bench.folder / "rows.glade"
    glas_to_run: dict[str, dict[str, Any]] = {
        "group-by": {"name": "mean", "column": "features0", "by": "key"},
        "training": {"name": "logistic", "features": [f"features{j}" for j in range(16)]},
    }
    commands: dict[str, tuple[Any, ...]] = {"import": ("import", source, table)}
    for name, gla in glas_to_run.items():
        commands[name] = "run", write_config(bench.folder / f"{name}.toml", data={"path": table}, gla=gla)
    figures: dict[str, list[tuple[float, int]]] = {name: [] for name in commands}
    for rows in bench.size(full=[base // 4, base, 10 * base], quick=[base, 10 * base]):  # the first compiles
        batches = data_gen.Classify(rows=rows, width=16).batches()
        write_flat_file((batch | {"key": np.arange(len(batch["label"])) % 1000} for batch in batches), source)
        for name, command in commands.items():
            with PeakMemory() as memory:
                began = time.perf_counter()
                glade_command(*command)
            figures[name].append((time.perf_counter() - began, memory.growth))
    for name, (*_, (seconds, nbytes), (more_seconds, more_bytes)) in figures.items():
        bench.record(f"{name}: time for 10x {base:,} rows", more_seconds / seconds, "x", at_most=12)
        bench.record(f"{name}: private memory at {base:,} rows", nbytes / 1e6, "MB")
        bench.record(f"{name}: private memory at {10 * base:,} rows", more_bytes / 1e6, "MB")


@case
def widest_model(bench: Bench) -> None:
    """Default logistic regression with 50 million generated sparse features."""
    rows, width = bench.size(full=(1_000_000, 50_000_000), quick=(5000, 100_000))
    table = data_gen.Sparse(rows=rows, width=width).write(bench.folder / "table.glade")
    free = least_free = psutil.virtual_memory().available
    for latest in glade.stream(glas.Logistic(), table):
        result, least_free = latest, min(least_free, psutil.virtual_memory().available)
    bench.record(f"{rows:,} x {width:,}: time", result.seconds, "s")
    bench.record("converged", result.value.converged, at_least=1)
    bench.record("most memory in use between iterations", (free - least_free) / 1e9, "GB")


@case
def cluster(bench: Bench) -> None:
    """A pass on two Dask workers on loopback, against the local engine with two workers."""

    if bench.quick:
        raise Skip("starting a cluster takes longer than a quick run allows")
    rows = 80_000_000
    values = {"x": np.random.default_rng(0).random(rows)}
    table = glade.write_table([values], bench.folder / "table.glade", order="random")
    tiny = glade.import_table({"x": np.ones(100)}, bench.folder / "tiny.glade")
    with (
        LoopbackCluster(bench.folder, threads=1) as machines,
        glade.Engine(cluster=machines.client) as remote,
        glade.Engine(workers=2) as local,
    ):
        for title, data, target in (
            (f"generated, {rows:,} rows", table, 1 / 1.2),
            ("an empty pass", tiny, None),
        ):
            contenders = {
                "glade on Dask": partial(remote.run, Costly(), remote.table(data)),
                "glade, local": partial(local.run, Costly(), data),
            }
            bench.compare(title, contenders, target=target)
