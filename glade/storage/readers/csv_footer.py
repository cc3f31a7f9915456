"""The lines below a CSV table. A row of totals that was read as data would double every sum."""

import csv
import itertools
import re
from collections import deque
from collections.abc import Iterator

from ...errors import InputError
from .blocks import Block, last_line_end
from .csv_dialect import Dialect

_MOST_FOOTER_BYTES = 1 << 20
_MOST_FOOTNOTES = 10
_TOTAL = re.compile(r"((grand|overall) )?totals?( \(.*\))?\W*|sum:?", re.IGNORECASE)
_AMOUNT = re.compile(r"[-+$€£( ]*\.?\d[-+\d.,' eE]*[%€)]?")


def without_footer(blocks: Iterator[Block], dialect: Dialect, skip_footer: int | None) -> Iterator[Block]:
    """One file's blocks, less its last `skip_footer` lines. Left unset, a row of totals is refused."""
    held: deque[Block] = deque()
    for block in blocks:
        held.append(block)
        while sum(later.size for later in held) - held[0].size > _MOST_FOOTER_BYTES:
            yield held.popleft()
    if skip_footer is None:
        _refuse_totals(held, dialect)
    elif skip_footer:
        cut = next(itertools.islice(_last_lines(held), skip_footer - 1, None), None)
        if cut is None:
            raise InputError(f"{block.file}: skip_footer reaches above the first row, or beyond the last MB")
        while held[-1] is not cut[0]:
            held.pop()
        held[-1].size = cut[1]
    yield from held


def _last_lines(blocks: deque[Block]) -> Iterator[tuple[Block, int, str]]:
    """From the end, each line that is not blank, with its block and where in that it starts."""
    for block in reversed(blocks):
        stop = block.size
        while stop:
            start = last_line_end(block.text, stop - 1)
            if line := block.text[start:stop].tobytes().decode(errors="replace").strip():
                yield block, start, line
            stop = start


def _refuse_totals(blocks: deque[Block], dialect: Dialect) -> None:
    """Looks at the last line with a number in it, since footnotes may follow the totals."""
    for count, (block, start, line) in enumerate(itertools.islice(_last_lines(blocks), _MOST_FOOTNOTES), 1):
        row = next(csv.reader([line[: csv.field_size_limit()]], delimiter=dialect.delimiter))
        cells = list(filter(None, map(str.strip, row)))
        if any(map(_AMOUNT.fullmatch, cells)):
            if _TOTAL.fullmatch(cells[0]):
                raise InputError(
                    f"{block.place(start)}: the row {cells[0]!r} seems to add up the others; "
                    f"set skip_footer = {count} to leave it out, or skip_footer = 0 to read it as data"
                )
            return
