"""Ratings kept out of training, to judge penalties on."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID, uuid4

import numpy as np

import glade
from glas.models.factorization.kernels import Ratings, hold_out
from glas.models.factorization.reading import RatingReader

LEAST_RATINGS = 200
_MOST_HELD_OUT = 200_000


@dataclass
class Holdout(glade.GLA):
    """A tenth of the ratings, or fewer of a large table. As a GLA, it collects them."""

    reader: RatingReader
    seed: int
    name: UUID = field(default_factory=uuid4)

    def sides(self, chunk: glade.Chunk, shuffle: bool) -> Iterator[tuple[Ratings, Ratings]]:
        """Each piece of the chunk, as the ratings held out and the others."""
        one_in = max(10, self.reader.census.ratings // _MOST_HELD_OUT)
        for piece in self.reader.pieces(chunk, shuffle):
            held = hold_out(piece, one_in, self.seed % 2**63)
            yield Ratings(*(array[:held] for array in piece)), Ratings(*(array[held:] for array in piece))

    def others(self, chunk: glade.Chunk, shuffle: bool) -> list[Ratings]:
        """The chunk's training ratings. One reading serves all the candidates of a shared scan."""
        slot, wanted = (
            (Holdout, threading.get_ident()),
            (self.name, shuffle, chunk.seed, chunk.ranges.tobytes()),
        )
        if chunk.memo.get(slot, [None])[0] != wanted:
            chunk.memo[slot] = wanted, [others for _, others in self.sides(chunk, shuffle)]
        return chunk.memo[slot][1]

    def inputs(self) -> dict[str, Any]:
        return self.reader.census.columns._asdict()

    def init(self) -> dict[str, Any]:
        return {"pieces": []}

    def accumulate(self, state: Any, chunk: glade.Chunk) -> None:
        state.pieces += [[array.copy() for array in held] for held, _ in self.sides(chunk, shuffle=False)]

    def merge(self, state: Any, other: Any) -> None:
        state.pieces = state.pieces + other.pieces

    def terminate(self, state: Any) -> Ratings:
        return Ratings(*map(np.concatenate, zip(*state.pieces, strict=True)))
