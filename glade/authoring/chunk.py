"""The rows that one call of `accumulate` sees."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from glade.authoring.jit import jit
from glade.storage.columns import DenseColumn, ScalarColumn, SparseColumn

if TYPE_CHECKING:
    from glade.storage.table import Table


@dataclass(eq=False, repr=False)
class Chunk:
    """Some row ranges of a table. `chunk.price` or `chunk["price"]` gives a column's values.

    Compiled code can take `table[name].values` and `ranges`, and so avoid any copy.
    """

    table: "Table"
    ranges: np.ndarray  # int64 [n, 2]: start and stop
    seed: int = 0  # repeats with the run's seed, and differs between chunks and passes
    memo: dict[Any, Any] = field(default_factory=dict)  # lasts for the run; threads share it

    def __len__(self) -> int:
        return int((self.ranges[:, 1] - self.ranges[:, 0]).sum())

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return self[name]

    def __getitem__(self, name: str) -> Any:
        """A NumPy array, or a SciPy matrix for a sparse column. A gap is NaN, NaT or, in text, None."""
        column = self.column(name)
        if isinstance(column, SparseColumn):
            from scipy.sparse import csr_array

            start, stop = column.offsets[0], column.offsets[-1]
            arrays = column.values[start:stop], column.indices[start:stop], column.offsets - start
            return csr_array(arrays, shape=(len(self), column.width))
        if isinstance(column, ScalarColumn) and column.type == "text":
            if ("words", name) not in self.memo:
                self.memo["words", name] = np.array([*column.dictionary, None], object)
            return self.memo["words", name][column.values]
        if isinstance(column, ScalarColumn) and column.valid is not None:
            return np.where(column.valid, column.values, np.nan)
        return column.values if isinstance(column, ScalarColumn | DenseColumn) else column

    def column(self, name: str) -> Any:
        """These rows of a column, as they are stored."""
        return self.table[name].take(self.ranges)

    @property
    def positions(self) -> np.ndarray:
        """Each row's number in the table."""
        lengths = self.ranges[:, 1] - self.ranges[:, 0]
        return np.arange(len(self)) + np.repeat(self.ranges[:, 1] - np.cumsum(lengths), lengths)

    @property
    def source_rows(self) -> np.ndarray:
        """Each row's number in the source, before any shuffle."""
        order = self.table.source_rows
        return self.positions if order is None else order[self.positions]

    def where(self, keep: np.ndarray) -> "Chunk":
        """The rows for which the boolean array `keep` is true."""
        return replace(self, ranges=_kept_runs(self.ranges, np.ascontiguousarray(keep)))

    def may_have_gaps(self, name: str) -> bool:
        """Answered without a scan, so true for any float, date or text column in memory."""
        column = self.table[name]
        if not isinstance(column, ScalarColumn):
            return False
        if column.type in ("int", "bool"):
            return column.valid is not None
        return self.table.path is None or column.stats.missing > 0


@jit
def _kept_runs(ranges: np.ndarray, keep: np.ndarray) -> np.ndarray:
    edges = np.empty(len(keep) + len(ranges) + 1, np.int64)
    count = position = np.uint64(0)
    for block in range(len(ranges)):
        inside = False
        for row in range(ranges[block, 0], ranges[block, 1]):
            edges[count] = row  # always written, and kept only at a change, so that nothing branches
            count += np.uint64(keep[position] != inside)
            inside = keep[position]
            position += np.uint64(1)
        edges[count] = ranges[block, 1]
        count += np.uint64(inside)
    return edges[:count].reshape(-1, 2)
