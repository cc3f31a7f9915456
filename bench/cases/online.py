"""Early answers: whether their bounds hold, how few rows they need, and what they cost."""

import statistics
from typing import Any

import numpy as np

import glade
import glas
from bench import Bench, Contender, case
from bench.machine import evict


class Ratio(glade.GLA):
    """As a user would write it, with no `estimate`."""

    def init(self) -> dict[str, Any]:
        return {"money": glade.Additive(), "units": glade.Additive()}

    @glade.row_kernel
    def accumulate(state: Any, row: Any) -> None:
        state.money += row.x * row.units
        state.units += row.units

    def terminate(self, state: Any) -> Any:
        return state.money / state.units


@case
def coverage(bench: Bench) -> None:
    """How often the 95% interval holds the truth at the moment of stopping, on generated data."""
    rows, runs = bench.size(full=(5_000_000, 400), quick=(1_000_000, 5))
    rng = np.random.default_rng(0)
    columns = {
        "x": rng.gamma(2, size=rows),
        "skewed": rng.lognormal(0, 1.5, rows),
        "units": rng.integers(1, 20, rows),
        "draw": rng.random(rows),
        "group": rng.choice(6, rows, p=[0.6, 0.3, 0.08, 0.014, 0.004, 0.002]),
    }
    table = glade.import_table(columns, bench.folder / "table.glade")
    in_order = glade.as_table({"x": np.sort(columns["x"])})
    trials: dict[str, tuple[glade.GLA, glade.Table, float]] = {
        "shuffled rows": (glas.Mean("x"), table, 0.01),
        "sorted rows in place": (glas.Mean("x"), in_order, 0.05),
        "log-normal values": (glas.Mean("skewed"), table, 0.05),
        "log-normal values in place": (glas.Sum("skewed"), glade.as_table(columns), 0.05),
        "a 0.1% filter": (glade.Where("draw < 0.001", glas.Sum("x")), table, 0.2),
        "small groups": (glade.GroupBy("group", glas.Mean("x")), table, 0.15),
        "a user's ratio": (Ratio(), table, 0.01),
    }
    with glade.Engine() as engine:
        for title, (gla, data, error) in trials.items():
            truth = engine.run(gla, data).value
            results = [engine.run(gla, data, error=error, seed=seed) for seed in range(runs)]
            # A run that reads everything is right by construction, so only early stops count.
            held = [_held(truth, result) for result in results if not result.exact]
            worst_group = np.mean(held, axis=0).min() if held else 0
            bench.record(f"{title}: coverage of {len(held)} early stops", 100 * worst_group, "%", at_least=93)
            read = statistics.median(result.rows_read for result in results)
            bench.record(f"{title}: median share of rows read", 100 * read / rows, "%")
            if title == "shuffled rows":
                needed = (1.96 * columns["x"].std() / truth / error) ** 2
                bench.record(
                    f"{title}: rows read over those of a fixed sample", read / needed, "x", at_most=4
                )


def _held(truth: Any, result: glade.Result) -> np.ndarray:
    if hasattr(truth, "column_names"):
        exact, low, high = map(np.array, (truth["value"], result.value["low"], result.value["high"]))
        return (low <= exact) & (exact <= high)
    return np.array([result.low <= truth <= result.high])


@case
def early_answers(bench: Bench) -> None:
    """A mean to 1% against the exact scan, in memory and from a cold disk."""
    rows = bench.size(full=100_000_000, quick=2_000_000)
    values = {"x": np.random.default_rng(0).normal(10, 5, rows)}
    path = glade.import_table(values, bench.folder / "table.glade").path
    assert path
    engine, mean = glade.Engine(), glas.Mean("x")

    def from_cold() -> None:
        engine.close()  # pages that a worker has mapped cannot be evicted
        engine.run(mean, glade.import_table({"x": np.ones(5_000_000)}, bench.folder / "other.glade"))
        evict(path)

    def contenders(data: Any, before: Any = None) -> dict[str, Contender]:
        return {
            "glade, to 1%": Contender(lambda: engine.run(mean, data, error=0.01), before=before),
            "glade, exact": Contender(lambda: engine.run(mean, data), before=before),
        }

    with engine:
        bench.compare(f"generated, {rows:,} rows, in place", contenders(values), target=3)
        bench.compare(f"generated, {rows:,} rows, stored and cached", contenders(path), target=3)
        for title, data in ("in place", values), ("stored", path):
            read = engine.run(mean, data, error=0.01).rows_read
            bench.record(f"share of rows read, {title}", 100 * read / rows, "%", at_most=1)
        if not bench.quick:
            bench.compare(
                f"generated, {rows:,} rows, from a cold disk", contenders(path, from_cold), target=20
            )


class Costly(Ratio):
    """Enough arithmetic for a scan to take a second."""

    @glade.row_kernel
    def accumulate(state: Any, row: Any) -> None:
        state.money += np.exp(np.sin(row.x)) + np.log1p(row.x) * np.cos(row.x)
        state.units += 1


@case
def streaming(bench: Bench) -> None:
    """What it costs to see estimates during a scan."""
    rows = bench.size(full=80_000_000, quick=1_000_000)
    table = glade.import_table({"x": np.random.default_rng(0).random(rows)}, bench.folder / "table.glade")
    with glade.Engine() as engine:
        contenders = {
            "glade, streamed": lambda: list(engine.stream(Costly(), table)),
            "glade, plain": lambda: engine.run(Costly(), table),
        }
        bench.compare(f"generated, {rows:,} rows", contenders, target=1 / 1.05, repeats=bench.size(7, 1))
