"""One exact quantile in one pass: a sample brackets it, and the pass collects the bracket's values."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

import glade

from .columns import BulkAggregate
from .quantiles import interpolated
from .reductions import is_present

_SAMPLE_ROWS, _STANDARD_ERRORS = 1 << 16, 4
_MOST_ROOM, _MOST_PARTITIONS = 1 << 22, 8
_TILE = 2048


def near_sample(run: glade.Run, column: str, shares: np.ndarray) -> glade.Passes:
    """The quantile for the one share, or None if the sample misled or too many rows lie near it."""
    table, (share,) = run.table, shares
    if table.rows < 16 * _SAMPLE_ROWS:
        return None
    everything = _Between(column, 2 * _SAMPLE_ROWS, -np.inf, np.inf).prepared(table)
    state = (yield glade.Pass(everything, rows=_SAMPLE_ROWS)).state
    if not 0 < state.held <= everything.room:
        return None
    drawn = np.sort(state.values[: state.held])
    reach = _STANDARD_ERRORS * math.sqrt(len(drawn) * share * (1 - share) + 1)
    first, last = int(share * len(drawn) - reach), int(share * len(drawn) + reach)
    low, high = drawn[first] if first > 0 else -np.inf, drawn[last] if last < len(drawn) else np.inf
    room = 2 * np.count_nonzero((low <= drawn) & (drawn <= high)) * table.rows // _SAMPLE_ROWS
    if room > _MOST_ROOM:
        return None
    state = (yield glade.Pass(_Between(column, int(room), low, high).prepared(table))).state
    ranks, fractions = ranks_around(shares, glade.rows_used(state))
    ranks -= state.below
    if not 0 <= ranks[0] <= ranks[1] < state.held <= room:
        return None
    below, above = at_ranks(state.values[: state.held], ranks)[:, None]
    return interpolated(below, above, fractions)


def ranks_around(shares: np.ndarray, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """The ranks below each quantile and then those above, and how far between them it lies."""
    places = shares * (rows - 1)
    return np.concatenate((np.floor(places), np.ceil(places))).astype(np.int64), places % 1


def at_ranks(values: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """Reorders `values`. NumPy's partition is quick only for one rank at a time."""
    if len(ranks) > _MOST_PARTITIONS:
        return np.sort(values)[ranks]
    done = 0
    for rank in np.unique(ranks):
        values[done:].partition(rank - done)
        done = rank + 1
    return values[ranks]


@dataclass
class _Between(BulkAggregate):
    """How many values are below `low`, and how many from there to `high`; and those, if there is room."""

    room: int
    low: float
    high: float

    vectorized = False

    def init(self) -> dict[str, Any]:
        counts = {name: glade.Additive(dtype=np.int64) for name in ("held", "below")}
        return {"values": glade.Field(self.room + 1)} | counts

    def add_in_bulk(self, state: glade.State, values: np.ndarray, valid: Any, ranges: np.ndarray) -> int:
        count, below, state.held = _collect(
            values, valid, ranges, self.low, self.high, state.values, state.held
        )
        state.below += below
        return count

    def merge(self, state: glade.State, other: glade.State) -> None:
        if state.held + other.held <= self.room:
            state.values[state.held : state.held + other.held] = other.values[: other.held]
        super().merge(state, other)


@glade.jit
def _collect(
    values: np.ndarray, valid: Any, ranges: np.ndarray, low: float, high: float, kept: np.ndarray, held: int
) -> tuple[int, int, int]:
    """A loop that vectorises flags a tile's rows, and the few flags are then found eight at a time."""
    count = below = 0
    eights = np.zeros(_TILE // 8, np.uint64)
    flags = eights.view(np.uint8)
    for block in range(len(ranges)):
        for start in range(ranges[block, 0], ranges[block, 1], _TILE):
            rows = min(_TILE, ranges[block, 1] - start)
            for step in range(np.uint64(rows)):
                row = np.uint64(start) + step
                present, value = is_present(values, valid, row), np.float64(values[row])
                count += present
                below += present & (value < low)
                flags[step] = present & (low <= value) & (value <= high)
            for eight in range((rows + 7) // 8):
                bits, eights[eight] = eights[eight], 0
                while bits:
                    kept[min(held, len(kept) - 1)] = values[
                        start + 8 * eight + np.int64(trailing_zeros(bits)) // 8
                    ]
                    held += 1
                    bits &= bits - np.uint64(1)
    return count, below, held
