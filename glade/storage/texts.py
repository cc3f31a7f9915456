"""Joining the dictionaries of many batches into one, in files rather than in memory."""

from pathlib import Path
from typing import Any

import numpy as np

from ..authoring.jit import jit
from ..errors import InputError
from .dictionary import Dictionary
from .files import ArrayFile
from .limits import MAX_DISTINCT_TEXTS

_STRINGS_PER_STEP = 1 << 18


class TextPool:
    """The batches' dictionaries end to end, repeats included."""

    def __init__(self, stem: Path) -> None:
        self._stem = stem
        self._offsets, self._utf8 = self._file("offsets"), self._file("utf8")
        self._offsets.append(np.zeros(1, np.int64))
        self._latest: Dictionary | None = None
        self._first_code = 0

    def add(self, codes: np.ndarray, dictionary: Dictionary) -> np.ndarray:
        """The codes, as places in the pool."""
        if not self._is_latest(dictionary):
            self._latest, self._first_code = dictionary, self._offsets.rows - 1
            self._offsets.append(dictionary.offsets[1:] + self._utf8.rows)
            self._utf8.append(dictionary.utf8)
        if not self._first_code:
            return codes
        wide = np.int32 if self._offsets.rows < 2**31 else np.int64
        return np.where(codes < 0, codes, codes + wide(self._first_code))

    def merge(self, name: str, offsets: ArrayFile, utf8: ArrayFile) -> np.ndarray | None:
        """Write the distinct strings. Returns each place's code and then -1, or None if places are codes."""
        pool = Dictionary(self._offsets.mapped(), self._utf8.mapped())
        codes = self._number(pool, name) if self._first_code else None
        offsets.append(np.zeros(1, np.int64))
        for start in range(0, len(pool) + 1, _STRINGS_PER_STEP):
            bounds = pool.offsets[start : start + _STRINGS_PER_STEP + 1]
            lengths, text = np.diff(bounds), pool.utf8[bounds[0] : bounds[-1]]
            if codes is not None:
                highest = np.maximum.accumulate(np.append(offsets.rows - 2, codes[start:][: len(lengths)]))
                is_new = np.diff(highest) > 0
                lengths, text = lengths[is_new], text[np.repeat(is_new, lengths)]
            offsets.append(np.cumsum(lengths) + utf8.rows)
            utf8.append(text)
        return codes

    def _is_latest(self, dictionary: Dictionary) -> bool:
        if self._latest is None or self._latest is dictionary:
            return self._latest is dictionary
        same_lengths = np.array_equal(self._latest.offsets, dictionary.offsets)
        return same_lengths and np.array_equal(self._latest.utf8, dictionary.utf8)

    def _number(self, pool: Dictionary, name: str) -> np.ndarray:
        codes, slots = self._file("codes"), self._file("slots")
        codes.append_repeated(np.int32(-1), len(pool) + 1)
        slots.append_repeated(np.int64(-1), 1 << (3 * len(pool) // 2).bit_length())
        numbers = codes.mapped(writable=True)
        if not _number_strings(pool.offsets, pool.utf8, slots.mapped(writable=True), numbers):
            raise InputError(f"column {name!r} has more than {MAX_DISTINCT_TEXTS:,} distinct values")
        slots.path.unlink()
        return numbers

    def _file(self, role: str) -> ArrayFile:
        return ArrayFile(self._stem.with_suffix(f".{role}"))


@jit
def _number_strings(offsets: Any, utf8: Any, slots: Any, codes: Any) -> bool:
    """Numbers the strings by first appearance. `slots` is an empty hash table of places in the pool."""
    distinct, mask = 0, len(slots) - 1
    for place in range(len(offsets) - 1):
        start, length = offsets[place], offsets[place + 1] - offsets[place]
        mixed = np.uint64(length)
        for at in range(length):
            mixed = (mixed ^ np.uint64(utf8[start + at])) * np.uint64(0x9E3779B97F4A7C15)
            mixed ^= mixed >> np.uint64(32)
        slot = np.int64(mixed) & mask
        while slots[slot] >= 0:
            other, same = slots[slot], 0
            if offsets[other + 1] - offsets[other] == length:
                while same < length and utf8[offsets[other] + same] == utf8[start + same]:
                    same += 1
                if same == length:
                    codes[place] = codes[other]
                    break
            slot = (slot + 1) & mask
        if slots[slot] < 0:
            if distinct == MAX_DISTINCT_TEXTS:
                return False
            slots[slot], codes[place] = place, distinct
            distinct += 1
    return True
