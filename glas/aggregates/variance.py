"""Variance, kept as a count, a mean and the squared deviations from it, which do not cancel."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Annotated, Any

import numpy as np

import glade

from .bounds import hidden_rows, known_extremes, widened
from .columns import BulkAggregate, require_count, rows_per_feature
from .reductions import is_present

_TILE_ROWS = 1024


@dataclass
class Variance(BulkAggregate):
    """The variance of a column, or of each feature of a vector column."""

    _: KW_ONLY
    ddof: Annotated[int, "Divide by the count less this: 1 as in SQL, or 0 for the population variance"] = 1

    def __post_init__(self) -> None:
        require_count("ddof", self.ddof, 0, 1)

    def prepare(self, table: glade.Table) -> None:
        super().prepare(table)
        self.extremes = known_extremes(table, self.column)

    def init(self) -> dict[str, Any]:
        shape = self.shape
        fields = {
            "count": glade.Additive(shape),
            "mean": glade.Field(shape),
            "squares": glade.Additive(shape),
        }
        return fields | ({"rows": glade.Additive(), "gaps": glade.Additive(shape)} if shape else {})

    @property
    def by_row(self) -> Any:
        return self._add_vector if self.shape else self._add_number

    def add_in_bulk(self, state: glade.State, values: np.ndarray, valid: Any, ranges: np.ndarray) -> int:
        before = state.count
        state.count, state.mean, state.squares = _add_tiles(
            values, valid, ranges, before, state.mean, state.squares
        )
        return int(state.count - before)

    @glade.row_kernel
    def _add_number(state: Any, row: Any) -> None:
        state.count, state.mean, state.squares = _with_value(state.count, state.mean, state.squares, row.x)

    @glade.row_kernel(boundscheck=False)
    def _add_vector(state: Any, row: Any, params: Any) -> None:
        entries, count, mean, squares = params.entries(row.x), state.count, state.mean, state.squares
        for k in range(len(entries)):
            j = params.slot(row.x, k)
            if entries[k] == entries[k]:
                count[j], mean[j], squares[j] = _with_value(count[j], mean[j], squares[j], entries[k])
            else:
                state.gaps[j] += 1
        state.rows += 1

    def merge(self, state: glade.State, other: glade.State) -> None:
        share = other.count / np.maximum(state.count + other.count, 1)
        apart = other.mean - state.mean
        state.squares += (apart * state.count) * (apart * share)
        state.mean += apart * share
        super().merge(state, other)

    def terminate(self, state: glade.State) -> Any:
        count, _, squares = self._moments(state)
        return np.where(count > self.ddof, squares / (count - self.ddof), np.nan)

    def estimate(self, sample: glade.Sample) -> glade.Estimate:
        estimate = sample.jackknife()
        if estimate.low is None:
            return estimate
        if self.extremes is not None:
            (least, greatest), (count, mean, _) = self.extremes, self._moments(sample.state)
            share = hidden_rows(sample) * sample.rows_read / sample.rows / count.clip(1)
            estimate = widened(estimate, 0, share * np.maximum(greatest - mean, mean - least) ** 2)
        return replace(estimate, low=np.maximum(estimate.low, 0))

    def _moments(self, state: glade.State) -> tuple[Any, Any, Any]:
        """The count, mean and squared deviations, with the zeros that a sparse column leaves out."""
        if self.type != "sparse":
            return state.count, state.mean, state.squares
        count = rows_per_feature(state.rows, state.gaps)
        stored = state.count / np.maximum(count, 1)
        return count, state.mean * stored, state.squares + state.mean**2 * stored * (count - state.count)


@glade.jit(inline=True)
def _with_value(count: float, mean: float, squares: float, value: float) -> tuple[float, float, float]:
    """Welford's update."""
    deviation = np.float64(value) - mean
    mean += deviation * (1 / (count + 1))
    return count + 1, mean, squares + deviation * (np.float64(value) - mean)


@glade.jit
def _add_tiles(
    values: np.ndarray,
    valid: np.ndarray | None,
    ranges: np.ndarray,
    count: float,
    mean: float,
    squares: float,
) -> tuple[float, float, float]:
    """The same update for a tile at a time, from its deviations from the mean so far."""
    for block in range(len(ranges)):
        start, end = ranges[block, 0], ranges[block, 1]
        while start < end:
            # A tile is no larger than what came before it, so the mean so far is a good origin.
            stop = min(end, start + max(1, min(_TILE_ROWS, int(count))))
            added, total, total_squares = _deviations(values, valid, start, stop, mean)
            if added:
                count += added
                squares += total_squares - total * (total / count) if count > 1 else 0 * total
                mean += total / count
            start = stop
    return count, mean, squares


@glade.jit(fastmath=True)
def _deviations(
    values: np.ndarray, valid: np.ndarray | None, start: int, stop: int, origin: float
) -> tuple[int, float, float]:
    count, total, squares = 0, 0.0, 0.0
    for row in range(np.uint64(start), np.uint64(stop)):
        present = is_present(values, valid, row)
        deviation = np.float64(values[row]) - origin if present else 0.0
        count += present
        total += deviation
        squares += deviation * deviation
    return count, total, squares
