"""A classifier's classes, in the user's terms."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

import glade

NAMED_IN_ERRORS = 10


@dataclass(frozen=True)
class Labels:
    classes: list[Any]  # sorted; negative then positive, where there are two
    rest: list[Any] | None = None  # the labels that make up the negative class, where it has several

    @classmethod
    def fit(cls, found: list[Any], positive: Any) -> Self:
        found = sorted(found)
        if positive is None:
            return cls(found)
        chosen = found.pop(_position(positive, found))
        return cls([*found, chosen]) if len(found) < 2 else cls([f"not {chosen}", chosen], found)

    def positions(self, found: list[Any], column: str) -> np.ndarray:
        """The class of each of the labels that a column holds."""
        known = {label: position for position, label in enumerate(self.classes)}
        if self.rest is not None:
            known = dict.fromkeys(self.rest, 0) | {self.classes[1]: 1}
        positions = [_find(label, known) for label in found]
        unknown = [label for label, position in zip(found, positions, strict=True) if position is None]
        if unknown:
            raise glade.InputError(
                f"column {column!r} holds labels that the model was not trained on: {_listed(unknown)}; "
                f"it knows {_listed(list(known))}"
            )
        return np.array(positions)

    def weights(self, class_weight: str | dict[Any, float] | None, totals: np.ndarray) -> np.ndarray | None:
        """What each class's rows are weighted by."""
        if class_weight is None:
            return None
        if isinstance(class_weight, str):  # "balanced": every class gets an equal share of the total weight
            return totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, np.inf)
        factors = np.ones(len(self.classes))
        for label, factor in class_weight.items():
            factors[_position(label, self.classes)] = factor
        return factors


def name_of(column: Any, key: float) -> Any:
    """The label that a stored value stands for. Whole numbers are ints, however they were stored."""
    if column.type == "text":
        return column.dictionary[int(key)]
    return bool(key) if column.type == "bool" else int(key) if key.is_integer() else key


def _find(label: Any, known: dict[Any, int]) -> int | None:
    """A config or a file may give the number 2 as "2", and the text "2" as 2."""
    spellings = [label, str(label), str(label).lower()] if isinstance(label, bool) else [label, str(label)]
    if isinstance(label, str):
        with contextlib.suppress(ValueError):
            spellings.append(float({"true": "1", "false": "0"}.get(label.lower(), label)))
    return next((known[spelling] for spelling in spellings if spelling in known), None)


def _position(label: Any, labels: list[Any]) -> int:
    position = _find(label, {known: position for position, known in enumerate(labels)})
    if position is None:
        raise glade.unknown_name("class", str(label), map(str, labels))
    return position


def _listed(labels: list[Any]) -> str:
    more = len(labels) - NAMED_IN_ERRORS
    return ", ".join(map(repr, labels[:NAMED_IN_ERRORS])) + (f" and {more:,} more" if more > 0 else "")
