"""Rounds of SGD on ratings held in memory, by threads that share one model and never meet in it.

Users and items are each dealt into bands, which cut the ratings into a square grid of cells. The cells of one
diagonal have no user or item in common, so threads train on them at once and nothing needs averaging.
This is the stratified SGD of Gemulla, Nijkamp, Haas and Sismanis (2011).
"""

import math
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

import glade
from glas.descent.fit import Fit
from glas.models.factorization.course import Course, Round
from glas.models.factorization.holdout import Collect, Holdout
from glas.models.factorization.kernels import Ratings, aligned_copy, joined
from glas.models.factorization.objective import RatingObjective
from glas.models.factorization.survey import Census
from glas.models.spin_lock import new_lock

MOST_RATINGS = 1 << 26
_BYTES_OF_A_RATING = 24  # as collected, and again in its cell
_LEAST_CELL = 75_000  # ratings; with fewer, threads would mostly wait for each other
_LAYERS = 4  # a pass makes this many tours of the grid, or users would fit one band of items at a time
_NEIGHBOURS = 16  # nodes whose biases share a cache line, and so a band
_STRIP_USERS, _MOST_STRIPS = 4096, 32  # a cell is visited in strips of users whose factors stay in the cache

# Ratings that threads may train on at once: a share for each.
Stage = list[list[Ratings]]


class _Layout(NamedTuple):
    bands: np.ndarray  # of each group of neighbouring nodes
    band_count: int
    strip_shift: int
    strips: int


def fits_in_memory(census: Census, memory: int) -> bool:
    return census.ratings <= min(MOST_RATINGS, memory // 4 // _BYTES_OF_A_RATING)


class Grid(Course):
    dilution = 1

    def __init__(self, census: Census, held: list[Ratings], others: list[Ratings], threads: int) -> None:
        self.threads, self.held_out = threads, joined(held) if held else None
        self.bands = max(min(threads, math.isqrt(census.ratings // _LEAST_CELL)), 1)
        cut = partial(_stages, layout=_layout(census, self.bands))
        self.training = self.everything = cut(others)
        if held:
            self.everything = [
                [a + b for a, b in zip(*stages, strict=True)]
                for stages in zip(cut(held), self.training, strict=True)
            ]

    @classmethod
    def of(cls, holdout: Holdout, workers: int) -> Generator[glade.Pass, Any, "Grid"]:
        state = (yield glade.Pass(Collect(holdout, others=True), shuffle=True)).state
        return cls(holdout.reader.census, state.held, state.others, min(workers, glade.usable_cores()))

    def train(
        self, rounds: list[Round], parent: np.ndarray, everything: bool
    ) -> Generator[Any, Any, list[Fit]]:
        stages = self.everything if everything else self.training
        models = [aligned_copy(parent) for _ in rounds]
        with ThreadPoolExecutor(self.threads) as pool:
            # Where a table is too small to share, each thread takes a candidate.
            over_rounds, over_shares = (pool.map, map) if self.bands == 1 else (map, pool.map)
            for number in range(rounds[0].passes):
                losses = list(over_rounds(partial(_pass, stages, number, over_shares), rounds, models))
                yield []  # no scan, but the engine's turn to stream an answer or end the run
        return list(map(Round.fit, rounds, models, losses))

    def loss(self, objective: RatingObjective, weights: np.ndarray) -> Generator[Any, Any, float]:
        yield []
        pieces = [piece for stage in self.everything for share in stage for piece in share]
        weights = weights.astype(np.float32, copy=False)
        with ThreadPoolExecutor(self.bands) as pool:
            return sum(pool.map(lambda piece: objective.loss(piece, weights), pieces))


def _pass(
    stages: list[Stage], number: int, each: Callable[..., Any], one: Round, weights: np.ndarray
) -> float:
    def move(step: float, share: list[Ratings]) -> float:
        return sum(one.objective.move(piece, weights, step, one.batch, new_lock(False)) for piece in share)

    steps = (one.step_at(number + (k + 0.5) / len(stages)) / one.batch for k in range(len(stages)))
    return sum(sum(each(partial(move, step), stage)) for step, stage in zip(steps, stages, strict=True))


def _stages(pieces: list[Ratings], layout: _Layout) -> list[Stage]:
    """The pieces sorted by layer, by diagonal, by the user's band and by strip."""
    count = layout.band_count
    sizes = np.zeros((len(pieces), _LAYERS * count * count * layout.strips), np.int64)
    with ThreadPoolExecutor(count) as pool:
        list(pool.map(partial(_count_bins, layout), pieces, sizes))
        edges = np.r_[0, sizes.sum(axis=0).cumsum()]
        ratings = Ratings(*(np.empty(edges[-1], array.dtype) for array in pieces[0]))
        places = edges[:-1] + sizes.cumsum(axis=0) - sizes
        list(pool.map(partial(_fill_bins, layout, ratings), pieces, places))
    cells = [[ratings.between(*span)] for span in pairwise(edges[:: layout.strips])]
    return [cells[first : first + count] for first in range(0, len(cells), count)]


def _layout(census: Census, band_count: int) -> _Layout:
    """Dealing groups of nodes from the busiest down keeps the bands even."""
    totals = np.add.reduceat(census.counts, np.arange(0, len(census.counts), _NEIGHBOURS))
    bands = np.empty(len(totals), np.int64)
    bands[np.argsort(-totals, kind="stable")] = np.arange(len(totals)) % band_count
    users = len(census.user_keys)
    shift = (max(users * band_count // _MOST_STRIPS, _STRIP_USERS * band_count) - 1).bit_length()
    return _Layout(bands, band_count, shift, (users >> shift) + 1)


@glade.jit(inline=True)
def _bin(layout: Any, piece: Any, row: Any) -> Any:
    count, neighbours = layout.band_count, np.uint64(_NEIGHBOURS)
    user, item = layout.bands[piece.users[row] // neighbours], layout.bands[piece.items[row] // neighbours]
    layer, diagonal = np.int64(row % np.uint64(_LAYERS)), item - user + count * (item < user)
    cell = (layer * count + diagonal) * count + user
    return np.uint64(cell * layout.strips + (piece.users[row] >> layout.strip_shift))


@glade.jit(_nrt=False)
def _count_bins(layout: Any, piece: Any, sizes: Any) -> None:
    for row in range(np.uint64(len(piece.values))):
        sizes[_bin(layout, piece, row)] += 1


@glade.jit(_nrt=False)
def _fill_bins(layout: Any, out: Any, piece: Any, places: Any) -> None:
    for row in range(np.uint64(len(piece.values))):
        number = _bin(layout, piece, row)
        place = np.uint64(places[number])
        out.users[place], out.items[place] = piece.users[row], piece.items[row]
        out.values[place] = piece.values[row]
        places[number] += 1
