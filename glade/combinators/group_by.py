"""A GLA for each distinct key."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from glade.authoring.chunk import Chunk
from glade.authoring.fields import Nested
from glade.authoring.gla import GLA, Pass, Passes, columns_named_by, require_gla
from glade.authoring.stacks import estimated, merge_into
from glade.authoring.state import State, rows_seen, taken
from glade.combinators.keys import KeyPacking
from glade.combinators.numbering import DirectNumbering, Numbering, find_keys
from glade.errors import InputError
from glade.execution.estimate import Estimate
from glade.storage.columns import ScalarColumn
from glade.storage.table import Table
from glade.storage.threads import map_all

if TYPE_CHECKING:
    from glade.execution.run import Run
    from glade.execution.sample import Sample

MAY_BE_MISSING = "Groups may be missing: only part of the table was read."
_ALWAYS_DIRECT_BYTES, _MOST_DIRECT_BYTES = 1 << 20, 1 << 30
_SLAB_BYTES = 2 << 20  # the last answer is made from this much of the states at a time, in the cache
# Where each group takes a Python call in every part and look, estimates cost far more than the answer.
_MOST_PYTHON_GROUPS_SHOWN = 100
_SAMPLED_ONE_IN, _FEWEST_SAMPLED_ROWS = 64, 1 << 15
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
            elif not run.wants_estimates and (answer := (yield from self._with_sampled_keys(table, packing))):
                return answer
            numbering = yield from find_keys(packing, table)
        self.gla = self.gla.sized_for(numbering.count)
        if numbering.count > _MOST_PYTHON_GROUPS_SHOWN and not self.gla.groups_in_bulk():
            run = replace(run, streaming=False)
        return (yield from run.aggregate(_Grouped(self.gla, numbering, table)))

    def _with_sampled_keys(self, table: Table, packing: KeyPacking) -> Passes:
        """The answer in one pass, if two samples agree on the keys and no row then has another. Else None."""
        rows = table.rows // _SAMPLED_ONE_IN
        if rows < _FEWEST_SAMPLED_ROWS:
            return None
        few = yield from find_keys(packing, table, rows // 4)
        if few.count > rows // 16:  # too many for a sample to hold them all
            return None
        numbering = yield from find_keys(packing, table, rows)
        if numbering.count != few.count:
            return None
        grouped = _Grouped(self.gla.sized_for(numbering.count), numbering, table)
        sample = yield Pass(grouped)
        self.gla = grouped.gla
        return None if rows_seen(sample.parts.groups)[:, -1].any() else grouped.estimate(sample)

    def _previews(self, run: "Run", packing: KeyPacking) -> Passes:
        """Finding every key takes a whole pass, so first give answers for the keys of a sample."""
        rows = _FIRST_PREVIEW_ROWS
        while rows * _PREVIEW_GROWTH <= run.table.rows:
            numbering = yield from find_keys(packing, run.table, rows)
            grouped = _Grouped(self.gla.sized_for(numbering.count), numbering, run.table)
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
    sketch = True  # so that `estimate` also gives the last answer, with no merged copy of every state

    def __init__(self, gla: GLA, numbering: Numbering, table: Table) -> None:
        self.gla, self.numbering, self._table = gla, numbering, table

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_table": None}  # workers have their own

    @property
    def title(self) -> str:
        return self.gla.title

    def overrides(self, method: str) -> bool:
        return self.gla.overrides(method) if method == "estimate" else super().overrides(method)

    def reads(self, table: Table) -> list[str]:
        return [*self.numbering.packing.names, *self.gla.reads(table)]

    def init(self) -> dict[str, Any]:
        return {"groups": Nested(self.gla.layout(), (self.numbering.states,))}

    def accumulate(self, state: State, chunk: Chunk) -> None:
        self.gla.accumulate_groups(state.groups, chunk, self.numbering.numbers(chunk))

    def merge(self, state: State, other: State) -> None:
        merge_into(self.gla, state.groups, other.groups)

    def estimate(self, sample: "Sample") -> Estimate:
        from glade.combinators.grouped_table import grouped_table

        count = self.numbering.count
        step = _SLAB_BYTES // sample.parts.groups._layout.nbytes + 1 if sample.exact else count + 1
        slabs = [slice(start, min(start + step, count)) for start in range(0, max(1, count), step)]
        found = map_all(functools.partial(self._of_slab, sample), slabs, threaded=self.gla.groups_in_bulk())
        found = [(numbers, one) for numbers, one in found if len(numbers)] or found[:1]
        seen = np.concatenate([numbers for numbers, _ in found])
        exact = all(one.exact for _, one in found)
        values = {
            name: [(getattr(one, name), len(numbers)) for numbers, one in found]
            for name in (["value"] if exact else ["value", "low", "high"])
        }
        order, words = self.numbering.in_order(self._table, seen)
        table = grouped_table(self.numbering.packing.unpack(self._table, words), values, order)
        if not sample.exact and len(seen) < self.numbering.all_held(self._table):
            return Estimate(table, notes=(MAY_BE_MISSING,))
        return Estimate(table, exact=exact, error=max(one.relative_error() for _, one in found))

    def _of_slab(self, sample: "Sample", slab: slice) -> tuple[np.ndarray, Estimate]:
        """The numbers of those of some groups that have rows, and their estimate."""
        parts = sample.parts.groups[:, slab]
        seen = np.flatnonzero(rows_seen(parts).any(axis=0))
        if len(seen) < slab.stop - slab.start:
            parts = taken(parts, seen, axis=1)
        return seen + slab.start, estimated(sample.of(self.gla, parts))
