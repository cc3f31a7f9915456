"""The CRF against CRFsuite."""

import gzip
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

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


@case
def crf_conll2000(bench: Bench) -> None:
    """Chunking on CoNLL-2000 to a test F1 of 93.5, with default settings, against CRFsuite."""
    training = sentences_in(bench.public("sequence/conll2000.train.txt.gz"))[
        : bench.size(full=None, quick=300)
    ]
    test = sentences_in(bench.public("sequence/conll2000.test.txt.gz"))[: bench.size(full=None, quick=100)]
    table, least_f1 = glade.as_table(columns_of(training)), bench.size(full=93.5, quick=80.0)
    peer_features = cache(lambda: (spelled_out(training), spelled_out(test)))

    def ours() -> Callable[[], list[list[str]]]:
        model = glade.run(glas.CRF(), table).value
        return lambda: model.tag(columns_of(test))

    def crfsuite(algorithm: str, **settings: Any) -> Callable[[int], Timed]:
        """Its features are made and loaded off the clock, whereas ours are extracted on it."""

        def train(epochs: int) -> Timed:
            import pycrfsuite

            trainer = pycrfsuite.Trainer(algorithm, settings | {"max_iterations": epochs}, verbose=False)
            for features, sentence in zip(peer_features()[0], training, strict=True):
                trainer.append(features, [token[-1] for token in sentence])
            started, path = time.perf_counter(), str(bench.folder / "crfsuite")
            trainer.train(path)
            seconds, tagger = time.perf_counter() - started, pycrfsuite.Tagger()
            tagger.open(path)
            labels = list(map(tagger.tag, peer_features()[1]))
            return Timed(seconds, lambda: labels)

        return train

    def score(tag: Callable[[], list[list[str]]]) -> float:
        return entity_f1(test, tag())

    # The same penalty, and a short search for the step, which by default takes as long as two epochs.
    sgd = crfsuite("l2sgd", **{"c2": 0.5, "calibration.samples": 200, "calibration.candidates": 3})
    peers = {
        "CRFsuite SGD": Contender(sgd, "python-crfsuite", efforts=(4, 5, 6, 7, 10, 15), once=True),
        "CRFsuite perceptron": Contender(crfsuite("ap"), "python-crfsuite", efforts=(4, 5, 6, 8), once=True),
    }
    bench.compare(
        f"CoNLL-2000, {len(training):,} sentences",
        {"glade": Contender(ours, "conlleval"), **peers},
        score=score,
        accept=lambda f1: f1 >= least_f1,
        score_name="F1",
        target=5,
    )
