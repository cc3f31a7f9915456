"""What speculation costs: the linear kernels against a plain read, and pruning against a full pass."""

import statistics
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import data_gen
import glade
import glas
from bench import Bench, case
from glas.descent.descent import Descent
from glas.descent.race import CandidateSums, Race
from glas.descent.sampling import Looks
from glas.features import Features, Target
from glas.models.linear.losses import LOGISTIC
from glas.models.linear.objective import LinearObjective
from glas.models.objective import Line


def logistic_objective(table: glade.Table) -> LinearObjective:
    return LinearObjective(Features.fit(table, ["features"]), Target.fit(table, "label"), LOGISTIC, 0, 1)


def candidate_pass(table: glade.Table, count: int, graded: int | None = None) -> glade.GLA:
    """An exact pass that sums `count` logistic models' losses, and the gradients of all or of `graded`."""
    objective = logistic_objective(table)
    units = np.sqrt(table.rows / objective.scales() / objective.size)
    origin, direction = units * np.random.default_rng(0).standard_normal((2, objective.size))
    return CandidateSums(objective, Line(origin, direction, np.linspace(0.1, 1, count), graded or count))


class Read(glade.GLA):
    """Touches every byte of the features, and does next to nothing with it."""

    def init(self) -> dict[str, Any]:
        return {"bits": glade.Maximum((), np.int32)}

    def inputs(self) -> dict[str, str]:
        return {"features": "features"}

    def accumulate(self, state: Any, chunk: glade.Chunk) -> None:
        state.bits = _all_bits(chunk["features"].ravel().view(np.int32))


@glade.jit
def _all_bits(words: np.ndarray) -> Any:
    bits = np.int32(0)
    for index in range(len(words)):
        bits = np.int32(bits | words[index])
    return bits


@case
def kernels(bench: Bench) -> None:
    """Passes with 1 and 32 candidates over a stored table in the page cache, against reading its bytes."""
    table = data_gen.Classify(rows=bench.size(full=2_000_000, quick=50_000)).write(bench.folder / "dense")
    one, many, losses = candidate_pass(table, 1), candidate_pass(table, 32), candidate_pass(table, 32, 1)
    with glade.Engine(2) as two, glade.Engine(1) as single:
        seconds = bench.compare(
            f"generated, {table.rows:,} x 200",
            {
                "glade, 1 candidate": lambda: two.run(one, table),
                "glade, only reading": lambda: two.run(Read(), table),
                "glade, 32 candidates": lambda: two.run(many, table),
                "glade, 32 losses and 1 gradient": lambda: two.run(losses, table),
                "glade, 32 candidates on 1 worker": lambda: single.run(many, table),
            },
            repeats=bench.size(full=5, quick=1),
        )["medians"]
    alone, read, all_graded, one_graded, serial = seconds.values()
    bench.record("1 candidate against a read", alone / read, "x the time", at_most=2)
    bench.record("32 candidates against 1", all_graded / alone, "x the time", at_most=3)
    bench.record("32 losses and 1 gradient against 1 candidate", one_graded / alone, "x the time")
    bench.record("2 workers against 1, with 32 candidates", serial / all_graded, "x the speed", at_least=1.7)


@case
def pruning(bench: Bench) -> None:
    """Stop Loss with 32 candidates: an iteration's cost, how soon losers go, and whether the best stays."""
    wide = glade.as_table(data_gen.Classify(rows=bench.size(2_000_000, 100_000), correlated=True).in_memory())
    trainer = glas.Logistic(method="bgd", candidates=32, max_iterations=bench.size(full=20, quick=4))
    one = candidate_pass(wide, 1)
    full_pass = min(glade.run(one, wide).seconds for _ in range(5))
    nearly_there = glade.run(glas.Logistic(tolerance=1e-3), wide).value
    for stage, start in (("early", None), ("late", nearly_there)):
        history = glade.run(replace(trainer, warm_start=start), wide).history
        seconds = np.median(np.diff([record["seconds"] for record in history]))
        bench.record(
            f"the median {stage} iteration against a full pass", seconds / full_pass, "x", at_most=1.25
        )
    del wide

    long = data_gen.Classify(rows=bench.size(10_000_000, 200_000), width=20, correlated=True).in_memory()
    stages = bench.size(full=[1, 4, 16, 64], quick=[1])
    shares, successes = glade.run(Trials(trainer, stages, bench.size(full=50, quick=5)), long).value
    bench.record(
        "rows read before the median loser is dropped", statistics.median(shares), "share", at_most=0.01
    )
    bench.record(
        f"survivors within epsilon, of {len(successes)}", statistics.mean(successes), "share", at_least=0.95
    )


@dataclass
class Trials(glade.GLA):
    """At several stages of a descent, runs the same iteration many times, each in a new random order."""

    trainer: Any
    stages: list[int]
    repeats: int

    def iterate(self, run: Any) -> glade.Passes:
        objective = logistic_objective(run.table)
        shares: list[float] = []
        successes: list[bool] = []
        for iterations in self.stages:
            fit = yield from replace(self.trainer, max_iterations=iterations).minimise(objective, run)
            descent = Descent(objective, self.trainer, run, lambda fit, **record: None, resumable=False)
            point = yield from descent.evaluate(fit.weights)
            proposal = yield from descent.direction.propose(point)
            steps = np.append(descent.draw_steps(), 0)
            line = Line(point.weights, proposal.direction, steps, len(steps))
            exact = Race(objective, line, self.trainer, Looks(), descent.direction.whiten)
            yield from exact.run()
            epsilon = self.trainer.loss_epsilon * (exact.values[-1] - exact.values.min())
            for _ in range(self.repeats):
                race = replace(exact, looks=descent.sampling.looks(), current=point)
                yield from race.run()
                survivor = race.best()
                dropped_at = [
                    race.drops.get(loser, (run.table.rows,))[0] for loser in range(32) if loser != survivor
                ]
                shares += [rows / run.table.rows for rows in dropped_at]
                successes.append(bool(exact.values[survivor] <= exact.values.min() + epsilon))
        return shares, successes
