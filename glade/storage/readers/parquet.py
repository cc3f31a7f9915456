"""Parquet, through Arrow."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ...errors import InputError
from ..arrow import column_from_arrow
from ..columns import ScalarColumn
from ..memory import refuse_repeated_names
from ..table import Table
from ..threads import map_ahead
from .base import Reader, check_width, require_columns

_BATCH_BYTES = 1 << 25


class ParquetReader(Reader):
    def batches(self) -> Iterator[Table]:
        schema = self._common_schema()

        def as_table(batch: Any) -> Table:
            arrays = (batch[field.name].cast(field.type) for field in schema)
            columns = dict(zip(schema.names, map(column_from_arrow, schema.names, arrays), strict=True))
            return Table({name: _widened(column) for name, column in columns.items()}, batch.num_rows)

        yield as_table(schema.empty_table())
        for file in self.files:
            with _opened(file) as parquet:
                stored = sum(
                    parquet.metadata.row_group(n).total_byte_size for n in range(parquet.num_row_groups)
                )
                row_bytes = max(8 * len(schema), stored // max(parquet.metadata.num_rows, 1), 128)
                batches = parquet.iter_batches(_BATCH_BYTES // row_bytes + 1, columns=schema.names)
                yield from map_ahead(as_table, batches)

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
def _opened(file: Path) -> Iterator[Any]:
    try:
        with pq.ParquetFile(
            file, pre_buffer=False, buffer_size=1 << 16, page_checksum_verification=True
        ) as parquet:
            yield parquet
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{file} cannot be read as Parquet: {error}") from None


def _stored_type(file: Path, field: Any) -> Any:
    kind = field.type
    if pa.types.is_nested(kind) and not pa.types.is_fixed_size_list(kind):
        raise InputError(
            f"{file}: column {field.name!r} is nested ({kind}), which is not supported; "
            "name the other columns in the option `columns`"
        )
    return kind.value_type if pa.types.is_dictionary(kind) else kind


def _widened(column: Any) -> Any:
    """Narrow integers would wrap silently in a GLA's NumPy arithmetic."""
    if column.type == "int" and column.values.itemsize < 8:
        return ScalarColumn(column.name, column.values.astype(np.int64), column.valid)
    return column
