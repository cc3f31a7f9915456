"""The GLA protocol."""

import copy
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from glade.authoring.state import Layout, State, expect_in_place, merge_declared, rows_seen
from glade.errors import InputError

if TYPE_CHECKING:
    from glade.authoring.chunk import Chunk
    from glade.execution.estimate import Estimate
    from glade.execution.run import Run
    from glade.execution.sample import Sample
    from glade.storage.table import Table


class Stored(str):
    """In `inputs`, a column whose values a kernel wants as stored: codes for text, integers for dates."""


class GLA:
    """A Generalized Linear Aggregate. Write `init`, `accumulate` and `terminate`; the rest has defaults.

    A run works on a shallow copy, so `prepare`, `steer` and `iterate` may set attributes. Workers get
    copies of that copy, or share it as threads, so `accumulate` writes only to the state.
    """

    #: Whether `merge`, `terminate` and `estimate` also take states stacked along leading axes, one per
    #: group, which saves a Python call for each.
    vectorized: ClassVar[bool] = False
    #: Whether the value is approximate even after all rows, so that `estimate` gives the last word too.
    sketch: ClassVar[bool] = False

    def prepare(self, table: "Table") -> None:
        """Look at the table's schema and statistics, once, before anything else."""

    def inputs(self) -> dict[str, str]:
        """The columns to read, by the names that a kernel uses for them.

        A kernel needs this only for columns that are parameters or have awkward names.
        """
        return {}

    def named_columns(self) -> list[str] | None:
        """Every column that a run uses, where that is known without a table. Files then convert sooner."""
        sees_table = any(map(self.overrides, ("prepare", "reads", "iterate", "feed", "accumulate_groups")))
        of_kernel = None if sees_table else getattr(getattr(self, "accumulate", None), "named_columns", None)
        return of_kernel() if of_kernel else None

    def init(self) -> dict[str, Any]:
        """Declare the state: `Additive`, `Minimum`, `Maximum`, `Field` or `Shared` fields, or objects."""
        raise InputError(f"{self.title} has no init method")

    #: `(self, state, chunk)` in plain Python, or a `row_kernel` or `chunk_kernel`: add rows to the state.
    accumulate: Any

    def merge(self, state: State, other: State) -> None:
        """Fold `other` into `state`, changing only `state`. By default, each field as it declares."""
        merge_declared(state, other)

    def terminate(self, state: State) -> Any:
        """The value of a state, which it must not change. By default, a dict of the fields."""
        return {name: getattr(state, name) for name in state._layout.names}

    def estimate(self, sample: "Sample") -> "Estimate":
        """The value for the whole table, from part of it. By default, additive states get bounds."""
        return sample.jackknife() if sample.parts._layout.is_additive() else sample.unbounded()

    def steer(self, sample: "Sample") -> bool:
        """Called at each look. It may change attributes, but not the state. True ends the pass."""
        return False

    def iterate(self, run: "Run") -> "Passes":
        """Yield passes, receive their samples, and return the value. By default, one pass over `self`."""
        return run.aggregate(self)

    def notes(self) -> list[str]:
        """What a reader of the value should know, such as a sketch's error."""
        return []

    def sized_for(self, groups: int) -> Self:
        """The GLA to use when there is a state for each of this many groups: perhaps a smaller copy."""
        return self

    def accumulate_groups(self, states: State, chunk: "Chunk", groups: np.ndarray) -> None:
        """Add each row to the state that `groups` numbers for it, in a stack with one axis."""
        if fused := getattr(self.accumulate, "for_groups", None):
            return fused(states, chunk, groups)
        order = np.argsort(groups, kind="stable")
        present, starts = np.unique(groups[order], return_index=True)
        for group, rows in zip(present, np.split(chunk.positions[order], starts[1:]), strict=False):
            self.feed(states[group], replace(chunk, ranges=np.column_stack((rows, rows + 1))))

    def groups_in_bulk(self) -> bool:
        """Whether many groups accumulate and merge without a Python call for each."""
        fused = self.overrides("accumulate_groups") or getattr(self.accumulate, "for_groups", None)
        return bool(fused) and (self.vectorized or not self.overrides("merge"))

    def feed(self, state: State, chunk: "Chunk") -> None:
        """How the engine, or a wrapping GLA, calls `accumulate`: with the rows counted."""
        expect_in_place(self.accumulate(state, chunk), state, self.title, "accumulate")
        rows_seen(state)[...] += len(chunk)

    def reads(self, table: "Table") -> list[str]:
        """The columns that a pass touches, for reading ahead. Unknown names are refused here."""
        if not hasattr(self, "accumulate"):
            raise InputError(f"{self.title} has no accumulate method")
        if columns := getattr(self.accumulate, "columns", None):
            return list(columns(table).values())
        return [table[name].name for name in self.inputs().values()] or list(table.columns)

    def layout(self) -> Layout:
        """What `init` declares, checked."""
        layout = Layout(self.init())
        if not self.overrides("merge") and (fields := layout.undeclared_merges()):
            raise InputError(
                f"{self.title} needs a merge method, as its field {fields[0]!r} does not say how it merges; "
                "or declare it as glade.Additive(), glade.Minimum() or glade.Maximum()"
            )
        return layout

    def prepared(self, table: "Table") -> Self:
        """A private copy, ready to run on `table`."""
        private = copy.copy(self)
        private.prepare(table)
        return private

    def overrides(self, method: str) -> bool:
        return getattr(type(self), method) is not getattr(GLA, method)

    @property
    def title(self) -> str:
        """What messages call this GLA."""
        return type(self).__name__


def columns_named_by(*glas: GLA, also: Sequence[str] = ()) -> list[str] | None:
    """None unless each GLA names its columns. A subclass from another package may read more than its base."""
    names = list(also)
    for gla in glas:
        packages = {code.__module__.partition(".")[0] for code in (type(gla), gla.named_columns)}
        own = gla.named_columns() if len(packages) == 1 or not gla.overrides("named_columns") else None
        if own is None or not all(isinstance(name, str) for name in own):
            return None
        names += own
    return names


def require_gla(value: Any) -> GLA:
    if not isinstance(value, GLA):
        what = f"the class {value.__name__}" if isinstance(value, type) else f"a {type(value).__name__}"
        raise InputError(f"expected a GLA object, such as glas.Mean('x'), but got {what}")
    return value


@dataclass(frozen=True)
class Pass:
    """A request, yielded by `iterate`, to run a GLA over the table. The answer is a `Sample`."""

    gla: GLA
    rows: int | None = None  # read a random sample of about this size, at most
    first_look: int | None = None  # steer after this many rows, and again each time they have grown
    growth: float | Callable[["Sample"], float] = 2.0
    parts: int | None = None  # keep at least this many partial states, for variances
    shuffle: bool = False  # visit blocks in random order even if all will be read
    block_rows: int | None = None  # the most neighbouring rows that a random order keeps together
    workers: int | None = None  # the most that get any rows, unless another pass in the scan wants more
    steer: Callable[["Sample"], bool] | None = None  # in place of the GLA's own
    table: "Table | None" = None  # in place of the run's


#: An algorithm. It may also yield a list of passes, which share one scan, for a list of samples.
Passes = Generator[Any, Any, Any]
