"""Reading a stored table from disk while the kernel works."""

from collections.abc import Iterator

import numpy as np

from glade.storage.table import Table

Piece = tuple[int, np.ndarray]


def read_ahead(table: Table, columns: list[str], pieces: list[Piece]) -> Iterator[Piece]:
    yield from pieces
