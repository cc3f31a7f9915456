"""Refusing columns that a model cannot use, with the place of the fault."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import glade
from glas.features.recipe import Encoding, is_time

SEARCH_BLOCK = 1 << 20


def refuse_other_kind(encoding: Encoding, column: Any) -> None:
    if encoding.kind == "vector":
        wanted = f"vectors of {encoding.width} numbers"
        fits = isinstance(column, glade.SparseColumn) or (
            isinstance(column, glade.DenseColumn) and column.width == encoding.width
        )
    else:
        wanted = "text" if encoding.is_text else "dates" if encoding.kind == "time" else "numbers"
        fits = _contents(column) == wanted
    if not fits:
        raise glade.InputError(
            f"column {column.name!r} holds {_contents(column)}, but the model was trained on {wanted}"
        )


def _contents(column: Any) -> str:
    if isinstance(column, glade.ScalarColumn):
        return "text" if column.type == "text" else "dates" if is_time(column) else "numbers"
    return "sequences" if isinstance(column, glade.SequenceColumn) else f"vectors of {column.width} numbers"


def refuse_infinite(table: glade.Table, column: Any) -> None:
    if isinstance(column, glade.SequenceColumn) or column.values.dtype.kind != "f":
        return
    stats = column.stats
    if np.isinf(np.array([stats.minimum, stats.maximum], np.float64)).any():
        raise glade.InputError(f"{first_place(table, column, np.isinf)}: the value is infinite")


def first_place(table: glade.Table, column: Any, is_faulty: Callable[[np.ndarray], np.ndarray]) -> str:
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
