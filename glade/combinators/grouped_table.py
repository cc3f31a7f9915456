"""Groups' keys and values as an Arrow table."""

import dataclasses
from typing import Any

import numpy as np
import pyarrow as pa

from glade.errors import InputError
from glade.storage.arrow import to_arrow
from glade.storage.columns import ScalarColumn


def grouped_table(
    keys: list[ScalarColumn], values: dict[str, list[tuple[Any, int]]], order: np.ndarray | None
) -> pa.Table:
    """Each value comes in pieces, with their numbers of groups, and `order` lines them up with the keys.

    A key that is itself called `value` comes out as `value_key`.
    """
    columns = {key.name + "_key" * (key.name in ("value", "low", "high")): key.to_arrow() for key in keys}
    for name, pieces in values.items():
        try:
            tables = [pa.table({name: _column(*piece)}) for piece in pieces]
            column = pa.concat_tables(tables, promote_options="permissive")[name].combine_chunks()
        except (pa.ArrowException, OverflowError) as error:
            raise InputError(f"a grouped GLA's values must fit in a table column: {error}") from None
        columns[name] = column if order is None else column.take(to_arrow(order))
    return pa.table(columns)


def _column(value: Any, groups: int) -> pa.Array:
    """Dicts and tuples become structs, and each group's array a list."""
    if value is None or (isinstance(value, tuple | dict) and not value):
        return pa.nulls(groups, pa.float64())
    if isinstance(value, tuple):
        value = dict(zip(getattr(value, "_fields", map(str, range(len(value)))), value, strict=True))
    if isinstance(value, dict):
        return pa.StructArray.from_arrays(
            [_column(item, groups) for item in value.values()], list(map(str, value))
        )
    if isinstance(value, pa.Array):
        return value
    if value.ndim > 1:
        items = _column(value.reshape(groups * value.shape[1], *value.shape[2:]), groups * value.shape[1])
        return pa.FixedSizeListArray.from_arrays(items, value.shape[1])
    if type(value) is np.ndarray and value.dtype.kind in "biuf":
        return to_arrow(value, gaps if (gaps := np.isnan(value)).any() else None)
    if value.dtype != object:
        return pa.array(value, from_pandas=True)
    return pa.array(list(map(_in_arrow_terms, value.tolist())), from_pandas=True)


def _in_arrow_terms(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        value = vars(value)
    if isinstance(value, dict):
        return {str(key): _in_arrow_terms(item) for key, item in value.items()}
    if isinstance(value, pa.Table):
        return value.to_pylist()
    return value.tolist() if isinstance(value, np.ndarray) else value
