"""The ways in: `import_table` stores any data, and `as_table` makes any data ready to scan."""

import inspect
import logging
import os
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np

from ..errors import InputError, unknown_name
from .columns import Column, DenseColumn, ScalarColumn, SparseColumn, row_slices
from .manifest import is_table
from .memory import table_in_memory
from .options import ReadOptions
from .readers import Reader, Reread, find_files, reader_for
from .stored import open_table
from .table import LazyColumns, Table
from .threads import one_ahead

log = logging.getLogger("glade")

_QUICK_BYTES = 8 << 20


def import_table(
    source: Any,
    path: str | os.PathLike[str],
    *,
    format: Annotated[str | None, "csv, parquet, libsvm, conll or npy, where the file leaves doubt"] = None,
    columns: Annotated[list[str] | None, "the columns to keep (default: all)"] = None,
    types: Annotated[
        dict[str, str] | None, "types by column: int, float, bool, date, timestamp, text"
    ] = None,
    delimiter: Annotated[str | None, "CSV: the character between fields (default: detected)"] = None,
    decimal: Annotated[str | None, "CSV: the decimal mark, '.' or ',' (default: detected)"] = None,
    thousands: Annotated[str | None, "CSV: the mark between groups of digits (default: detected)"] = None,
    header: Annotated[bool | None, "CSV: whether the first row names the columns (default: detected)"] = None,
    skip_rows: Annotated[int | None, "CSV: the lines above the header (default: detected)"] = None,
    skip_footer: Annotated[int | None, "CSV: the lines below the data, such as a row of totals"] = None,
    missing: Annotated[list[str] | None, "CSV: more spellings of a missing value, for every column"] = None,
    date_format: Annotated[str | None, "CSV: how dates are written, such as '%d/%m/%Y'"] = None,
    conventions: Annotated[
        list[str] | None,
        "CSV: what to assume where a file leaves doubt, such as 'day first' or 'decimal comma'",
    ] = None,
    encoding: Annotated[str, "the character encoding of text files"] = "utf-8",
    index_base: Annotated[int | None, "LIBSVM: the first index, 0 or 1 (default: 0 if it occurs)"] = None,
    float32: Annotated[bool, "round vector columns to float32, which halves them"] = False,
    like: Annotated[
        dict[str, str] | None, "the column types of an earlier table, to read this one alike"
    ] = None,
    shuffle: Annotated[bool, "store the rows in random order, which makes early answers tighter"] = True,
    seed: Annotated[int, "the seed of the shuffle"] = 0,
) -> Table:
    """Convert `source` to a table folder at `path`, replacing a table that is there only on success.

    `source` is a file, a glob, a folder of files, a list of those, a table, a frame or a dict of arrays.
    """
    options = ReadOptions(**{name: value for name, value in locals().items() if name in _DEFAULTS})
    if _names_files(source):
        return _import_files(find_files(source), Path(path), options)
    table = _adjusted(_existing_table(source), options)
    return _write(_in_source_order(table), Path(path), options, table.rows)


_DEFAULTS = {
    name: parameter.default
    for name, parameter in inspect.signature(import_table).parameters.items()
    if parameter.kind is parameter.KEYWORD_ONLY
}


def as_table(data: Any, **options: Any) -> Table:
    """`data` as a table, with `import_table`'s options.

    Tables, frames and dicts of arrays are used where they lie. Source files are converted into the cache,
    and that table is reused until they or the options change.
    """
    return table_for(data, options)


def table_for(
    data: Any,
    options: dict[str, Any],
    needed: list[str] | None = None,
    reads_every_row: bool = False,
    check: Callable[[Table], None] | None = None,
) -> Table:
    """`as_table` for one run. Large files are converted only as far as the `needed` columns, if known.

    Those are not shuffled for a run that reads every row anyway. Otherwise `check` sees the first rows,
    and may refuse them before the wait.
    """
    settings = _settings(options)
    if not _names_files(data):
        return _adjusted(_existing_table(data), settings)
    from .converted import converted_table

    files = find_files(data)
    is_large = sum(file.stat().st_size for file in files) > _QUICK_BYTES
    # Other files take as long to read for one column as for all.
    can_skip = is_large and all(file.suffix.lower() in (".csv", ".tsv", ".parquet") for file in files)
    kept = sorted(set(needed)) if can_skip and needed is not None and settings.columns is None else None
    if kept is not None and reads_every_row:
        settings = replace(settings, shuffle=options.get("shuffle", False))

    def convert(path: Path) -> Table:
        if check and is_large and kept is None:
            check(preview(files, **options))
        return _import_files(files, path, settings, kept)

    return converted_table(files, (settings, kept), convert)


def preview(data: Any, **options: Any) -> Table:
    """The first rows of source files, without converting them, or any other data whole.

    The column names are final, but a later row may widen a type.
    """
    if not _names_files(data):
        return as_table(data, **options)
    settings = _settings(options)
    return next(_batches(reader_for(find_files(data), settings), settings))


def _settings(options: dict[str, Any]) -> ReadOptions:
    for name in options.keys() - _DEFAULTS.keys():
        raise unknown_name("data option", name, _DEFAULTS)
    return ReadOptions(**_DEFAULTS | options)


def _names_files(data: Any) -> bool:
    if isinstance(data, str | os.PathLike):
        return not is_table(Path(data).expanduser())
    return isinstance(data, Sequence) and bool(data) and all(isinstance(x, str | os.PathLike) for x in data)


def _existing_table(data: Any) -> Table:
    if isinstance(data, str | os.PathLike):
        return open_table(data)
    return data if isinstance(data, Table) else table_in_memory(data)


def _import_files(
    files: list[Path], path: Path, options: ReadOptions, needed: list[str] | None = None
) -> Table:
    reader = reader_for(files, options)
    if needed is not None:
        reader.skip_all_but(needed)
    log.info("importing %s", files[0] if len(files) == 1 else f"{len(files):,} files")
    while True:
        try:
            table = _write(one_ahead(_batches(reader, options)), path, options, reader.expected_rows())
        except Reread as reason:
            log.info("reading again: %s", reason)
        else:
            for note in table.notes:
                log.warning("%s", note)
            return table


def _batches(reader: Reader, options: ReadOptions) -> Generator[Table, None, None]:
    for batch in reader.batches():
        # A reader that picks columns itself has checked the names, and may have left some out.
        types = {name: kind for name, kind in (options.types or {}).items() if name in batch}
        yield _adjusted(batch, replace(options, types=types) if reader.picks_columns else options)


def _write(batches: Iterator[Table], path: Path, options: ReadOptions, expected_rows: int) -> Table:
    from .writer import Order, write_table

    order: Order = "shuffle" if options.shuffle else "keep"
    return write_table(batches, path, order=order, seed=options.seed, expected_rows=expected_rows)


def _in_source_order(table: Table) -> Iterator[Table]:
    if table.source_rows is None or not table.rows:
        yield table
        return
    from .shuffle import pick

    places = np.empty(table.rows, np.int64)
    places[table.source_rows] = np.arange(table.rows)
    for rows in row_slices(table.rows, table.nbytes, 1 << 25):
        columns = {name: pick(column, places[rows]) for name, column in table.columns.items()}
        yield Table(columns, rows.stop - rows.start, source_options=table.source_options)


def _adjusted(table: Table, options: ReadOptions) -> Table:
    """The table with the wanted columns and types, which is the table itself where nothing changes."""
    names, types = options.select(list(table.columns)), options.fixed_types()
    if options.columns is None and not (types or options.float32):
        return table
    makers: dict[str, Any] = {name: partial(_adjusted_column, table, name, types, options) for name in names}
    if names == list(table.columns):
        if isinstance(table.columns, LazyColumns):
            is_same = not (types or options.float32)
        else:
            is_same = all(make() is table[name] for name, make in makers.items())
        if is_same:
            return table
    facts = {key: getattr(table, key) for key in ("shuffled", "source_rows", "source_options", "notes")}
    return Table(LazyColumns(makers, table.nbytes), table.rows, **facts)


def _adjusted_column(table: Table, name: str, types: dict[str, str], options: ReadOptions) -> Column:
    column = table[name]
    if types.get(name, column.type) != column.type:
        if not isinstance(column, ScalarColumn):
            raise InputError(
                f"column {name!r} is a {column.type} column, and cannot be read as {types[name]}"
            )
        from .arrow import cast_column

        return cast_column(column, types[name])
    if name in types and isinstance(column, ScalarColumn) and column.doubt:  # which the given type settles
        return ScalarColumn(name, column.values, dictionary=column.dictionary)
    if options.float32 and isinstance(column, DenseColumn | SparseColumn) and column.values.itemsize > 4:
        try:
            with np.errstate(over="raise"):
                values = column.values.astype(np.float32)
        except FloatingPointError:
            raise InputError(f"column {name!r} holds values too large for float32") from None
        if isinstance(column, DenseColumn):
            return DenseColumn(name, values)
        return SparseColumn(name, column.offsets, column.indices, values, column.width, column.index_base)
    return column
