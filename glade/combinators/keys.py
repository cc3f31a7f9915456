"""Key columns packed into integers that are equal when the keys are, and unpacked again."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from glade.authoring.chunk import Chunk
from glade.authoring.jit import jit
from glade.authoring.values import read_only
from glade.storage.columns import ScalarColumn
from glade.storage.table import Table

_WORD = 1 << 64
_NO_SIGN = (1 << 63) - 1
_INFINITY = int(np.float64(np.inf).view(np.int64))


@dataclass
class Digit:
    """One key as a digit of a word: its value less `lowest`, with a last place for gaps."""

    name: str
    lowest: int
    present: int
    has_gaps: bool

    @property
    def base(self) -> int:
        return max(1, self.present + self.has_gaps)


class KeyPacking:
    """As many digits go in each 64-bit word as fit. Words sort as their keys do, with text by its codes."""

    def __init__(self, columns: list[ScalarColumn]) -> None:
        self.names = [column.name for column in columns]
        self.words: list[list[Digit]] = [[]]
        for digit in (digit for column in columns for digit in _digits_of(column)):
            if math.prod(other.base for other in self.words[-1]) * digit.base > _WORD:
                self.words.append([])
            self.words[-1].append(digit)
        # One 64-bit integer key needs no packing to be hashed: it differs from its word only by `offset`.
        only, digit = columns[0], self.words[0][0]
        self._is_bare = (
            len(columns) == 1 and only.values.dtype.str[1:3] in ("i8", "u8", "M8") and not digit.has_gaps
        )
        self.offset = np.uint64(digit.lowest % _WORD if self._is_bare else 0)

    @property
    def combinations(self) -> int:
        return math.prod(digit.base for digits in self.words for digit in digits)

    def pack(self, chunk: Chunk, dtype: type = np.uint64) -> np.ndarray:
        """[words, rows]. A narrower `dtype` will do for few combinations."""
        words: np.ndarray = np.empty((len(self.words), len(chunk)), dtype)
        for word, digits in zip(words, self.words, strict=True):
            for digit in digits:
                column, ranges = chunk.locate(digit.name)
                values = column.values.view(np.int64) if column.values.dtype.kind == "M" else column.values
                valid = None if column.valid is None else read_only(column.valid)
                # The codes for gaps (-1, NaT and NaN) wrap around to beyond the highest place.
                highest = digit.base - 1 if valid is None else digit.present - 1
                numbers = digit.lowest, highest, digit.base - 1, 0 if digit is digits[0] else digit.base
                _add_digit(word, read_only(values), valid, ranges, *(np.uint64(n % _WORD) for n in numbers))
        return words

    def pack_with_offset(self, chunk: Chunk) -> np.ndarray:
        return chunk.column(self.names[0]).values.view(np.uint64)[None] if self._is_bare else self.pack(chunk)

    def unpack(self, table: Table, words: np.ndarray) -> list[ScalarColumn]:
        values, present = {}, {}
        for word, digits in zip(words, self.words, strict=True):
            for digit, places in zip(digits, _places(word, digits), strict=True):
                values[digit.name] = (places + np.uint64(digit.lowest % _WORD)).view(np.int64)
                if digit.has_gaps:
                    present[digit.name] = places < digit.present
        return [_like(table[name], values[name], present.get(name)) for name in self.names]

    def in_text_order(self, table: Table, words: np.ndarray) -> np.ndarray:
        """Words that sort as the keys do, since each text's code is replaced by its rank."""
        ranked = np.zeros_like(words)
        for result, word, digits in zip(ranked, words, self.words, strict=True):
            for digit, places in zip(digits, _places(word, digits), strict=True):
                if (dictionary := table[digit.name].dictionary) is not None:
                    places = np.append(dictionary.ranks, digit.present).view(np.uint64)[places.view(np.int64)]
                result *= np.uint64(digit.base % _WORD)
                result += places
        return ranked


def _digits_of(column: ScalarColumn) -> list[Digit]:
    name = column.name
    if column.type == "text":
        return [Digit(name, 0, len(column.dictionary), True)]
    if column.type == "float":
        return [Digit(name, ~_INFINITY, 2 * _INFINITY + 2, True)]
    stats = column.stats
    if stats.minimum is None:
        return [Digit(name, 0, 0, True)]
    extremes = np.array([stats.minimum, stats.maximum], column.values.dtype)
    lowest, highest = map(int, extremes.view(np.int64) if extremes.dtype.kind == "M" else extremes)
    if highest - lowest + 1 == _WORD and stats.missing:  # no place is left for gaps, so they get a digit
        return [Digit(name, 0, 1, True), Digit(name, lowest, _WORD, False)]
    return [Digit(name, lowest, highest - lowest + 1, stats.missing > 0)]


@jit
def _add_digit(
    word: np.ndarray, values: Any, valid: Any, ranges: Any, lowest: Any, highest: Any, gap: Any, shift: Any
) -> None:
    narrow, done = word.dtype.type, 0
    for block in range(len(ranges)):
        start, stop = ranges[block, 0], ranges[block, 1]
        for step in range(np.uint64(stop - start)):
            row, slot = np.uint64(start) + step, np.uint64(done) + step
            place = min(np.uint64(_as_integer(values[row])) - lowest, highest)
            if valid is not None and not valid[row]:
                place = gap
            word[slot] = word[slot] * narrow(shift) + narrow(place)
        done += stop - start


@jit(inline=True)
def _as_integer(value: Any) -> Any:
    """A float's bits sort as it does once a negative's are flipped. There is one zero, and one NaN."""
    if isinstance(value, (np.float32, np.float64)):
        bits = np.float64(value + 0.0).view(np.int64)
        return bits ^ (bits >> 63 & _NO_SIGN) if value == value else _NO_SIGN
    return np.int64(value)


def _places(word: np.ndarray, digits: list[Digit]) -> list[np.ndarray]:
    places = []
    for digit in digits[:0:-1]:
        rest = word * 0 if digit.base == _WORD else word // np.uint64(digit.base)
        places.append(word - rest * np.uint64(digit.base % _WORD))
        word = rest
    return [word, *places[::-1]]


def _like(column: ScalarColumn, numbers: np.ndarray, present: np.ndarray | None) -> ScalarColumn:
    if column.type == "float":
        numbers = (numbers ^ (numbers >> 63 & _NO_SIGN)).view(np.float64)
    with np.errstate(invalid="ignore"):
        values = numbers.astype(column.values.dtype, copy=False)
    if column.type in ("int", "bool"):
        return ScalarColumn(column.name, values, present)
    if present is not None:
        values[~present] = -1 if column.type == "text" else None
    return ScalarColumn(column.name, values, dictionary=column.dictionary)
