"""Joining the dictionaries of many batches into one, in files rather than in memory."""

from pathlib import Path
from typing import Any

import numpy as np

from ..authoring.jit import jit
from ..authoring.views import prefetch
from ..errors import InputError
from .dictionary import Dictionary
from .files import ArrayFile
from .limits import MAX_DISTINCT_TEXTS

_STRINGS_PER_STEP = 1 << 18
_HASHED_TOGETHER = 32
_PLACE_BITS = (1 << 40) - 1
_ODD = np.uint64(0x9E3779B97F4A7C15)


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


@jit(_nrt=False)
def _number_strings(offsets: Any, utf8: Any, slots: Any, codes: Any) -> bool:
    """Numbers the strings by first appearance. `slots` is an empty hash table of places in the pool.

    A slot also keeps some bits of the hash, which spare nearly all comparisons with other strings.
    """
    distinct, mask, count = 0, len(slots) - 1, len(offsets) - 1
    for first in range(0, count, _HASHED_TOGETHER):
        places = range(first, min(first + _HASHED_TOGETHER, count))
        for place in places:
            prefetch(slots.ctypes.data + np.uint64(8 * (_hash(offsets, utf8, place) & mask)))
        for place in places:
            hashed = _hash(offsets, utf8, place)
            slot, tag = hashed & mask, hashed & ~_PLACE_BITS
            while slots[slot] >= 0:
                other = slots[slot] & _PLACE_BITS
                if slots[slot] - other == tag and _are_equal(offsets, utf8, place, other):
                    codes[place] = codes[other]
                    break
                slot = (slot + 1) & mask
            if slots[slot] < 0:
                if distinct == MAX_DISTINCT_TEXTS:
                    return False
                slots[slot], codes[place] = tag + place, distinct
                distinct += 1
    return True


@jit(inline=True, _nrt=False)
def _hash(offsets: Any, utf8: Any, place: int) -> Any:
    mixed = np.uint64(offsets[place + 1] - offsets[place])
    for at in range(np.uint64(offsets[place]), np.uint64(offsets[place + 1])):
        mixed = (mixed ^ np.uint64(utf8[at])) * _ODD
    mixed = (mixed ^ (mixed >> np.uint64(32))) * _ODD
    return np.int64((mixed ^ (mixed >> np.uint64(32))) >> np.uint64(1))


@jit(inline=True, _nrt=False)
def _are_equal(offsets: Any, utf8: Any, place: int, other: int) -> bool:
    length, same = offsets[place + 1] - offsets[place], 0
    if length != offsets[other + 1] - offsets[other]:
        return False
    while same < length and utf8[offsets[place] + same] == utf8[offsets[other] + same]:
        same += 1
    return same == length
