"""Frames and dicts of arrays as tables, scanned where they lie."""

import sys
from collections import Counter
from collections.abc import Mapping
from copy import copy
from functools import partial
from typing import Any

import numpy as np

from ..errors import InputError
from .columns import Column, DenseColumn, ScalarColumn, SparseColumn, as_floats
from .limits import MAX_FEATURE_INDEX
from .table import LazyColumns, Table


def table_in_memory(data: Any) -> Table:
    sources = _named_sources(data)
    lengths = {name: _length(name, source) for name, source in sources.items()}
    first, rows = next(iter(lengths.items()), ("", 0))
    for name, length in lengths.items():
        if length != rows:
            raise InputError(f"column {name!r} has {length:,} rows, but column {first!r} has {rows:,}")
    makers: dict[str, Any] = {name: partial(as_column, name, source) for name, source in sources.items()}
    return Table(LazyColumns(makers, sum(_size(source, rows) for source in sources.values())), rows)


def as_column(name: str, source: Any) -> Column:
    if isinstance(source, Column):
        renamed = copy(source)
        renamed.name = name
        return renamed
    if _is_sparse(source):
        return _sparse_column(name, source)
    if _is_from(source, "pandas", "Series", "Index") and _holds_spans(source.dtype):
        source = source.astype(object).map(str, na_action="ignore")
    is_numpy_inside = _is_from(source, "pandas", "Series", "Index") and isinstance(source.dtype, np.dtype)
    if is_numpy_inside or any(_is_from(source, library, "DataFrame") for library in ("pandas", "polars")):
        source = source.to_numpy()
    elif _is_from(source, "polars", "Series"):
        source = source.to_arrow()
    if isinstance(source, np.ndarray) and not _is_from(source, "numpy.ma", "MaskedArray"):
        if source.ndim != 1:
            return _dense_column(name, np.asarray(source))
        if source.dtype.kind in "biufM":
            return ScalarColumn(name, _scalar_values(source))
        if source.dtype.kind == "T":
            source = source.astype(object)

    from .arrow import arrow_from_objects, column_from_arrow

    is_arrow = _is_from(source, "pyarrow", "Array", "ChunkedArray")
    return column_from_arrow(name, source if is_arrow else arrow_from_objects(name, source))


def _is_from(value: Any, library: str, *classes: str) -> bool:
    """Checks the type without importing the library: if it is not loaded, the value is not its."""
    module = sys.modules.get(library)
    return module is not None and isinstance(value, tuple(getattr(module, name, ()) for name in classes))


def _holds_spans(dtype: Any) -> bool:
    """pandas's periods and intervals, as from `cut`, which Arrow would turn into bare numbers."""
    entries = dtype.categories.dtype if _is_from(dtype, "pandas", "CategoricalDtype") else dtype
    return _is_from(entries, "pandas", "PeriodDtype", "IntervalDtype")


def _is_sparse(value: Any) -> bool:
    return _is_from(value, "scipy.sparse", "sparray", "spmatrix")


def _named_sources(data: Any) -> dict[str, Any]:
    if isinstance(data, Mapping) or _is_from(data, "pandas", "DataFrame"):
        pairs = [(str(name), source) for name, source in data.items()]
    elif _is_from(data, "polars", "DataFrame"):
        pairs = [(series.name, series) for series in data.get_columns()]
    elif isinstance(data, np.ndarray) and data.dtype.names:
        pairs = [(name, data[name]) for name in data.dtype.names]
    elif hasattr(data, "__arrow_c_stream__") and not hasattr(data, "dtype"):
        import pyarrow as pa

        frame = pa.table(data)
        pairs = list(zip(frame.column_names, frame.columns, strict=True))
    else:
        raise InputError(
            f"a {type(data).__name__} is not a table; give a path, a table, a pandas, Polars or Arrow frame, "
            "or a dict of arrays such as {'features': X, 'label': y}"
        )
    refuse_repeated_names([name for name, _ in pairs])
    return dict(pairs)


def refuse_repeated_names(names: list[str], place: str = "the data") -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f"{place} has {count} columns named {name!r}")


def _length(name: str, source: Any) -> int:
    if getattr(source, "shape", ()):
        return source.shape[0]
    if isinstance(source, str | bytes | np.ndarray | Mapping | set) or not hasattr(source, "__len__"):
        raise InputError(f"column {name!r} must be an array or a list, not a {type(source).__name__}")
    return len(source)


def _size(source: Any, rows: int) -> int:
    if _is_sparse(source):
        return source.nnz * (4 + source.dtype.itemsize) + 8 * rows
    return getattr(source, "nbytes", 8 * rows)


def _scalar_values(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind == "f":
        return np.ascontiguousarray(as_floats(values))
    if values.dtype.kind == "M":
        is_date = np.datetime_data(values.dtype)[0] in ("Y", "M", "W", "D")
        return np.ascontiguousarray(values, "datetime64[D]" if is_date else "datetime64[us]")
    return np.ascontiguousarray(values, values.dtype.newbyteorder("="))


def _dense_column(name: str, values: np.ndarray) -> DenseColumn:
    if values.ndim != 2 or values.dtype.kind not in "biuf":
        raise InputError(
            f"column {name!r} is a {values.ndim}-D array of {values.dtype}; vectors need a 2-D numeric one"
        )
    values = as_floats(values)
    return DenseColumn(name, values if values.flags.forc else np.ascontiguousarray(values))


def _sparse_column(name: str, matrix: Any) -> SparseColumn:
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
        raise InputError(f"column {name!r} must be a 2-D sparse matrix of real numbers")
    width = matrix.shape[1]
    if width - 1 > MAX_FEATURE_INDEX:
        raise InputError(f"column {name!r} has {width:,} features; the limit is {MAX_FEATURE_INDEX + 1:,}")
    matrix = matrix.tocsr()
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    indices = np.ascontiguousarray(matrix.indices[: matrix.nnz], np.int32)
    values = np.ascontiguousarray(as_floats(matrix.data[: matrix.nnz]))
    return SparseColumn(name, matrix.indptr, indices, values, width)
