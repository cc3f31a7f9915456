"""Writing a table from a stream of batches, in bounded memory."""

import logging
import operator
import os
import shutil
import time
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ..errors import InputError
from .column_writer import ColumnWriter
from .columns import Column, ScalarColumn, row_slices
from .files import ArrayFile, allow_open_files
from .limits import MAX_COLUMNS
from .manifest import write_manifest
from .memory import table_in_memory
from .shuffle import merged_order, pick, random_order
from .staging import require_free_disk, staged
from .stored import open_table
from .table import Table
from .threads import map_all, thread_count

log = logging.getLogger("glade")

Order = Literal["shuffle", "keep", "random"]

_RUN_BYTES = 1 << 26
_BUFFER_BYTES, _MOST_BUFFER_BYTES = 1 << 26, 1 << 20  # in all, and for one file
# With less in each column, threads spend their time handing each other Python's lock.
_LEAST_APPEND_BYTES, _LEAST_FINISH_BYTES = 1 << 17, 1 << 19
_SECONDS_BETWEEN_MESSAGES = 5


def write_table(
    batches: Iterable[Any],
    path: str | os.PathLike[str],
    *,
    order: Order = "shuffle",
    seed: int = 0,
    expected_rows: int | None = None,
) -> Table:
    """Store `batches` (frames, dicts of arrays or tables, all with the same columns) as a table at `path`.

    `order` is "shuffle", "keep", or "random" for rows that are independent draws already: those are written
    once, straight through, and the table counts as shuffled. With `expected_rows`, a table that the disk
    cannot hold is refused after the first batch. A table already at `path` is replaced only on success.
    """
    if order not in ("shuffle", "keep", "random"):
        raise InputError(f"order must be 'shuffle', 'keep' or 'random', not {order!r}")
    target = Path(path).expanduser().resolve()
    with staged(target) as (stage, identity):
        writer = _TableWriter(stage, identity, seed if order == "shuffle" else None)
        last_message = time.monotonic()
        for run in _runs(batches):
            if expected_rows and run.rows and not writer.rows:
                require_free_disk(stage, writer.peak_bytes(run) * expected_rows / run.rows, target)
            writer.append(run)
            if time.monotonic() - last_message > _SECONDS_BETWEEN_MESSAGES:
                log.info("%s rows written", f"{writer.rows:,}")
                last_message = time.monotonic()
        write_manifest(stage, {"identity": identity, "shuffled": order != "keep", **writer.finish()})
    return open_table(target)


def _runs(batches: Iterable[Any]) -> Iterator[Table]:
    """The batches, with large ones cut up."""
    for batch in batches:
        table = batch if isinstance(batch, Table) else table_in_memory(batch)
        if not 0 < len(table.columns) <= MAX_COLUMNS:
            raise InputError(f"a table has 1 to {MAX_COLUMNS:,} columns, not {len(table.columns):,}")
        pieces = row_slices(table.rows, table.nbytes + 8 * table.rows, _RUN_BYTES)
        if len(pieces) == 1:
            yield table
            continue
        for rows in pieces:
            columns = {name: column.slice(rows) for name, column in table.columns.items()}
            facts: dict[str, Any] = {"source_options": table.source_options, "notes": table.notes}
            yield Table(columns, rows.stop - rows.start, **facts)


class _TableWriter:
    def __init__(self, stage: Path, identity: str, seed: int | None) -> None:
        self.rows = 0
        self._stage, self._identity = stage, identity
        # A stream of its own: data that was generated from the same seed would come out far from shuffled.
        self._random = None if seed is None else np.random.default_rng([seed, *b"shuffle"])
        self._columns: dict[str, ColumnWriter] = {}
        self._places: ColumnWriter | None = None
        self._run_rows: list[int] = []
        self._bytes = 0
        self._facts: dict[str, Any] = {}
        (stage / "drafts").mkdir()

    def peak_bytes(self, run: Table) -> int:
        """The disk space that these rows take when most is in use: each draft goes once it is copied."""
        if self._random is None:
            return run.nbytes
        sizes = sorted(column.nbytes for column in run.columns.values())
        return run.nbytes + sum(sizes[-thread_count() :]) + 24 * run.rows

    def append(self, run: Table) -> None:
        if not self._columns:
            self._start(run)
        if run.columns.keys() != self._columns.keys():
            odd = sorted(run.columns.keys() ^ self._columns.keys())
            raise InputError(f"the batch at row {self.rows:,} differs from the first in the columns {odd}")
        order = None if self._random is None else random_order(run.rows, self._random)
        if self._places is not None and order is not None:
            self._places.append(ScalarColumn("", order + self.rows))

        def append_column(name: str) -> None:
            self._columns[name].append(run[name] if order is None else pick(run[name], order))

        map_all(append_column, self._columns, run.nbytes >= _LEAST_APPEND_BYTES * len(self._columns))
        self.rows += run.rows
        self._bytes += run.nbytes
        self._run_rows += [run.rows] if run.rows else []
        self._facts = {"source_options": run.source_options, "notes": run.notes}

    def finish(self) -> dict[str, Any]:
        if not self._columns:
            raise InputError("there is nothing to write: no batch was given")
        order = self._final_order()
        jobs: list[Any] = [partial(writer.finish, order) for writer in self._columns.values()]
        if places := self._places:
            jobs.append(lambda: places.complete(order)["values"].entry())
        entries = map_all(operator.call, jobs, self._bytes >= _LEAST_FINISH_BYTES * len(jobs))
        source_rows = entries.pop() if places else None
        shutil.rmtree(self._stage / "drafts")
        return {"rows": self.rows, **self._facts, "source_rows": source_rows, "columns": entries}

    def _start(self, run: Table) -> None:
        allow_open_files(2 * len(run.columns))
        reordered = self._random is not None
        share = min(_BUFFER_BYTES >> (len(run.columns) - 1).bit_length(), _MOST_BUFFER_BYTES)

        def writer(number: int, column: Column) -> ColumnWriter:
            return ColumnWriter(
                column, self._stage, number, self._identity, reordered=reordered, buffer_bytes=share
            )

        self._columns = {name: writer(number, run[name]) for number, name in enumerate(run.columns)}
        if reordered:
            self._places = writer(len(run.columns), ScalarColumn("", np.empty(0, np.int64)))

    def _final_order(self) -> np.ndarray | None:
        if self._random is None or len(self._run_rows) < 2:
            return None
        order = ArrayFile(self._stage / "drafts" / "order")
        for rows in merged_order(self._run_rows, self._random):
            order.append(rows)
        return order.mapped()
