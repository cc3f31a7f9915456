"""Exact quantiles in bounded memory: each pass counts rows to settle more leading bits of the answers."""

from dataclasses import dataclass
from typing import Any

import numpy as np

import glade

from .columns import NUMBERS, TIMES, ColumnAggregate
from .quantiles import Shares, as_column_values, checked_shares, interpolated

_MOST_BITS_A_PASS, _MOST_COUNTERS_BITS = 16, 21
_SIGN = np.uint64(1 << 63)


@dataclass
class ExactQuantiles(ColumnAggregate):
    """Exact quantiles of a column, in a few passes. It cannot be grouped."""

    q: Shares = (0.25, 0.5, 0.75)

    types = NUMBERS + TIMES

    def __post_init__(self) -> None:
        checked_shares(self.q)

    def iterate(self, run: glade.Run) -> glade.Passes:
        shares = checked_shares(self.q)
        # Each wanted rank is a rank within the rows whose keys begin with its prefix.
        prefixes, unknown_bits, ranks = np.zeros(2 * len(shares), np.uint64), 64, None
        while unknown_bits:
            distinct, which = np.unique(prefixes, return_inverse=True)
            bits = min(
                unknown_bits, _MOST_BITS_A_PASS, max(4, _MOST_COUNTERS_BITS - len(distinct).bit_length())
            )
            unknown_bits -= bits
            state = (
                yield glade.Pass(_CountDigits(self.column, distinct, bits, unknown_bits).prepared(run.table))
            ).state
            ends = state.counts.cumsum(axis=1)
            if ranks is None:
                if not ends[0, -1]:
                    return self._presented(np.full(len(shares), np.nan))
                places = shares * (ends[0, -1] - 1)
                ranks = np.concatenate((np.floor(places), np.ceil(places))).astype(np.int64)
            digits = np.array(
                [ends[row].searchsorted(rank, "right") for row, rank in zip(which, ranks, strict=True)]
            )
            ranks -= ends[which, digits] - state.counts[which, digits]
            prefixes = prefixes << np.uint64(bits) | digits.astype(np.uint64)
            if not int(state.bits_set) % (1 << unknown_bits):
                break
        below, above = _values_of(prefixes << np.uint64(unknown_bits), unknown_bits).reshape(2, -1)
        return self._presented(interpolated(below, above, places % 1))

    def _presented(self, values: np.ndarray) -> Any:
        return as_column_values(values if np.ndim(self.q) else values[0], self.dtype)


@dataclass
class _CountDigits(ColumnAggregate):
    """For each prefix, the rows with each value of the next `bits` bits of their key."""

    prefixes: np.ndarray
    bits: int
    bits_after: int

    types = ExactQuantiles.types

    def init(self) -> dict[str, Any]:
        return {
            "counts": glade.Additive((len(self.prefixes), 1 << self.bits), np.int64),
            "bits_set": glade.Field(dtype=np.uint64),  # by any value: whole numbers leave the last ones clear
        }

    @glade.row_kernel(boundscheck=False)
    def accumulate(state: Any, row: Any, params: Any) -> None:
        # A float's bits sort as it does once a negative's are all flipped, and a positive's sign is.
        raw = np.float64(row.x).view(np.uint64)
        key = raw ^ (np.uint64(np.int64(raw) >> 63) | _SIGN)
        state.bits_set |= raw
        head = key >> np.uint64(params.bits_after)
        prefix, place, span = head >> np.uint64(params.bits), 0, len(params.prefixes)
        while span > 1:
            place += (span >> 1) * (params.prefixes[np.uint64(place + (span >> 1))] <= prefix)
            span -= span >> 1
        if params.prefixes[np.uint64(place)] == prefix:
            state.counts[np.uint64(place), head - (prefix << np.uint64(params.bits))] += 1

    def merge(self, state: glade.State, other: glade.State) -> None:
        super().merge(state, other)
        state.bits_set |= other.bits_set


def _values_of(keys: np.ndarray, zero_bits: int) -> np.ndarray:
    """The floats that have these keys, given that their last bits are zero."""
    raw = np.where(keys >= _SIGN, keys ^ _SIGN, ~keys)
    return (raw >> np.uint64(zero_bits) << np.uint64(zero_bits)).view(np.float64)
