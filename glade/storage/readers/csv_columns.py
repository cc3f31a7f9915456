"""One CSV column: which reading it has reached, and its values in a block."""

import bisect
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...errors import InputError
from ..arrow import column_from_arrow
from ..columns import ScalarColumn
from ..dictionary import Dictionary
from .csv_cells import KEEP_TEXT, Cells
from .csv_dialect import MISSING_SPELLINGS
from .csv_types import OPPOSITE, TEXT, Reading


@dataclass(frozen=True)
class ColumnState:
    """`readings[current]` fits all cells so far. So may `readings[rival]`, of the opposite convention.

    `doubt` quotes a cell on which those two differ, and `note` says why a column of numbers became text.
    """

    name: str
    readings: list[Reading]
    missing: tuple[str, ...]
    current: int = 0
    rival: int = 0
    doubt: str | None = None
    note: str | None = None

    @property
    def reading(self) -> Reading:
        return self.readings[self.current]

    @property
    def has_rival(self) -> bool:
        return self.reading.convention is not None and self.rival < len(self.readings)

    @property
    def attempt(self) -> int:
        # The splitter would take a marker such as -999 for a number.
        needs_text = self.has_rival or any(marker[-1:].isdigit() for marker in self.missing)
        return KEEP_TEXT if needs_text else self.reading.attempt

    def joined(self, other: Self) -> Self:
        """What two blocks, read side by side, have shown together."""
        ahead = other if (other.current, other.rival) > (self.current, self.rival) else self
        return replace(ahead, doubt=ahead.doubt or other.doubt, note=self.note or other.note)


def column_of_numbers(state: ColumnState, cells: Cells, column: int) -> ScalarColumn | None:
    """The numbers that the splitter read, completed with the cells that it left. None if those do not fit."""
    values = cells.slots[column].view(np.int64 if state.reading.type == "int" else np.float64)
    if not cells.text_counts[column]:
        return ScalarColumn(state.name, values)
    rows = np.flatnonzero(cells.is_text[column])
    rest = _Texts(state, cells, column, rows).read(state.reading)
    if rest is None:
        return None
    values[rows] = rest.values
    if rest.valid is None:
        return ScalarColumn(state.name, values)
    valid = np.ones(len(values), bool)
    valid[rows] = rest.valid
    return ScalarColumn(state.name, values, valid)


def column_of_texts(state: ColumnState, cells: Cells, column: int) -> tuple[ScalarColumn, ColumnState]:
    """The column under the first reading that fits, and the state after it."""
    texts, readings = _Texts(state, cells, column, np.arange(cells.slots.shape[1])), state.readings
    current, values = texts.first_fit(state.current)
    if values is None:
        cause = f"{texts.misfit(state.reading)} cannot be read as {state.reading.type}"
        raise InputError(f"{cause}; see the options types, missing, decimal and date_format")
    if current != state.current:
        note = texts.why_text() if readings[current].type == "text" else None
        state = replace(state, current=current, rival=current + 1, doubt=None, note=note)
    if state.has_rival:
        rival, other = texts.first_fit(state.rival, OPPOSITE[str(state.reading.convention)])
        state = replace(state, rival=rival)
        if other is not None and state.doubt is None:
            differs = (values.values != other.values) & (texts.present_codes >= 0)
            state = replace(state, doubt=texts.quote(int(differs.argmax())) if differs.any() else None)
    return values, state


class _Texts:
    """Some cells of a column. Each distinct string is converted once."""

    def __init__(self, state: ColumnState, cells: Cells, column: int, rows: np.ndarray) -> None:
        self._state, self._cells, self._column, self._rows = state, cells, column, rows
        encoded = cells.strings(column, rows).dictionary_encode()
        self._distinct, self._codes = encoded.dictionary, encoded.indices.to_numpy()
        try:
            self._distinct.validate(full=True)
        except pa.ArrowInvalid:
            raw = self._distinct.cast("large_binary").to_pylist()
            code = next(n for n, text in enumerate(raw) if text.decode(errors="ignore").encode() != text)
            place = cells.place(column, rows[np.argmax(self._codes == code)])
            raise InputError(f"{place}: not UTF-8 text; set encoding, for example to 'cp1252'") from None

    @cached_property
    def _present(self) -> tuple[Any, np.ndarray]:
        return self._without(
            pc.utf8_trim_whitespace(self._distinct), [*MISSING_SPELLINGS, *self._state.missing]
        )

    @property
    def present_codes(self) -> np.ndarray:
        return self._present[1]

    def read(self, reading: Reading) -> Any:
        if reading.type == "text":
            strings, codes = self._without(self._distinct, ["", *self._state.missing])
            if reading is not TEXT and reading.convert(self._present[0]) is None:
                return None
            return ScalarColumn(self._state.name, codes, dictionary=Dictionary.from_arrow(strings))
        strings, codes = self._present
        values = reading.convert(strings)
        if values is None:
            return None
        return column_from_arrow(self._state.name, values.take(pa.array(codes, mask=codes < 0)))

    def first_fit(self, start: int, convention: str | None = None) -> tuple[int, Any]:
        for number, reading in enumerate(self._state.readings[start:], start):
            if convention in (None, reading.convention) and (values := self.read(reading)) is not None:
                return number, values
        return len(self._state.readings), None

    def quote(self, cell: int) -> str:
        text = self._distinct[self._codes[cell]].as_py()
        return f"{self._cells.place(self._column, self._rows[cell])}: {text[:60]!r}"

    def misfit(self, reading: Reading) -> str:
        return self.quote(int(np.argmax(self.present_codes == self._fitting(reading))))

    def why_text(self) -> str | None:
        """Names the cell that made text of what looks like numbers or dates."""
        strings, codes = self._present
        name_code = pc.index(strings, self._state.name).as_py()
        if name_code >= 0 and self._cells.is_header(self._column, cell := int(np.argmax(codes == name_code))):
            raise InputError(f"{self.quote(cell)} repeats the header among the rows; remove that line")
        is_number = pc.match_substring_regex(strings, r"^[-+$€£(]*[\d.][-+\d.,/:eE ]*[%€)]?$")
        numbers = is_number.to_numpy(zero_copy_only=False)[codes[codes >= 0]]
        if not len(numbers) or numbers.mean() <= 0.5:
            return None
        reading = max((r for r in self._state.readings if r.type != "text"), key=self._fitting)
        if self._fitting(reading) == len(strings):
            return None
        advice = "if it marks a missing value, list it in the option missing"
        return f"{self.misfit(reading)} is not a number or a date, so the column is read as text; {advice}"

    def _fitting(self, reading: Reading) -> int:
        """How many of the distinct strings, in order of appearance, the reading takes."""
        strings = self._present[0]
        return bisect.bisect(
            range(len(strings)), False, key=lambda n: reading.convert(strings[: n + 1]) is None
        )

    def _without(self, strings: Any, missing: list[str]) -> tuple[Any, np.ndarray]:
        """The strings that are not missing, and each cell's code among them."""
        kept = ~pc.is_in(strings, pa.array(missing, "large_string")).to_numpy(zero_copy_only=False)
        if kept.all():
            return strings, self._codes
        return strings.filter(kept), np.where(kept, np.cumsum(kept) - 1, -1).astype(np.int32)[self._codes]
