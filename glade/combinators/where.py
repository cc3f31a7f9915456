"""A GLA on some of the rows."""

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from glade.authoring.algorithms import with_each_pass
from glade.authoring.chunk import Chunk
from glade.authoring.filters import Filter
from glade.authoring.gla import GLA, Pass, Passes, columns_named_by, require_gla
from glade.authoring.state import State, expect_in_place, rows_seen, rows_skipped
from glade.combinators.conditions import Evaluator
from glade.combinators.counting import count_rows
from glade.combinators.syntax import Node, parse
from glade.execution.estimate import Estimate
from glade.storage.table import Table

if TYPE_CHECKING:
    from glade.execution.run import Run
    from glade.execution.sample import Sample


class Where(GLA):
    """`gla` on the rows that meet a condition: an expression, or a function from a chunk to booleans."""

    def __init__(self, condition: str | Callable[[Chunk], np.ndarray], gla: GLA) -> None:
        self.condition = parse(condition) if isinstance(condition, str) else condition
        self.gla = require_gla(gla)

    def named_columns(self) -> list[str] | None:
        if not isinstance(self.condition, Node):
            return None
        return columns_named_by(self.gla, also=self.condition.columns())

    def prepare(self, table: Table) -> None:
        self._word_tests: dict[Node, np.ndarray] = {}
        if isinstance(self.condition, Node):  # on no rows at all, which checks it and tests the words
            self._keep(Chunk(table, np.zeros((1, 2), np.int64)))
        self.gla = self.gla.prepared(table)

    def iterate(self, run: "Run") -> Passes:
        return with_each_pass(self._filtered, self.gla.iterate(replace(run, filtered=True)))

    def _filtered(self, one: Pass) -> Pass:
        if one.table is not None:  # other data, such as a validation file
            return one
        return replace(one, gla=self._around(one.gla))

    def sized_for(self, groups: int) -> Self:
        return self._around(self.gla.sized_for(groups))

    def _around(self, gla: GLA) -> Self:
        filtered = copy.copy(self)
        filtered.gla = gla
        return filtered

    def _keep(self, chunk: Chunk) -> np.ndarray:
        if isinstance(self.condition, Node):
            return Evaluator(chunk, self._word_tests).rows_where(self.condition)
        return np.asarray(self.condition(chunk), bool).reshape(-1)

    def accumulate(self, state: State, chunk: Chunk) -> None:
        kept = chunk.where(self._keep(chunk))
        if len(kept):
            expect_in_place(self.gla.accumulate(state, kept), state, self.title, "accumulate")
        rows_skipped(state)[...] += len(chunk) - len(kept)

    def accumulate_groups(self, states: State, chunk: Chunk, groups: np.ndarray) -> None:
        keep = self._keep(chunk)
        kept = chunk.where(keep)
        rows = np.array([[0, len(chunk)]])
        if len(kept):
            self.gla.accumulate_groups(states, kept, Filter(rows, keep).kept_values(groups))
        dropped = Filter(rows, ~keep).kept_values(groups)
        count_rows(rows_seen(states), rows_skipped(states), dropped)

    def reads(self, table: Table) -> list[str]:
        tested = self.condition.columns() if isinstance(self.condition, Node) else []
        return [*tested, *self.gla.reads(table)]

    # The state is the inner GLA's own, so all the rest is the inner GLA's too.

    def init(self) -> dict[str, Any]:
        return self.gla.init()

    def merge(self, state: State, other: State) -> None:
        return self.gla.merge(state, other)

    def terminate(self, state: State) -> Any:
        return self.gla.terminate(state)

    def estimate(self, sample: "Sample") -> Estimate:
        return self.gla.estimate(sample.of(self.gla, sample.parts))

    def steer(self, sample: "Sample") -> bool:
        return self.gla.steer(sample)

    def notes(self) -> list[str]:
        return self.gla.notes()

    def groups_in_bulk(self) -> bool:
        return self.gla.groups_in_bulk()

    def overrides(self, method: str) -> bool:
        return self.gla.overrides(method)

    @property
    def vectorized(self) -> bool:  # type: ignore[override]
        return self.gla.vectorized

    @property
    def sketch(self) -> bool:  # type: ignore[override]
        return self.gla.sketch

    @property
    def title(self) -> str:
        return self.gla.title
