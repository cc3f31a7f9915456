"""Sentences with entity tags, laid out like a CoNLL file."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np
import pyarrow as pa

from data_gen.dataset import Batch, Dataset, zipf_ranks

WORD_CLASSES = 24
CONTINUES, OUTSIDE = 0.5, 0.5  # the chances that an entity goes on, and that a new span is no entity
AMBIGUOUS_WORDS, WRONG_CLASSES = 0.3, 0.4


@dataclass(frozen=True, kw_only=True)
class Sequences(Dataset):
    """A row per sentence: `word`, a noisy word class `c1`, and a `label` such as O, B-E0 or I-E0."""

    rows: Annotated[int, "how many sentences to make"] = 100_000
    length: Annotated[int, "the mean number of tokens in a sentence"] = 20
    entities: Annotated[int, "how many types of entity"] = 4
    vocabulary: Annotated[int, "how many distinct words"] = 20_000

    @property
    def values_per_row(self) -> int:
        return 8 * self.length

    def batch(self, rng: np.random.Generator, rows: int) -> Batch:
        offsets = np.concatenate([[0], np.cumsum(1 + rng.poisson(self.length - 1, rows))]).astype(np.int32)
        tokens = int(offsets[-1])
        starts_span = rng.random(tokens) > CONTINUES
        starts_span[offsets[:-1]] = True
        entity_of_span = np.where(rng.random(tokens) < OUTSIDE, -1, rng.integers(self.entities, size=tokens))
        entity = entity_of_span[np.cumsum(starts_span) - 1]
        tag = np.where(entity < 0, 0, 2 + 2 * entity - starts_span)

        # Each tag orders the vocabulary in its own way, and some words come from an order common to all.
        first_word = self.model_rng().integers(self.vocabulary, size=len(self._tags))[tag]
        first_word[rng.random(tokens) < AMBIGUOUS_WORDS] = 0
        word = (first_word + zipf_ranks(rng, self.vocabulary, tokens)) % self.vocabulary
        usual_class = self.model_rng(1).integers(WORD_CLASSES, size=len(self._tags))[tag]
        is_wrong = rng.random(tokens) < WRONG_CLASSES
        word_class = np.where(is_wrong, rng.integers(WORD_CLASSES, size=tokens), usual_class)
        classes = pa.array([f"C{number}" for number in range(WORD_CLASSES)])
        texts = {
            "word": self._words.take(word),
            "c1": classes.take(word_class),
            "label": self._tags.take(tag),
        }
        return {name: pa.ListArray.from_arrays(offsets, items) for name, items in texts.items()}

    @cached_property
    def _words(self) -> pa.Array:
        return pa.array([f"w{number}" for number in range(self.vocabulary)])

    @cached_property
    def _tags(self) -> pa.Array:
        return pa.array(["O", *(f"{part}-E{entity}" for entity in range(self.entities) for part in "BI")])
