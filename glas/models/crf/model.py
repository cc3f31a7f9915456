"""A trained CRF: tagging, scoring and saving."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any, Self

import numpy as np

import glade
from glas.models.crf.attributes import Sentences, restored_attributes, words_of
from glas.models.crf.chain import Chain, split_ranges
from glas.models.crf.labels import LabelReader
from glas.models.crf.tagging import Scheme
from glas.models.saved import check_shapes, text_arrays, texts_from


class CRFModel(glade.Model):
    kind = "crf"

    def __init__(self, chain: Chain, weights: np.ndarray, label: str, l2: float) -> None:
        self.chain, self.label, self.l2 = chain, label, l2
        self.weights = weights.astype(np.float32).reshape(chain.shape)

    @property
    def labels(self) -> list[str]:
        return self.chain.labels

    @property
    def transitions(self) -> np.ndarray:
        """The weights [from label, to label], which are -inf where a transition is ruled out."""
        count = len(self.labels)
        return np.where(self.chain.allowed[:count, :count], self.weights[:count, :count], -np.inf)

    def tag(self, data: Any, **data_options: Any) -> list[list[str]]:
        """The labels of each sentence."""
        table = self.read(data, **data_options)
        chain, names = self.chain.bound_to(table), np.array(self.labels, object)

        def tag(chunk: glade.Chunk) -> list[list[str]]:
            tagged = []
            for _, sentences, best in self._tagged(chain, chunk):
                labels = names[best].tolist()
                tagged += [labels[start:stop] for start, stop in pairwise(sentences.offsets.tolist())]
            return tagged

        tagged = [labels for part in self.map_chunks(table, tag) for labels in part]
        return tagged if table.source_rows is None else [tagged[row] for row in np.argsort(table.source_rows)]

    def predictor(self, table: glade.Table) -> Callable[[glade.Chunk], dict[str, Any]]:
        import pyarrow as pa

        chain = self.chain.bound_to(table)
        first_column = chain.attributes.columns[0]
        names = pa.array(self.labels)

        def predict(chunk: glade.Chunk) -> dict[str, Any]:
            labels, probabilities = [np.empty(0, np.int32)], [np.empty(0, np.float32)]
            for _, sentences, best in self._tagged(chain, chunk):
                labels.append(best)
                probabilities.append(chain.probabilities(self.weights, sentences, best))
            tokens = chunk.column(first_column)
            lengths = np.diff(tokens.offsets)
            return {
                "sentence": np.repeat(chunk.source_rows, lengths),
                "token": np.arange(lengths.sum()) - np.repeat(tokens.offsets[:-1], lengths),
                **({} if chain.attributes.has_values else {"word": tokens.items.to_arrow()}),
                "prediction": names.take(np.concatenate(labels)),
                "probability": np.concatenate(probabilities),
            }

        return predict

    def outputs_per_row(self, chunk: glade.Chunk) -> np.ndarray:
        return np.diff(chunk.column(self.chain.attributes.columns[0]).offsets)

    def metrics(self, table: glade.Table) -> dict[str, Any]:
        chain = self.chain.bound_to(table)
        # A rare label that training never saw is one that the model gets wrong.
        present = words_of(table, self.label)
        unseen = sorted(set(present) - set(self.labels))
        if unseen and len(unseen) == len(present):
            raise glade.InputError(f"the model knows none of the data's labels: {', '.join(unseen[:12])}")
        scheme, reader = Scheme(self.labels + unseen), LabelReader(table, self.label, self.labels + unseen)

        def tally(chunk: glade.Chunk) -> Any:
            tokens, entities = np.zeros(2, np.int64), np.zeros((3, len(scheme.entity_names)), np.int64)
            for ranges, sentences, best in self._tagged(chain, chunk):
                truth = reader.read(table, ranges, sentences.offsets)
                tokens += np.array([np.count_nonzero(truth == best), len(truth)])
                entities += scheme.entity_counts(truth, best, sentences.offsets)
            return tokens, entities

        token_counts, entity_counts = zip(*self.map_chunks(table, tally), strict=True)
        (right, tokens), entities = np.sum(token_counts, axis=0).tolist(), np.sum(entity_counts, axis=0)
        correct, predicted, true = entities.sum(axis=1).tolist()
        by_entity = zip(scheme.entity_names.tolist(), entities.T.tolist(), strict=True)
        return {
            "accuracy": right / max(tokens, 1),
            "f1": 2 * correct / max(predicted + true, 1),
            "precision": correct / max(predicted, 1),
            "recall": correct / max(true, 1),
            "f1_by_entity": {name: 2 * hits / (a + b) for name, (hits, a, b) in by_entity if a + b},
            "tokens": tokens,
            "unseen_labels": unseen,
        }

    def details(self) -> dict[str, Any]:
        return {"l2": self.l2, "labels": self.labels, "attributes": len(self.chain.keys)}

    def largest_coefficients(self, count: int = 20) -> list[tuple[str, float]]:
        sizes = np.abs(self.weights).ravel()
        top = np.argpartition(-sizes, min(count, sizes.size - 1))[:count]
        top = top[np.argsort(-sizes[top])][: np.count_nonzero(sizes[top])]
        rows, labels = np.divmod(top, self.chain.shape[1])
        names = {row: self._row_name(row) for row in np.unique(rows).tolist()}
        pairs = zip(rows.tolist(), labels.tolist(), self.weights.flat[top].tolist(), strict=True)
        return [(self.labels[label].join(names[row]), weight) for row, label, weight in pairs]

    def contents(self) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        vocabularies, settings = self.chain.attributes.contents()
        count = len(self.labels)
        weights = self.weights[:, :count]
        arrays = {
            "transitions": weights[:count],
            "start": weights[count],
            "end": weights[count + 1],
            "coef": weights[count + 2 :],
            "keys": self.chain.keys,
            "allowed": self.chain.allowed,
        }
        for number, vocabulary in enumerate(vocabularies):
            arrays |= text_arrays(f"vocabulary_{number}", vocabulary)
        ours = {"label": self.label, "labels": self.labels, "l2": self.l2, "vocabularies": len(vocabularies)}
        return arrays, settings | ours

    @classmethod
    def from_contents(cls, arrays: dict[str, np.ndarray], settings: dict[str, Any]) -> Self:
        labels, keys = settings["labels"], arrays["keys"].astype(np.int64)
        n = len(labels)
        if n < 2:
            raise ValueError("it has fewer than two labels")
        check_shapes(arrays, transitions=(n, n), start=(n,), end=(n,), allowed=(n + 1, n + 1))
        check_shapes(arrays, keys=(keys.size,), coef=(keys.size, n))
        vocabularies = [texts_from(arrays, f"vocabulary_{k}") for k in range(settings["vocabularies"])]
        chain = Chain(
            restored_attributes(vocabularies, settings), keys, labels, arrays["allowed"].astype(bool)
        )
        weights = np.vstack([arrays[name] for name in ("transitions", "start", "end", "coef")])
        return cls(
            chain, np.pad(weights, [(0, 0), (0, chain.shape[1] - n)]), settings["label"], settings["l2"]
        )

    def _tagged(self, chain: Chain, chunk: glade.Chunk) -> Iterator[tuple[np.ndarray, Sentences, np.ndarray]]:
        for ranges in split_ranges(chunk.table[chain.attributes.columns[0]], chunk.ranges):
            sentences = chain.sentences(chunk.table, ranges)
            yield ranges, sentences, chain.best_labels(self.weights, sentences)

    def _row_name(self, row: int) -> tuple[str, str]:
        """What comes before and after a label, in the name of its weight in this row."""
        count = len(self.labels)
        if row >= count + 2:
            return f"{self.chain.attributes.name(int(self.chain.keys[row - count - 2]))} => ", ""
        return ("", " -> (end)") if row > count else (f"{[*self.labels, '(start)'][row]} -> ", "")
