"""Numbering groups: from key columns to dense group numbers, and back."""

import math
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from glade.authoring.chunk import Chunk
from glade.authoring.gla import GLA
from glade.authoring.jit import jit
from glade.authoring.state import State
from glade.authoring.values import read_only
from glade.combinators.key_table import KeyTable
from glade.storage.columns import ScalarColumn
from glade.storage.table import Table


class Numbering(Protocol):
    count: int

    def numbers(self, chunk: Chunk) -> np.ndarray:
        """Each row's group, as int32."""

    def keys(self, table: Table, groups: np.ndarray) -> list[ScalarColumn]:
        """The keys of those groups."""

    def all_held(self, table: Table) -> int:
        """How many groups must have been seen before it is certain that none is missing."""


@dataclass
class _Digit:
    """One key as a digit of the group number: its value less `lowest`, with a last slot for gaps."""

    name: str
    lowest: int
    present: int
    has_gaps: bool

    @property
    def base(self) -> int:
        return max(1, self.present + self.has_gaps)

    @classmethod
    def of(cls, column: ScalarColumn) -> "_Digit | None":
        if column.type == "text":
            return cls(column.name, 0, len(column.dictionary), True)
        if column.type == "float" or column.values.dtype == np.uint64:
            return None
        stats = column.stats
        if stats.minimum is None:
            return cls(column.name, 0, 0, True)
        lowest, highest = (
            np.array([stats.minimum, stats.maximum], column.values.dtype).astype(np.int64).tolist()
        )
        return cls(column.name, lowest, highest - lowest + 1, stats.missing > 0)


@dataclass
class DirectNumbering:
    """For keys with few possible values, the number is simply computed."""

    digits: list[_Digit]
    count: int

    @classmethod
    def within(cls, most: int, columns: list[ScalarColumn]) -> "DirectNumbering | None":
        digits = [digit for digit in map(_Digit.of, columns) if digit]
        count = math.prod(digit.base for digit in digits)
        return cls(digits, count) if len(digits) == len(columns) and count <= most else None

    def numbers(self, chunk: Chunk) -> np.ndarray:
        numbers = np.zeros(len(chunk), np.int32)
        for digit in self.digits:
            column = chunk.table[digit.name]
            values = column.values.view(np.int64) if column.values.dtype.kind == "M" else column.values
            valid = None if column.valid is None else read_only(column.valid)
            _add_digit(numbers, read_only(values), valid, chunk.ranges, digit.lowest, digit.base)
        return numbers

    def keys(self, table: Table, groups: np.ndarray) -> list[ScalarColumn]:
        places = np.unravel_index(groups, [digit.base for digit in self.digits])
        return [
            _like(table[digit.name], place + digit.lowest, place < digit.present)
            for digit, place in zip(self.digits, places, strict=True)
        ]

    def all_held(self, table: Table) -> int:
        def held(column: Any, digit: _Digit) -> int:
            if column.type != "text":
                return digit.base
            return int(np.count_nonzero(column.stats.counts)) + (column.stats.missing > 0)

        return math.prod(held(table[digit.name], digit) for digit in self.digits)


@jit
def _add_digit(numbers: np.ndarray, values: Any, valid: Any, ranges: Any, lowest: int, base: int) -> None:
    last, done = np.uint64(base - 1), 0
    for block in range(len(ranges)):
        start, stop = ranges[block, 0], ranges[block, 1]
        for step in range(np.uint64(stop - start)):
            row, slot = np.uint64(start) + step, np.uint64(done) + step
            # The codes for gaps, -1 and NaT, wrap around to beyond the last slot.
            digit = min(np.uint64(np.int64(values[row]) - lowest), last)
            if valid is not None and not valid[row]:
                digit = last
            numbers[slot] = numbers[slot] * np.int32(base) + np.int32(digit)
        done += stop - start


class FindKeys(GLA):
    """The distinct keys, for when they cannot be numbered directly."""

    def __init__(self, names: list[str]) -> None:
        self.names = names

    def inputs(self) -> dict[str, str]:
        return {name: name for name in self.names}

    def init(self) -> dict[str, Any]:
        return {"found": KeyTable()}

    def accumulate(self, state: State, chunk: Chunk) -> None:
        state.found.add(_words(self.names, chunk))

    def merge(self, state: State, other: State) -> None:
        state.found.add(other.found.keys)

    def terminate(self, state: State) -> "HashedNumbering":
        return HashedNumbering(self.names, state.found, len(state.found) + 1)


@dataclass
class HashedNumbering:
    """Looks keys up. The last number is for any that `FindKeys` did not meet, in a sample."""

    names: list[str]
    found: KeyTable
    count: int

    def numbers(self, chunk: Chunk) -> np.ndarray:
        return self.found.numbers(_words(self.names, chunk))

    def keys(self, table: Table, groups: np.ndarray) -> list[ScalarColumn]:
        if not len(groups):
            return [table[name].take(np.zeros((1, 2), np.int64)) for name in self.names]
        words, keys = iter(self.found.keys[groups].T), []
        for column in (table[name] for name in self.names):
            values = next(words).view(np.float64 if column.type == "float" else np.int64)
            keys.append(
                _like(column, values, np.ones(len(groups), bool) if column.valid is None else next(words) > 0)
            )
        return keys

    def all_held(self, table: Table) -> int:
        return len(self.found)


def _words(names: list[str], chunk: Chunk) -> np.ndarray:
    """Each row's key as 64-bit words, which are equal when the keys are."""
    words = []
    for column in map(chunk.column, names):
        if column.type == "float":  # one NaN and one zero
            words.append(
                np.where(np.isnan(column.values), np.nan, column.values + np.float64(0)).view(np.int64)
            )
        elif column.valid is None:
            words.append(column.values.astype(np.int64, copy=False))
        else:
            words += [column.values.astype(np.int64) * column.valid, column.valid.astype(np.int64)]
    return np.column_stack(words) if len(words) > 1 else words[0][:, None]


def _like(column: ScalarColumn, numbers: np.ndarray, present: np.ndarray) -> ScalarColumn:
    values = numbers.astype(column.values.dtype)
    if column.type in ("int", "bool"):
        return ScalarColumn(column.name, values, present)
    values[~present] = -1 if column.type == "text" else None
    return ScalarColumn(column.name, values, dictionary=column.dictionary)
