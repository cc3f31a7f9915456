"""The four kinds of column. Each is a few arrays, which lie in memory or in mapped files."""

import builtins
from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import cached_property
from typing import Any, Self

import numpy as np

from .dictionary import Dictionary
from .stats import ScalarStats, VectorStats
from .threads import even_slices

SCALAR_TYPES = ("int", "float", "bool", "date", "timestamp", "text")

# Many short ranges are gathered faster by index than slice by slice.
_FEW_RANGES, _SHORT_RANGE = 32, 64


class Column(ABC):
    name: str
    type: str

    @abstractmethod
    def __len__(self) -> int: ...

    @property
    @abstractmethod
    def arrays(self) -> tuple[np.ndarray, ...]:
        """The arrays that hold the rows."""

    @abstractmethod
    def take(self, ranges: np.ndarray) -> Self:
        """The rows in `ranges`, an [n, 2] array of start and stop. One range gives views of the values."""

    def slice(self, rows: builtins.slice) -> Self:
        return self.take(np.array([[rows.start, rows.stop]]))

    def byte_spans(self, start: int, stop: int) -> list[np.ndarray]:
        """The views of `arrays` that hold rows `start` to `stop`."""
        return [array[start:stop] for array in self.arrays]

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.arrays)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r}: {len(self):,} rows of {self.type}>"


class ScalarColumn(Column):
    """One value a row. A missing value is NaN, NaT, the text code -1, or False in `valid`.

    With a `dictionary`, the values are int32 codes into it. `doubt` is set on text that may well be
    numbers with a few faulty cells, and says which. A model must not learn from such a column.
    """

    def __init__(
        self,
        name: str,
        values: np.ndarray,
        valid: np.ndarray | None = None,
        dictionary: Iterable[str] | None = None,
        doubt: str | None = None,
    ) -> None:
        self.name = name
        self.values = values
        self.valid = valid
        self.doubt = doubt
        self.dictionary: Any = None if dictionary is None else Dictionary.of(dictionary)
        if dictionary is not None:
            self.type = "text"
        elif values.dtype.kind == "M":
            self.type = "date" if values.dtype == "datetime64[D]" else "timestamp"
        else:
            self.type = {"i": "int", "u": "int", "f": "float", "b": "bool"}[values.dtype.kind]

    def __len__(self) -> int:
        return len(self.values)

    @property
    def arrays(self) -> tuple[np.ndarray, ...]:
        return (self.values,) if self.valid is None else (self.values, self.valid)

    @cached_property
    def stats(self) -> ScalarStats:
        from .measure import measure_scalars

        return measure_scalars(self)

    def take(self, ranges: np.ndarray) -> Self:
        valid = None if self.valid is None else take_ranges(self.valid, ranges)
        return type(self)(self.name, take_ranges(self.values, ranges), valid, self.dictionary, self.doubt)

    def missing(self) -> np.ndarray | None:
        """Which rows are missing, or None when none is."""
        if self.type in ("int", "bool"):
            absent = None if self.valid is None else ~self.valid
        else:
            absent = self.values < 0 if self.type == "text" else np.isnan(self.values)
        return absent if absent is not None and absent.any() else None

    def to_arrow(self) -> Any:
        from .arrow import to_arrow

        values = to_arrow(self.values, self.missing())
        return self.dictionary.to_arrow().take(values) if self.type == "text" else values


class DenseColumn(Column):
    """A vector of `width` floats a row."""

    type = "dense"

    def __init__(self, name: str, values: np.ndarray) -> None:
        self.name = name
        self.values = values
        self.width: int = values.shape[1]

    def __len__(self) -> int:
        return len(self.values)

    @property
    def arrays(self) -> tuple[np.ndarray, ...]:
        return (self.values,)

    @cached_property
    def stats(self) -> VectorStats:
        from .measure import measure_matrix

        return measure_matrix(self.values).vector_stats()

    def take(self, ranges: np.ndarray) -> Self:
        return type(self)(self.name, take_ranges(self.values, ranges))


class SparseColumn(Column):
    """A sparse vector a row, in CSR form.

    Slot j is what a LIBSVM source called index j + `index_base`. Other sources have no `index_base`.
    """

    type = "sparse"

    def __init__(
        self,
        name: str,
        offsets: np.ndarray,
        indices: np.ndarray,
        values: np.ndarray,
        width: int,
        index_base: int | None = None,
    ) -> None:
        self.name = name
        self.offsets = offsets
        self.indices = indices
        self.values = values
        self.width = width
        self.index_base = index_base

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def arrays(self) -> tuple[np.ndarray, ...]:
        return self.offsets, self.indices, self.values

    @cached_property
    def stats(self) -> VectorStats:
        from .measure_sparse import measure_sparse

        return measure_sparse(self)

    def take(self, ranges: np.ndarray) -> Self:
        offsets, entries = _take_offsets(self.offsets, ranges)
        indices, values = take_ranges(self.indices, entries), take_ranges(self.values, entries)
        return type(self)(self.name, offsets, indices, values, self.width, self.index_base)

    def byte_spans(self, start: int, stop: int) -> list[np.ndarray]:
        entries = slice(self.offsets[start], self.offsets[stop])
        return [self.offsets[start : stop + 1], self.indices[entries], self.values[entries]]

    def to_scipy(self) -> Any:
        from scipy.sparse import csr_array

        return csr_array((self.values, self.indices, self.offsets), shape=(len(self), self.width))


class SequenceColumn(Column):
    """A list of scalars a row: row i holds items `offsets[i]` to `offsets[i + 1]`."""

    type = "sequence"

    def __init__(self, name: str, offsets: np.ndarray, items: ScalarColumn) -> None:
        self.name = name
        self.offsets = offsets
        self.items = items

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def arrays(self) -> tuple[np.ndarray, ...]:
        return self.offsets, *self.items.arrays

    @property
    def stats(self) -> ScalarStats:
        return self.items.stats

    def take(self, ranges: np.ndarray) -> Self:
        offsets, entries = _take_offsets(self.offsets, ranges)
        return type(self)(self.name, offsets, self.items.take(entries))

    def byte_spans(self, start: int, stop: int) -> list[np.ndarray]:
        items = self.items.byte_spans(self.offsets[start], self.offsets[stop])
        return [self.offsets[start : stop + 1], *items]

    def to_arrow(self) -> Any:
        import pyarrow as pa

        return pa.LargeListArray.from_arrays(self.offsets, self.items.to_arrow())


def innermost(column: Any) -> Any:
    """The column that holds the values: a sequence's items, or else the column itself."""
    return column.items if isinstance(column, SequenceColumn) else column


def kind_of(column: Any) -> str:
    """What must be the same in all parts of one column."""
    if isinstance(column, SequenceColumn):
        return f"sequences of {kind_of(column.items)}"
    if isinstance(column, DenseColumn):
        return f"dense vectors of width {column.width}"
    if isinstance(column, SparseColumn):
        return f"sparse vectors (index base {column.index_base})"
    return ("unsigned " if column.values.dtype == np.uint64 else "") + f"{column.type} values"


def as_floats(values: np.ndarray) -> np.ndarray:
    """The values as float32 where that holds them exactly, else as float64."""
    narrow = np.can_cast(values.dtype, np.float32)
    return values.astype(np.float32 if narrow else np.float64, copy=False)


def take_ranges(array: np.ndarray, ranges: np.ndarray) -> np.ndarray:
    ranges = np.asarray(ranges).reshape(-1, 2)
    if len(ranges) > _FEW_RANGES and (lengths := ranges[:, 1] - ranges[:, 0]).mean() < _SHORT_RANGE:
        return array[spread_ranges(ranges[:, 0], lengths)]
    pieces = [array[start:stop] for start, stop in ranges.tolist()]
    return pieces[0] if len(pieces) == 1 else np.concatenate(pieces or [array[:0]])


def spread_ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Every position in the ranges that begin at `starts`."""
    offsets = offsets_from_lengths(lengths)
    return np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])


def row_slices(rows: int, nbytes: int, bytes_each: int) -> list[slice]:
    """At least one slice, which together cover the rows in pieces of about `bytes_each`."""
    return even_slices(rows, max(1, min(rows, nbytes // bytes_each + 1)))


def offsets_from_lengths(lengths: np.ndarray) -> np.ndarray:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def _take_offsets(offsets: np.ndarray, ranges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The offsets of the rows in `ranges`, counted from 0, and the ranges of entries that they hold."""
    ranges = np.asarray(ranges, np.int64).reshape(-1, 2)
    lengths = take_ranges(offsets[1:], ranges) - take_ranges(offsets[:-1], ranges)
    return offsets_from_lengths(lengths), offsets[ranges]
