"""Reading each token's label as its place in a model's list."""

from collections.abc import Sequence

import numpy as np

import glade
from glas.models.crf.attributes import aligned_with, recoding, source_row, words_of


class LabelReader:
    def __init__(self, table: glade.Table, column: str, labels: Sequence[str]) -> None:
        self.column = column
        self.recode = recoding(words_of(table, column), labels)

    def read(self, table: glade.Table, ranges: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """The labels of the rows, whose tokens `offsets` counts."""
        codes = aligned_with(offsets, table, self.column, ranges).items.values
        labels = self.recode[codes.astype(np.intp)]
        if (labels < 0).any():
            token = np.argmax(labels < 0)
            sentence = np.searchsorted(offsets, token, side="right") - 1
            raise glade.InputError(
                f"sentence {source_row(table, ranges, sentence) + 1}, "
                f"token {token - offsets[sentence] + 1} has no label"
            )
        return labels
