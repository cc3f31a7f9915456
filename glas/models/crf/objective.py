"""The CRF's negative log-likelihood, for batch and stochastic descent."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np

import glade
from glas.models.crf.attributes import Sentences
from glas.models.crf.chain import Chain, split_ranges
from glas.models.crf.labels import LabelReader
from glas.models.crf.survey import Tally
from glas.models.objective import Penalty
from glas.models.stochastic import StochasticModel
from glas.models.swept import SweptModel, SweptObjective, sum_of_squares

MOST_KEPT_ENTRIES = 1 << 23
_BLOCK_TOKENS = 16_384


class Labelled(NamedTuple):
    sentences: Sentences
    labels: np.ndarray
    order: np.ndarray  # the sentences to visit


class _ChainModel(SweptModel):
    def decayed(self, step: float, passes: int) -> float:
        return step / (1 + passes / 2)


class ChainObjective(SweptObjective[Labelled]):
    step = 0.8
    trial_rows = 1024

    def __init__(
        self,
        chain: Chain,
        labels: LabelReader,
        l2: float,
        tally: Tally,
        is_whole: bool,
    ) -> None:
        """`is_whole` says that the tally covers every row of the table, with none filtered out."""
        self.chain, self.labels, self.l2, self.penalty = chain, labels, l2, Penalty(l2=l2)
        _, uses, squares, transitions, length = tally
        self.size = chain.shape[0] * chain.shape[1]
        sentences = transitions[-1].sum()
        self.name, self.is_small = uuid4(), is_whole and uses.sum() <= MOST_KEPT_ENTRIES
        self.row_cost = float(uses.sum() / sentences * chain.shape[1])
        departures = np.r_[transitions.sum(axis=1), sentences] + 1
        self.squares = np.r_[departures, squares]
        self.moves = np.ones(chain.shape[0], np.float32)
        self.moves[: chain.transition_rows] = chain.attributes.learns_transitions
        # A rare attribute has few chances to move, so it takes longer steps. Each use pays its share of l2.
        counts = np.r_[departures, uses]
        # But a long sentence uses a common one many times in a single step, which must not overshoot.
        uses_in_a_step = counts * length / transitions[:-1].sum()
        rates = self.moves * np.minimum(counts**-0.25, 1 / uses_in_a_step)
        rates /= np.maximum(self.squares / counts, 1e-12 + l2 / counts)
        decays = l2 / np.r_[np.full(chain.transition_rows, sentences), uses]
        self.pace = np.stack([rates, decays], axis=1).astype(np.float32)

    def penalty_of(self, weights: np.ndarray) -> float:
        return self.l2 / 2 * sum_of_squares(weights)

    def stochastic(self) -> StochasticModel:
        return _ChainModel(self)

    def inputs(self) -> dict[str, Any]:
        return {name: name for name in [*self.chain.attributes.columns, self.labels.column]}

    def scales(self) -> np.ndarray:
        return np.repeat(self.squares / len(self.chain.labels), self.chain.shape[1])

    def pieces(self, chunk: glade.Chunk, shuffle: bool) -> Iterator[Labelled]:
        rng = np.random.default_rng(chunk.seed) if shuffle else None
        for piece in self._kept(chunk, rng) if self.is_small else self._fresh(chunk, rng):
            yield piece._replace(order=_shuffled(piece.order, rng))

    def loss(self, piece: Labelled, weights: np.ndarray, gradient: np.ndarray | None = None) -> float:
        if gradient is None:
            return self.chain.sweep(weights, *piece)
        return self.chain.sweep(weights, *piece, gradient, self._gradient_pace, step=-1)

    def move(self, piece: Labelled, weights: np.ndarray, step: float, batch: int, lock: np.ndarray) -> float:
        return self.chain.sweep(weights, *piece, weights, self.pace, step, batch, lock)

    def _read(self, table: glade.Table, ranges: np.ndarray) -> Labelled:
        sentences = self.chain.sentences(table, ranges)
        labels = self.labels.read(table, ranges, sentences.offsets)
        return Labelled(sentences, labels, np.arange(len(sentences.offsets) - 1))

    def _fresh(self, chunk: glade.Chunk, rng: np.random.Generator | None) -> Iterator[Labelled]:
        splits = split_ranges(chunk.table[self.labels.column], chunk.ranges)
        return (self._read(chunk.table, splits[k]) for k in _shuffled(np.arange(len(splits)), rng))

    def _kept(self, chunk: glade.Chunk, rng: np.random.Generator | None) -> Iterator[Labelled]:
        """A small table's attributes are extracted once in a run, each block by whoever needs it first."""
        table, rows = chunk.table, np.sort(chunk.positions)
        blocks = table[self.labels.column].offsets[:-1] // _BLOCK_TOKENS
        for block in _shuffled(np.unique(blocks[rows]), rng):
            span = np.searchsorted(blocks, [block, block + 1])
            if (key := (self.name, table, block)) not in chunk.memo:
                chunk.memo[key] = self._read(table, span[None])
            yield chunk.memo[key]._replace(order=rows[slice(*np.searchsorted(rows, span))] - span[0])

    @cached_property
    def _gradient_pace(self) -> np.ndarray:
        return np.stack([self.moves, np.zeros_like(self.moves)], axis=1)


def _shuffled(values: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
    return rng.permutation(values) if rng else values
