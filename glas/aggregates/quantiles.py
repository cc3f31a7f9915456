"""Quantiles from one pass, with their error."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any

import numpy as np

import glade

from . import kll
from .bounds import can_bound_counts, known_critical
from .columns import NUMBERS, TIMES, BulkAggregate, require, require_count
from .reductions import extremes
from .sketch import Sketch, as_rows, merge_compiled, stack_shape

_FIELDS = ("items", "book", "noise")

Shares = Annotated[float | Sequence[float], "The share of rows below the wanted value, or a list of shares"]


def checked_shares(q: Any) -> np.ndarray:
    shares = np.asarray(q)
    require(
        shares.dtype.kind in "fiu"
        and shares.ndim <= 1
        and shares.size
        and ((shares >= 0) & (shares <= 1)).all(),
        f"q must be a share from 0 to 1, or a list of them, not {q!r}",
    )
    return shares.astype(np.float64).reshape(-1)


def interpolated(below: np.ndarray, above: np.ndarray, fraction: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return np.where(below == above, below, below * (1 - fraction) + above * fraction)


def as_column_values(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Floats, or for a column of dates or timestamps the nearest of those."""
    return np.rint(values).astype(dtype) if dtype.kind == "M" else values


@dataclass
class Quantiles(Sketch, BulkAggregate):
    """Quantiles of a column in one pass: exact for few rows, and otherwise with bounds."""

    q: Shares = (0.25, 0.5, 0.75)
    _: KW_ONLY
    size: Annotated[int | None, "Values kept; the default suits the rows and groups"] = None

    types = NUMBERS + TIMES
    default_bytes = (1 << 10, 1 << 17)

    def __post_init__(self) -> None:
        checked_shares(self.q)
        if self.size is not None:
            require_count("size", self.size, 64, 1 << 26)

    @property
    def _size(self) -> int:
        return self.size or self.default_size(8, self.table_rows)

    def init(self) -> dict[str, Any]:
        return {
            "items": glade.Field(self._size),
            "book": glade.Field(kll.BOOK_SIZE, np.int64),
            "noise": glade.Field(2),
            "wait": glade.Field(dtype=np.int64),
            "least": glade.Minimum(),
            "greatest": glade.Maximum(),
        }

    def add_in_bulk(self, state: glade.State, values: np.ndarray, valid: Any, ranges: np.ndarray) -> int:
        count, least, greatest = extremes(values, valid, ranges)
        if count:
            state.least, state.greatest = min(state.least, least), max(state.greatest, greatest)
            sketch = state.items, state.book, state.noise
            kll.make_room(*sketch, count)
            is_time = self.type in TIMES
            rows = int((ranges[:, 1] - ranges[:, 0]).sum())
            picked = kll.pick(values.view(np.int64) if is_time else values, valid, ranges, state.book, rows)
            picked.sort()
            kll.insert_all(
                *sketch, picked[picked.searchsorted(least) :] if is_time else picked
            )  # NaT is least
        return count

    @glade.row_kernel(boundscheck=False)
    def by_row(state: Any, row: Any) -> None:
        value = np.float64(row.x)
        state.least = value if value < state.least else state.least
        state.greatest = value if value > state.greatest else state.greatest
        state.wait -= 1
        if state.wait < 0:
            state.wait = kll.insert(state.items, state.book, state.noise, value)

    def merge(self, state: glade.State, other: glade.State) -> None:
        super().merge(state, other)
        merge_compiled(kll.merge_rows, state, other, _FIELDS)

    def terminate(self, state: glade.State) -> Any:
        return self._presented(self._values_at(state, checked_shares(self.q)))

    def estimate(self, sample: glade.Sample) -> glade.Estimate:
        state, shares = sample.state, checked_shares(self.q)
        rows = np.maximum(glade.rows_used(state), 1.0)[..., None]
        halving, sampling = state.noise[..., :1], state.noise[..., 1:]
        reach = known_critical(sample) * np.sqrt(halving + sampling * shares * (1 - shares)) / rows
        if sample.exact:
            reach = np.where((shares == 0) | (shares == 1), 0, reach)
            wanted = np.concatenate([shares + side * reach for side in (0, -1, 1)], axis=-1).clip(0, 1)
            value, low, high = map(self._presented, np.split(self._values_at(state, wanted), 3, axis=-1))
            return glade.Estimate(value, low, high, exact=not reach.any())
        values = self._values_at(state, shares)

        # Woodruff's interval: bound the share of rows below the value, and read the values at its ends.
        reach = (
            np.hypot(reach, sample.critical * np.sqrt(self._share_variance(sample, values, shares)))
            + 1 / rows
        )
        known = can_bound_counts(sample)[..., None] & (reach < np.minimum(shares, 1 - shares))
        low, high = (self._values_at(state, np.where(known, shares + by, np.nan)) for by in (-reach, reach))
        return glade.Estimate(self._presented(values), self._presented(low), self._presented(high))

    def notes(self) -> list[str]:
        if self.table_rows < self._size:
            return []
        return [
            f"Quantiles are exact for fewer than {self._size:,} rows. Beyond that, ranks have a standard "
            f"error of up to about {kll.typical_error(self._size):.2%}, which low and high allow for."
        ]

    def _values_at(self, state: glade.State, shares: np.ndarray) -> np.ndarray:
        shares = np.broadcast_to(shares, (*stack_shape(state), shares.shape[-1]))
        found = kll.neighbours(*as_rows(state, _FIELDS[:2]), shares.reshape(-1, shares.shape[-1]).copy())
        values = interpolated(*found).reshape(shares.shape)
        present = np.asarray(glade.rows_used(state))[..., None] > 0
        values = np.where(present & (shares == 0), np.asarray(state.least)[..., None], values)
        return np.where(present & (shares == 1), np.asarray(state.greatest)[..., None], values)

    def _share_variance(self, sample: glade.Sample, values: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """Between parts, with ties on either side, and never less than rows drawn singly would give."""
        items, books = as_rows(sample.parts, _FIELDS[:2])
        weights = (sample.parts.book[..., : kll.LEVELS] @ 2.0 ** np.arange(kll.LEVELS))[..., None]
        rows, read = weights.sum(axis=0).clip(1), sample.rows_read / sample.rows
        variance = shares * (1 - shares) / rows * (1 - read)
        for limits in (values, np.nextafter(values, np.inf)):
            below = kll.rows_below(items, books, limits.reshape(-1, len(shares))).reshape(
                len(weights), *values.shape
            )
            spread = sample.total(below - below.sum(axis=0) / rows * weights)[1]
            variance = np.maximum(variance, spread * (read / rows) ** 2)
        return variance

    def _presented(self, values: np.ndarray) -> np.ndarray:
        return as_column_values(values if np.ndim(self.q) else values[..., 0], self.dtype)
