"""Sorting some thousands of floats, none NaN, inside compiled code. Nothing here branches on a value."""

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros

import glade

SIGN = np.uint64(1 << 63)
_FEW_RUNS = 8
_DIGITS, _DIGIT_BITS, _DIGIT_MASK = 4, np.uint64(8), np.uint64(255)


@glade.jit(inline=True)
def key_of(value: float) -> np.uint64:
    """A float's bits sort as it does once a negative's are all flipped, and a positive's sign is."""
    raw = np.float64(value).view(np.uint64)
    return raw ^ (np.uint64(np.int64(raw) >> 63) | SIGN)


@glade.jit(no_cpython_wrapper=True)
def sorted_values(values: np.ndarray) -> np.ndarray:
    """Spends `values`. Sorted runs are merged, after a rough sort if there are many."""
    source, target = values, np.empty(len(values))
    edges = np.empty(len(values) + 2, np.uint64)
    runs = _find_runs(source, edges)
    if runs > _FEW_RUNS:
        _sort_by_leading_bits(source, target)
        runs = _find_runs(source, edges)
    while runs > 1:
        for run in range(0, runs, 2):
            _merge(source, edges[run], edges[run + 1], edges[run + 2], target)
            edges[run // 2] = edges[run]
        runs = (runs + 1) // 2
        edges[runs] = edges[runs + 1] = len(values)
        source, target = target, source
    return source


@glade.jit(no_cpython_wrapper=True, _nrt=False)
def _find_runs(values: np.ndarray, edges: np.ndarray) -> int:
    edges[0], runs = 0, 1
    for index in range(np.uint64(1), np.uint64(len(values))):
        edges[np.uint64(runs)] = index
        runs += values[index] < values[index - np.uint64(1)]
    edges[runs] = edges[runs + 1] = len(values)
    return runs


@glade.jit(no_cpython_wrapper=True)
def _sort_by_leading_bits(values: np.ndarray, spare: np.ndarray) -> None:
    """A radix sort, on the first 32 bits in which the values differ."""
    differing = np.uint64(1 << 31)
    for index in range(len(values)):
        differing |= key_of(values[index]) ^ key_of(values[0])
    lowest = np.uint64(32) - leading_zeros(differing)
    places = np.zeros((_DIGITS, 256), np.uint32)
    for index in range(len(values)):
        for digit in range(np.uint64(_DIGITS)):
            places[digit, key_of(values[index]) >> lowest >> digit * _DIGIT_BITS & _DIGIT_MASK] += 1
    for digit in range(np.uint64(_DIGITS)):
        total = np.uint32(0)
        for kind in range(256):
            places[digit, kind], total = total, np.uint32(total + places[digit, kind])
        for index in range(len(values)):
            value = values[index]
            own = key_of(value) >> lowest + digit * _DIGIT_BITS & _DIGIT_MASK
            place = places[digit, own]
            spare[place], places[digit, own] = value, place + 1
        values, spare = spare, values


@glade.jit(inline=True)
def _merge(
    source: np.ndarray, left: np.uint64, middle: np.uint64, stop: np.uint64, target: np.ndarray
) -> None:
    right, out = middle, left
    while left < middle and right < stop:
        takes_right = source[right] < source[left]
        target[out] = source[right] if takes_right else source[left]
        left, right, out = (
            left + np.uint64(not takes_right),
            right + np.uint64(takes_right),
            out + np.uint64(1),
        )
    rest = left if left < middle else right
    for index in range(stop - out):
        target[out + index] = source[rest + index]
