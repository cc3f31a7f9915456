"""Parquet, through Arrow."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ...errors import InputError
from ..arrow import codes_of, column_from_arrow
from ..columns import Column, ScalarColumn
from ..dictionary import Dictionary
from ..memory import refuse_repeated_names
from ..table import Table
from ..threads import map_ahead
from .base import Reader, check_width, needed_among, require_columns, widened

_BATCH_BYTES = 1 << 25
_SAMPLED_WORDS = 50
_DECIMAL = re.compile(r"\s*[-+$€£]?\d+([.,]\d{3})*([.,]\d+)?\s*")
_TEXTS = pa.string(), pa.large_string()


class ParquetReader(Reader):
    picks_columns = True

    def skip_all_but(self, needed: list[str]) -> None:
        with _opened(self.files[0]) as parquet:
            names = self._data_columns(parquet.schema_arrow)
        self.options = replace(self.options, columns=needed_among(names, needed))

    def batches(self) -> Iterator[Table]:
        schema = self._common_schema()

        def as_table(arrays: list[Any]) -> Table:
            columns = {field.name: _column(field, array) for field, array in zip(schema, arrays, strict=True)}
            return Table(columns, len(arrays[0]))

        if not schema:
            raise InputError(f"{self.files[0]} has no columns")
        if not self.expected_rows():
            yield as_table([pa.nulls(0, field.type) for field in schema])
        texts = {field.name for field in schema if field.type in _TEXTS}
        unjudged = texts - self.options.fixed_types().keys()
        for file in self.files:
            with _opened(file, read_dictionary=_stored_as_codes(file, texts)) as parquet:
                stored = sum(
                    parquet.metadata.row_group(n).total_byte_size for n in range(parquet.num_row_groups)
                )
                share = len(schema) / parquet.metadata.num_columns
                row_bytes = max(8 * len(schema), share * stored / max(parquet.metadata.num_rows, 1), 128)
                batches = parquet.iter_batches(int(_BATCH_BYTES / row_bytes) + 1, columns=schema.names)
                for table in map_ahead(as_table, (batch.select(schema.names).columns for batch in batches)):
                    self._doubt_decimals(table, unjudged, file)
                    unjudged = set()
                    yield table

    def _doubt_decimals(self, table: Table, names: set[str], file: Path) -> None:
        for name in filter(lambda name: _holds_decimals(table[name]), names):
            table[
                name
            ].doubt = (
                f"{file}: column {name!r} holds numbers as text; say in types whether it is float or text"
            )

    def expected_rows(self) -> int:
        rows = 0
        for file in self.files:
            with _opened(file) as parquet:
                rows += parquet.metadata.num_rows
        return rows

    def _common_schema(self) -> Any:
        """The wanted columns, in types that hold the values of every file."""
        schemas: list[Any] = []
        for file in self.files:
            with _opened(file) as parquet:
                schema = parquet.schema_arrow
            check_width(len(schema), str(file))
            refuse_repeated_names(schema.names, str(file))
            if not schemas:
                names = self.options.select(self._data_columns(schema))
            require_columns(file, self._data_columns(schema), self.files[0], names, self.options)
            schemas.append(pa.schema([(name, _stored_type(file, schema.field(name))) for name in names]))
            try:
                schemas = [pa.unify_schemas(schemas, promote_options="permissive")]
            except pa.ArrowException as error:
                raise InputError(f"{file} does not agree with the files before it: {error}") from None
        return schemas[0]

    @staticmethod
    def _data_columns(schema: Any) -> list[str]:
        # pandas saves an unnamed index as a column, which would otherwise become a feature.
        return [name for name in schema.names if not name.startswith("__index_level_")]


@contextlib.contextmanager
def _opened(file: Path, **options: Any) -> Iterator[Any]:
    try:
        with pq.ParquetFile(
            file, pre_buffer=False, buffer_size=1 << 16, page_checksum_verification=True, **options
        ) as parquet:
            yield parquet
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{file} cannot be read as Parquet: {error}") from None


def _stored_as_codes(file: Path, texts: set[str]) -> list[str]:
    """The text columns whose dictionaries Arrow can hand over, rather than spell out every row."""
    if not texts:
        return []
    with _opened(file) as parquet:
        groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
        chunks = [group.column(number) for group in groups for number in range(group.num_columns)]
        plain = {
            c.path_in_schema for c in chunks if not c.has_dictionary_page or "DELTA" in "".join(c.encodings)
        }
        return sorted(texts - plain)


def _stored_type(file: Path, field: Any) -> Any:
    kind = field.type
    if pa.types.is_nested(kind) and not pa.types.is_fixed_size_list(kind):
        raise InputError(
            f"{file}: column {field.name!r} is nested ({kind}), which is not supported; "
            "name the other columns in the option `columns`"
        )
    return kind.value_type if pa.types.is_dictionary(kind) else kind


def _column(field: Any, array: Any) -> Column:
    if pa.types.is_dictionary(array.type) and field.type in _TEXTS:  # Arrow's reader leaves no repeats
        return ScalarColumn(field.name, codes_of(array), dictionary=Dictionary.from_arrow(array.dictionary))
    return widened(
        column_from_arrow(field.name, array if array.type == field.type else array.cast(field.type))
    )


def _holds_decimals(column: Any) -> bool:
    """Whether nearly all of the first strings are numbers, and not just whole ones, which may be codes."""
    words = [column.dictionary[code] for code in range(min(len(column.dictionary), _SAMPLED_WORDS))]
    numbers = [word for word in words if _DECIMAL.fullmatch(word)]
    return len(numbers) >= 0.8 * len(words) and any("." in word or "," in word for word in numbers)
