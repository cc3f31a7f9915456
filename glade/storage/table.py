"""A table: named columns of equal length."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import unknown_name
from .columns import Column


class Table:
    """Made by `import_table`, `open_table`, `write_table` and `as_table`.

    `shuffled` says that any run of rows is a fair sample. `source_rows` is each row's place in the source,
    or None where the rows are in source order. `identity` changes whenever a stored table is rewritten.
    `notes` holds what the user should know about how the source was read.
    """

    first_row = 0  # for a partition, the rows in the partitions before it

    def __init__(
        self,
        columns: Mapping[str, Any],
        rows: int,
        *,
        shuffled: bool = False,
        source_rows: np.ndarray | None = None,
        path: Path | None = None,
        identity: str | None = None,
        source_options: Mapping[str, Any] | None = None,
        notes: Iterable[str] = (),
    ) -> None:
        self.columns = columns
        self.rows = rows
        self.shuffled = shuffled
        self.source_rows = source_rows
        self.path = path
        self.identity = identity
        self.source_options = dict(source_options or {})
        self.notes = list(notes)

    def __getitem__(self, name: str) -> Any:
        if name not in self.columns:
            raise unknown_name("column", name, self.columns)
        return self.columns[name]

    def __contains__(self, name: object) -> bool:
        return name in self.columns

    def __len__(self) -> int:
        return self.rows

    @property
    def nbytes(self) -> int:
        if isinstance(self.columns, LazyColumns):
            return self.columns.nbytes
        return sum(column.nbytes for column in self.columns.values())

    @property
    def read_options(self) -> dict[str, Any]:
        """JSON-able options for `as_table` that read another file the way this table's source was read."""
        return {"like": {name: self[name].type for name in self.columns}, **self.source_options}

    def __reduce_ex__(self, protocol: Any) -> Any:
        if self.path is None:
            return super().__reduce_ex__(protocol)
        from .stored import reopen_table

        return reopen_table, (self.path, self.identity)

    def __repr__(self) -> str:
        return f"<Table at {self.path or 'memory'}: {self.rows:,} rows, {len(self.columns):,} columns>"


class LazyColumns(Mapping[str, Column]):
    """Columns made on first use, so that a frame's unused text columns are never encoded."""

    def __init__(self, makers: dict[str, Callable[[], Column]], nbytes: int) -> None:
        self.nbytes = nbytes
        self._makers = makers
        self._made: dict[str, Column] = {}
        self._lock = threading.Lock()

    def __getitem__(self, name: str) -> Column:
        if name not in self._made:
            with self._lock:
                if name not in self._made:
                    self._made[name] = self._makers[name]()
        return self._made[name]

    def __contains__(self, name: object) -> bool:
        return name in self._makers

    def __iter__(self) -> Iterator[str]:
        return iter(self._makers)

    def __len__(self) -> int:
        return len(self._makers)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)
