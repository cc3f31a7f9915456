"""Results for other programs: strict JSON, CSV and Parquet."""

import csv
import dataclasses
import datetime
import io
import json
import math
import os
from collections.abc import Iterable, Mapping
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import glade
from glade.errors import InputError

if TYPE_CHECKING:
    import pyarrow as pa

TABLE_ENDINGS = (".csv", ".parquet")

_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_HARMLESS = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$|^[+-]+$"  # numbers, and dashes for "none"


def plain(value: Any) -> Any:
    """Any result in JSON's types. A table becomes a list of rows, and NaN and infinity become null."""
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, glade.Model):
        return plain(value.summary())
    if hasattr(value, "to_pylist"):
        return plain(value.to_pylist())
    if hasattr(value, "tolist"):
        return plain(value.tolist())
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if (fields := fields_of(value)) is not None:
        return {str(plain(key)): plain(item) for key, item in fields.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [plain(item) for item in value]
    return str(value)


def fields_of(value: Any) -> Mapping[Any, Any] | None:
    """The named parts of a mapping, a named tuple or a dataclass."""
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if hasattr(value, "_asdict"):
        return value._asdict()
    return value if isinstance(value, Mapping) else None


def print_json(value: Any) -> None:
    print(json.dumps(plain(value), allow_nan=False))


def check_destination(path: Path, inputs: Iterable[Path], endings: tuple[str, ...] = ()) -> None:
    """Refuse, before any long work, an output that cannot be written or would replace an input."""
    if endings and path.suffix.lower() not in endings:
        raise InputError(f"cannot write {path}: the name must end in {' or '.join(endings)}")
    if path.is_dir():
        raise InputError(f"cannot write {path}: it is a folder")
    if path.exists() and any(other.exists() and path.samefile(other) for other in inputs):
        raise InputError(f"cannot write {path}: it is also an input")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"cannot write {path}: {folder} is not a writable folder")


def write_table_file(pieces: Iterable["pa.Table"], path: Path) -> int:
    """Write CSV or Parquet, as the name's ending says, and return the number of rows."""
    with glade.atomic_write(path) as file:
        return write_parquet(pieces, file) if path.suffix.lower() == ".parquet" else write_csv(pieces, file)


def write_parquet(pieces: Iterable["pa.Table"], file: BinaryIO) -> int:
    import pyarrow.parquet

    pieces, rows = iter(pieces), 0
    first = next(pieces)
    with pyarrow.parquet.ParquetWriter(file, first.schema) as writer:
        for piece in chain([first], pieces):
            writer.write_table(piece)
            rows += len(piece)
    return rows


def write_csv(pieces: Iterable["pa.Table"], file: BinaryIO) -> int:
    import pyarrow as pa
    import pyarrow.csv

    from glade.storage.dictionary import Dictionary
    from glade.storage.threads import map_ahead

    def encode(piece: pa.Table) -> tuple[int, pa.Buffer]:
        cells = pa.table(list(map(_as_cells, piece.columns)), piece.column_names)
        text = pa.BufferOutputStream()
        pyarrow.csv.write_csv(cells, text, pyarrow.csv.WriteOptions(include_header=False, batch_size=1 << 12))
        return len(piece), text.getvalue()

    pieces, rows = iter(pieces), 0
    first = next(pieces)
    header = io.StringIO()
    csv.writer(header, lineterminator="\n").writerow(
        _as_cells(Dictionary.of(first.column_names).to_arrow()).to_pylist()
    )
    file.write(header.getvalue().encode())
    for count, text in map_ahead(encode, chain([first], pieces)):
        file.write(text)
        rows += count
    return rows


def _as_cells(column: Any) -> Any:
    """Lists become JSON, and text that a spreadsheet would run as a formula gets a leading apostrophe."""
    import pyarrow as pa
    import pyarrow.compute as pc

    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_nested(column.type):
        return pa.array([json.dumps(plain(cell)) for cell in column.to_pylist()], pa.string())
    if column.type not in (pa.string(), pa.large_string()):
        return column
    is_formula = pc.match_substring_regex(column, _FORMULA)
    if not pc.any(is_formula).as_py():
        return column
    is_formula = pc.and_not(is_formula, pc.match_substring_regex(column, _HARMLESS))
    return pc.if_else(is_formula, pc.replace_substring_regex(column, "^", "'", max_replacements=1), column)
