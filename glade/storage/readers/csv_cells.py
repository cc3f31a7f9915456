"""The cells of a block of CSV, as numbers where they are plain ones, or as encoded text."""

from typing import Any

import numpy as np

from ...authoring.jit import jit
from ...authoring.views import prefetch
from ..bytewise import byte_at, i64, u64
from ..dictionary import Dictionary
from .blocks import Block
from .csv_dialect import Dialect
from .csv_rows import find_cells, is_blank
from .numbers import EXACT, MOST_DIGITS, read_digits, read_number
from .plain_numbers import MINUS, SCRATCH_PER_CELL, WHOLE, gather_digits, is_padded, scale_digits

_CACHE_LINE = 64
_ROWS_PER_TILE = 64  # which stay in the processor's cache while their columns are read in turn


class Cells:
    def __init__(self, block: Block, dialect: Dialect) -> None:
        self.block, self.dialect = block, dialect
        self._bounds, self.empty_rows = find_cells(block, dialect)
        self.rows = len(self._bounds)

    def numbers(self, points: dict[int, int]) -> dict[int, tuple[np.ndarray, np.ndarray | None]]:
        """For columns with those decimal marks: their values, and any rows that hold something else."""
        # An odd number of cache lines a column keeps the columns from competing for one set of the cache.
        shape = len(points), (self.rows // 16 + 1) * 16 + 8
        floats, is_other, counts = np.empty(shape), np.zeros(shape, bool), np.zeros(len(points), np.int64)
        wanted = np.array(list(points.items()), np.int64).reshape(-1, 2)
        outputs = floats, floats.view(np.int64), is_other, counts
        scratch = np.empty(_ROWS_PER_TILE * SCRATCH_PER_CELL, np.int64)
        _read_numbers(self.block.text, self._bounds, self.dialect.marks, wanted, scratch, *outputs)
        return {
            column: (outputs[point == WHOLE][n, : self.rows], np.flatnonzero(is_other[n]) if others else None)
            for n, ((column, point), others) in enumerate(zip(points.items(), counts.tolist(), strict=True))
        }

    def texts(self, column: int, rows: np.ndarray) -> tuple[np.ndarray, Dictionary]:
        """Those cells, unquoted, as codes and distinct strings."""
        spans = np.empty((2, len(rows)), np.int64)
        _find_contents(self.block.text, self._bounds, self.dialect.marks, column, rows, spans)
        return self.block.strings(*spans)

    def is_header(self, row: int) -> bool:
        """Whether the row is the header once more, as where files were joined."""
        line = self.block.text[self._bounds[row, 0] + 1 : self._bounds[row, -1]].tobytes()
        fields = line.decode(errors="replace").split(self.dialect.delimiter)
        return len(fields) > 1 and [field.strip("\"' \ufeff") for field in fields] == self.dialect.names

    def place(self, column: int, row: int) -> str:
        return f"{self.block.place(self._bounds[row, column] + 1)}, column {self.dialect.names[column]!r}"


@jit(inline=True, _nrt=False)
def _content(text: Any, start: int, stop: int, marks: tuple[int, int, int]) -> tuple[int, int]:
    """A cell without the blanks and quotes around it."""
    delimiter, quote, _ = marks
    while is_blank(byte_at(text, start), delimiter):
        start += 1
    if byte_at(text, start) == quote:
        while byte_at(text, stop - 1) != quote:
            stop -= 1
        return start + 1, stop - 1
    while stop > start and is_blank(byte_at(text, stop - 1), delimiter):
        stop -= 1
    return start, stop


@jit(_nrt=False)
def _find_contents(text: Any, bounds: Any, marks: Any, column: int, rows: Any, spans: Any) -> None:
    for n in range(u64(len(rows))):
        start, stop = bounds[u64(rows[n]), u64(column)] + 1, i64(bounds[u64(rows[n]), u64(column + 1)])
        spans[0, n], spans[1, n] = _content(text, start, stop, marks)


@jit(_nrt=False)
def _read_numbers(
    text: Any,
    bounds: Any,
    marks: Any,
    wanted: Any,
    scratch: Any,
    floats: Any,
    wholes: Any,
    is_other: Any,
    counts: Any,
) -> None:
    for top in range(0, len(bounds), _ROWS_PER_TILE):
        end = min(top + _ROWS_PER_TILE, len(bounds))
        ahead = bounds[end - 1, -1]
        share = min((ahead - bounds[top, 0]) // max(len(wanted), 1), 16 * _ROWS_PER_TILE)
        for n in range(len(wanted)):
            column, point = u64(wanted[n, 0]), wanted[n, 1]
            # The processor cannot foresee either: a share of the next tile's text, and this column's slots.
            for at in range(ahead + n * share, ahead + (n + 1) * share, _CACHE_LINE):
                prefetch(text, at)
            for at in range(top, end, _CACHE_LINE // 8):
                prefetch(floats, (n, at))
            gather_digits(text, bounds[top:end], column, point, scratch)
            outputs = floats[n][top:end], wholes[n][top:end], is_other[n][top:end]
            if not scale_digits(scratch, point, *outputs):
                continue
            for row in range(u64(top), u64(end)):
                slot = u64(n), row
                if is_other[slot]:
                    start, stop = _content(
                        text, bounds[row, column] + 1, i64(bounds[row, column + u64(1)]), marks
                    )
                    if point == WHOLE:
                        wholes[slot], is_read = _any_whole(text, start, stop)
                    else:
                        floats[slot], is_read = _any_float(text, start, stop, point)
                    is_other[slot] = not is_read
                    counts[n] += not is_read


@jit(inline=True, _nrt=False)
def _any_whole(text: Any, start: int, stop: int) -> tuple[int, bool]:
    first = start + (byte_at(text, start) == MINUS)
    digits, end = read_digits(text, first, u64(0))
    is_read = end == stop and 0 < stop - first < MOST_DIGITS and not is_padded(text, first, stop)
    return i64(digits) if first == start else -i64(digits), is_read


@jit(inline=True, _nrt=False)
def _any_float(text: Any, start: int, stop: int, point: int) -> tuple[float, bool]:
    if start == stop:
        return np.nan, True
    value, end, found = read_number(text, start, point)
    return value, found == EXACT and end == stop
