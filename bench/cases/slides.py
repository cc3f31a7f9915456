"""The paper's four experiments, and its two claims, on generated look-alikes of its data."""

import importlib.util
import statistics
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import data_gen
import glade
import glas
from bench import Bench, case
from bench.curves import LineSearchSVM, curve, problem_of, vowpal_wabbit_curve
from bench.machine import evict
from glade.execution.read_ahead import advise


def classify(bench: Bench, rows: int) -> glade.Table:
    return data_gen.Classify(rows=bench.size(full=rows, quick=10_000)).write(bench.folder / "table")


def variants(gla: Any, counts: list[int]) -> dict[str, Any]:
    """The speculative forms of a method, with and without approximation."""
    return {
        f"{kind}, s = {s}": replace(gla, candidates=s, approximate=kind == "approximate")
        for kind in ("speculative", "approximate")
        for s in counts
    }


def plot_curves(
    bench: Bench,
    title: str,
    table: glade.Table,
    loss: str,
    methods: dict[str, Any],
    seconds: float,
    peer: bool = False,
) -> None:
    problem = problem_of(table, loss)
    with glade.Engine() as engine:
        limit = bench.size(full=seconds, quick=0.05)
        curves = {name: curve(engine, gla, table, problem, limit) for name, gla in methods.items()}
    if peer and importlib.util.find_spec("vowpalwabbit"):
        curves["Vowpal Wabbit"] = vowpal_wabbit_curve(
            problem, bench.folder, bench.size(full=[1, 2, 4], quick=[1])
        )
    elif peer:
        title += " (Vowpal Wabbit is missing)"
    title += f"; generated, {table.rows:,} x {table['features'].width:,}"
    bench.plot(title, curves, x="seconds", y="objective", log="xy")
    lowest = min(objective for points in curves.values() for _, objective in points)
    gaps = {
        name: [(t, max(value / lowest - 1, 1e-6)) for t, value in points] for name, points in curves.items()
    }
    bench.plot(
        "The same, as the distance from the lowest objective", gaps, x="seconds", y="relative gap", log="xy"
    )
    for gap in (1e-2, 1e-4):
        for name, points in gaps.items():
            if arrivals := [seconds for seconds, distance in points if distance <= gap]:
                bench.record(f"{name}: first seen within {gap:g} of the lowest", arrivals[0], "s")


@case
def slides_svm_bgd(bench: Bench) -> None:
    """An SVM by batch descent on classify50M: plain, line-search, speculative and approximate."""
    table = classify(bench, 2_000_000)
    exact = glas.SVM(method="bgd", approximate=False)
    steps: list[float] = bench.size(full=[0.3, 1, 3, 10], quick=[1])
    trials = [replace(exact, step=step, max_iterations=5) for step in steps]
    step = min(trials, key=lambda gla: glade.run(gla, table).value.objective).step
    methods = {
        f"plain, best step of {len(trials)}": replace(exact, step=step),
        "line search": LineSearchSVM(method="bgd", approximate=False, candidates=1),
        **variants(exact, bench.size(full=[4, 32], quick=[32])),
        'method = "auto"': glas.SVM(),
    }
    plot_curves(bench, "SVM, batch descent", table, "hinge", methods, seconds=2)


@case
def slides_logistic_sgd(bench: Bench) -> None:
    """Logistic regression by lock-free SGD on classify50M."""
    plain = glas.Logistic(method="sgd", parallel="no_lock", candidates=1, approximate=False)
    methods = {"plain": plain, **variants(plain, bench.size(full=[2, 4], quick=[4]))}
    plot_curves(bench, "Logistic, lock-free SGD", classify(bench, 500_000), "logistic", methods, 2, peer=True)


@case
def slides_splice(bench: Bench) -> None:
    """An SVM by SGD with two step sizes on splice."""
    rows = bench.size(full=data_gen.Splice(rows=500_000), quick=data_gen.Splice(rows=5_000, width=20_000))
    plain = glas.SVM(method="sgd", candidates=1, approximate=False)
    methods = {"plain": plain, **variants(plain, [2])}
    plot_curves(bench, "SVM, SGD", rows.write(bench.folder / "table"), "hinge", methods, 6, peer=True)


@case
def slides_two_parameters(bench: Bench) -> None:
    """Logistic regression on classify50M, searching over the step size and the batch size together."""
    step_only = glas.Logistic(method="sgd", candidates=4, approximate=False)
    both = variants(replace(step_only, batch_size="auto"), bench.size(full=[2, 4], quick=[4]))
    methods = {"plain": replace(step_only, candidates=1), "step alone, s = 4": step_only, **both}
    plot_curves(bench, "Logistic, two parameters", classify(bench, 1_000_000), "logistic", methods, seconds=2)


@case
def slides_candidates(bench: Bench) -> None:
    """The time of an exact iteration against the number of candidates, in memory and from disk."""
    table = classify(bench, 2_000_000)
    counts = bench.size(full=[1, 2, 4, 8, 16, 32, 64], quick=[1, 32])
    lines: dict[str, list[tuple[float, float]]] = {"in memory": [], "from disk": []}
    for place, points in lines.items():
        for s in counts:
            gla = glas.Logistic(method="bgd", candidates=s, approximate=False, tolerance=1e-12)
            points.append((s, glade.run(TimedIterations(gla, cold=place == "from disk"), table).value))
        bench.record(f"32 candidates against 1, {place}", dict(points)[32] / dict(points)[1], "x the time")
    bench.plot(
        f"Time per iteration; generated, {table.rows:,} x 200", lines, x="candidates", y="seconds", log="x"
    )


class Unmap(glade.GLA):
    """Makes each worker let go of the table's pages, since mapped pages cannot be evicted."""

    def init(self) -> dict[str, Any]:
        return {"nothing": glade.Additive()}

    def accumulate(self, state: Any, chunk: glade.Chunk) -> None:
        advise(chunk.table, ["features"], "MADV_DONTNEED")


@dataclass
class TimedIterations(glade.GLA):
    """Its value is the median time of a trainer's first three iterations."""

    trainer: glade.GLA
    cold: bool

    def iterate(self, run: Any) -> glade.Passes:
        algorithm, sample = self.trainer.prepared(run.table).iterate(run), None
        seconds = [0.0] * 4
        with suppress(StopIteration):
            while (request := algorithm.send(sample)) and len(run.progress.history) < len(seconds):
                if self.cold:
                    yield glade.Pass(Unmap())
                    evict(run.table.path)
                started = time.perf_counter()
                sample = yield request
                seconds[len(run.progress.history)] += time.perf_counter() - started
        return statistics.median(filter(None, seconds[1:]))  # the first record is of the starting point


@case
def slides_rows_read(bench: Bench) -> None:
    """The share of the rows that each iteration of approximate batch descent reads."""
    rows = data_gen.Classify(rows=bench.size(full=2_000_000, quick=50_000), correlated=True)
    table = rows.write(bench.folder / "table")
    lines = {}
    for rule in bench.size(full=["norm", "all", "share", "pooled"], quick=["norm"]):
        options: dict[str, Any] = {"gradient_rule": rule, "max_iterations": bench.size(full=40, quick=5)}
        history = glade.run(glas.Logistic(method="bgd", candidates=32, **options), table).history
        lines[f"rule: {rule}"] = [
            (now["iteration"], (now["rows_read"] - before["rows_read"]) / table.rows)
            for before, now in pairwise(history)
        ]
        dropped = [
            one["dropped_at"] for record in history for one in record["candidates"] if one["dropped_at"]
        ]
        if dropped and rule == "norm":
            bench.record(
                "the median dropped candidate saw",
                100 * statistics.median(dropped) / table.rows,
                "% of the rows",
            )
    bench.plot("Rows read; generated, correlated", lines, x="iteration", y="share of the table", log="y")
