"""The fixed costs: starting the command, and a pass that has nothing to do."""

import statistics
import time
from dataclasses import dataclass
from functools import partial
from typing import Any

import data_gen
import glade
from bench import Bench, case
from bench.commands import glade_command, write_config


def timed(function: Any) -> tuple[float, Any]:
    started = time.perf_counter()
    output = function()
    return time.perf_counter() - started, output


def median_seconds(function: Any, repeats: int) -> float:
    return statistics.median(timed(function)[0] for _ in range(repeats))


@case
def startup(bench: Bench) -> None:
    """`glade --help`, and `glade run` on heart_scale with an empty cache and then a warm one."""
    bench.record("glade --help", median_seconds(partial(glade_command, "--help"), 5), "s", at_most=0.3)
    source = bench.public("libsvm/heart_scale")
    for method in bench.size(full=["auto", "bgd"], quick=["auto"]):
        config = write_config(
            bench.folder / "job.toml",
            data={"path": source},
            gla={"name": "logistic", "method": method},
            output={"model": "model.npz"},
        )
        cache = None if bench.quick else bench.folder / method
        run = partial(glade_command, "run", config, cache=cache)
        seconds, first = timed(run)
        if cache:
            bench.record(f"first run, {method}", seconds, "s", at_most=20)
            bench.record("its messages about compiling", first.stderr.lower().count("compiling"), at_least=1)
        bench.record(f"later runs, {method}", median_seconds(run, bench.repeats), "s", at_most=2)
        bench.record("their messages about compiling", run().stderr.lower().count("compiling"), at_most=0)


@dataclass
class EmptyPasses(glade.GLA):
    """Its value is the median time of a pass over every chunk that does nothing with them."""

    passes: int

    def init(self) -> dict[str, Any]:
        return {"nothing": glade.Additive()}

    def accumulate(self, state: Any, chunk: glade.Chunk) -> None:
        pass

    def iterate(self, run: Any) -> Any:
        seconds = []
        for _ in range(self.passes):
            started = time.perf_counter()
            yield glade.Pass(self)
            seconds.append(time.perf_counter() - started)
        return statistics.median(seconds)


@case
def empty_pass(bench: Bench) -> None:
    """The engine's own cost for a pass, with two warm workers."""
    rows = data_gen.Classify(rows=bench.size(full=1_000_000, quick=50_000), width=10)
    tables = {"processes": rows.write(bench.folder / "table"), "threads": rows.in_memory()}
    with glade.Engine(workers=2) as engine:
        for workers, table in tables.items():
            engine.run(EmptyPasses(1), table)
            bench.record(
                f"a pass, {workers}", 1e3 * engine.run(EmptyPasses(200), table).value, "ms", at_most=2
            )
            whole_run = partial(engine.run, EmptyPasses(1), table)
            bench.record(
                f"a run of one pass, {workers}", 1e3 * median_seconds(whole_run, 50), "ms", at_most=2
            )
