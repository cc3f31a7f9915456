"""A hash table that gives keys dense numbers. Keys are [words, count] arrays of uint64.

A visit costs little more than its cache and TLB misses, so the table is as small as it can be. It is an
array of [buckets, words, 8]. Each bucket has a cache line for each word of seven keys, which are compared
all at once. The first line's last entry counts the bucket's keys, and holds the first one's number.
"""

import functools
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic

from glade.authoring.jit import jit
from glade.authoring.values import read_only
from glade.authoring.views import prefetch

_LINE, _LINE_BYTES = 8, 64
_HEAD = _LANES = np.uint64(7)  # also the mask of a head's count
_COUNT_BITS = np.uint64(3)
_KEYS_PER_BUCKET = 5  # at most, on average; one key in twenty then spills into the next bucket
_AHEAD = np.uint64(32)  # keys are hashed this far ahead, so that their buckets arrive in time
_MULTIPLIER, _HALF = np.uint64(0x9E3779B97F4A7C15), np.uint64(32)
_ZERO, _ONE = np.uint64(0), np.uint64(1)


def shape_for(keys: int, words: int) -> tuple[int, int, int]:
    """Of a table, which starts as zeros, with room for this many keys."""
    return keys // _KEYS_PER_BUCKET + 1, words, _LINE


def insert(buckets: np.ndarray, held: int, keys: np.ndarray) -> int:
    """How many keys the table holds afterwards, or -1 if it had no room for them all."""
    room = len(buckets) * _KEYS_PER_BUCKET
    return _visitor(len(keys), True)(buckets, held, room, read_only(keys), _hashes(keys))


def assign_numbers(buckets: np.ndarray) -> None:
    """Number the keys in the order of `keys_in`. After this, none may be inserted."""
    heads = buckets[:, 0, _HEAD]
    heads[1:] |= heads[:-1].cumsum() << _COUNT_BITS


def numbers_of(buckets: np.ndarray, held: int, keys: np.ndarray) -> np.ndarray:
    """All unknown keys get the next number, which is `held`."""
    numbers = _hashes(keys)
    _visitor(len(keys), False)(read_only(buckets), held, 0, read_only(keys), numbers)
    return numbers.view(np.int32)


def keys_in(buckets: np.ndarray) -> np.ndarray:
    used = np.tri(_LINE, k=-1, dtype=bool)[buckets[:, 0, _HEAD] & _LANES]
    return np.atleast_2d(np.array([buckets[:, word][used] for word in range(buckets.shape[1])]))


def _hashes(keys: np.ndarray) -> np.ndarray:
    """32 bits each. In a loop of its own, hashing vectorises, and visits do not wait for it."""
    hashes = np.empty(keys.shape[1], np.uint32)
    for number, word in enumerate(keys):
        _mix_in(hashes, read_only(word), np.uint32(number > 0))
    return hashes


@jit(_nrt=False)
def _mix_in(hashes: np.ndarray, word: np.ndarray, earlier: Any) -> None:
    for row in range(len(word)):
        mixed = np.uint32(word[row] * _MULTIPLIER >> _HALF) + np.uint32(hashes[row] * earlier)
        mixed = np.uint32(np.uint32(mixed ^ mixed >> np.uint32(16)) * np.uint32(0x85EBCA6B))
        hashes[row] = np.uint32(mixed ^ mixed >> np.uint32(13)) * np.uint32(0xC2B2AE35)


@intrinsic
def _lanes_equal(typing: Any, address: Any, word: Any) -> Any:
    """A bit for each entry of the line at `address` that equals `word`."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        line = ir.VectorType(arguments[1].type, _LINE)
        wanted = line(None)
        for lane in range(_LINE):
            wanted = builder.insert_element(wanted, arguments[1], ir.IntType(32)(lane))
        found = builder.load(builder.inttoptr(arguments[0], line.as_pointer()), align=1)
        equal = builder.icmp_unsigned("==", found, wanted)
        return builder.zext(builder.bitcast(equal, ir.IntType(_LINE)), line.element)

    return types.uint64(types.uint64, types.uint64), build


@functools.cache
def _visitor(words: int, inserting: bool) -> Any:
    """With these as constants, the loops over a key's words unroll. A look-up turns hashes into numbers."""

    @jit
    def visit_keys(buckets: Any, held: int, room: int, keys: Any, hashes: Any) -> int:
        rows, size = np.uint64(keys.shape[1]), np.uint64(len(buckets))
        first, stride = np.uint64(buckets.ctypes.data), np.uint64(words * _LINE_BYTES)
        flat = buckets.reshape(-1)
        for row in range(rows):
            coming = hashes[min(row + _AHEAD, rows - _ONE)] * size >> _HALF
            for word in range(words):
                prefetch(first + coming * stride + np.uint64(word * _LINE_BYTES))
            bucket = hashes[row] * size >> _HALF
            while True:
                head = flat[bucket * np.uint64(words * _LINE) + _HEAD]
                count = head & _LANES
                matches = (_ONE << count) - _ONE
                for word in range(words):
                    line = first + bucket * stride + np.uint64(word * _LINE_BYTES)
                    matches &= _lanes_equal(line, keys[word, row])
                if matches or count < _LANES:
                    break
                bucket = bucket + _ONE if bucket + _ONE < size else _ZERO
            if not inserting:
                hashes[row] = np.int64((head >> _COUNT_BITS) + trailing_zeros(matches)) if matches else held
            elif not matches:
                if held == room:
                    return -1
                for word in range(words):
                    buckets[bucket, word, count] = keys[word, row]
                buckets[bucket, 0, _HEAD] = count + _ONE
                held += 1
        return held

    return visit_keys


def note_hashes(least: np.ndarray, keys: np.ndarray) -> None:
    """Keep the least hash in each of some classes. The more distinct keys there are, the smaller they get."""
    _keep_least(least, _hashes(keys))


@jit(_nrt=False)
def _keep_least(least: np.ndarray, hashes: np.ndarray) -> None:
    for row in range(len(hashes)):
        hashed = hashes[row]
        kind = hashed & np.uint32(len(least) - 1)
        if hashed < least[kind]:
            least[kind] = hashed


def distinct_keys(least: np.ndarray) -> float:
    """An estimate from `note_hashes`, with a relative error of about 1 / sqrt(len(least))."""
    return len(least) * 2.0**32 / least.mean()
