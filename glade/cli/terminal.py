"""Messages on standard error, and aligned tables on standard output."""

import logging
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import zip_longest

from glade.cli.text import printable

log = logging.getLogger("glade")


class _StandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # sys.stderr is looked up each time, because a live view replaces it to print above itself.
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        print(prefix + printable(record.getMessage()), file=sys.stderr, flush=True)


@contextmanager
def show_log(quiet: bool = False) -> Iterator[None]:
    handler, level = _StandardError(), log.level
    log.addHandler(handler)
    log.setLevel(logging.WARNING if quiet else logging.INFO)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)


def aligned(rows: Iterable[Sequence[str]], indent: int = 0) -> str:
    """Rows as lines with their columns lined up. Nothing is wrapped or cut, so the lines suit `grep`."""
    from rich.cells import cell_len

    rows = list(rows)
    # A row's last cell has nothing after it to push aside, so a long one widens no column.
    padded = zip_longest(*(row[:-1] for row in rows), fillvalue="")
    widths = [max(map(cell_len, column)) + 2 for column in padded]
    lines = (
        "".join(cell + " " * (width - cell_len(cell)) for cell, width in zip(row[:-1], widths, strict=False))
        + row[-1]
        for row in rows
    )
    return "\n".join(" " * indent + line.rstrip() for line in lines)
