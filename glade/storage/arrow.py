"""Arrow arrays as columns, sharing their memory where the layouts agree."""

from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import types

from ..errors import InputError
from .columns import Column, DenseColumn, ScalarColumn, SequenceColumn, as_floats, offsets_from_lengths
from .dictionary import Dictionary

ARROW_TYPES = {
    "int": "int64",
    "float": "float64",
    "bool": "bool",
    "date": "date32",
    "timestamp": "timestamp[us]",
    "text": "large_string",
}


def to_numpy(array: Any, gap: int = 0) -> np.ndarray:
    """Numbers, flags or times. A null becomes NaN, NaT or `gap`.

    Arrow's own conversions import pandas, which takes longer than a small job.
    """
    kind = array.type
    dtype = np.dtype(f"M8[{kind.unit}]" if types.is_timestamp(kind) else kind.to_pandas_dtype())
    if not len(array):
        return np.empty(0, dtype)
    if dtype.kind == "b":
        values = _bits(array, 1)
    else:
        stored = np.dtype(np.int32) if types.is_date32(kind) else dtype
        values = np.frombuffer(array.buffers()[1], stored, len(array), array.offset * stored.itemsize)
        values = values.astype("M8[D]") if types.is_date32(kind) else values
    if not array.null_count:
        return values
    return np.where(_bits(array, 0), values, np.array(gap if dtype.kind in "biu" else None, values.dtype))


def to_arrow(values: np.ndarray, missing: np.ndarray | None = None) -> Any:
    """The inverse of `to_numpy`."""
    kind, values = pa.from_numpy_dtype(values.dtype), np.ascontiguousarray(values)
    if values.dtype.kind in "mM":
        values = values.view(np.int64).astype(np.int32 if types.is_date32(kind) else np.int64, copy=False)
    data = _packed(values) if values.dtype.kind == "b" else pa.py_buffer(values)
    return pa.Array.from_buffers(kind, len(values), [None if missing is None else _packed(~missing), data])


def column_from_arrow(name: str, array: Any) -> Column:
    if isinstance(array, pa.ChunkedArray):
        if _is_text(array.type):
            return _text_column(name, array)
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    kind = array.type
    if types.is_fixed_size_list(kind) and _is_number(kind.value_type):
        if array.null_count:
            raise InputError(f"column {name!r} has missing vectors")
        values = to_numpy(array.flatten()).reshape(len(array), kind.list_size)
        return DenseColumn(name, as_floats(values))
    if types.is_list(kind) or types.is_large_list(kind):
        lengths = to_numpy(array.value_lengths())
        return SequenceColumn(name, offsets_from_lengths(lengths), _scalar_column(name, array.flatten()))
    return _scalar_column(name, array)


def arrow_from_objects(name: str, values: Any) -> Any:
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError) as error:
        raise InputError(f"column {name!r} does not hold values of one type: {error}") from None


def cast_column(column: ScalarColumn, type_name: str) -> Column:
    try:
        return column_from_arrow(column.name, column.to_arrow().cast(ARROW_TYPES[type_name]))
    except pa.ArrowException as error:
        raise InputError(f"column {column.name!r} cannot be read as {type_name}: {error}") from None


def _is_text(kind: Any) -> bool:
    return types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind)


def _is_number(kind: Any) -> bool:
    return types.is_integer(kind) or types.is_floating(kind)


def _scalar_column(name: str, array: Any) -> ScalarColumn:
    kind = array.type
    if isinstance(kind, pa.BaseExtensionType):
        return _scalar_column(name, pa.array([None if v is None else str(v) for v in array.to_pylist()]))
    if types.is_nested(kind):
        raise InputError(f"column {name!r} is nested ({kind}), which is not supported")
    if types.is_dictionary(kind):
        if _is_text(kind.value_type):
            return _category_column(name, array)
        return _scalar_column(name, array.dictionary_decode())
    if types.is_integer(kind) or types.is_boolean(kind):
        return ScalarColumn(name, to_numpy(array), _bits(array, 0) if array.null_count else None)
    if types.is_decimal(kind):
        # Through text, because Arrow's direct cast is not correctly rounded.
        array = array.cast("large_string").cast("float64")
    elif types.is_null(kind):
        array = array.cast("float64")
    elif types.is_duration(kind):
        return ScalarColumn(name, to_numpy(array) / np.timedelta64(1, "s"))
    elif types.is_date(kind) or types.is_timestamp(kind):
        unit = "datetime64[D]" if types.is_date(kind) else "datetime64[us]"
        return ScalarColumn(name, to_numpy(array).astype(unit, copy=False))
    elif not types.is_floating(kind):
        return _text_column(name, pa.chunked_array([array]))
    return ScalarColumn(name, as_floats(to_numpy(array)))


def _text_column(name: str, chunks: Any) -> ScalarColumn:
    try:
        encoded = chunks.cast("large_string").dictionary_encode().combine_chunks()
    except pa.ArrowException as error:
        raise InputError(f"column {name!r} ({chunks.type}) cannot be read as text: {error}") from None
    return ScalarColumn(name, codes_of(encoded), dictionary=Dictionary.from_arrow(encoded.dictionary))


def _category_column(name: str, array: Any) -> ScalarColumn:
    # Arrow lets a dictionary hold repeats and nulls, so its own entries are encoded in turn.
    entries = _text_column(name, pa.chunked_array([array.dictionary]))
    codes = codes_of(array)
    if len(entries.dictionary) < len(entries):
        codes = np.append(entries.values, np.int32(-1))[codes]
    return ScalarColumn(name, codes, dictionary=entries.dictionary)


def codes_of(encoded: Any) -> np.ndarray:
    indices = encoded.indices
    return to_numpy(indices if indices.type == pa.int32() else indices.cast("int32"), gap=-1)


def _bits(array: Any, buffer: int) -> np.ndarray:
    packed = np.frombuffer(array.buffers()[buffer], np.uint8)[array.offset // 8 :]
    return (
        np.unpackbits(packed, count=array.offset % 8 + len(array), bitorder="little")[array.offset % 8 :] > 0
    )


def _packed(flags: np.ndarray) -> Any:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))
