"""The compiled pass that splits a block of CSV into cells, and reads plain numbers on the way."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from ...authoring.jit import jit
from ...errors import InputError
from ..columns import offsets_from_lengths
from ..limits import MAX_CSV_LINE_BYTES
from .blocks import NEWLINE, RETURN, SPACE, TAB, Block, last_line_end, too_long
from .csv_dialect import Dialect
from .numbers import EXACT, MOST_DIGITS, byte_at, find_byte, i64, read_digits, read_number, u64

# What to try on a column's cells. Any other value is the decimal mark of floats.
SKIP, KEEP_TEXT, WHOLE = range(3)

_QUOTE, _MINUS, _ZERO = b'"-0'
_NO_FAULT, _WRONG_WIDTH, _OPEN_QUOTE, _AFTER_QUOTE, _TOO_LONG = range(5)
_QUOTED = 1 << 31
_LENGTH = _QUOTED - 1


@dataclass
class Cells:
    """`slots[column, row]` holds a number's bits or, where `is_text` is set, the place of the cell's text."""

    block: Block
    dialect: Dialect
    slots: np.ndarray
    is_text: np.ndarray
    text_counts: list[int]
    empty_rows: int

    def strings(self, column: int, rows: Any = slice(None)) -> Any:
        """The text of those cells, unquoted, as an Arrow array."""
        spans = np.ascontiguousarray(self.slots[column, rows])
        offsets = offsets_from_lengths(spans & _LENGTH)
        utf8 = np.empty(offsets[-1], np.uint8)
        _copy_text(self.block.text, spans, ord(self.dialect.escape), offsets, utf8)
        return pa.LargeStringArray.from_buffers(len(spans), pa.py_buffer(offsets), pa.py_buffer(utf8))

    def is_header(self, column: int, row: int) -> bool:
        """Whether the line of that cell is the header once more, as where files were joined."""
        start = last_line_end(self.block.text, self.slots[column, row] >> 32)
        line = self.block.text[start : start + MAX_CSV_LINE_BYTES].tobytes().splitlines()[0]
        fields = line.decode(errors="replace").split(self.dialect.delimiter)
        return len(fields) > 1 and [field.strip('" \ufeff') for field in fields] == self.dialect.names

    def place(self, column: int, row: int) -> str:
        return f"{self.block.place(self.slots[column, row] >> 32)}, column {self.dialect.names[column]!r}"


def split_cells(block: Block, dialect: Dialect, tries: list[int]) -> Cells:
    width = len(dialect.names)
    # An odd number of cache lines a column keeps the columns from competing for one set of the cache.
    most_rows = (min(block.most_lines(), block.size // width) // 16 + 1) * 16 + 8
    slots, is_text = np.empty((width, most_rows), np.int64), np.zeros((width, most_rows), bool)
    counts, marks = np.zeros(width, np.int64), (ord(dialect.delimiter), ord(dialect.escape))
    outputs = slots, slots.view(np.float64), is_text, counts
    rows, empty_rows, fault, at, column = _split(block.text, block.size, *marks, np.array(tries), *outputs)
    if fault == _TOO_LONG:
        raise too_long(block.place(at), MAX_CSV_LINE_BYTES)
    if fault == _WRONG_WIDTH:
        raise InputError(
            f"{block.place(at)}, column {min(column, width) + 1}: the row has {column} field(s), "
            f"but the first has {width}; if {dialect.delimiter!r} is not the delimiter or there is a title, "
            "set delimiter or skip_rows"
        )
    if fault:
        cause = "a quote is not closed" if fault == _OPEN_QUOTE else "there is text after a closing quote"
        raise InputError(f"{block.place(at)}, column {column + 1}: {cause}")
    return Cells(block, dialect, slots[:, :rows], is_text[:, :rows], counts.tolist(), empty_rows)


def last_row_end(dialect: Dialect, text: np.ndarray, size: int) -> int:
    """The position after the last line break that is not inside quotes, or 0."""
    return _last_row_end(text, last_line_end(text, size), ord(dialect.delimiter), ord(dialect.escape))


@jit(inline=True, _nrt=False)
def _ends_line(byte: int) -> bool:
    return (byte == NEWLINE) | (byte == RETURN)


@jit(inline=True, _nrt=False)
def _is_blank(byte: int, delimiter: int) -> bool:
    return ((byte == SPACE) | (byte == TAB)) & (byte != delimiter)


@jit(inline=True, _nrt=False)
def _closing_quote(text: Any, at: int, size: int, escape: int) -> int:
    """The quote that closes the one at `at`, or a position from `size` on."""
    at += 1
    while at < size:
        byte = byte_at(text, at)
        if byte == escape and (escape != _QUOTE or byte_at(text, at + 1) == _QUOTE):
            at += 1
        elif byte == _QUOTE:
            break
        at += 1
    return at


@jit(_nrt=False)
def _last_row_end(text: Any, size: int, delimiter: int, escape: int) -> int:
    at = i64(0)
    outside = i64(0)  # where the latest stretch outside quotes began
    row_end = i64(0)
    while True:
        at = find_byte(text, at, size, i64(_QUOTE))
        if at >= size:
            return size
        before = at - 1
        while before >= 0 and _is_blank(byte_at(text, before), delimiter):
            before -= 1
        # A quote opens only at the start of a cell. Elsewhere, as in 5" pipe, it is a character.
        if before < 0 or byte_at(text, before) == delimiter or _ends_line(byte_at(text, before)):
            while before >= outside and not _ends_line(byte_at(text, before)):
                before -= 1
            row_end = before + 1 if before >= outside else row_end
            at = outside = _closing_quote(text, at, size, escape)
            if at >= size:
                return row_end
        at += 1


@jit(_nrt=False)
def _split(
    text: Any,
    size: int,
    delimiter: int,
    escape: int,
    tries: Any,
    slots: Any,
    floats: Any,
    is_text: Any,
    text_counts: Any,
) -> tuple[int, int, int, int, int]:
    """Returns the rows, the skipped rows of delimiters alone, and any fault with its position and column."""
    at = row = empty_rows = i64(0)
    width = len(tries)
    while at < size:
        row_start, delimited = at, False
        while _is_blank(byte_at(text, at), delimiter) or byte_at(text, at) == delimiter:
            delimited |= byte_at(text, at) == delimiter
            at += 1
        if _ends_line(byte_at(text, at)):
            at, empty_rows = at + 1, empty_rows + delimited
            continue
        at, column, more = row_start, i64(0), True
        while more:
            attempt = tries[u64(column)] if column < width else SKIP
            slot = u64(column), u64(row)
            while _is_blank(byte_at(text, at), delimiter):
                at += 1
            quoted = byte_at(text, at) == _QUOTE
            start = at + quoted
            end, is_number = start, False
            if attempt > WHOLE:
                floats[slot], end, found = read_number(text, start, attempt)
                is_number = found == EXACT
            elif attempt == WHOLE:
                first = start + (byte_at(text, start) == _MINUS)
                number, end = read_digits(text, first, u64(0))
                slots[slot] = i64(number) if first == start else -i64(number)
                padded = (byte_at(text, first) == _ZERO) & (end - first > 1)
                is_number = 0 < end - first < MOST_DIGITS and not padded
            if not quoted and is_number and byte_at(text, end) == delimiter and attempt != delimiter:
                at, column = end + 1, column + 1
                continue
            if quoted:
                stop = _closing_quote(text, at, size, escape)
                if stop >= size:
                    return row, empty_rows, _OPEN_QUOTE, at, column
                at = stop + 1
                while _is_blank(byte_at(text, at), delimiter):
                    at += 1
                if byte_at(text, at) != delimiter and not _ends_line(byte_at(text, at)):
                    return row, empty_rows, _AFTER_QUOTE, start, column
            else:
                while byte_at(text, at) != delimiter and not _ends_line(byte_at(text, at)):
                    at += 1
                stop = at
                while stop > start and _is_blank(byte_at(text, stop - 1), delimiter):
                    stop -= 1
            if attempt > WHOLE and stop == start:
                floats[slot] = np.nan
            elif attempt != SKIP and not (is_number and stop == end):
                slots[slot] = start << 32 | (stop - start) | quoted * _QUOTED
                is_text[slot] = True
                text_counts[u64(column)] += 1
            more = byte_at(text, at) == delimiter
            at, column = at + 1, column + 1
        if at - row_start > MAX_CSV_LINE_BYTES + 1:
            return row, empty_rows, _TOO_LONG, row_start, column
        if column != width:
            return row, empty_rows, _WRONG_WIDTH, row_start, column
        row += 1
    return row, empty_rows, _NO_FAULT, at, i64(0)


@jit(_nrt=False)
def _copy_text(text: Any, spans: Any, escape: int, offsets: Any, utf8: Any) -> None:
    written = i64(0)
    for cell in range(len(spans)):
        at = spans[cell] >> 32
        stop = at + (spans[cell] & _LENGTH)
        dropped = escape if spans[cell] & _QUOTED else -1
        while at < stop:
            if byte_at(text, at) == dropped and (text[at + 1] == _QUOTE or text[at + 1] == escape):
                at += 1
            utf8[u64(written)] = byte_at(text, at)
            at, written = at + 1, written + 1
        offsets[cell + 1] = written
