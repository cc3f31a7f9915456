"""Dictionary encoding: numbering the distinct strings among stretches of padded text."""

from typing import Any

import numpy as np

from ..authoring.jit import jit
from ..authoring.values import read_only
from ..authoring.views import prefetch
from .bytewise import PADDING, eight_bytes, i64, u64
from .columns import offsets_from_lengths
from .dictionary import Dictionary
from .limits import MAX_DISTINCT_TEXTS

_FEW_STRINGS = 1 << 11
_HASHED_TOGETHER = 32
_ODD = u64(0x9E3779B97F4A7C15)
_LONG = u64(1 << 63)  # marks a key that is a hash, rather than the string itself


def encode(text: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, Dictionary]:
    """Each string's code, by first appearance, and the distinct strings."""
    codes, firsts = np.empty(len(starts), np.int32), np.empty(len(starts), np.int64)
    # Most columns have few values, and their table stays in the processor's cache.
    for most in (min(_FEW_STRINGS, len(starts)), len(starts)):
        slots = np.zeros((slot_count(most), 2), np.uint64)
        if (distinct := number_strings(text, starts, stops, slots, codes, firsts)) >= 0:
            break
    return codes, gathered(text, starts[firsts[:distinct]], stops[firsts[:distinct]])


def slot_count(strings: int) -> int:
    return 2 << (3 * strings // 4 + 1).bit_length()


def number_strings(text: Any, starts: Any, stops: Any, slots: Any, codes: Any, firsts: Any) -> int:
    """Fills `codes`, and `firsts` with each code's first string. `slots` is a zeroed hash table, [n, 2].

    Returns the number of codes, or -1 if there are too many.
    """
    most, keys = min(2 * len(slots) // 3, MAX_DISTINCT_TEXTS), np.empty(_HASHED_TOGETHER, np.uint64)
    return _number(*map(read_only, (text, starts, stops)), most, keys, slots, codes, firsts)


def gathered(text: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> Dictionary:
    """Those strings, packed."""
    offsets = offsets_from_lengths(stops - starts)
    utf8 = np.empty(offsets[-1] + PADDING, np.uint8)
    _copy_strings(read_only(text), starts, offsets, utf8)
    return Dictionary(offsets, utf8[:-PADDING])


@jit(_nrt=False)
def _number(
    text: Any, starts: Any, stops: Any, most: int, keys: Any, slots: Any, codes: Any, firsts: Any
) -> int:
    distinct, mask = i64(0), u64(len(slots) - 1)
    for first in range(0, len(starts), len(keys)):
        count = u64(min(len(keys), len(starts) - first))
        for n in range(count):
            keys[n] = _key(text, starts[u64(first) + n], stops[u64(first) + n])
            prefetch(slots, i64(2) * i64(_mixed(keys[n]) & mask))
        for n in range(count):
            place, key = u64(first) + n, keys[n]
            slot = _mixed(key) & mask
            while slots[slot, 0]:
                if slots[slot, 0] == key:
                    if key < _LONG:
                        break
                    other = u64(firsts[slots[slot, 1]])
                    if _are_equal(text, starts[place], stops[place], starts[other], stops[other]):
                        break
                slot = (slot + u64(1)) & mask
            if not slots[slot, 0]:
                if distinct == most:
                    return -1
                slots[slot, 0], slots[slot, 1], firsts[u64(distinct)] = key, distinct, place
                distinct += 1
            codes[place] = slots[slot, 1]
    return distinct


@jit(inline=True, _nrt=False)
def _few_bytes(text: Any, start: int, stop: int) -> Any:
    """Fewer than eight."""
    return eight_bytes(text, start) & ((u64(1) << u64(8 * (stop - start))) - u64(1))


@jit(inline=True, _nrt=False)
def _mixed(word: Any) -> Any:
    word = (word ^ (word >> u64(32))) * _ODD
    return word ^ (word >> u64(29))


@jit(inline=True, _nrt=False)
def _key(text: Any, start: int, stop: int) -> Any:
    """Never 0. A short string is its own key, which spares comparing it with others."""
    if stop - start < 8:
        return _few_bytes(text, start, stop) | (u64(stop - start + 1) << u64(56))
    key = u64(stop - start)
    while start < stop - 8:
        key, start = _mixed(key ^ eight_bytes(text, start)), start + 8
    return _mixed(key ^ eight_bytes(text, stop - 8)) | _LONG


@jit(inline=True, _nrt=False)
def _are_equal(text: Any, start: int, stop: int, other: int, other_stop: int) -> bool:
    """For strings of eight bytes or more."""
    if stop - start != other_stop - other:
        return False
    while start < stop - 8 and eight_bytes(text, start) == eight_bytes(text, other):
        start, other = start + 8, other + 8
    return start >= stop - 8 and eight_bytes(text, stop - 8) == eight_bytes(text, other_stop - 8)


@jit(_nrt=False)
def _copy_strings(text: Any, starts: Any, offsets: Any, utf8: Any) -> None:
    for string in range(len(starts)):
        for done in range(0, offsets[string + 1] - offsets[string], 8):
            word = eight_bytes(text, starts[string] + done)
            for n in range(8):  # compiled to one store, whose excess the next string overwrites
                utf8[u64(offsets[string] + done + n)] = word >> u64(8 * n)
