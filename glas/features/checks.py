"""Refusing columns that a model cannot use, with the place of the fault."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import glade
from glas.features.recipe import Encoding, is_time

SEARCH_BLOCK = 1 << 20


def refuse_other_kind(encoding: Encoding, column: Any) -> None:
    # A sparse column is only as wide as its highest index, so any width will do.
    fits = encoding.kind == "vector" and isinstance(column, glade.SparseColumn)
    if not fits and contents(column) != wanted_contents(encoding):
        raise glade.InputError(
            f"column {column.name!r} holds {contents(column)}, "
            f"but the model was trained on {wanted_contents(encoding)}"
        )


def wanted_contents(encoding: Encoding) -> str:
    if encoding.kind == "vector":
        return f"vectors of {encoding.width} numbers"
    return "text" if encoding.is_text else "dates" if encoding.kind == "time" else "numbers"


def contents(column: Any) -> str:
    if isinstance(column, glade.ScalarColumn):
        return "text" if column.type == "text" else "dates" if is_time(column) else "numbers"
    return "sequences" if isinstance(column, glade.SequenceColumn) else f"vectors of {column.width} numbers"


def refuse_infinite(table: glade.Table, column: Any) -> None:
    if isinstance(column, glade.SequenceColumn) or column.values.dtype.kind != "f":
        return
    stats = column.stats
    if any(np.isinf(np.asarray(extreme, np.float64)).any() for extreme in (stats.minimum, stats.maximum)):
        raise glade.InputError(f"{_first_place(table, column, np.isinf)}: the value is infinite")


def _first_place(table: glade.Table, column: Any, is_faulty: Callable[[np.ndarray], np.ndarray]) -> str:
    """Words for where the first faulty value lies. Rows count from 1, in the source's order."""
    values = column.values
    step = max(SEARCH_BLOCK // (values.shape[1] if values.ndim == 2 else 1), 1)
    for start in range(0, len(values), step):
        found = np.argwhere(is_faulty(values[start : start + step]))
        if len(found) == 0:
            continue
        row, feature = start + found[0, 0], f", feature {found[0, 1]}" if values.ndim == 2 else ""
        if isinstance(column, glade.SparseColumn):
            feature = f", feature {column.indices[row] + (column.index_base or 0)}"
            row = np.searchsorted(column.offsets, row, side="right") - 1
        return row_place(table, column.name, row) + feature
    return f"column {column.name!r}"


def row_place(table: glade.Table, name: str, row: int) -> str:
    return f"column {name!r}, row {1 + (row if table.source_rows is None else table.source_rows[row])}"
