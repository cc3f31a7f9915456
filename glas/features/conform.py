"""New data with the column types that a model was trained on."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import glade
from glas.features.checks import contents, wanted_contents
from glas.features.recipe import Recipe

_ARROW_TYPES = {"text": "string", "numbers": "float64", "dates": "timestamp[us]"}


def conformed(table: glade.Table, recipe: Recipe) -> glade.Table:
    """`table`, with columns converted where, say, the recipe has the category "42" and the data has 42."""
    converted = {}
    for encoding in recipe.encodings:
        column, wanted = table[encoding.column], wanted_contents(encoding)
        if isinstance(column, glade.ScalarColumn) and wanted in _ARROW_TYPES and contents(column) != wanted:
            converted[column.name] = _converted(column, wanted)
    if not converted:
        return table
    columns = {**table.columns, **converted}
    return glade.Table(columns, table.rows, shuffled=table.shuffled, source_rows=table.source_rows)


def _converted(column: Any, wanted: str) -> Any:
    import pyarrow as pa

    values = column.to_arrow()
    fault = f"column {column.name!r} holds {contents(column)}, but the model was trained on {wanted}"
    if values.null_count == len(values):
        values = pa.nulls(len(values))
    elif "text" not in (wanted, contents(column)):
        raise glade.InputError(fault)
    try:
        return glade.as_table({column.name: _cast(values, wanted)})[column.name]
    except pa.ArrowInvalid as error:
        raise glade.InputError(f"{fault} ({error})") from error


def _cast(values: Any, wanted: str) -> Any:
    import pyarrow as pa

    if wanted == "dates":
        with suppress(pa.ArrowInvalid):  # Arrow takes times with a zone only if the type has one
            return values.cast(pa.timestamp("us", "UTC"))
    return values.cast(_ARROW_TYPES[wanted])
