"""The pass before training, which finds the attributes and the transitions that occur."""

from typing import Any

import numpy as np

import glade
from glas.models.crf.attributes import UNKNOWN, Attributes
from glas.models.crf.chain import split_ranges
from glas.models.crf.labels import LabelReader
from glas.models.key_index import KeyCounts

MANY_ATTRIBUTES = 100_000  # by then most occur once, and teach nothing that the others do not


class Survey(glade.GLA):
    def __init__(self, attributes: Attributes, labels: LabelReader, label_count: int) -> None:
        self.attributes, self.labels, self.edge = attributes, labels, label_count

    def inputs(self) -> dict[str, Any]:
        return {name: name for name in [*self.attributes.columns, self.labels.column]}

    def init(self) -> dict[str, Any]:
        transitions = glade.Additive((self.edge + 1, self.edge + 1))
        return {"transitions": transitions, "uses": KeyCounts(), "squares": KeyCounts()}

    def accumulate(self, state: Any, chunk: glade.Chunk) -> None:
        for ranges in split_ranges(chunk.table[self.labels.column], chunk.ranges):
            offsets, _, keys, values = self.attributes.read(chunk.table, ranges)
            state.uses.add(keys)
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

    def common(self, state: Any, min_count: int | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The keys in use, with their counts and sums of squared values. The commonest share cache lines."""
        keys, uses = state.uses.seen()
        squares = state.squares.seen()[1] if self.attributes.has_values else uses  # met in the same order
        min_count = min_count or 1 + (len(keys) > MANY_ATTRIBUTES)
        kept = np.flatnonzero((uses >= min_count) & (keys != UNKNOWN) & (squares > 0))
        kept = kept[np.lexsort((keys[kept], -uses[kept]))]
        return keys[kept], uses[kept], squares[kept]
