"""The engine: it drives a GLA's passes on the executor that suits each table."""

import atexit
import contextlib
import functools
import os
import time
from collections.abc import Callable, Generator, Iterator
from dataclasses import replace
from numbers import Integral, Real
from pathlib import Path
from typing import Annotated, Any, Self

from glade.authoring.algorithms import answer_to, as_passes
from glade.authoring.gla import GLA, Pass, columns_named_by, require_gla
from glade.errors import InputError, unknown_name
from glade.execution.blas import limit_loaded_libraries, single_threaded_blas
from glade.execution.checkpoint import Checkpoint
from glade.execution.estimate import Estimate, Interrupted, Result
from glade.execution.executor import Session
from glade.execution.placement import Executors
from glade.execution.run import Run
from glade.execution.sample import Sample
from glade.execution.scan import scan
from glade.execution.task import OutOfTime
from glade.machine import usable_cores
from glade.storage.importing import table_for
from glade.storage.table import Table

MOST_WORKERS = 1024


class Engine:
    """Runs GLAs, and keeps its workers from one run to the next.

    `cluster` is a Dask scheduler's address or a `Client`. `chunk_rows` caps the rows that one call of
    `accumulate` sees; answers do not depend on it, which makes it useful in tests.
    """

    def __init__(
        self, workers: int | None = None, cluster: Any = None, chunk_rows: int | None = None
    ) -> None:
        _require(
            workers is None or workers in range(1, MOST_WORKERS + 1),
            f"workers must be a whole number from 1 to {MOST_WORKERS}",
        )
        _require(chunk_rows is None or chunk_rows >= 1, "chunk_rows must be at least 1")
        self.workers = int(workers or usable_cores())
        self._chunk_rows = chunk_rows
        self._executors = Executors(self.workers, cluster)
        self._cluster = self._executors.cluster

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._executors.close()

    def start_early(self, gla: GLA) -> None:
        """Fork the processes that `gla` will need, if no thread has started yet. Later they are spawned."""
        self._executors.start_early(gla)

    def table(self, data: Any, columns: list[str] | None = None, exact: bool = False) -> Table:
        """The table that a run on `data` reads. On a cluster it has a schema and statistics only."""
        return self._cluster.table(data) if self._cluster else table_for(data, {}, columns, exact)

    def run(self, gla: GLA, data: Any, **options: Any) -> Result:
        """The GLA's result. The options are those of `glade.run`."""
        (result,) = self._results(gla, data, streaming=False, **options)
        return result

    def stream(self, gla: GLA, data: Any, **options: Any) -> Iterator[Result]:
        """Ever better results, ending with the one that `run` gives. Leaving the loop stops the scan."""
        return self._results(gla, data, streaming=True, **options)

    def _results(
        self,
        gla: GLA,
        data: Any,
        streaming: bool,
        checkpoint: str | Path | None = None,
        resume: bool = False,
        **options: Any,
    ) -> Iterator[Result]:
        require_gla(gla)
        _check(options)
        table = self.table(data, columns_named_by(gla), reads_every_row(options) and not streaming)
        workers = self._cluster.workers if self._cluster else self.workers
        run = Run(table, workers, streaming=streaming, **options)
        if checkpoint is not None:
            run.checkpoints = Checkpoint(Path(checkpoint), gla, run.table, run.seed, resume)
            run.progress.scans = run.checkpoints.scans
        progress, shown = run.progress, 0

        def so_far(interrupted: bool = False) -> Result:
            return run.result(
                replace(Estimate.reported(progress.best), exact=False), gla.notes(), interrupted
            )

        try:
            with single_threaded_blas():
                gla = gla.prepared(run.table)
                for answer in self._drive(gla, run):
                    if run.streaming and answer is None and shown < progress.reports:
                        shown = progress.reports
                        yield so_far()
            assert answer is not None
            if run.checkpoints:
                run.checkpoints.remove()
            yield run.result(answer, gla.notes())
        except OutOfTime:
            yield so_far()
        except KeyboardInterrupt:
            raise Interrupted(None if progress.best is None else so_far(interrupted=True)) from None

    def _drive(self, gla: GLA, run: Run) -> Iterator[Estimate | None]:
        """Yields None whenever there may be a new report, and at last the answer."""
        algorithm, reply = gla.iterate(run), None
        _require(isinstance(algorithm, Generator), f"{gla.title}'s iterate must yield its passes")
        session_for = self._executors.sessions(gla, run)
        while True:
            try:
                request = algorithm.send(reply)
            except StopIteration as finished:
                yield Estimate.of(finished.value, exact=True)
                return
            reply = None  # frees the last pass's states before the next one's are made
            yield None
            limit_loaded_libraries()
            if time.time() > run.deadline:
                raise OutOfTime
            reply = answer_to(
                request, (yield from self._scan_each_table(as_passes(request), run, session_for))
            )

    def _scan_each_table(
        self, passes: list[Pass], run: Run, session_for: Callable[[Table], Session]
    ) -> Generator[None, None, list[Sample]]:
        tables = [run.table if one.table is None else one.table for one in passes]
        samples: dict[int, Sample] = {}
        for table in dict.fromkeys(tables):
            numbers = [number for number, other in enumerate(tables) if other is table]
            found = yield from scan(
                [passes[number] for number in numbers], session_for(table), run, self._chunk_rows
            )
            samples.update(zip(numbers, found, strict=True))
        return [samples[number] for number in range(len(passes))]


def reads_every_row(options: dict[str, Any]) -> bool:
    return options.get("error") is None and options.get("time_limit") is None


def _require(condition: bool, message: str) -> None:
    if not condition:
        raise InputError(message)


# The kind of number that each option is, a test of its range, and both in words.
_OPTIONS: dict[str, tuple[Any, Callable[[Any], bool], str]] = {
    "error": (Real | None, lambda x: x is None or 0 <= x < 1, "a share from 0 to 1, such as 0.01"),
    "confidence": (Real, lambda x: 0 < x < 1, "a share between 0 and 1, such as 0.95"),
    "time_limit": (Real | None, lambda x: x is None or x >= 0, "a number of seconds"),
    "seed": (Integral, lambda x: x >= 0, "a whole number from 0"),
}


def _check(options: dict[str, Any]) -> None:
    for name, value in options.items():
        if name not in _OPTIONS:
            raise unknown_name("run option", name, [*_OPTIONS, "checkpoint", "resume"])
        kind, in_range, wanted = _OPTIONS[name]
        _require(isinstance(value, kind) and in_range(value), f"{name} must be {wanted}, not {value!r}")


@functools.cache
def _standing_engine(workers: int | None, process: int) -> Engine:
    """An engine that lasts as long as the program. A forked child must not use its parent's."""
    engine = Engine(workers)
    atexit.register(lambda: engine.close() if os.getpid() == process else None)
    return engine


def _engine(workers: int | None, cluster: Any) -> contextlib.AbstractContextManager[Engine]:
    if cluster is not None:
        return Engine(workers, cluster)
    return contextlib.nullcontext(_standing_engine(workers, os.getpid()))


def run(
    gla: GLA,
    data: Any,
    *,
    workers: Annotated[int | None, "Workers on this machine; by default, the cores that it may use"] = None,
    seed: Annotated[int, "Fixes the scan order and every other random choice"] = 0,
    error: Annotated[float | None, "Stop once the bounds are within this share of the value"] = None,
    confidence: Annotated[float, "The chance that the bounds hold the exact value"] = 0.95,
    time_limit: Annotated[float | None, "Seconds, after which the best answer so far is returned"] = None,
    cluster: Annotated[str | None, "The address of a Dask scheduler to run on"] = None,
    checkpoint: str | Path | None = None,
    resume: bool = False,
) -> Result:
    """Run a GLA on a table, a path, a frame or a dict of arrays.

    An iterative GLA saves its position in the file `checkpoint`, and with `resume` goes on from there.
    """
    with _engine(workers, cluster) as engine:
        options = {"seed": seed, "error": error, "confidence": confidence, "time_limit": time_limit}
        return engine.run(gla, data, checkpoint=checkpoint, resume=resume, **options)


def stream(
    gla: GLA, data: Any, *, workers: int | None = None, cluster: str | None = None, **options: Any
) -> Iterator[Result]:
    """Like `run`, but yields ever better results on the way."""
    with _engine(workers, cluster) as engine:
        yield from engine.stream(gla, data, **options)
