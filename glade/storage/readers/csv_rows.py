"""The compiled pass that finds where the rows and cells of a block of CSV end."""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros

from ...authoring.jit import jit
from ...errors import InputError
from ..bytewise import PADDING, WINDOW, below_lowest_bit, byte_at, count_bits, i64, lowest_bit, matches, u64
from ..limits import MAX_CSV_LINE_BYTES
from .blocks import NEWLINE, RETURN, SPACE, TAB, Block, last_line_end, line_ends, too_long
from .csv_dialect import Dialect

_NO_FAULT, _WRONG_WIDTH, _OPEN_QUOTE, _AFTER_QUOTE, _TOO_LONG = range(5)
_UNROLLED = 8


def find_cells(block: Block, dialect: Dialect) -> tuple[np.ndarray, int]:
    """The cells' bounds, and the skipped rows of delimiters alone. Removes escapes from the block's text.

    A cell lies between the positions `bounds[row, column]` and `bounds[row, column + 1]`.
    """
    width = len(dialect.names)
    bounds = np.empty(min(block.size, block.most_lines() * (width + 1)) + width + PADDING, np.int32)
    rows, empty_rows, fault, at, column = _find_cells(block.text, block.size, dialect.marks, width, bounds)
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
    return bounds[: rows * (width + 1)].reshape(rows, width + 1), empty_rows


def last_row_end(dialect: Dialect, text: np.ndarray, size: int) -> int:
    """The position after the last line break that is not inside quotes, or 0."""
    return _last_row_end(text, last_line_end(text, size), dialect.marks)


@jit(inline=True, _nrt=False)
def is_blank(byte: int, delimiter: int) -> bool:
    return ((byte == SPACE) | (byte == TAB)) & (byte != delimiter)


@jit(inline=True, _nrt=False)
def _ends_line(byte: int) -> bool:
    return (byte == NEWLINE) | (byte == RETURN)


@jit(inline=True, _nrt=False)
def _opens_cell(text: Any, at: int, delimiter: int) -> bool:
    """A quote opens only at the start of a cell. Elsewhere, as in 5" pipe, it is a character."""
    at -= 1
    while at >= 0 and is_blank(byte_at(text, at), delimiter):
        at -= 1
    return at < 0 or byte_at(text, at) == delimiter or _ends_line(byte_at(text, at))


@jit(inline=True, _nrt=False)
def _closing_quote(text: Any, at: int, size: int, quote: int, escape: int) -> tuple[int, bool]:
    """The quote that closes the one at `at`, or a position from `size` on; and whether escapes occur."""
    at, escaped = at + 1, False
    while at < size:
        found = lowest_bit(matches(text, at, quote) | matches(text, at, escape))
        at += found
        if found < WINDOW:
            if byte_at(text, at) == quote and (escape != quote or byte_at(text, at + 1) != quote):
                break
            at, escaped = at + 2, True
    return at, escaped


@jit(_nrt=False)
def _unescape(text: Any, at: int, closing: int, quote: int, escape: int) -> None:
    """Moves the content and its closing quote up, and leaves spaces behind them."""
    written = at = at + 1
    while at <= closing:
        if at < closing and text[at] == escape and (text[at + 1] == quote or text[at + 1] == escape):
            at += 1
        text[written] = text[at]
        at, written = at + 1, written + 1
    for place in range(written, at):
        text[place] = SPACE


@jit(_nrt=False)
def _last_row_end(text: Any, size: int, marks: tuple[int, int, int]) -> int:
    delimiter, quote, escape = marks
    at = row_end = i64(0)
    while at < size:
        quotes = matches(text, at, quote)
        ends = line_ends(text, at) & below_lowest_bit(quotes)
        if ends:
            row_end = at + WINDOW - i64(leading_zeros(ends))
        if not quotes:
            at += WINDOW
            continue
        at += lowest_bit(quotes)
        if at < size and _opens_cell(text, at, delimiter):
            at, _ = _closing_quote(text, at, size, quote, escape)
        at += 1
    return min(row_end, size)


@jit(inline=True, _nrt=False)
def _list_bits(mask: Any, at: int, bounds: Any, place: int) -> None:
    """Writes a few too many, which is quicker than a branch after each."""
    while True:
        for n in range(_UNROLLED):
            bounds[u64(place + n)] = at + lowest_bit(mask)
            mask &= mask - u64(1)
        if not mask:
            return
        place += _UNROLLED


@jit(_nrt=False)
def _find_cells(
    text: Any, size: int, marks: tuple[int, int, int], width: int, bounds: Any
) -> tuple[int, int, int, int, int]:
    """Returns the rows, the rows of delimiters alone, and any fault with its position and column."""
    delimiter, quote, escape = marks
    at = row = empty_rows = i64(0)
    while at < size:
        row_start, delimited = at, False
        while is_blank(byte_at(text, at), delimiter) or byte_at(text, at) == delimiter:
            delimited |= byte_at(text, at) == delimiter
            at += 1
        if _ends_line(byte_at(text, at)):
            at, empty_rows = at + 1, empty_rows + delimited
            continue
        at, column, first = row_start, i64(0), row * (width + 1)
        bounds[u64(first)] = at - 1
        while True:
            stops = line_ends(text, at) | matches(text, at, quote)
            delimiters = matches(text, at, delimiter) & below_lowest_bit(stops)
            _list_bits(delimiters, at, bounds, first + 1 + min(column, width))
            column += count_bits(delimiters)
            if not stops:
                at += WINDOW
                continue
            at += lowest_bit(stops)
            if byte_at(text, at) != quote:
                break
            if not _opens_cell(text, at, delimiter):
                at += 1
                continue
            opening = at
            at, escaped = _closing_quote(text, opening, size, quote, escape)
            if at >= size:
                return row, empty_rows, _OPEN_QUOTE, opening, column
            if escaped:
                _unescape(text, opening, at, quote, escape)
            at += 1
            while is_blank(byte_at(text, at), delimiter):
                at += 1
            if byte_at(text, at) != delimiter and not _ends_line(byte_at(text, at)):
                return row, empty_rows, _AFTER_QUOTE, opening, column
        if at - row_start > MAX_CSV_LINE_BYTES:
            return row, empty_rows, _TOO_LONG, row_start, column
        if column + 1 != width:
            return row, empty_rows, _WRONG_WIDTH, row_start, column + 1
        bounds[u64(first + width)] = at
        at, row = at + 1, row + 1
    return row, empty_rows, _NO_FAULT, at, i64(0)
