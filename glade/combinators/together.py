"""Several GLAs in one scan."""

import copy
import functools
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from glade.authoring.algorithms import in_shared_scans
from glade.authoring.chunk import Chunk
from glade.authoring.fields import Nested
from glade.authoring.gla import GLA, Passes, columns_named_by, require_gla
from glade.authoring.stacks import estimated, merge_into, terminated
from glade.authoring.state import State, rows_seen
from glade.errors import InputError
from glade.execution.estimate import Estimate
from glade.storage.table import Table

if TYPE_CHECKING:
    from glade.execution.run import Run
    from glade.execution.sample import Sample


class Together(GLA):
    """The value is a tuple of the GLAs' values, or a dict if they are given by name.

    Each GLA leaves the scan when it is done, and iterative ones share every pass that they can.
    """

    vectorized = True

    def __init__(self, glas: Iterable[GLA] | Mapping[str, GLA]) -> None:
        self.names = list(glas) if isinstance(glas, Mapping) else None
        self.glas = list(map(require_gla, glas.values() if isinstance(glas, Mapping) else glas))
        if not self.glas:
            raise InputError("Together needs at least one GLA")

    def named_columns(self) -> list[str] | None:
        return columns_named_by(*self.glas)

    def prepare(self, table: Table) -> None:
        self.glas = [gla.prepared(table) for gla in self.glas]

    def sized_for(self, groups: int) -> Self:
        resized = copy.copy(self)
        resized.glas = [gla.sized_for(groups) for gla in self.glas]
        return resized

    def iterate(self, run: "Run") -> Passes:
        latest: dict[int, Any] = {}

        def present(number: int, answer: Any) -> Any:
            latest[number] = answer
            if len(latest) < len(self.glas):
                return None
            answers = [latest[number] for number in range(len(self.glas))]
            return lambda: self._combined(list(map(Estimate.reported, answers)))

        def member(number: int, gla: GLA) -> Passes:
            name = self.names[number] if self.names else str(number)
            answer = yield from gla.iterate(run.branch(name, functools.partial(present, number)))
            latest[number] = Estimate.of(answer, exact=True)
            return latest[number]

        return self._combined((yield from in_shared_scans(map(member, range(len(self.glas)), self.glas))))

    def _packed(self, values: Iterable[Any]) -> Any:
        return dict(zip(self.names, values, strict=True)) if self.names else tuple(values)

    def _combined(self, estimates: list[Estimate]) -> Estimate:
        return Estimate(
            self._packed(one.value for one in estimates),
            self._packed(one.low for one in estimates),
            self._packed(one.high for one in estimates),
            exact=all(one.exact for one in estimates),
            notes=tuple(dict.fromkeys(note for one in estimates for note in one.notes)),
            error=max(one.relative_error() for one in estimates),
        )

    def notes(self) -> list[str]:
        return list(dict.fromkeys(note for gla in self.glas for note in gla.notes()))

    @property
    def sketch(self) -> bool:  # type: ignore[override]
        return any(gla.sketch for gla in self.glas)

    def overrides(self, method: str) -> bool:
        if method in ("iterate", "steer"):
            return any(gla.overrides(method) for gla in self.glas)
        if method == "estimate":
            return all(gla.overrides(method) for gla in self.glas)
        return super().overrides(method)

    # Inside another GLA, such as GroupBy, the members' states are the fields of one state.

    def _members(self, state: State) -> list[tuple[GLA, State]]:
        return [(gla, getattr(state, f"gla{number}")) for number, gla in enumerate(self.glas)]

    def init(self) -> dict[str, Any]:
        return {f"gla{number}": Nested(gla.layout()) for number, gla in enumerate(self.glas)}

    def reads(self, table: Table) -> list[str]:
        return [name for gla in self.glas for name in gla.reads(table)]

    def accumulate(self, state: State, chunk: Chunk) -> None:
        for gla, own in self._members(state):
            gla.feed(own, chunk)

    def accumulate_groups(self, states: State, chunk: Chunk, groups: np.ndarray) -> None:
        from glade.combinators.counting import count_rows  # plain Python GLAs need no compiler

        count_rows(rows_seen(states), None, groups)
        for gla, own in self._members(states):
            gla.accumulate_groups(own, chunk, groups)

    def groups_in_bulk(self) -> bool:
        return all(gla.groups_in_bulk() for gla in self.glas)

    def merge(self, state: State, other: State) -> None:
        for (gla, own), (_, theirs) in zip(self._members(state), self._members(other), strict=True):
            merge_into(gla, own, theirs)

    def terminate(self, state: State) -> Any:
        return self._packed(terminated(gla, own) for gla, own in self._members(state))

    def estimate(self, sample: "Sample") -> Estimate:
        return self._combined([estimated(sample.of(gla, own)) for gla, own in self._members(sample.parts)])
