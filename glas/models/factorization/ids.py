"""Users' and items' ids, of any type, and their places in a model."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

import glade
from glas.models.key_index import ABSENT, KeyIndex

_WHOLE_NUMBER = re.compile(r"(0|-?[1-9]\d{0,18})(?:\.0*)?", re.ASCII)


class Ids:
    """Whole numbers as an int64 array, or else text. 42, 42.0 and "42" are one id."""

    def __init__(self, known: np.ndarray | Sequence[str]) -> None:
        self.known = known

    @classmethod
    def of(cls, column: glade.ScalarColumn, keys: np.ndarray) -> "Ids":
        """The ids of a column that `keys_of` turned into these keys."""
        if column.type == "text":
            return cls(glade.Dictionary.from_arrow(column.dictionary.to_arrow().take(keys)))
        values = keys.view(np.float64) if column.type == "float" else keys
        values = values.astype(column.values.dtype)
        return cls(
            values.astype(np.int64) if _are_whole(values).all() else glade.Dictionary.of(_texts(values))
        )

    def __len__(self) -> int:
        return len(self.known)

    def to_arrow(self) -> Any:
        import pyarrow as pa

        return (
            pa.array(self.known)
            if isinstance(self.known, np.ndarray)
            else glade.Dictionary.of(self.known).to_arrow()
        )

    def finder(self, column: glade.ScalarColumn) -> Callable[[glade.ScalarColumn], np.ndarray]:
        """A function from rows of this column to their ids' places, or ABSENT for unknown and missing ids."""
        if column.type == "text":
            by_code = np.append(self._find_texts(column.dictionary), np.int32(ABSENT))
            return lambda rows: by_code[rows.values]

        def find(rows: glade.ScalarColumn) -> np.ndarray:
            if isinstance(self.known, np.ndarray):
                places = self._find_numbers(rows.values)
            else:
                distinct, inverse = np.unique(rows.values, return_inverse=True)
                places = self._find_texts(_texts(distinct))[inverse]
            missing = rows.missing()
            return places if missing is None else np.where(missing, np.int32(ABSENT), places)

        return find

    def _find_numbers(self, values: np.ndarray) -> np.ndarray:
        whole = _are_whole(values)
        places = np.full(len(values), ABSENT, np.int32)
        places[whole] = self._index.find(values[whole].astype(np.int64))
        return places

    def _find_texts(self, texts: Sequence[str]) -> np.ndarray:
        if isinstance(self.known, np.ndarray):
            texts = [whole[1] if (whole := _WHOLE_NUMBER.fullmatch(text)) else text for text in texts]
        return np.array([self._places.get(text, ABSENT) for text in texts], np.int32)

    @cached_property
    def _index(self) -> KeyIndex:
        return KeyIndex(np.asarray(self.known))

    @cached_property
    def _places(self) -> dict[str, int]:
        texts = map(str, self.known.tolist()) if isinstance(self.known, np.ndarray) else self.known
        return {text: place for place, text in enumerate(texts)}


def id_column(table: glade.Table, name: str) -> glade.ScalarColumn:
    if not isinstance(column := table[name], glade.ScalarColumn):
        raise glade.InputError(f"column {name!r} must hold one id in each row, not a {column.type} value")
    return column


def listed_ids(ids: Any) -> glade.ScalarColumn:
    """One id, or an array or any collection of them. Where some are text, all become text."""
    has_one_type = hasattr(ids, "__array__") and str(getattr(ids, "dtype", "")) != "object"
    if not has_one_type or np.isscalar(ids):
        ids = list(ids) if isinstance(ids, Iterable) and not isinstance(ids, str) else [ids]
        if any(isinstance(one, str) for one in ids):
            ids = [one if isinstance(one, str | None) else _texts(np.array([one]))[0] for one in ids]
    return id_column(glade.as_table({"ids": ids}), "ids")


def keys_of(values: np.ndarray) -> np.ndarray:
    """A distinct int64 for each distinct stored value."""
    if values.dtype.kind == "f":
        return np.add(values, 0.0, dtype=np.float64).view(np.int64)  # the sum turns -0.0 into 0.0
    return values.astype(np.int64, copy=False)


def _are_whole(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind == "f":
        return (values == np.floor(values)) & (np.abs(values) < 2.0**63)
    return values < 2**63 if values.dtype.kind == "u" else np.full(len(values), values.dtype.kind == "i")


def _texts(values: np.ndarray) -> list[str]:
    if values.dtype.kind == "M":
        return [str(moment).replace("T", " ") for moment in np.datetime_as_string(values, unit="auto")]
    pairs = zip(values, _are_whole(values), strict=True)
    return [str(int(value)) if whole else str(value).lower() for value, whole in pairs]
