"""A GLA for each distinct key."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from glade.authoring.chunk import Chunk
from glade.authoring.fields import Nested
from glade.authoring.gla import GLA, Pass, Passes, columns_named_by, require_gla
from glade.authoring.stacks import estimated, merge_into, terminated
from glade.authoring.state import State, rows_seen, stack_shape
from glade.combinators.keys import KeyPacking
from glade.combinators.numbering import DirectNumbering, Numbering, find_keys
from glade.errors import InputError
from glade.execution.estimate import Estimate
from glade.storage.columns import ScalarColumn
from glade.storage.table import Table

if TYPE_CHECKING:
    from glade.execution.run import Run
    from glade.execution.sample import Sample

MAY_BE_MISSING = "Groups may be missing: only part of the table was read."
_ALWAYS_DIRECT_BYTES, _MOST_DIRECT_BYTES = 1 << 20, 1 << 30
_CACHE_BYTES = 1 << 20
# Where each group takes a Python call in every part and look, estimates cost far more than the answer.
_MOST_PYTHON_GROUPS_SHOWN = 100
_FIRST_PREVIEW_ROWS, _PREVIEW_GROWTH = 1 << 16, 8


class GroupBy(GLA):
    """The value is an Arrow table of the keys, sorted, and `value`; with `low` and `high` while inexact."""

    def __init__(self, keys: str | Sequence[str], gla: GLA) -> None:
        self.keys = list(dict.fromkeys([keys] if isinstance(keys, str) else keys))
        self.gla = require_gla(gla)
        if not self.keys:
            raise InputError("GroupBy needs at least one key column")
        if gla.overrides("iterate") or gla.overrides("steer"):
            raise InputError(
                f"{gla.title} makes several passes of its own, so it cannot be grouped; "
                "run it once for each group, with where"
            )

    def named_columns(self) -> list[str] | None:
        return columns_named_by(self.gla, also=self.keys)

    def prepare(self, table: Table) -> None:
        for name in self.keys:
            if not isinstance(table[name], ScalarColumn):
                raise InputError(f"the {table[name].type} column {name!r} cannot be a group key")
        self.gla = self.gla.prepared(table)
        self.gla.reads(table)

    def iterate(self, run: "Run") -> Passes:
        table = run.table
        # Slots for keys that never occur are worth it up to about the size of a column.
        budget = min(_MOST_DIRECT_BYTES, max(_ALWAYS_DIRECT_BYTES, 16 * table.rows))
        packing = KeyPacking([table[name] for name in self.keys])
        numbering: Numbering = DirectNumbering(packing)
        if numbering.count > max(1, budget // self.gla.sized_for(table.rows).layout().nbytes):
            if (run.streaming and self.gla.groups_in_bulk()) or run.time_limit is not None:
                yield from self._previews(run, packing)
            numbering = yield from find_keys(packing, table)
        self.gla = self.gla.sized_for(numbering.count)
        if numbering.count > _MOST_PYTHON_GROUPS_SHOWN and not self.gla.groups_in_bulk():
            run = replace(run, streaming=False)
        return (yield from run.aggregate(_Grouped(self.keys, self.gla, numbering, table)))

    def _previews(self, run: "Run", packing: KeyPacking) -> Passes:
        """Finding every key takes a whole pass, so first give answers for the keys of a sample."""
        rows = _FIRST_PREVIEW_ROWS
        while rows * _PREVIEW_GROWTH <= run.table.rows:
            numbering = yield from find_keys(packing, run.table, rows)
            grouped = _Grouped(self.keys, self.gla.sized_for(numbering.count), numbering, run.table)
            estimate = grouped.estimate((yield Pass(grouped, rows=rows, parts=8)))
            run.report(replace(estimate, notes=(MAY_BE_MISSING,)))
            if run.time_limit is None:  # just for show, where more would slow the scan
                return
            rows *= _PREVIEW_GROWTH

    def notes(self) -> list[str]:
        return self.gla.notes()

    @property
    def title(self) -> str:
        return f"{self.gla.title} by {', '.join(self.keys)}"


class _Grouped(GLA):
    """The pass itself: the inner GLA's state with one more axis."""

    vectorized = True

    def __init__(self, keys: list[str], gla: GLA, numbering: Numbering, table: Table) -> None:
        self.keys, self.gla, self.numbering, self._table = keys, gla, numbering, table

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_table": None}  # workers have their own

    @property
    def title(self) -> str:
        return self.gla.title

    @property
    def sketch(self) -> bool:  # type: ignore[override]
        return self.gla.sketch

    def overrides(self, method: str) -> bool:
        return self.gla.overrides(method) if method == "estimate" else super().overrides(method)

    def reads(self, table: Table) -> list[str]:
        return [*self.keys, *self.gla.reads(table)]

    def init(self) -> dict[str, Any]:
        return {"groups": Nested(self.gla.layout(), (self.numbering.states,))}

    def accumulate(self, state: State, chunk: Chunk) -> None:
        self.gla.accumulate_groups(state.groups, chunk, self.numbering.numbers(chunk))

    def merge(self, state: State, other: State) -> None:
        # Fields merge one by one, so take as many groups at a time as will stay in the cache.
        step = max(1, _CACHE_BYTES // state.groups._layout.nbytes)
        axes = (slice(None),) * len(stack_shape(state))
        for start in range(0, self.numbering.states, step):
            some = (*axes, slice(start, start + step))
            merge_into(self.gla, state.groups[some], other.groups[some])

    def terminate(self, state: State) -> Any:
        seen = self._seen(rows_seen(state.groups))
        groups = state.groups[: len(seen)] if len(seen) == self.numbering.count else state.groups[seen]
        return self._as_table(seen, value=terminated(self.gla, groups))

    def estimate(self, sample: "Sample") -> Estimate:
        seen = self._seen(rows_seen(sample.parts.groups).sum(axis=0))
        inner = estimated(sample.of(self.gla, sample.parts.groups[:, seen]))
        if inner.exact:
            return Estimate(self._as_table(seen, value=inner.value), exact=True)
        table = self._as_table(seen, value=inner.value, low=inner.low, high=inner.high)
        if not sample.exact and len(seen) < self.numbering.all_held(self._table):
            return Estimate(table, notes=(MAY_BE_MISSING,))
        return Estimate(table, error=inner.relative_error())

    def _seen(self, rows: np.ndarray) -> np.ndarray:
        return np.flatnonzero(rows[: self.numbering.count])

    def _as_table(self, groups: np.ndarray, **values: Any) -> Any:
        from glade.combinators.grouped_table import grouped_table

        order, words = self.numbering.in_order(self._table, groups)
        return grouped_table(self.numbering.packing.unpack(self._table, words), values, order)
