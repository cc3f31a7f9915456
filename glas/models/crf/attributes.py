"""A token's attributes, such as `U02:word=the`, as integer keys. A model weighs each for every label."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from itertools import count, repeat
from typing import Any, NamedTuple

import numpy as np

import glade
from glas.models.crf.template import Template, parse_template

UNKNOWN = -1
NAMES, VALUES, COUNTS = "attributes", "attribute_values", "attribute_counts"


class Sentences(NamedTuple):
    """Sentence s is tokens `offsets[s]:offsets[s + 1]`; token t is entries `starts[t]:starts[t + 1]`."""

    offsets: np.ndarray  # int64
    starts: np.ndarray  # int64
    attributes: np.ndarray  # a key for each entry, or its row of weights; UNKNOWN where it has none
    values: np.ndarray  # float32


class Attributes(ABC):
    """Reads attributes from one table. `bound_to` gives the same keys for another."""

    columns: list[str]  # the first has an item for each token
    has_values = False  # other than 1
    learns_transitions = True

    @abstractmethod
    def bound_to(self, table: glade.Table) -> Attributes: ...

    @abstractmethod
    def read(self, table: glade.Table, ranges: np.ndarray) -> Sentences: ...

    @abstractmethod
    def name(self, key: int) -> str: ...

    @abstractmethod
    def contents(self) -> tuple[list[Sequence[str]], dict[str, Any]]:
        """The vocabularies and the settings from which `restored_attributes` makes these again."""


def restored_attributes(vocabularies: list[Sequence[str]], settings: dict[str, Any]) -> Attributes:
    if settings["template"] is None:
        (vocabulary,) = vocabularies
        return ListedAttributes(vocabulary)
    return TemplateAttributes(parse_template(settings["template"], settings["columns"]), vocabularies)


class TemplateAttributes(Attributes):
    """A key is a number in mixed radix: the template's line, then a digit for each of its macros.

    A macro's digit is a place in its field's vocabulary or, above those, a distance past the sentence's edge.
    """

    def __init__(self, template: Template, vocabularies: list[Sequence[str]]) -> None:
        self.template, self.vocabularies = template, vocabularies
        self.columns, self.learns_transitions = list(template.columns), template.learns_transitions
        self.recodings: list[np.ndarray] = []
        fields = template.fields
        sizes = dict(zip(fields, map(len, vocabularies), strict=True))
        macros = []
        for number, line in enumerate(template.lines):
            scale = len(template.lines)
            for offset, field in line.macros:
                macros.append((number, offset, fields.index(field), sizes[field], scale))
                scale *= max(sizes[field] + abs(offset), 1)
            if scale >= 2**63:
                raise glade.InputError(
                    f"the template line {line.text!r} can take 10^{math.log10(scale):.0f} values, "
                    "past the limit of 2^63; give it fewer macros"
                )
        self.macros = np.array(macros, np.int64).reshape(-1, 5)

    @classmethod
    def of(cls, template: Template, table: glade.Table) -> TemplateAttributes:
        seen = [field.of(words_of(table, field.column)) for field in template.fields]
        distinct = [list(dict.fromkeys(texts)) for texts in seen]
        attributes = cls(template, list(map(glade.Dictionary.of, distinct)))
        attributes.recodings = list(map(recoding, seen, distinct))
        return attributes

    def bound_to(self, table: glade.Table) -> TemplateAttributes:
        bound = TemplateAttributes(self.template, self.vocabularies)
        words_of(table, bound.columns[0])
        for field, vocabulary in zip(self.template.fields, self.vocabularies, strict=True):
            bound.recodings.append(recoding(field.of(words_of(table, field.column)), vocabulary))
        return bound

    def read(self, table: glade.Table, ranges: np.ndarray) -> Sentences:
        first = table[self.columns[0]].take(ranges)
        taken = {first.name: first}
        tokens, lines = len(first.items), len(self.template.lines)
        codes = np.empty((len(self.recodings), tokens), np.int32)
        for row, field, recode in zip(codes, self.template.fields, self.recodings, strict=True):
            name = field.column
            if name not in taken:
                taken[name] = aligned_with(first.offsets, table, name, ranges)
            recode.take(taken[name].items.values.astype(np.intp), out=row, mode="wrap")
        keys = np.empty((tokens, lines), np.int64)
        _fill_keys(keys, codes, glade.read_only(first.offsets), glade.read_only(self.macros))
        starts = np.arange(0, keys.size + 1, lines)
        return Sentences(first.offsets, starts, keys.ravel(), np.ones(keys.size, np.float32))

    def name(self, key: int) -> str:
        number = key % len(self.template.lines)
        texts = []
        for _, offset, field, size, scale in self.macros[self.macros[:, 0] == number].tolist():
            digit = key // scale % (size + abs(offset))
            past_edge = f"_B{'-' if offset < 0 else '+'}{digit - size + 1}"
            texts.append(self.vocabularies[field][digit] if digit < size else past_edge)
        return self.template.lines[number].filled(texts)

    def contents(self) -> tuple[list[Sequence[str]], dict[str, Any]]:
        return self.vocabularies, {"template": self.template.text, "columns": list(self.template.columns)}


class ListedAttributes(Attributes):
    """Attributes that the table lists for each token, as `feature_table` writes them."""

    has_values = True

    def __init__(self, vocabulary: Sequence[str], recode: np.ndarray | None = None) -> None:
        self.vocabulary = vocabulary
        self.recode = np.r_[np.arange(len(vocabulary)), UNKNOWN] if recode is None else recode
        self.columns = [COUNTS, NAMES, VALUES]

    def bound_to(self, table: glade.Table) -> ListedAttributes:
        if not all(name in table for name in self.columns):
            raise glade.InputError("the model reads feature dicts; make the data with glas.feature_table")
        return ListedAttributes(self.vocabulary, recoding(words_of(table, NAMES), self.vocabulary))

    def read(self, table: glade.Table, ranges: np.ndarray) -> Sentences:
        counts, names = table[COUNTS].take(ranges), table[NAMES].take(ranges)
        starts = np.r_[0, np.cumsum(counts.items.values, dtype=np.int64)]
        if (np.diff(starts) < 0).any() or not np.array_equal(starts[counts.offsets], names.offsets):
            raise glade.InputError(f"column {COUNTS!r} does not add up to the lengths of {NAMES!r}")
        values = aligned_with(names.offsets, table, VALUES, ranges).items.values.astype(np.float32)
        return Sentences(counts.offsets, starts, self.recode[names.items.values].astype(np.int64), values)

    def name(self, key: int) -> str:
        return self.vocabulary[key]

    def contents(self) -> tuple[list[Sequence[str]], dict[str, Any]]:
        return [self.vocabulary], {"template": None}


def words_of(table: glade.Table, name: str) -> Sequence[str]:
    """The distinct items of a column that holds a list of strings in each row."""
    column = table[name]
    if column.type == "sequence" and column.items.type == "text":
        return column.items.dictionary
    if column.type == "sequence" and len(column.items) == 0:  # empty lists have no type
        return []
    found = f"lists of {column.items.type}" if column.type == "sequence" else column.type
    raise glade.InputError(f"a CRF needs a list of strings in each row of column {name!r}, not {found}")


def recoding(texts: Iterable[str], vocabulary: Sequence[str]) -> np.ndarray:
    """Each text's place in the vocabulary, or UNKNOWN. One more UNKNOWN serves the missing code, -1."""
    places = dict(zip(vocabulary, count()))
    return np.array([*map(places.get, texts, repeat(UNKNOWN)), UNKNOWN], np.int32)


def aligned_with(offsets: np.ndarray, table: glade.Table, name: str, ranges: np.ndarray) -> Any:
    """Rows of a sequence column, which must have the lengths that `offsets` gives."""
    column = table[name].take(ranges)
    if not np.array_equal(column.offsets, offsets):
        found, wanted = np.diff(column.offsets), np.diff(offsets)
        first = np.argmax(found != wanted)
        raise glade.InputError(
            f"sentence {source_row(table, ranges, first) + 1} has {found[first]} items in column {name!r}, "
            f"where {wanted[first]} are expected"
        )
    return column


def source_row(table: glade.Table, ranges: np.ndarray, position: Any) -> int:
    row = np.concatenate([np.arange(start, stop) for start, stop in ranges])[position]
    return int(row if table.source_rows is None else table.source_rows[row])


@glade.jit(_nrt=False)
def _fill_keys(keys: np.ndarray, codes: np.ndarray, offsets: np.ndarray, macros: np.ndarray) -> None:
    for sentence in range(len(offsets) - 1):
        start, stop = offsets[sentence], offsets[sentence + 1]
        for token in range(np.uint64(start), np.uint64(stop)):
            for number in range(np.uint64(keys.shape[1])):
                keys[token, number] = number
        for macro in range(len(macros)):
            line, field = np.uint64(macros[macro, 0]), np.uint64(macros[macro, 2])
            offset, size, scale = macros[macro, 1], macros[macro, 3], macros[macro, 4]
            first, last = min(max(start - offset, start), stop), max(min(stop - offset, stop), start)
            for edge in range(start, first):
                _add_digit(keys, edge, line, size + start - edge - offset - 1, scale)
            for inner in range(first, last):
                _add_digit(keys, inner, line, codes[field, np.uint64(inner + offset)], scale)
            for edge in range(last, stop):
                _add_digit(keys, edge, line, size + edge + offset - stop, scale)


@glade.jit(inline=True)
def _add_digit(keys: np.ndarray, token: int, line: np.uint64, digit: int, scale: int) -> None:
    key = keys[np.uint64(token), line]
    keys[np.uint64(token), line] = (key + digit * scale) | (key | digit) >> 63  # UNKNOWN if either is
