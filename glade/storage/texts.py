"""Joining the dictionaries of many batches into one, in files rather than in memory."""

from pathlib import Path

import numpy as np

from ..errors import InputError
from .dictionary import Dictionary
from .files import ArrayFile, scratch_array
from .limits import MAX_DISTINCT_TEXTS

_STRINGS_PER_STEP = 1 << 18


class TextPool:
    """The batches' dictionaries end to end, repeats included."""

    def __init__(self, stem: Path, buffer_bytes: int) -> None:
        self._stem = stem
        self._offsets = ArrayFile(stem.with_suffix(".offsets"), buffer_bytes=buffer_bytes)
        self._utf8 = ArrayFile(stem.with_suffix(".utf8"), buffer_bytes=buffer_bytes)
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
        if not self._first_code:
            offsets.append(self._offsets.mapped())
            utf8.append(self._utf8.mapped())
            return None
        from .bytewise import PADDING
        from .encoding import gathered, number_strings, slot_count

        self._utf8.append(np.zeros(PADDING, np.uint8))
        text, starts, stops = self._utf8.mapped(), self._offsets.mapped()[:-1], self._offsets.mapped()[1:]
        slots = scratch_array(self._stem.parent, (slot_count(len(starts)), 2), np.uint64)
        codes = scratch_array(self._stem.parent, (len(starts) + 1,), np.int32)
        firsts = scratch_array(self._stem.parent, (len(starts),), np.int64)
        if (distinct := number_strings(text, starts, stops, slots, codes, firsts)) < 0:
            raise InputError(f"column {name!r} has more than {MAX_DISTINCT_TEXTS:,} distinct values")
        offsets.append(np.zeros(1, np.int64))
        for places in np.array_split(firsts[:distinct], distinct // _STRINGS_PER_STEP + 1):
            strings = gathered(text, starts[places], stops[places])
            offsets.append(strings.offsets[1:] + utf8.rows)
            utf8.append(strings.utf8)
        codes[-1] = -1
        return codes

    def _is_latest(self, dictionary: Dictionary) -> bool:
        if self._latest is None or self._latest is dictionary:
            return self._latest is dictionary
        same_lengths = np.array_equal(self._latest.offsets, dictionary.offsets)
        return same_lengths and np.array_equal(self._latest.utf8, dictionary.utf8)
