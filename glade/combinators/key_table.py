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

_LINE = 8
_HEAD = _LANES = np.uint64(7)  # also the mask of a head's count
_COUNT_BITS = np.uint64(3)
_KEYS_PER_BUCKET = 5  # at most, on average; one key in twenty then spills into the next bucket
_TILE, _AHEAD = 2048, 32  # keys that are hashed together, and how far ahead their buckets are fetched
_ZERO, _ONE, _HALF = np.uint64(0), np.uint64(1), np.uint64(32)
_NO_NUMBERS = np.empty(0, np.int32)


def shape_for(keys: int, words: int) -> tuple[int, int, int]:
    """Of a table, which starts as zeros, with room for this many keys."""
    return keys // _KEYS_PER_BUCKET + 1, words, _LINE


def insert(buckets: np.ndarray, held: int, keys: np.ndarray) -> int:
    """How many keys the table holds afterwards, or -1 if it had no room for them all."""
    return _visitor(len(keys), inserting=True)(buckets.reshape(-1), held, read_only(keys), _NO_NUMBERS)


def assign_numbers(buckets: np.ndarray) -> None:
    """Number the keys in the order of `keys_in`. After this, none may be inserted."""
    heads = buckets[:, 0, _HEAD]
    heads[1:] |= heads[:-1].cumsum() << _COUNT_BITS


def numbers_of(buckets: np.ndarray, held: int, keys: np.ndarray) -> np.ndarray:
    """All unknown keys get the next number, which is `held`."""
    numbers = np.empty(keys.shape[1], np.int32)
    _visitor(len(keys), inserting=False)(read_only(buckets.reshape(-1)), held, read_only(keys), numbers)
    return numbers


def keys_in(buckets: np.ndarray) -> np.ndarray:
    keys = np.empty((buckets.shape[1], (buckets[:, 0, _HEAD] & _LANES).sum()), np.uint64)
    _copy_keys(read_only(buckets), keys)
    return keys


@jit
def _copy_keys(buckets: np.ndarray, keys: np.ndarray) -> None:
    for word in range(len(keys)):
        done = _ZERO
        for bucket in range(len(buckets)):
            count = buckets[bucket, 0, _HEAD] & _LANES
            for lane in range(_LANES if done + _LANES <= keys.shape[1] else count):  # all is more predictable
                keys[word, done + lane] = buckets[bucket, word, lane]
            done += count


def note_hashes(least: np.ndarray, keys: np.ndarray) -> None:
    """Keep the least hash in each of some classes. The more distinct keys there are, the smaller they get."""
    _keep_least(least, read_only(keys))


def distinct_keys(least: np.ndarray) -> float:
    """An estimate from `note_hashes`, with a relative error of about 1 / sqrt(len(least))."""
    return len(least) * 2.0**32 / least.mean()


@jit
def _keep_least(least: np.ndarray, keys: np.ndarray) -> None:
    hashes, classes = np.empty(_TILE, np.uint32), np.uint32(len(least) - 1)
    for start in range(0, keys.shape[1], _TILE):
        for step in range(_hash_tile(keys, start, hashes)):
            hashed = hashes[step]
            if hashed < least[hashed & classes]:
                least[hashed & classes] = hashed


@jit(no_cpython_wrapper=True, _nrt=False)
def _hash_tile(keys: np.ndarray, start: int, hashes: np.ndarray) -> np.uint64:
    """Returns how many. In a loop of its own, hashing vectorises, and visits do not wait for it."""
    count = np.uint64(min(len(hashes), keys.shape[1] - start))
    for word in range(len(keys)):
        for step in range(count):
            key = keys[word, np.uint64(start) + step]
            mixed = _stirred((key >> _HALF) + hashes[step] * np.uint64(word > 0), 0x9E3779B1)
            hashes[step] = _stirred(_stirred(mixed + key, 0x85EBCA6B), 0xC2B2AE35)
    return count


@jit(inline=True)
def _stirred(bits: Any, multiplier: int) -> np.uint32:
    product = np.uint32(bits * np.uint32(multiplier))
    return np.uint32(product ^ product >> np.uint32(15))


@intrinsic
def _lanes_equal(typing: Any, entries: Any, start: Any, word: Any) -> Any:
    """A bit for each entry of the line at `start` that equals `word`."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        line = ir.VectorType(arguments[2].type, _LINE)
        wanted = line(None)
        for lane in range(_LINE):
            wanted = builder.insert_element(wanted, arguments[2], ir.IntType(32)(lane))
        first = builder.gep(context.make_array(entries)(context, builder, arguments[0]).data, [arguments[1]])
        equal = builder.icmp_unsigned(
            "==", builder.load(builder.bitcast(first, line.as_pointer()), align=1), wanted
        )
        return builder.zext(builder.bitcast(equal, ir.IntType(_LINE)), line.element)

    return types.uint64(entries, types.uint64, types.uint64), build


@functools.cache
def _visitor(words: int, inserting: bool) -> Any:
    """With these as constants, the loops over a key's words unroll."""
    stride = np.uint64(words * _LINE)

    @jit
    def visit_keys(entries: np.ndarray, held: int, keys: np.ndarray, numbers: np.ndarray) -> int:
        size, homes = np.uint64(len(entries)) // stride, np.zeros(_TILE + _AHEAD, np.uint32)
        for start in range(0, keys.shape[1], _TILE):
            hashed = _hash_tile(keys, start, homes)
            for step in range(hashed):
                homes[step] = homes[step] * np.uint64(np.uint32(size)) >> _HALF
            for step in range(min(hashed, np.uint64(_TILE))):
                row, bucket = np.uint64(start) + step, homes[step] * stride
                for word in range(words):
                    prefetch(entries, homes[step + np.uint64(_AHEAD)] * stride + np.uint64(word * _LINE))
                while True:
                    count = entries[bucket + _HEAD] & _LANES
                    matches = (_ONE << count) - _ONE
                    for word in range(words):
                        matches &= _lanes_equal(entries, bucket + np.uint64(word * _LINE), keys[word, row])
                    if matches or count < _LANES:
                        break
                    bucket = bucket + stride if bucket + stride < size * stride else _ZERO
                if not inserting:
                    first = entries[bucket + _HEAD] >> _COUNT_BITS
                    numbers[row] = np.int64(first + trailing_zeros(matches)) if matches else held
                elif not matches:
                    if held == np.int64(size) * _KEYS_PER_BUCKET:
                        return -1
                    for word in range(words):
                        entries[bucket + np.uint64(word * _LINE) + count] = keys[word, row]
                    entries[bucket + _HEAD] = count + _ONE
                    held += 1
        return held

    return visit_keys
