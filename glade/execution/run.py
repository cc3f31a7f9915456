"""A run in progress, as an algorithm sees it: its settings, its reports and its checkpoints."""

import copy
import functools
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from glade.authoring.algorithms import with_each_pass
from glade.authoring.gla import GLA, Passes
from glade.authoring.values import plain
from glade.execution.checkpoint import Checkpoint
from glade.execution.estimate import Estimate, Result
from glade.execution.online import aggregate
from glade.machine import free_memory
from glade.storage.importing import as_table
from glade.storage.table import Table


@dataclass
class _Progress:
    """What all the branches of a run have in common."""

    began: float = field(default_factory=time.time)
    scans: int = 0
    rows_read: int = 0
    reports: int = 0
    best: Any = None
    history: list[dict[str, Any]] = field(default_factory=list)


@dataclass
class Run:
    table: Table
    workers: int
    seed: int = 0
    error: float | None = None
    confidence: float = 0.95
    time_limit: float | None = None
    streaming: bool = False
    filtered: bool = False  # passes see only some rows, while the table's statistics cover all
    checkpoints: Checkpoint | None = None
    progress: _Progress = field(default_factory=_Progress)
    _branch: tuple[str, ...] = ()
    _present: Callable[[Any], Any] = lambda answer: answer

    @property
    def wants_estimates(self) -> bool:
        return self.streaming or self.error is not None or self.time_limit is not None

    @functools.cached_property
    def memory(self) -> int:
        """The bytes that the run may use."""
        return free_memory()

    @property
    def rows_read(self) -> int:
        return self.progress.rows_read

    @property
    def seconds(self) -> float:
        return time.time() - self.progress.began

    @property
    def deadline(self) -> float:
        """There is none until there is an answer to return."""
        if self.time_limit is None or not self.progress.reports:
            return math.inf
        return self.progress.began + self.time_limit

    def aggregate(self, gla: GLA) -> Passes:
        """One pass, with early answers if the run asks for them. Returns an `Estimate`."""
        return aggregate(gla, self)

    def on(self, data: Any, algorithm: Passes) -> Passes:
        """Run an algorithm's passes on other data, such as a validation file."""
        table = as_table(data)
        return with_each_pass(lambda one: replace(one, table=one.table or table), algorithm)

    def report(self, answer: Any, **record: Any) -> None:
        """Offer the best answer so far, and add `record` to the history.

        The answer is a value, an `Estimate`, or a function that makes one if it is ever wanted.
        """
        progress = self.progress
        progress.best = self._present(answer)
        if progress.best is not None:
            progress.reports += 1
        origin = {"gla": "/".join(self._branch)} if self._branch else {}
        progress.history.append({"seconds": self.seconds, "rows_read": self.rows_read} | origin | record)

    def checkpoint(self, position: Any) -> None:
        """Save what the algorithm needs to go on from here. A resumed run finds it in `restored`."""
        if self.checkpoints:
            self.checkpoints.save(self._branch, position, self.progress.scans)

    @property
    def restored(self) -> Any:
        return self.checkpoints.restored.get(self._branch) if self.checkpoints else None

    def branch(self, name: str, present: Callable[[Any], Any]) -> "Run":
        """The run for a wrapped GLA: it has its own checkpoint, and `present` makes its reports ours."""
        inner = copy.copy(self)
        inner._branch = (*self._branch, name)
        inner._present = lambda answer: None if (ours := present(answer)) is None else self._present(ours)
        return inner

    def next_seed(self) -> int:
        self.progress.scans += 1
        return hash((self.seed, self.progress.scans)) % 2**63

    def count_rows(self, rows: int) -> None:
        self.progress.rows_read += rows

    def result(self, estimate: Estimate, notes: list[str], interrupted: bool = False) -> Result:
        value, low, high = map(plain, (estimate.value, estimate.low, estimate.high))
        totals = self.table.rows, self.rows_read, self.seconds
        history, notes = list(self.progress.history), [*notes, *estimate.notes]
        return Result(value, low, high, estimate.exact, *totals, history, notes, interrupted)
