"""The pass before training, which finds the attributes and the transitions that occur."""

from typing import Any, NamedTuple

import numpy as np

import glade
from glas.models.crf.attributes import UNKNOWN, Attributes
from glas.models.crf.chain import split_ranges
from glas.models.crf.labels import LabelReader
from glas.models.key_index import KeyCounts

MANY_ATTRIBUTES = 100_000  # by then most occur once, and teach nothing that the others do not


class Tally(NamedTuple):
    keys: np.ndarray  # of the attributes in use, the commonest first, so that those share cache lines
    uses: np.ndarray
    squares: np.ndarray  # the sum of each attribute's squared values
    transitions: np.ndarray  # counts [from, to], where the last label is the sentence's edge
    length: float  # of the average token's sentence


class Survey(glade.GLA):
    def __init__(self, attributes: Attributes, labels: LabelReader, label_count: int) -> None:
        self.attributes, self.labels, self.edge = attributes, labels, label_count

    def inputs(self) -> dict[str, Any]:
        return {name: name for name in [*self.attributes.columns, self.labels.column]}

    def init(self) -> dict[str, Any]:
        sums = {
            "transitions": glade.Additive((self.edge + 1, self.edge + 1)),
            "squared_lengths": glade.Additive(),
        }
        return sums | {"uses": KeyCounts(), "squares": KeyCounts()}

    def accumulate(self, state: Any, chunk: glade.Chunk) -> None:
        for ranges in split_ranges(chunk.table[self.labels.column], chunk.ranges):
            offsets, _, keys, values = self.attributes.read(chunk.table, ranges)
            state.uses.add(keys)
            state.squared_lengths += np.square(np.diff(offsets), dtype=np.float64).sum()
            if self.attributes.has_values:
                if not np.isfinite(values).all():
                    name = self.attributes.name(keys[np.argmin(np.isfinite(values))])
                    raise glade.InputError(f"attribute {name!r} has a value that is not finite")
                state.squares.add(keys, np.square(values, dtype=np.float64))
            path = np.insert(self.labels.read(chunk.table, ranges, offsets), np.unique(offsets), self.edge)
            np.add.at(state.transitions, (path[:-1], path[1:]), 1.0)

    def merge(self, state: Any, other: Any) -> None:
        super().merge(state, other)
        state.uses.merge(other.uses)
        state.squares.merge(other.squares)

    def tally(self, state: Any, min_count: int | None) -> Tally:
        keys, uses = state.uses.seen()
        squares = state.squares.seen()[1] if self.attributes.has_values else uses  # met in the same order
        min_count = min_count or 1 + (len(keys) > MANY_ATTRIBUTES)
        kept = np.flatnonzero((uses >= min_count) & (keys != UNKNOWN) & (squares > 0))
        kept = kept[np.lexsort((keys[kept], -uses[kept]))]
        length = state.squared_lengths / max(state.transitions[:-1].sum(), 1)
        return Tally(keys[kept], uses[kept], squares[kept], state.transitions, float(length))
