"""Turning a chunk into shuffled pieces of ratings that the kernels can read."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

import glade
from glas import simd
from glas.models.factorization.ids import keys_of
from glas.models.factorization.kernels import Ratings
from glas.models.factorization.survey import Census
from glas.models.key_index import KeyIndex
from glas.models.stochastic import short_runs

PIECE_ROWS = 1 << 16
_RUN_ROWS = 16  # neighbours that a shuffle leaves together, since they share a cache line
_SMALL_TABLE = 1 << 19  # ratings that stay in cache, and so are shuffled one by one
_DENSE_SPAN = 16  # keys are looked up in a plain array where it needs at most this many cells for each


class RatingReader:
    def __init__(self, census: Census) -> None:
        self.census = census
        self.users = _Nodes(census.user_keys, first=0)
        self.items = _Nodes(census.item_keys, first=len(census.user_keys))

    def pieces(self, chunk: glade.Chunk, shuffle: bool) -> Iterator[Ratings]:
        census = self.census
        run_rows = 1 if shuffle and census.ratings < _SMALL_TABLE else _RUN_ROWS
        runs = short_runs(chunk.ranges, run_rows)
        if shuffle:
            runs = runs.take(np.random.default_rng(chunk.seed).permutation(len(runs)), axis=0)
        for first in range(0, len(runs), PIECE_ROWS // run_rows):
            piece = replace(chunk, ranges=runs[first : first + PIECE_ROWS // run_rows])
            users, items, values = (glade.read_only(chunk.table[name].values) for name in census.columns)
            ratings = np.empty(len(piece), np.float32)
            _standardise(values, piece.ranges, census.mean, 1 / census.spread, ratings)
            yield Ratings(self.users.of(users, piece), self.items.of(items, piece), ratings)


class _Nodes:
    """Numbers sorted keys from `first`."""

    def __init__(self, keys: np.ndarray, first: int) -> None:
        self.first, self.lowest = first, int(keys[0])
        span = int(keys[-1]) - self.lowest + 1
        self.index = KeyIndex(keys) if span > _DENSE_SPAN * len(keys) + (1 << 18) else None
        self.by_key = np.zeros(0 if self.index else span, np.int32)
        if not self.index:
            self.by_key[keys - self.lowest] = first + np.arange(len(keys))

    def of(self, values: np.ndarray, piece: glade.Chunk) -> np.ndarray:
        # The survey saw every id. Should the data change even so, the result is still some node.
        if self.index:
            return self.index.find(keys_of(values[piece.positions])).clip(0).astype(np.uint32) + self.first
        ranges = piece.ranges
        if values.dtype.kind not in "iu":
            values, ranges = keys_of(values[piece.positions]), np.array([[0, len(piece)]])
        nodes = np.empty(len(piece), np.uint32)
        _look_up(glade.read_only(values), ranges, glade.read_only(self.by_key), self.lowest, nodes)
        return nodes


@glade.jit(inline=True)
def _rows_of(values: Any, runs: Any, run: int) -> Any:
    """A run's rows. The memory of a later run is fetched meanwhile."""
    later = min(run + 16, len(runs) - 1)
    simd.prefetch(values, runs[later, 0])
    simd.prefetch(values, runs[later, 1] - 1)
    return range(np.uint64(runs[run, 0]), np.uint64(runs[run, 1]))


@glade.jit(_nrt=False)
def _look_up(keys: Any, runs: Any, by_key: Any, lowest: int, nodes: Any) -> None:
    place, last = np.uint64(0), np.uint64(len(by_key) - 1)
    for run in range(len(runs)):
        for row in _rows_of(keys, runs, run):
            nodes[place] = by_key[min(np.uint64(np.int64(keys[row]) - lowest), last)]
            place += np.uint64(1)


@glade.jit(_nrt=False)
def _standardise(values: Any, runs: Any, mean: float, scale: float, ratings: Any) -> None:
    place = np.uint64(0)
    for run in range(len(runs)):
        for row in _rows_of(values, runs, run):
            ratings[place] = (values[row] - mean) * scale
            place += np.uint64(1)
