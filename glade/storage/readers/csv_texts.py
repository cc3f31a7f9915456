"""The cells of a CSV column that are not plain numbers. Each distinct string is converted once."""

import bisect
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow.compute as pc

from ...errors import InputError
from ..arrow import column_from_arrow, to_arrow, to_numpy
from ..columns import ScalarColumn
from ..dictionary import Dictionary
from .csv_cells import Cells
from .csv_columns import ColumnState
from .csv_dialect import MISSING_SPELLINGS
from .csv_types import OPPOSITE, TEXT, Reading
from .csv_values import matching

_NUMBER_OR_DATE = (
    r"[-+\x{2212}$€£( ]*(\d+([.,' ]\d{3})*([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?( ?[-%€)]| \S+)?"
    r"|\d{1,4}[-/.]\d\d?[-/.]\d{1,4}([ T].*)?"
)
_MOSTLY = 0.8


class Texts:
    def __init__(self, state: ColumnState, cells: Cells, column: int, rows: np.ndarray) -> None:
        self._state, self._cells, self._column, self._rows = state, cells, column, rows
        self._codes, distinct = cells.texts(column, rows)
        self._distinct = distinct.to_arrow()
        self._refuse_repeated_header()

    def first_reading(self) -> tuple[ScalarColumn, ColumnState]:
        """The column under the first reading that fits, and the state after it."""
        state = self._state
        current, values = self._first_fit(state.current)
        if values is None:
            cause = f"{self._misfit(state.reading)} cannot be read as {state.reading.type}"
            raise InputError(f"{cause}; see the options types, missing, decimal and date_format")
        if current != state.current:
            doubt = self._why_text() if state.readings[current] is TEXT else None
            state = replace(state, current=current, rival=current + 1, ambiguous=None, doubt=doubt)
        if state.has_rival:
            rival, other = self._first_fit(state.rival, OPPOSITE[str(state.reading.convention)])
            state = replace(state, rival=rival)
            if other is not None and state.ambiguous is None:
                differs = (values.values != other.values) & (self._present[1][self._codes] >= 0)
                state = replace(state, ambiguous=self._quote(differs) if differs.any() else None)
        return values, state

    def read(self, reading: Reading) -> Any:
        name = self._state.name
        values = self._distinct if reading is TEXT else reading.convert(self._present[0])
        if values is None:
            return None
        if reading.type == "text":
            strings, places = self._without(self._distinct, [""])
            codes = self._codes if len(strings) == len(places) else places.take(self._codes)
            return ScalarColumn(name, codes, dictionary=Dictionary.from_arrow(strings))
        places = self._present[1]
        distinct: Any = column_from_arrow(name, values.take(to_arrow(places, places < 0)))
        valid = None if distinct.valid is None else distinct.valid.take(self._codes)
        return ScalarColumn(name, distinct.values.take(self._codes), valid)

    @cached_property
    def _present(self) -> tuple[Any, np.ndarray]:
        return self._without(pc.utf8_trim_whitespace(self._distinct), [*MISSING_SPELLINGS])

    def _without(self, strings: Any, missing: list[str]) -> tuple[Any, np.ndarray]:
        """The strings that are not missing, and each string's place among them, or -1."""
        kept = ~_is_in(strings, [*missing, *self._state.missing])
        places = np.where(kept, np.cumsum(kept, dtype=np.int32) - 1, -1)
        return strings if kept.all() else strings.filter(to_arrow(kept)), places

    def _first_fit(self, start: int, convention: str | None = None) -> tuple[int, Any]:
        for number, reading in enumerate(self._state.readings[start:], start):
            if convention in (None, reading.convention) and (values := self.read(reading)) is not None:
                return number, values
        return len(self._state.readings), None

    def _refuse_repeated_header(self) -> None:
        is_name = _is_in(self._distinct, [self._state.name, "\ufeff" + self._state.name])
        if is_name.any() and self._cells.is_header(self._rows[(cells := is_name[self._codes]).argmax()]):
            raise InputError(f"{self._quote(cells)} repeats the header among the rows; remove that line")

    def _why_text(self) -> str | None:
        """Names the cell that made text of what is otherwise numbers or dates."""
        strings, places = self._present
        is_number, codes = to_numpy(matching(strings, _NUMBER_OR_DATE)), places[self._codes]
        share = is_number[codes[codes >= 0]].mean()
        if self._state.had_values and self._state.reading.type != "text":
            reading = self._state.reading
        elif share >= _MOSTLY or (share > 0.5 and np.count_nonzero(~is_number) == 1):
            reading = max((r for r in self._state.readings if r.type != "text"), key=self._fitting)
        else:
            return None
        return (
            f"{self._misfit(reading)} is not a number or a date like the others, so the column is text; "
            "if it marks a missing value, list it in the option missing; if text is right, say so in types"
        )

    def _misfit(self, reading: Reading) -> str:
        return self._quote(self._present[1][self._codes] == self._fitting(reading))

    def _fitting(self, reading: Reading) -> int:
        """How many of the distinct strings, in order of appearance, the reading takes."""
        strings = self._present[0]
        return bisect.bisect(
            range(len(strings)), False, key=lambda n: reading.convert(strings[: n + 1]) is None
        )

    def _quote(self, flags: np.ndarray) -> str:
        """The place and text of the first flagged cell."""
        cell = flags.argmax()
        text = self._distinct[self._codes[cell]].as_py()
        return f"{self._cells.place(self._column, self._rows[cell])}: {text[:60]!r}"


def _is_in(strings: Any, choices: list[str]) -> np.ndarray:
    return to_numpy(pc.is_in(strings, Dictionary.of(choices).to_arrow()))
