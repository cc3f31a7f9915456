"""Count, Sum and Mean."""

from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Annotated, Any

import numpy as np

import glade

from .bounds import hidden_rows, known_extremes, widened
from .columns import BulkAggregate, rows_per_feature
from .reductions import float_sum, integer_sum

# An integer is summed as three digits of this many bits, none of which overflows before 2^41 rows.
_DIGIT_BITS = 22
_DIGIT_MASK = (1 << _DIGIT_BITS) - 1


@dataclass
class Count(glade.GLA):
    """The number of rows, or of those that have a value in a column."""

    column: Annotated[str | None, "Count only the rows that have a value in this column"] = None

    vectorized = True

    def named_columns(self) -> list[str] | None:
        return [] if self.column is None else [self.column]

    def inputs(self) -> dict[str, str]:
        return {} if self.column is None else {"x": glade.Stored(self.column)}

    def init(self) -> dict[str, Any]:
        return {"count": glade.Additive(dtype=np.int64)}

    def reads(self, table: glade.Table) -> list[str]:
        return [] if self.column is None else super().reads(table)

    def accumulate(self, state: glade.State, chunk: glade.Chunk) -> None:
        if self.column is not None and chunk.may_have_gaps(self.column):
            return self._count_value(state, chunk)
        state.count += len(chunk)

    def accumulate_groups(self, states: glade.State, chunk: glade.Chunk, groups: np.ndarray) -> None:
        kernel = self._count_row if self.column is None else self._count_value
        kernel.for_groups(states, chunk, groups)

    @glade.row_kernel
    def _count_row(state: Any, row: Any) -> None:
        state.count += 1

    @glade.row_kernel
    def _count_value(state: Any, row: Any) -> None:
        _ = row.x  # reading it skips the rows that lack it
        state.count += 1

    def terminate(self, state: glade.State) -> Any:
        return state.count

    def estimate(self, sample: glade.Sample) -> glade.Estimate:
        estimate = sample.jackknife()
        # Where every row so far counts, the parts show no spread, yet few can be left that do not.
        everything = sample.state.count == sample.rows_read
        fewest = max(sample.rows_read, sample.rows - hidden_rows(sample) * sample.rows_per_draw)
        low, high = (np.nan, np.nan) if estimate.low is None else (estimate.low, estimate.high)
        low = np.where(everything, fewest, np.maximum(low, sample.state.count))
        high = np.where(everything, sample.rows, np.minimum(high, sample.rows))
        return glade.Estimate(np.where(everything, sample.rows, estimate.value), low, high)


@dataclass
class _Total(BulkAggregate):
    """A floating-point sum, and the number of values in it."""

    def prepare(self, table: glade.Table) -> None:
        super().prepare(table)
        self.extremes = known_extremes(table, self.column)

    def init(self) -> dict[str, Any]:
        fields = {"total": glade.Additive(self.shape), "rows": glade.Additive(dtype=np.int64)}
        return fields | ({"gaps": glade.Additive(self.shape, np.int64)} if self.shape else {})

    @property
    def by_row(self) -> Any:
        return self._add_vector if self.shape else self._add_number

    def add_in_bulk(self, state: glade.State, values: np.ndarray, valid: Any, ranges: np.ndarray) -> int:
        count, total = (
            float_sum(values, ranges) if self.type == "float" else integer_sum(values, valid, ranges)
        )
        state.total += float(total)
        state.rows += count
        return count

    @glade.row_kernel
    def _add_number(state: Any, row: Any) -> None:
        state.total += row.x
        state.rows += 1

    @glade.row_kernel(boundscheck=False)
    def _add_vector(state: Any, row: Any, params: Any) -> None:
        entries, gappy = params.entries(row.x), False
        for k in range(len(entries)):
            state.total[params.slot(row.x, k)] += entries[k] if entries[k] == entries[k] else 0.0
            gappy |= entries[k] != entries[k]
        if gappy:
            for k in range(len(entries)):
                state.gaps[params.slot(row.x, k)] += entries[k] != entries[k]
        state.rows += 1

    def counts(self, state: glade.State) -> Any:
        return rows_per_feature(state.rows, state.gaps) if self.shape else state.rows


@dataclass
class Mean(_Total):
    """The mean of a column, or of each feature of a vector column."""

    def terminate(self, state: glade.State) -> Any:
        return state.total / self.counts(state)

    def estimate(self, sample: glade.Sample) -> glade.Estimate:
        estimate = sample.jackknife()
        if self.extremes is None or estimate.low is None:
            return estimate
        least, greatest = self.extremes
        share = hidden_rows(sample) * sample.rows_read / sample.rows / self.counts(sample.state).clip(1)
        estimate = widened(estimate, share * (estimate.value - least), share * (greatest - estimate.value))
        return replace(
            estimate, low=np.maximum(estimate.low, least), high=np.minimum(estimate.high, greatest)
        )


@dataclass
class Sum(_Total):
    """The sum of a column, or of each feature of a vector column. Sums of integers are exact."""

    @property
    def _is_whole(self) -> bool:
        return self.type in ("int", "bool")

    def init(self) -> dict[str, Any]:
        if self._is_whole:
            return {name: glade.Additive(dtype=np.int64) for name in ("low", "middle", "high")}
        return super().init()

    @property
    def by_row(self) -> Any:
        return self._add_integer if self._is_whole else super().by_row

    def add_in_bulk(self, state: glade.State, values: np.ndarray, valid: Any, ranges: np.ndarray) -> int:
        if not self._is_whole:
            return super().add_in_bulk(state, values, valid, ranges)
        count, total = integer_sum(values, valid, ranges)
        state.low += total & _DIGIT_MASK
        state.middle += (total >> _DIGIT_BITS) & _DIGIT_MASK
        state.high += total >> 2 * _DIGIT_BITS
        return count

    @glade.row_kernel
    def _add_integer(state: Any, row: Any) -> None:
        state.low += np.int64(row.x) & _DIGIT_MASK
        state.middle += (np.int64(row.x) >> _DIGIT_BITS) & _DIGIT_MASK
        state.high += np.int64(row.x >> np.uint8(2 * _DIGIT_BITS))

    def terminate(self, state: glade.State) -> Any:
        if not self._is_whole:
            return np.where(self.counts(state) > 0, state.total, np.nan)
        present = glade.rows_used(state) > 0
        if state.low.dtype.kind == "f":  # scaled up from a sample
            total = (state.high * 2.0**_DIGIT_BITS + state.middle) * 2.0**_DIGIT_BITS + state.low
            return np.where(present, total, np.nan)
        return _whole_number(state.low, state.middle, state.high, present)

    def estimate(self, sample: glade.Sample) -> glade.Estimate:
        estimate = sample.jackknife()
        if self.extremes is None or estimate.low is None:
            return estimate
        (least, greatest), per_row = self.extremes, estimate.value / sample.rows
        return widened(
            estimate, hidden_rows(sample) * (per_row - least), hidden_rows(sample) * (greatest - per_row)
        )


def _whole_number(low: Any, middle: Any, high: Any, present: Any) -> Any:
    """The exact sum: a Python integer, or for groups int64, or decimals where that would overflow."""
    if not np.ndim(low):
        return (int(high) << 2 * _DIGIT_BITS) + (int(middle) << _DIGIT_BITS) + int(low) if present else None
    carried = high + ((middle + (low >> _DIGIT_BITS)) >> _DIGIT_BITS)
    limit = 1 << (63 - 2 * _DIGIT_BITS)
    if ((-limit <= carried) & (carried < limit)).all():
        total = (high << 2 * _DIGIT_BITS) + (middle << _DIGIT_BITS) + low
        return total if present.all() else np.ma.array(total, mask=~present)
    exact = np.frompyfunc(_whole_number, 4, 1)(low, middle, high, present)
    return np.frompyfunc(lambda total: None if total is None else Decimal(total), 1, 1)(exact)
