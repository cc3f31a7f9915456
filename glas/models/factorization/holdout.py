"""Ratings kept out of training, to judge penalties on and to stop before overfitting."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

import glade
from glas.models.factorization.kernels import Ratings
from glas.models.factorization.objective import RatingObjective
from glas.models.factorization.reading import RatingReader
from glas.models.key_index import mix

LEAST_RATINGS = 200
_MOST_HELD_OUT = 50_000


class Holdout:
    """A tenth of the ratings, or fewer of a large table, or none of a tiny one."""

    def __init__(self, reader: RatingReader, seed: int) -> None:
        self.reader, self.salt = reader, seed % 2**63
        ratings = reader.census.ratings
        self.one_in = max(10, ratings // _MOST_HELD_OUT) if ratings >= LEAST_RATINGS else 0

    def sides(self, chunk: glade.Chunk, shuffle: bool) -> Iterator[tuple[Ratings, Ratings]]:
        """Each piece of the chunk, as the ratings held out and the others."""
        for piece in self.reader.pieces(chunk, shuffle):
            held = _hold_out(piece, self.one_in, self.salt) if self.one_in else 0
            yield piece.between(0, held), piece.between(held, len(piece.values))


class TrainingSide(RatingObjective):
    """The objective of the ratings that are not held out."""

    def __init__(self, whole: RatingObjective, holdout: Holdout) -> None:
        super().__init__(whole.reader, whole.rank, whole.l2)
        self.holdout = holdout

    def pieces(self, chunk: glade.Chunk, shuffle: bool) -> Iterator[Ratings]:
        return (others for _, others in self.holdout.sides(chunk, shuffle))


@dataclass
class Collect(glade.GLA):
    """Gathers shuffled pieces of the held-out ratings and, if asked, of the others."""

    holdout: Holdout
    others: bool

    def inputs(self) -> dict[str, Any]:
        return self.holdout.reader.census.columns._asdict()

    def init(self) -> dict[str, Any]:
        return {"held": [], "others": []}

    def accumulate(self, state: Any, chunk: glade.Chunk) -> None:
        for held, others in self.holdout.sides(chunk, shuffle=self.others):
            state.held += [Ratings(*map(np.copy, held))] * bool(len(held.values))
            state.others += [others] * self.others

    def merge(self, state: Any, other: Any) -> None:
        state.held, state.others = state.held + other.held, state.others + other.others


@glade.jit(_nrt=False)
def _hold_out(ratings: Any, one_in: int, salt: int) -> int:
    """Moves about one rating in `one_in` to the front, and counts them.

    The user and item alone decide a rating's side, so it is the same on every worker and in every pass.
    """
    users, items, values = ratings
    held, limit = 0, np.uint64((1 << 40) // one_in)
    for row in range(np.uint64(len(users))):
        if mix(((np.int64(users[row]) << 32) + items[row]) ^ salt) < limit:
            users[held], users[row] = users[row], users[held]
            items[held], items[row] = items[row], items[held]
            values[held], values[row] = values[row], values[held]
            held += 1
    return held
