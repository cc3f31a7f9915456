"""How columns become features: learned from the training table, and kept in the model."""

from __future__ import annotations

import json
import logging
import zlib
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, compress
from typing import Any, Literal, Self

import numpy as np

import glade

log = logging.getLogger("glade")

LEAST_ROWS_TO_TELL_IDS, UNIQUE_SHARE_OF_IDS = 200, 0.95
MICROSECONDS_PER_DAY = 86_400e6
NO_FEATURE = -1


@dataclass(frozen=True, eq=False)
class Encoding:
    """One column's features."""

    column: str
    kind: Literal["number", "time", "vector", "category", "hashed"]
    width: int
    # What stands in for a missing number. Empty where that is zero, as in sparse vectors.
    fill: np.ndarray = field(default_factory=lambda: np.empty(0))
    # The categories as JSON, with null for "missing": far quicker to store than a list of strings.
    vocabulary: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint8))
    index_base: int | None = None  # what the LIBSVM training file counted from

    @classmethod
    def fit(cls, column: Any, hash_buckets: int | None) -> Self:
        if isinstance(column, glade.SparseColumn):
            return cls(column.name, "vector", column.width, index_base=column.index_base)
        if not isinstance(column, glade.DenseColumn | glade.ScalarColumn):
            raise glade.InputError(f"column {column.name!r} holds sequences, which cannot be features")
        if isinstance(column, glade.DenseColumn):
            return cls(column.name, "vector", column.width, fill=moments(column)[0])
        if column.type != "text":
            return cls(column.name, "time" if is_time(column) else "number", 1, fill=moments(column)[0])
        if column.doubt:
            raise glade.InputError(column.doubt)
        present = sorted(compress(column.dictionary, np.asarray(column.stats.counts)))
        categories = [*present, None] if column.stats.missing else present
        if hash_buckets is not None and len(categories) > hash_buckets:
            return cls(column.name, "hashed", hash_buckets)
        vocabulary = np.frombuffer(json.dumps(categories).encode(), np.uint8)
        return cls(column.name, "category", len(categories), vocabulary=vocabulary)

    @property
    def is_text(self) -> bool:
        return self.kind in ("category", "hashed")

    def categories(self) -> list[str | None]:
        return json.loads(self.vocabulary.tobytes())

    def slots(self, dictionary: Iterable[str | None]) -> np.ndarray:
        """Each dictionary entry's feature within this column, then that of a missing value (code -1)."""
        texts = [*dictionary, None]
        if self.kind == "hashed":
            return np.array([zlib.crc32((text or "").encode()) % self.width for text in texts], np.int32)
        known = {category: slot for slot, category in enumerate(self.categories())}
        return np.array([known.get(text, NO_FEATURE) for text in texts], np.int32)

    def index_move(self, index_base: int | None) -> int:
        """Indices in LIBSVM files mean the same whatever a file counts from. Matrices go by position."""
        return 0 if self.index_base is None or index_base is None else index_base - self.index_base

    def names(self, slots: Iterable[int]) -> list[str]:
        match self.kind:
            case "category":
                categories = self.categories()
                texts = (categories[slot] for slot in slots)
                return [f"{self.column} is missing" if t is None else f"{self.column}={t}" for t in texts]
            case "hashed":
                return [f"{self.column}#{slot}" for slot in slots]
            case "vector":
                return [f"{self.column}[{slot + (self.index_base or 0)}]" for slot in slots]
        return [self.column for _ in slots]


@dataclass(frozen=True, eq=False)
class Recipe:
    """The encodings of all the feature columns, in input order."""

    encodings: tuple[Encoding, ...]

    @classmethod
    def fit(cls, table: glade.Table, names: Sequence[str], hash_buckets: int | None = None) -> Self:
        if len(set(names)) < len(names):
            repeated = next(name for name in names if names.count(name) > 1)
            raise glade.InputError(f"the feature {repeated!r} is listed twice")
        recipe = cls(tuple(Encoding.fit(table[name], hash_buckets) for name in names))
        if recipe.width == 0:
            raise glade.InputError("there are no features to train on")
        return recipe

    @property
    def columns(self) -> list[str]:
        return [encoding.column for encoding in self.encodings]

    @property
    def starts(self) -> list[int]:
        """Each column's first feature, then the number of features."""
        return list(accumulate((encoding.width for encoding in self.encodings), initial=0))

    @property
    def width(self) -> int:
        return self.starts[-1]

    def names(self, features: Sequence[int] | np.ndarray | None = None) -> list[str]:
        """The names of some features, or of all."""
        chosen = np.arange(self.width) if features is None else np.asarray(features, np.int64)
        starts = self.starts
        owners = np.searchsorted(starts, chosen, side="right") - 1
        names = np.empty(len(chosen), object)
        for owner in np.unique(owners):
            own = owners == owner
            names[own] = self.encodings[owner].names((chosen[own] - starts[owner]).tolist())
        return names.tolist()

    def contents(self) -> tuple[dict[str, np.ndarray], list[dict[str, Any]]]:
        """Arrays and JSON-able settings, for a model file."""
        arrays = {
            "fill": np.concatenate([encoding.fill for encoding in self.encodings]),
            "vocabulary": np.concatenate([encoding.vocabulary for encoding in self.encodings]),
        }
        settings = [
            vars(encoding) | {"fill": len(encoding.fill), "vocabulary": len(encoding.vocabulary)}
            for encoding in self.encodings
        ]
        return arrays, settings

    @classmethod
    def from_contents(cls, arrays: dict[str, np.ndarray], settings: list[dict[str, Any]]) -> Self:
        def pieces(name: str, dtype: type) -> list[np.ndarray]:
            return np.split(arrays[name].astype(dtype), np.cumsum([column[name] for column in settings]))

        encodings = tuple(
            replace(Encoding(**column), fill=fill, vocabulary=vocabulary)
            for column, fill, vocabulary in zip(
                settings, pieces("fill", np.float64), pieces("vocabulary", np.uint8), strict=False
            )
        )
        for encoding in encodings:
            sizes = {len(encoding.categories())} if encoding.kind == "category" else {len(encoding.fill)}
            if encoding.width < 0 or not sizes <= {0, encoding.width}:
                raise ValueError(f"the recipe of column {encoding.column!r} has the wrong size")
        return cls(encodings)


def default_features(table: glade.Table, others: Container[str], hash_buckets: int | None) -> list[str]:
    """All the columns but `others` and, unless text is to be hashed, those that only tell the rows apart."""
    names = [name for name in table.columns if name not in others]
    ids = [name for name in names if hash_buckets is None and _names_rows(table[name], table.rows)]
    for name in ids:
        log.warning(
            "column %r is left out, since its text hardly ever repeats; list it in `features` to keep it",
            name,
        )
    return [name for name in names if name not in ids]


def _names_rows(column: Any, rows: int) -> bool:
    if column.type != "text" or column.doubt or rows < LEAST_ROWS_TO_TELL_IDS:
        return False
    return bool(np.count_nonzero(column.stats.counts == 1) >= UNIQUE_SHARE_OF_IDS * rows)


def is_time(column: Any) -> bool:
    return isinstance(column, glade.ScalarColumn) and column.type in ("date", "timestamp")


def unit(column: Any) -> float:
    """What a stored value is multiplied by: dates and timestamps both count days since 1970."""
    return 1 / MICROSECONDS_PER_DAY if is_time(column) and column.type == "timestamp" else 1.0


def moments(column: Any) -> tuple[np.ndarray, np.ndarray]:
    """The mean and variance of each of a numeric column's features; zero where all values are missing."""
    stats = column.stats
    mean, variance = (np.nan_to_num(np.array(x, np.float64, ndmin=1)) for x in (stats.mean, stats.variance))
    return mean * unit(column), variance * unit(column) ** 2
