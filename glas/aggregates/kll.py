"""The KLL sketch (Karnin, Lang and Liberty, 2016): a weighted selection of values that preserves ranks.

`items` holds the levels one after another, highest first; an item at level h stands for 2^h rows. When it
is full, one level is sorted, and every other item of it moves up a level. Once there are many rows, one
from each run of 2^h enters at level h. `book` holds the levels' sizes and the entries below.
"""

import math
from typing import Any

import numpy as np

import glade

from .reductions import is_present, last_not_above
from .sketch import scrambled
from .sorting import sorted_values

LEVELS = 48
USED, ENTRY_LEVEL, RANDOM, REST_OF_RUN = range(LEVELS, LEVELS + 4)
BOOK_SIZE = LEVELS + 4
# Variances of a rank, in rows squared. The second is still to be multiplied by q (1 - q).
HALVING_VARIANCE, SAMPLING_VARIANCE = range(2)

_MOST_SAMPLED_ROWS, _SAMPLED_ROWS_PER_ITEM = 1 << 17, 256

_helper = glade.jit(no_cpython_wrapper=True)  # never called from Python, so it compiles sooner


def typical_error(size: int) -> float:
    """In rank, as a share of the rows: from halving, and from a sample that has just been thinned."""
    return math.hypot(1.5 / size, 0.5 / math.sqrt(_enough_rows.py_func(size) / 2))


@glade.jit(inline=True)
def _enough_rows(size: int) -> int:
    return max(8 * size, min(_MOST_SAMPLED_ROWS, _SAMPLED_ROWS_PER_ITEM * size))


@glade.jit(inline=True)
def insert(items: np.ndarray, book: np.ndarray, noise: np.ndarray, value: float) -> int:
    """Add a value, and return how many of the following rows to pass over."""
    _append(items, book, noise, value)
    if book[USED] == len(items):
        make_room(items, book, noise, 0)
    return _next_gap(book, value) if book[ENTRY_LEVEL] else 0


@glade.jit
def insert_all(items: np.ndarray, book: np.ndarray, noise: np.ndarray, values: np.ndarray) -> None:
    """Add what `pick` picked. Sorting it first saves most of the work."""
    for value in values:
        _append(items, book, noise, value)
        if book[USED] == len(items):
            _shrink(items, book, noise, len(items) - 1)


@glade.jit
def make_room(items: np.ndarray, book: np.ndarray, noise: np.ndarray, coming: int) -> None:
    """Free an item, and sample more thinly if the rows so far and those `coming` are more than enough."""
    rows, level = total_weight(book) + coming, book[ENTRY_LEVEL]
    while rows >> level > _enough_rows(len(items)):
        level += 1
    _raise_entry_level(items, book, noise, level)
    _shrink(items, book, noise, len(items) - 1)


@glade.jit
def pick(values: np.ndarray, valid: Any, ranges: np.ndarray, book: np.ndarray, rows: int) -> np.ndarray:
    """The values that `insert` would take from these rows, found without visiting the others."""
    picked, count = np.empty((rows >> book[ENTRY_LEVEL]) + 1), 0
    book[REST_OF_RUN] = 0
    gap = _next_gap(book, np.float64(values[ranges[0, 0]]) + ranges[0, 0])
    for block in range(len(ranges)):
        row = ranges[block, 0] + gap
        while row < ranges[block, 1]:
            picked[count] = values[row]
            count += is_present(values, valid, row)
            row += 1 + _next_gap(book, 0.0)
        gap = row - ranges[block, 1]
    return picked[:count]


@glade.jit(inline=True)
def _append(items: np.ndarray, book: np.ndarray, noise: np.ndarray, value: float) -> None:
    level = book[ENTRY_LEVEL]
    items[book[USED]] = value
    book[USED] += 1
    book[level] += 1
    noise[SAMPLING_VARIANCE] += float(1 << level) * ((1 << level) - 1)


@glade.jit(inline=True)
def _next_gap(book: np.ndarray, value: float) -> int:
    """The rows before the next pick, which is anywhere in the next run."""
    last = (1 << book[ENTRY_LEVEL]) - 1
    place = _random_bits(book, value) & last
    gap, book[REST_OF_RUN] = book[REST_OF_RUN] + place, last - place
    return gap


@_helper
def total_weight(book: np.ndarray) -> int:
    weight = 0
    for level in range(LEVELS):
        weight += book[level] << level
    return weight


@glade.jit(inline=True)
def _random_bits(book: np.ndarray, value: float) -> Any:
    """The data stirs the generator, so that sketches of different rows make independent choices."""
    book[RANDOM] += 1 + np.float64(value).view(np.int64)
    return np.int64(scrambled(book[RANDOM]))


@_helper
def _raise_entry_level(items: np.ndarray, book: np.ndarray, noise: np.ndarray, level: int) -> None:
    for lower in range(level):
        if book[lower]:
            _halve(items, book, noise, lower)
    book[ENTRY_LEVEL] = level


@_helper
def _shrink(items: np.ndarray, book: np.ndarray, noise: np.ndarray, most: int) -> None:
    """Halve the fullest levels, where each level deserves 1.5 times the room of the one below."""
    while book[USED] > most:
        fullest, fullness, share = book[ENTRY_LEVEL], 0.0, 1.0
        for level in range(LEVELS - 1):
            if book[level] > 1 and book[level] > fullness * share:
                fullest, fullness = level, book[level] / share
            share *= 1.5
        _halve(items, book, noise, fullest)


@_helper
def _halve(items: np.ndarray, book: np.ndarray, noise: np.ndarray, level: int) -> None:
    stop = book[USED]
    for lower in range(level):
        stop -= book[lower]
    start = stop - book[level]
    ordered = sorted_values(items[start:stop])
    end = start
    for index in range(_random_bits(book, ordered[len(ordered) // 2]) & 1, len(ordered), 2):
        items[end] = ordered[index]
        end += 1
    for index in range(book[USED] - stop):
        items[end + index] = items[stop + index]
    book[level + 1] += end - start
    book[USED] -= stop - end
    book[level] = 0
    noise[HALVING_VARIANCE] += float(1 << level) ** 2


@glade.jit
def merge_rows(
    items: np.ndarray,
    books: np.ndarray,
    noises: np.ndarray,
    other_items: np.ndarray,
    other_books: np.ndarray,
    other_noises: np.ndarray,
) -> None:
    both = np.empty(2 * items.shape[1])
    for row in range(len(items)):
        book, other_book, noise = books[row], other_books[row], noises[row]
        mine = theirs = 0
        for level in range(LEVELS - 1, -1, -1):
            for _ in range(book[level]):
                both[mine + theirs] = items[row, mine]
                mine += 1
            for _ in range(other_book[level]):
                both[mine + theirs] = other_items[row, theirs]
                theirs += 1
            book[level] += other_book[level]
        book[USED] += other_book[USED]
        book[RANDOM] += other_book[RANDOM]
        for kind in range(2):
            noise[kind] += other_noises[row, kind]
        _raise_entry_level(both, book, noise, max(book[ENTRY_LEVEL], other_book[ENTRY_LEVEL]))
        _shrink(both, book, noise, items.shape[1] - 1)
        for index in range(book[USED]):
            items[row, index] = both[index]


@glade.jit
def neighbours(items: np.ndarray, books: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """For each sketch and share of its rows: the values on either side of that rank, and how far between."""
    found = np.full((3, len(items), shares.shape[1]), np.nan)
    for row in range(len(items)):
        book = books[row]
        if book[USED]:
            values, starts = _in_order(items[row], book)
            for column in range(shares.shape[1]):
                if 0 <= shares[row, column] <= 1:
                    rank = shares[row, column] * (starts[-1] - 1)
                    found[0, row, column] = values[last_not_above(starts, np.floor(rank))]
                    found[1, row, column] = values[last_not_above(starts, np.ceil(rank))]
                    found[2, row, column] = rank % 1
    return found


@_helper
def _in_order(items: np.ndarray, book: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The items sorted, and the rows that come before each."""
    by_level, stop = np.empty(book[USED]), 0
    for level in range(LEVELS - 1, -1, -1):
        if book[level]:
            for value in sorted_values(items[stop : stop + book[level]].copy()):
                by_level[stop] = value
                stop += 1
    values, starts, stop = sorted_values(by_level.copy()), np.zeros(book[USED] + 1), 0
    for level in range(LEVELS - 1, -1, -1):
        start, stop, place = stop, stop + book[level], 0
        for value in by_level[start:stop]:
            while values[place] < value:
                place += 1
            place += 1
            starts[place] += 1 << level
    for place in range(1, len(starts)):
        starts[place] += starts[place - 1]
    return values, starts


@glade.jit
def rows_below(items: np.ndarray, books: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """The rows under each limit. The sketches take the rows of `limits` in turn, again and again."""
    below = np.zeros((len(items), limits.shape[1]))
    for row in range(len(items)):
        for column in range(limits.shape[1]):
            limit, start = limits[row % len(limits), column], 0
            for level in range(LEVELS - 1, -1, -1):
                count = 0
                for value in items[row, start : start + books[row, level]]:
                    count += value < limit
                below[row, column] += count << level
                start += books[row, level]
    return below
