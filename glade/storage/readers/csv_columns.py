"""One CSV column: which reading it has reached, and its values in a block."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..columns import ScalarColumn
from .csv_cells import Cells
from .csv_dialect import MISSING_SPELLINGS
from .csv_types import OPPOSITE, Reading


@dataclass(frozen=True)
class ColumnState:
    """`readings[current]` fits all cells so far. So may `readings[rival]`, of the opposite convention.

    `ambiguous` quotes a cell on which those two differ, and `doubt` says why numbers became text.
    `had_values` says that the first block was not all gaps.
    """

    name: str
    readings: list[Reading]
    missing: tuple[str, ...]
    current: int = 0
    rival: int = 0
    ambiguous: str | None = None
    doubt: str | None = None
    had_values: bool = False

    @property
    def reading(self) -> Reading:
        return self.readings[self.current]

    @property
    def has_rival(self) -> bool:
        return self.reading.convention is not None and self.rival < len(self.readings)

    @property
    def point(self) -> int | None:
        """The decimal mark, if compiled code may take the plain numbers. It would take -999 for one."""
        needs_text = self.has_rival or any(marker[-1:].isdigit() for marker in self.missing)
        return None if needs_text else self.reading.point

    def judged_by(self, cells: list[str]) -> Self:
        """Past the readings that a few cells rule out, so that plain numbers never need Arrow."""
        fitting = (n for n, reading in enumerate(self.readings) if not reading.rules_out(cells))
        current = next(fitting, 0)
        if self.readings[current].point is None:
            return self
        opposite = OPPOSITE.get(str(self.readings[current].convention))
        rivals = (
            n
            for n, reading in enumerate(self.readings)
            if opposite and n > current and reading.convention == opposite and not reading.rules_out(cells)
        )
        return replace(self, current=current, rival=next(rivals, len(self.readings)))

    def joined(self, other: Self) -> Self:
        """What two blocks, read side by side, have shown together."""
        ahead = other if (other.current, other.rival) > (self.current, self.rival) else self
        return replace(ahead, ambiguous=ahead.ambiguous or other.ambiguous, doubt=self.doubt or other.doubt)


def read_column(
    state: ColumnState, cells: Cells, column: int, numbers: tuple[np.ndarray, np.ndarray | None] | None
) -> tuple[ScalarColumn, ColumnState]:
    """The column, given what `Cells.numbers` made of it, and the state after it."""
    if numbers is not None and (completed := _completed(state, cells, column, *numbers)) is not None:
        return completed, state
    from .csv_texts import Texts

    return Texts(state, cells, column, np.arange(cells.rows)).first_reading()


def _completed(
    state: ColumnState, cells: Cells, column: int, values: np.ndarray, others: np.ndarray | None
) -> ScalarColumn | None:
    """The plain numbers together with the cells in the rows `others`. None if those do not fit."""
    if others is None:
        return ScalarColumn(state.name, values)
    valid, is_whole = np.ones(len(values), bool), state.reading.type == "int"
    _, strings = cells.texts(column, others)
    if len(strings) <= len(MISSING_SPELLINGS) and MISSING_SPELLINGS.issuperset(strings):
        values[others], valid[others] = 0 if is_whole else np.nan, False
    else:
        from .csv_texts import Texts

        if (rest := Texts(state, cells, column, others).read(state.reading)) is None:
            return None
        values[others], valid[others] = rest.values, True if rest.valid is None else rest.valid
    return ScalarColumn(state.name, values, valid if is_whole and not valid.all() else None)
