"""Min and Max. Part of a table says nothing certain of them, so they have no bounds until the end."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

import glade

from .columns import SCALARS, TIMES, VECTORS, BulkAggregate
from .reductions import extremes


def _lesser(best: Any, value: Any) -> Any:
    return value if value < best else best


def _greater(best: Any, value: Any) -> Any:
    return value if value > best else best


@dataclass
class _Extreme(BulkAggregate):
    types = SCALARS + VECTORS
    field: ClassVar[Any]

    def prepare(self, table: glade.Table) -> None:
        super().prepare(table)
        self.better = _lesser if self.field is glade.Minimum else _greater
        if self.type == "text":
            self.dictionary = table[self.column].dictionary
            self.ranks = self.dictionary.ranks

    def init(self) -> dict[str, Any]:
        if self.shape:
            counts = {name: glade.Additive(self.shape, np.int64) for name in ("stored", "gaps")}
            return {"best": self.field(self.shape)} | counts
        return {"best": self.field((), {"f": np.float64}.get(self.dtype.kind, self._integer_type))}

    @property
    def _integer_type(self) -> type:
        return np.uint64 if self.dtype == np.uint64 else np.int64

    @property
    def goes_in_bulk(self) -> bool:
        return not self.shape and self.type != "text"

    def add_in_bulk(self, state: glade.State, values: np.ndarray, valid: Any, ranges: np.ndarray) -> int:
        count, least, greatest = extremes(values, valid, ranges)
        state.best = self.better(state.best, least if self.field is glade.Minimum else greatest)
        return count

    @property
    def by_row(self) -> Any:
        return self._see_vector if self.shape else self._see_text if self.type == "text" else self._see_number

    @glade.row_kernel
    def _see_number(state: Any, row: Any, params: Any) -> None:
        state.best = params.better(state.best, row.x)

    @glade.row_kernel(boundscheck=False)
    def _see_text(state: Any, row: Any, params: Any) -> None:
        state.best = params.better(state.best, params.ranks[np.uint32(row.x)])

    @glade.row_kernel(boundscheck=False)
    def _see_vector(state: Any, row: Any, params: Any) -> None:
        entries = params.entries(row.x)
        for k in range(len(entries)):
            j = params.slot(row.x, k)
            state.best[j] = params.better(state.best[j], entries[k])
            state.stored[j] += 1
            state.gaps[j] += entries[k] != entries[k]

    def estimate(self, sample: glade.Sample) -> glade.Estimate:
        return glade.Estimate(self.terminate(sample.state))

    def terminate(self, state: glade.State) -> Any:
        rows, best = np.asarray(glade.rows_used(state)), np.asarray(state.best)
        if self.shape:
            with_zeros = np.where(state.stored < rows[..., None], self.field.combine(best, 0), best)
            return np.where(state.gaps < rows[..., None], with_zeros, np.nan)
        if self.type == "text":
            words = np.full(best.shape, None, object)
            words[rows > 0] = (
                self.dictionary.to_arrow().take(self.dictionary.order[best[rows > 0]]).to_pylist()
            )
            return words
        if self.type in TIMES:
            return np.where(rows > 0, best.view(self.dtype), np.array("NaT", self.dtype))
        if self.type == "float":
            return np.where(rows > 0, best, np.nan)
        return np.ma.array(best.astype(bool) if self.type == "bool" else best, mask=rows == 0)


@dataclass
class Min(_Extreme):
    """The least number, date or text of a column, or of each feature of a vector column."""

    field = glade.Minimum


@dataclass
class Max(_Extreme):
    """The greatest number, date or text of a column, or of each feature of a vector column."""

    field = glade.Maximum
