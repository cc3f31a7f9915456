"""The CRF against CRFsuite."""

import gzip
import time
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

import data_gen
import glade
import glas
from bench import Bench, Contender, Timed, case
from glas.models.crf.template import default_template, parse_template

Sentence = list[list[str]]
COLUMNS = ["word", "c1"]


def sentences_in(path: Path) -> list[Sentence]:
    blocks = gzip.decompress(path.read_bytes()).decode().strip().split("\n\n")
    return [[line.split() for line in block.splitlines()] for block in blocks]


def columns_of(sentences: list[Sentence]) -> dict[str, Any]:
    names = [*COLUMNS, "label"]
    return {
        name: [[token[k] for token in sentence] for sentence in sentences] for k, name in enumerate(names)
    }


def spelled_out(sentences: list[Sentence]) -> list[Any]:
    """The attributes of our default template, as strings for CRFsuite."""
    import pycrfsuite

    template, sequences = parse_template(default_template(len(COLUMNS)), COLUMNS), []
    for sentence in sentences:
        padded = {
            field: [
                "_B-2",
                "_B-1",
                *field.of(t[COLUMNS.index(field.column)] for t in sentence),
                "_B+1",
                "_B+2",
            ]
            for field in template.fields
        }
        by_line = [
            zip(
                [str(number)] * len(sentence),
                *(padded[f][2 + offset :] for offset, f in line.macros),
                strict=False,
            )
            for number, line in enumerate(template.lines)
        ]
        sequences.append(
            pycrfsuite.ItemSequence([list(map(" ".join, t)) for t in zip(*by_line, strict=True)])
        )
    return sequences


def entity_f1(sentences: list[Sentence], predicted: list[list[str]]) -> float:
    import conlleval

    lines = []
    for sentence, labels in zip(sentences, predicted, strict=True):
        lines += [
            f"{token[0]} {token[-1]} {label}" for token, label in zip(sentence, labels, strict=True)
        ] + [""]
    return 100 * float(conlleval.evaluate(lines)["overall"]["chunks"]["evals"]["f1"])


class CRFsuite:
    """Its features are made and loaded off the clock, whereas ours are extracted on it."""

    def __init__(self, training: list[Sentence], test: list[Sentence], folder: Path) -> None:
        self.training, self.test, self.path = training, test, str(folder / "crfsuite")

    @cached_property
    def features(self) -> tuple[list[Any], list[Any]]:
        return spelled_out(self.training), spelled_out(self.test)

    def train(self, algorithm: str, epochs: int) -> Timed:
        import pycrfsuite

        # The same penalty, and a short search for the step, which by default takes as long as two epochs.
        sgd = {
            "c2": 0.5,
            "calibration.samples": min(200, len(self.training) // 10),
            "calibration.candidates": 3,
        }
        settings = {"max_iterations": epochs} | (sgd if algorithm == "l2sgd" else {})
        trainer = pycrfsuite.Trainer(algorithm, settings, verbose=False)
        for features, sentence in zip(self.features[0], self.training, strict=True):
            trainer.append(features, [token[-1] for token in sentence])
        started = time.perf_counter()
        trainer.train(self.path)
        seconds, labels = time.perf_counter() - started, self.tag().output
        return Timed(seconds, lambda: labels)

    def tag(self) -> Timed:
        """The test sentences' labels, by the model that was trained last."""
        import pycrfsuite

        tagger, features = pycrfsuite.Tagger(), self.features[1]
        tagger.open(self.path)
        started = time.perf_counter()
        labels = list(map(tagger.tag, features))
        return Timed(time.perf_counter() - started, labels)

    def contenders(self, epochs: tuple[int, ...]) -> dict[str, Contender]:
        return {
            f"CRFsuite {name}": Contender(
                partial(self.train, code), "python-crfsuite", efforts=epochs, once=True
            )
            for name, code in (("perceptron", "ap"), ("SGD", "l2sgd"))
        }


def ours(training: glade.Table, test: list[Sentence]) -> Callable[[], list[list[str]]]:
    model = glade.run(glas.CRF(), training).value
    return lambda: model.tag(columns_of(test))


@case
def crf_conll2000(bench: Bench) -> None:
    """Chunking on CoNLL-2000 to a test F1 of 93.5, with default settings, against CRFsuite."""
    training, test = (
        sentences_in(bench.public(f"sequence/conll2000.{name}.txt.gz"))[: bench.size(full=None, quick=few)]
        for name, few in (("train", 300), ("test", 100))
    )
    least_f1 = bench.size(full=93.5, quick=80.0)
    bench.compare(
        f"CoNLL-2000, {len(training):,} sentences",
        {
            "glade": Contender(partial(ours, glade.as_table(columns_of(training)), test), "conlleval"),
            **CRFsuite(training, test, bench.folder).contenders(epochs=(4, 5, 6, 7, 10, 15)),
        },
        score=lambda tag: entity_f1(test, tag()),
        accept=lambda f1: f1 >= least_f1,
        score_name="F1",
        target=5,
    )


@case
def sweep_crf(bench: Bench) -> None:
    """Training to within half a point of our accuracy, and tagging, on generated sentences of odd shapes."""
    shapes = [
        data_gen.Sequences(rows=200, length=10, entities=2, vocabulary=300),
        data_gen.Sequences(rows=5_000, length=15, entities=1, vocabulary=5_000),
        data_gen.Sequences(rows=30_000, length=2, entities=4, vocabulary=2_000),
        data_gen.Sequences(rows=20, length=3_000, entities=4, vocabulary=2_000),
        data_gen.Sequences(rows=400, length=20, entities=25, vocabulary=500),
    ]
    for shape in bench.size(full=shapes, quick=shapes[:1]):
        _compare_generated(bench, shape)


def _generated(shape: data_gen.Sequences) -> list[Sentence]:
    columns = [column.to_pylist() for column in shape.in_memory().values()]
    return [list(map(list, zip(*sentence, strict=True))) for sentence in zip(*columns, strict=True)]


def _compare_generated(bench: Bench, shape: data_gen.Sequences) -> None:
    training, test = _generated(shape), _generated(replace(shape, rows=shape.rows // 2, draw=1))
    table, words, peer = (
        glade.as_table(columns_of(training)),
        columns_of(test),
        CRFsuite(training, test, bench.folder),
    )
    truth = np.concatenate(words.pop("label"))

    def accuracy(labels: list[list[str]]) -> float:
        return 100 * float(np.mean(np.concatenate(labels) == truth))

    model = glade.run(glas.CRF(), table).value
    least = accuracy(model.tag(words)) - 0.5
    title = f"{shape.rows:,} sentences of {shape.length:,} tokens, {len(model.labels)} labels"
    bench.compare(
        f"training, {title}",
        {"glade": partial(ours, table, test), **peer.contenders(epochs=(1, 2, 4, 8))},
        score=lambda tag: accuracy(tag()),
        accept=lambda found: found >= least,
        score_name="accuracy",
        target=2,
    )
    bench.compare(
        f"tagging, {len(test):,} such sentences",
        {"glade": partial(model.tag, words), "CRFsuite": Contender(peer.tag, "python-crfsuite")},
        score=accuracy,
        score_name="accuracy",
        target=2,
    )
