"""CSV and TSV, with column types that hold for every row of every file.

Types are taken from the first block and checked on the rest. When one has to widen, the remaining blocks
are only surveyed, and the files are then read again.
"""

import itertools
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import InputError
from ..limits import MAX_CSV_LINE_BYTES
from ..options import DAY_FIRST, DECIMAL_POINT, MONTH_FIRST, ReadOptions
from ..table import Table
from ..threads import map_ahead
from .base import Reader, Reread, needed_among, require_columns
from .blocks import Block, read_blocks
from .csv_cells import Cells
from .csv_columns import ColumnState, read_column
from .csv_dialect import MISSING_SPELLINGS, find_dialect
from .csv_footer import without_footer
from .csv_rows import last_row_end
from .csv_types import OPPOSITE, empty_reading, readings_for, unit_of

# Wider files get larger blocks, which spreads what each column costs in Python over more rows.
_BLOCK_BYTES = 1 << 23
_MOST_BLOCK_BYTES = 1 << 25
_RESAVED_INDEX = re.compile(r"Unnamed: 0(\.\d+)*")  # what pandas calls its index once it has read it back
_CARRIED_OPTIONS = ("decimal", "thousands", "header", "missing", "date_format")


class CsvReader(Reader):
    picks_columns = True

    def __init__(self, files: list[Path], options: ReadOptions) -> None:
        super().__init__(files, options)
        self._dialects = {file: find_dialect(file, options) for file in files}
        first = self._dialects[files[0]]
        wanted = options.select(first.names)
        for file, dialect in self._dialects.items():
            require_columns(file, dialect.names, files[0], wanted, options)
        self._asked_for = {*(options.columns or ()), *(options.types or ()), *(options.like or ())}
        self._unnamed = first.unnamed - self._asked_for if options.columns is None else set()
        self._readings = cache(lambda kind, unit: readings_for(kind, options, unit))
        fixed, samples = options.fixed_types(), first.samples()
        self._states = {name: self._first_state(name, fixed.get(name), samples[name]) for name in wanted}
        self._skipped: dict[str, ColumnState] = {}
        self._empty_rows = 0
        self._index: list[str] = []

    def _first_state(self, name: str, kind: str | None, sample: list[str]) -> ColumnState:
        missing = tuple(self.options.missing or ())
        cells = [cell for cell in sample if cell not in MISSING_SPELLINGS and cell not in missing]
        # A column without values keeps its earlier type, and goes if it has no name either.
        earlier = (self.options.like or {}).get(name, "float" if name in self._unnamed else "int")
        keeps_type = earlier in ("float", "bool", "date", "timestamp") and kind is None
        readings = [empty_reading(earlier)] * keeps_type + self._readings(kind, unit_of(cells))
        return ColumnState(name, readings, missing).judged_by(cells)

    def skip_all_but(self, needed: list[str]) -> None:
        kept = needed_among(list(self._states), needed)
        if not any(map(self._may_be_left_out, kept)):
            self._skipped = {name: self._states.pop(name) for name in list(self._states) if name not in kept}

    def _may_be_left_out(self, name: str) -> bool:
        return name not in self._asked_for and (name in self._unnamed or bool(_RESAVED_INDEX.fullmatch(name)))

    def batches(self) -> Iterator[Table]:
        self._empty_rows, widened = 0, []
        for number, (columns, states, empty_rows) in enumerate(self._parsed(self._blocks())):
            for state in states:
                known = self._states[state.name]
                if state.current > known.current and number:
                    widened.append(state.name)
                self._states[state.name] = known.joined(state)
            self._empty_rows += empty_rows
            if not number:
                self._index = self._row_numbers(columns)
                for name in (name for name in columns if _has_values(columns[name])):
                    self._states[name] = replace(self._states[name], had_values=True)
            if not widened:
                yield self._table(columns)
        if widened:
            raise Reread(f"a later row changes the type of column {widened[0]!r}")
        conventions = self._settle_conventions()
        last = self._table({name: column.slice(slice(0, 0)) for name, column in columns.items()})
        for name, column in last.columns.items():
            column.doubt = self._states[name].doubt
        last.notes, last.source_options = self._notes(), self._source_options(conventions)
        yield last

    def _blocks(self) -> Iterator[Block]:
        for file, dialect in self._dialects.items():
            size = min(max(_BLOCK_BYTES, len(dialect.names) * _BLOCK_BYTES // 32), _MOST_BLOCK_BYTES)
            cut: dict[str, Any] = {"skip_bytes": dialect.start, "last_end": partial(last_row_end, dialect)}
            blocks = read_blocks(file, self.options.encoding, size, MAX_CSV_LINE_BYTES, record="row", **cut)
            yield from without_footer(blocks, dialect, self.options.skip_footer)

    def _parsed(self, blocks: Iterator[Block]) -> Iterator[tuple[dict[str, Any], list[ColumnState], int]]:
        yield self._parse(next(blocks), dict(self._states))
        yield from map_ahead(lambda job: self._parse(*job), ((block, dict(self._states)) for block in blocks))

    def _parse(
        self, block: Block, states: dict[str, ColumnState]
    ) -> tuple[dict[str, Any], list[ColumnState], int]:
        """The block's columns, the states that it changed, and its rows of delimiters alone."""
        cells = Cells(block, self._dialects[block.file])
        places = {name: number for number, name in enumerate(cells.dialect.names)}
        points = {places[name]: point for name, state in states.items() if (point := state.point) is not None}
        numbers, columns, changed = cells.numbers(points), {}, []
        for name, state in states.items():
            columns[name], after = read_column(state, cells, places[name], numbers.get(places[name]))
            changed += [] if after is state else [after]
        return columns, changed, cells.empty_rows

    def _row_numbers(self, columns: dict[str, Any]) -> list[str]:
        """The leading columns in which pandas or R numbered the rows. A model must not learn from them."""

        def numbers_rows(name: str) -> bool:
            column = columns[name]
            if not self._may_be_left_out(name):
                return False
            # Frames that were filtered, shuffled or joined keep their rows' first numbers.
            return column.type == "int" and column.valid is None and _counts_rows(column.values)

        return list(itertools.takewhile(numbers_rows, list(columns)[:-1]))

    def _is_kept(self, name: str) -> bool:
        return name not in self._index and (name not in self._unnamed or bool(self._states[name].current))

    def _table(self, columns: dict[str, Any]) -> Table:
        kept = {name: column for name, column in columns.items() if self._is_kept(name)}
        return Table(kept, len(next(iter(columns.values()))))

    def _settle_conventions(self) -> set[str]:
        """Is 1,234 a thousand, is 01/02 in January? Other columns or the earlier table may say; else ask."""
        if self._skipped and any(state.has_rival and state.ambiguous for state in self._states.values()):
            self._states, self._skipped = self._states | self._skipped, {}
            raise Reread("the other columns may show how numbers or dates are written")
        shown = {
            str(s.reading.convention) for s in self._states.values() if not s.has_rival
        } & OPPOSITE.keys()
        earlier = set(self.options.conventions or ()) - {OPPOSITE[convention] for convention in shown}
        known, corrected = shown | earlier, False
        is_european = any(dialect.delimiter == ";" for dialect in self._dialects.values())
        for name, state in self._states.items():
            if not (state.has_rival and state.ambiguous):
                continue
            mine = str(state.reading.convention)
            answers = known & {mine, OPPOSITE[mine]}
            if answers == {OPPOSITE[mine]}:
                self._states[name] = replace(state, current=state.rival, rival=len(state.readings))
                corrected = True
            elif answers != {mine} and (answers or is_european or mine != DECIMAL_POINT):
                if mine in (DAY_FIRST, MONTH_FIRST):
                    fix = "may have the day or the month first; set date_format, for example to '%d/%m/%Y'"
                else:
                    fix = "may have a decimal mark or a thousands separator; set decimal to '.' or ','"
                raise InputError(f"{state.ambiguous} is ambiguous: it {fix}")
        if corrected:
            raise Reread("the other columns show how numbers or dates are written")
        return known

    def _notes(self) -> list[str]:
        notes = [note for dialect in self._dialects.values() for note in dialect.notes]
        notes = notes[:3] + ([f"{len(notes) - 3:,} more notes like these"] if len(notes) > 3 else [])
        notes += [state.doubt for state in self._states.values() if state.doubt]
        for name, state in self._states.items():
            if unit := state.reading.unit:
                notes.append(f"{self.files[0]}: column {name!r} is read as numbers, without its {unit!r}")
        for name in filter(self._is_kept, sorted(self._unnamed & self._states.keys())):
            notes.append(f"{self.files[0]}: a column has no name in the header, and is called {name!r}")
        for name in self._index:
            notes.append(
                f"{self.files[0]}: a column without a name numbers the rows, and is left out; "
                f"to keep it, list {name!r} in the option columns or types"
            )
        if self._empty_rows:
            notes.append(f"skipped {self._empty_rows:,} row(s) in which every field is empty")
        return notes

    def _source_options(self, conventions: set[str]) -> dict[str, Any]:
        carried = {name: getattr(self.options, name) for name in _CARRIED_OPTIONS}
        carried["encoding"] = None if self.options.encoding == "utf-8" else self.options.encoding
        carried["skip_footer"] = 0 if self.options.skip_footer == 0 else None  # a new file may have no footer
        carried["conventions"] = sorted(conventions) or None
        return {name: value for name, value in carried.items() if value is not None}


def _has_values(column: Any) -> bool:
    gaps = column.missing()
    return len(column) > (0 if gaps is None else gaps.sum())


def _counts_rows(values: np.ndarray) -> bool:
    """Whether the numbers are distinct, or mostly go up by one, as in frames laid end to end."""
    steps = np.diff(values)
    return bool((values >= 0).all() and (len(np.unique(values)) == len(values) or (steps == 1).mean() > 0.5))
