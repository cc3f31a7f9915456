"""Reading a stored table from disk while the kernel works."""

import contextlib
import mmap
import resource
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from glade.storage.table import Table

Piece = tuple[int, np.ndarray]

_PIECES_AHEAD, _READERS = 4, 2


def read_ahead(table: Table, columns: list[str], pieces: list[Piece]) -> Iterator[Piece]:
    """Yield the pieces. Once the disk is seen to be in use, threads fetch the next few meanwhile."""
    if table.path is None:
        yield from pieces
        return
    if table.shuffled:  # its blocks are long, so each fault may as well read megabytes
        advise(table, columns, "MADV_HUGEPAGE")
    faults, requested = _major_faults(), 0
    with contextlib.ExitStack() as cleanup:
        readers = None
        for number, piece in enumerate(pieces):
            if readers is None and _major_faults() > faults:
                readers = ThreadPoolExecutor(_READERS, "glade read-ahead")
                cleanup.callback(readers.shutdown, wait=False, cancel_futures=True)
            if readers:
                for _, ranges in pieces[max(requested, number + 1) : number + 1 + _PIECES_AHEAD]:
                    readers.submit(_fetch, table, columns, ranges)
                requested = number + 1 + _PIECES_AHEAD
            yield piece


def advise(table: Table, columns: list[str], advice: str) -> None:
    """Tell the system how the columns' files will be used, if it knows this kind of advice."""
    for name in columns if hasattr(mmap, advice) else ():
        for array in table[name].arrays:
            owner: Any = array
            while isinstance(owner, np.ndarray):
                owner = owner.base
            if isinstance(owner, mmap.mmap):
                with contextlib.suppress(OSError):
                    owner.madvise(getattr(mmap, advice))


def _major_faults() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_majflt


def _fetch(table: Table, columns: list[str], ranges: np.ndarray) -> None:
    """Touch every page. NumPy releases the GIL meanwhile."""
    for name in columns:
        for start, stop in ranges.tolist():
            for span in table[name].byte_spans(start, stop):
                span.reshape(-1).view(np.uint8)[:: mmap.PAGESIZE].max(initial=0)
