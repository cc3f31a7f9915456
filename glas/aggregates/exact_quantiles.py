"""Exact quantiles in bounded memory.

Each pass counts rows to settle more leading bits of the answers, until so few rows share those bits
that a last pass can collect them. One quantile alone is first sought near where a sample puts it.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

import glade

from .bracket import at_ranks, near_sample, ranks_around
from .columns import NUMBERS, TIMES, ColumnAggregate
from .quantiles import Shares, as_column_values, checked_shares, interpolated
from .reductions import last_not_above
from .sorting import SIGN, key_of

_MOST_BITS_A_PASS, _MOST_COUNTERS_BITS = 16, 21
_MOST_COLLECTED = 1 << 21
_AFTER_HEAD = np.uint64(64 - _MOST_BITS_A_PASS)


@dataclass
class ExactQuantiles(ColumnAggregate):
    """Exact quantiles of a column, usually in one or two passes. It cannot be grouped."""

    q: Shares = (0.25, 0.5, 0.75)

    types = NUMBERS + TIMES

    def __post_init__(self) -> None:
        checked_shares(self.q)

    def iterate(self, run: glade.Run) -> glade.Passes:
        shares = checked_shares(self.q)
        is_simple = len(shares) == 1 and self.type in NUMBERS
        values = (yield from near_sample(run, self.column, shares)) if is_simple else None
        if values is None:
            values = yield from self._by_digits(run, shares)
        return as_column_values(values if np.ndim(self.q) else values[0], self.dtype)

    def _by_digits(self, run: glade.Run, shares: np.ndarray) -> glade.Passes:
        everything = np.zeros(1, np.uint64)
        state = yield from self._scan(run, _CountDigits(self.column, everything, 64, _MOST_BITS_A_PASS))
        if not state.counts.any():
            return np.full(len(shares), np.nan)
        ranks, fractions = ranks_around(shares, state.counts.sum())
        below, above = (yield from self._select(run, ranks, state)).reshape(2, -1)
        return interpolated(below, above, fractions)

    def _select(self, run: glade.Run, ranks: np.ndarray, state: glade.State) -> glade.Passes:
        """The values at `ranks`. Each becomes a rank among the rows whose keys begin with its prefix."""
        prefixes, which = np.zeros(1, np.uint64), np.zeros(len(ranks), int)
        unknown, bits = 64, _MOST_BITS_A_PASS
        while True:
            ends = state.counts.cumsum(axis=1)
            digits = np.array(
                [ends[row].searchsorted(rank, "right") for row, rank in zip(which, ranks, strict=True)]
            )
            sizes = state.counts[which, digits]
            ranks = ranks - (ends[which, digits] - sizes)
            longer = prefixes[which] << np.uint64(bits) | digits.astype(np.uint64)
            unknown -= bits
            if not int(state.bits_set) % (1 << unknown):
                return _values_of(longer, unknown)
            prefixes, first, which = np.unique(longer, return_index=True, return_inverse=True)
            sizes = sizes[first]
            if sizes.sum() <= _MOST_COLLECTED:
                state = yield from self._scan(run, _Collect(self.column, prefixes, unknown, sizes.sum()))
                return at_ranks(state.values, (sizes.cumsum() - sizes)[which] + ranks)
            bits = min(unknown, _MOST_BITS_A_PASS, max(4, _MOST_COUNTERS_BITS - len(prefixes).bit_length()))
            state = yield from self._scan(run, _CountDigits(self.column, prefixes, unknown, bits))

    def _scan(self, run: glade.Run, gla: glade.GLA) -> glade.Passes:
        return (yield glade.Pass(gla.prepared(run.table))).state


@dataclass
class _WithPrefix(ColumnAggregate):
    """A pass over the rows whose keys begin with one of the sorted `prefixes`."""

    prefixes: np.ndarray
    unknown: int  # the bits of a key after its prefix

    types = ExactQuantiles.types
    vectorized = False

    def prepare(self, table: glade.Table) -> None:
        super().prepare(table)
        self.wanted_heads = np.zeros(1 << _MOST_BITS_A_PASS, bool)  # which spares most rows the search
        self.wanted_heads[self.prefixes << np.uint64(self.unknown) >> _AFTER_HEAD] = True


@dataclass
class _CountDigits(_WithPrefix):
    """For each prefix, the rows with each value of the next `bits` bits."""

    bits: int

    def init(self) -> dict[str, Any]:
        return {
            "counts": glade.Additive((len(self.prefixes), 1 << self.bits), np.int64),
            "bits_set": glade.Field(dtype=np.uint64),  # by any value: whole numbers leave the last ones clear
        }

    @property
    def accumulate(self) -> Any:
        return self._count_head if self.unknown == 64 else self._count_after_prefix

    @glade.row_kernel(boundscheck=False)
    def _count_head(state: Any, row: Any) -> None:
        state.bits_set |= np.float64(row.x).view(np.uint64)
        state.counts[0, key_of(row.x) >> _AFTER_HEAD] += 1

    @glade.row_kernel(boundscheck=False)
    def _count_after_prefix(state: Any, row: Any, params: Any) -> None:
        if params.wanted_heads[key_of(row.x) >> _AFTER_HEAD]:
            state.bits_set |= np.float64(row.x).view(np.uint64)
            head = key_of(row.x) >> np.uint64(params.unknown - params.bits)
            prefix = head >> np.uint64(params.bits)
            place = last_not_above(params.prefixes, prefix)
            if params.prefixes[place] == prefix:
                state.counts[place, head - (prefix << np.uint64(params.bits))] += 1

    def merge(self, state: glade.State, other: glade.State) -> None:
        super().merge(state, other)
        state.bits_set |= other.bits_set


@dataclass
class _Collect(_WithPrefix):
    """The values themselves, of which an earlier pass counted `rows`."""

    rows: int

    def init(self) -> dict[str, Any]:
        return {"values": glade.Field(self.rows), "held": glade.Additive(dtype=np.int64)}

    @glade.row_kernel(boundscheck=False)
    def accumulate(state: Any, row: Any, params: Any) -> None:
        if params.wanted_heads[key_of(row.x) >> _AFTER_HEAD] and state.held < params.rows:
            prefix = key_of(row.x) >> np.uint64(params.unknown)
            state.values[state.held] = row.x
            state.held += params.prefixes[last_not_above(params.prefixes, prefix)] == prefix

    def merge(self, state: glade.State, other: glade.State) -> None:
        state.values[state.held : state.held + other.held] = other.values[: other.held]
        super().merge(state, other)


def _values_of(prefixes: np.ndarray, zero_bits: int) -> np.ndarray:
    """The floats whose keys begin so, given that their last bits are zero."""
    keys = prefixes << np.uint64(zero_bits)
    raw = np.where(keys >= SIGN, keys ^ SIGN, ~keys)
    return (raw >> np.uint64(zero_bits) << np.uint64(zero_bits)).view(np.float64)
