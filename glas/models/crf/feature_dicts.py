"""Sentences whose tokens are feature dicts, in the form that python-crfsuite takes."""

from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

import glade
from glas.models.crf.attributes import COUNTS, NAMES, VALUES

_LARGEST = float(np.finfo(np.float32).max)


def feature_table(
    sentences: Iterable[Iterable[Any]], labels: Iterable[Sequence[str]] | None = None
) -> glade.Table:
    """A table for `CRF` to train on or to tag, from sentences whose tokens are dicts of features.

    A number or bool is the feature's value. A string gives the feature `key=string`, a list gives one for
    each item, a dict nests, and None is skipped. A token may also be a plain list of feature names.
    """
    codes: dict[str, int] = {}
    names, values, counts = array("i"), array("f"), array("i")
    token_offsets, entry_offsets = array("q", [0]), array("q", [0])
    for number, sentence in enumerate(sentences, 1):
        for position, token in enumerate(sentence, 1):
            before = len(names)
            try:
                for name, value in _features(token):
                    names.append(codes.setdefault(name, len(codes)))
                    values.append(value)
            except glade.InputError as error:
                raise glade.InputError(f"sentence {number}, token {position}: {error}") from None
            counts.append(len(names) - before)
        token_offsets.append(len(counts))
        entry_offsets.append(len(names))

    def column(name: str, offsets: array, items: array, dictionary: Any = None) -> glade.SequenceColumn:
        scalars = glade.ScalarColumn(name, np.asarray(items), dictionary=dictionary)
        return glade.SequenceColumn(name, np.asarray(offsets), scalars)

    columns: dict[str, Any] = {
        NAMES: column(NAMES, entry_offsets, names, codes),
        VALUES: column(VALUES, entry_offsets, values),
        COUNTS: column(COUNTS, token_offsets, counts),
    }
    if labels is not None:
        columns["label"] = [list(sentence) for sentence in labels]
    return glade.as_table(columns)


def _features(token: Any, prefix: str = "") -> Iterator[tuple[str, float]]:
    if isinstance(token, list | tuple | set | frozenset):
        yield from ((f"{prefix}{name}", 1.0) for name in sorted(map(str, token)))
        return
    if not isinstance(token, Mapping):
        raise glade.InputError(f"expected a dict or a list of features, not {token!r}")
    for key, value in token.items():
        if isinstance(value, str):
            yield f"{prefix}{key}={value}", 1.0
        elif isinstance(value, Real | np.bool_):
            if not abs(float(value)) <= _LARGEST:
                raise glade.InputError(f"feature {prefix + str(key)!r} is {value}, not a finite float32")
            if value:
                yield f"{prefix}{key}", float(value)
        elif value is not None:
            yield from _features(value, f"{prefix}{key}=")
