"""The rows that one call of `accumulate` sees."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from glade.authoring.values import read_only
from glade.errors import InputError
from glade.storage.columns import DenseColumn, ScalarColumn, SparseColumn

if TYPE_CHECKING:
    from glade.authoring.filters import Filter
    from glade.storage.table import Table


def rows_in(ranges: np.ndarray) -> int:
    return int((ranges[:, 1] - ranges[:, 0]).sum())


@dataclass(eq=False, repr=False)
class Chunk:
    """Some row ranges of a table. `chunk.price` or `chunk["price"]` gives a column's values.

    Compiled code can take `table[name].values` and `ranges`, and so avoid any copy.
    """

    table: "Table"
    ranges: np.ndarray  # int64 [n, 2]: start and stop
    pass_seed: int = 0  # follows from the run's seed, and differs between passes
    memo: dict[Any, Any] = field(default_factory=dict)  # lasts for the run; threads share it

    _filter: "Filter | None" = field(default=None, init=False)

    def __len__(self) -> int:
        return self._filter.rows if self._filter else rows_in(self.ranges)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if name == "ranges" and self._filter:  # made on first use, since many readers need none
            self.ranges = self._filter.kept_ranges()
            return self.ranges
        return self[name]

    def __getitem__(self, name: str) -> Any:
        """A NumPy array, or a SciPy matrix for a sparse column. A gap is NaN, NaT or, in text, None."""
        column = self.column(name)
        if isinstance(column, SparseColumn):
            from scipy.sparse import csr_array

            start, stop = column.offsets[0], column.offsets[-1]
            arrays = column.values[start:stop], column.indices[start:stop], column.offsets - start
            return csr_array(tuple(map(self._protected, arrays)), shape=(len(self), column.width))
        if isinstance(column, ScalarColumn) and column.type == "text":
            if ("words", name) not in self.memo:
                self.memo["words", name] = np.array([*column.dictionary, None], object)
            return self.memo["words", name][column.values]
        if isinstance(column, ScalarColumn) and column.valid is not None:
            return np.where(column.valid, column.values, np.nan)
        return self._protected(column.values) if isinstance(column, ScalarColumn | DenseColumn) else column

    def _protected(self, values: np.ndarray) -> np.ndarray:
        """One range is a view, through which `x -= mean` would change the caller's data."""
        return values if values.flags.owndata else read_only(values)

    def column(self, name: str) -> Any:
        """These rows of a column, as they are stored."""
        column = self.table[name]
        if not (self._filter and isinstance(column, ScalarColumn)):
            return column.take(self.ranges)
        values, *valid = map(self._filter.kept_values, column.arrays)
        return ScalarColumn(name, values, valid[0] if valid else None, column.dictionary)

    def locate(self, name: str) -> tuple[Any, np.ndarray]:
        """A scalar column and its ranges that hold these rows: in place, or gathered after a filter."""
        if self._filter:
            return self.column(name), np.array([[0, len(self)]])
        return self.table[name], self.ranges

    @property
    def seed(self) -> int:
        """For random choices that differ between chunks, and repeat with the run's seed."""
        return hash((self.pass_seed, self.table.first_row, *self.ranges[:1, 0].tolist())) % 2**32

    @property
    def positions(self) -> np.ndarray:
        """Each row's number in the table."""
        lengths = self.ranges[:, 1] - self.ranges[:, 0]
        return np.arange(len(self)) + np.repeat(self.ranges[:, 1] - np.cumsum(lengths), lengths)

    @property
    def source_rows(self) -> np.ndarray:
        """Each row's number in the source, before any shuffle."""
        order = self.table.source_rows
        return self.table.first_row + (self.positions if order is None else order[self.positions])

    def where(self, keep: np.ndarray) -> "Chunk":
        """The rows for which the boolean array `keep` is true."""
        from glade.authoring.filters import Filter  # a worker that runs only NumPy never imports numba

        if np.shape(keep) != (len(self),):
            raise InputError(f"a filter of {len(self):,} rows cannot have the shape {np.shape(keep)}")
        kept = replace(self)
        kept._filter = Filter(self.ranges, np.array(keep, bool))  # a copy, as the caller may reuse its mask
        del kept.ranges
        return kept

    def may_have_gaps(self, name: str) -> bool:
        """Answered without a scan, so true for any float, date or text column in memory."""
        column = self.table[name]
        if not isinstance(column, ScalarColumn):
            return False
        if column.type in ("int", "bool"):
            return column.valid is not None
        return self.table.path is None or column.stats.missing > 0
