"""Applying a model to a table on every core, and putting a shuffled table's outputs back in order."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

import glade
from glade.cache import cache_folder
from glade.storage.arrow import to_arrow
from glade.storage.threads import map_ahead

CHUNK_BYTES = 16 << 20
MOST_CHUNK_ROWS = 1 << 18
BUCKET_ROWS = 1 << 20  # source rows whose outputs are sorted in memory together
MOST_BUCKETS = 200  # each is an open file
PLACE = "__source_row"

T = TypeVar("T")


def map_chunks(table: glade.Table, function: Callable[[glade.Chunk], T]) -> Iterator[T]:
    """An empty table gives one empty chunk, so that callers still learn the shape of the output."""
    step = min(max(CHUNK_BYTES * table.rows // max(table.nbytes, 1), 1), MOST_CHUNK_ROWS)
    spans = ([[start, min(start + step, table.rows)]] for start in range(0, max(table.rows, 1), step))
    return map_ahead(function, (glade.Chunk(table, np.array(span, np.int64)) for span in spans))


def predictions_in_source_order(model: glade.Model, table: glade.Table) -> Iterator[pa.Table]:
    predict = model.predictor(table)

    def outputs(chunk: glade.Chunk) -> pa.Table:
        return pa.table({name: _as_arrow(values) for name, values in predict(chunk).items()})

    def placed_outputs(chunk: glade.Chunk) -> pa.Table:
        places = np.repeat(chunk.source_rows, model.outputs_per_row(chunk))
        return outputs(chunk).append_column(PLACE, to_arrow(places))

    if not table.shuffled:
        return map_chunks(table, outputs)
    pieces = map_chunks(table, placed_outputs)
    buckets = _spilled_buckets(pieces, table.rows) if table.rows > BUCKET_ROWS else [pa.concat_tables(pieces)]
    return map(_in_source_order, buckets)


def _as_arrow(values: Any) -> Any:
    is_plain = isinstance(values, np.ndarray) and values.ndim == 1 and values.dtype.kind in "biuf"
    return to_arrow(values) if is_plain else values


def _in_source_order(outputs: pa.Table) -> pa.Table:
    # A stable sort keeps a sentence's tokens in order.
    return outputs.drop_columns(PLACE).take(np.argsort(outputs[PLACE].to_numpy(), kind="stable"))


def _spilled_buckets(pieces: Iterable[pa.Table], rows: int) -> Iterator[pa.Table]:
    """Deal the outputs into a file for each range of source rows, then read the files in turn."""
    bucket_rows = max(BUCKET_ROWS, -(-rows // MOST_BUCKETS))
    count = -(-rows // bucket_rows)
    with tempfile.TemporaryDirectory(dir=cache_folder("scratch")) as folder:
        paths = [str(Path(folder, str(bucket))) for bucket in range(count)]
        with ExitStack() as files:
            writers: list[pa.RecordBatchStreamWriter] = []
            for piece in pieces:
                if not writers:
                    writers = [files.enter_context(pa.ipc.new_stream(path, piece.schema)) for path in paths]
                buckets = (piece[PLACE].to_numpy() // bucket_rows).astype(np.uint8)
                grouped = piece.take(np.argsort(buckets, kind="stable"))
                sizes = np.bincount(buckets, minlength=count)
                for writer, start, size in zip(writers, np.cumsum(sizes) - sizes, sizes, strict=True):
                    writer.write_table(grouped.slice(start, size))
        for path in paths:
            with pa.OSFile(path) as file:
                yield pa.ipc.open_stream(file).read_all()
