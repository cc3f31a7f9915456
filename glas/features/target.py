"""What a model is trained to predict: labels as numbers, and the rows' weights."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

import glade
from glas.features.labels import (
    Census,
    LabelCensus,
    census_from_statistics,
    checked_columns,
    gather,
    name_of,
    position_of,
)


@dataclass(frozen=True, eq=False)
class Target:
    """`rows` gives y: -1 or +1 for two classes, the class's position for more, or the value to regress on."""

    label: str
    weight: str | None
    classes: list[Any] | None  # in the user's terms; negative then positive, where there are two
    totals: np.ndarray  # the weight of each class, or of all rows in a regression
    mean: float  # of y, by weight
    variance: float
    keys: np.ndarray  # the stored labels, ascending
    encoded: np.ndarray  # each key's y
    key_weights: np.ndarray | None = None  # what each key's rows are weighted by, besides the column
    rest: list[Any] | None = None  # the labels that make up the negative class, where it has several

    @classmethod
    def fit(
        cls, table: glade.Table, label: str, positive: Any = None, weight: str | None = None, **options: Any
    ) -> Self:
        """`survey`, for a table at hand."""
        census = census_from_statistics(table, label, weight, options.get("regression", False))
        if census is None:
            census = glade.run(LabelCensus(label, weight, options.get("regression", False)), table).value
        return cls._from_census(table, census, label, positive, weight, **options)

    @classmethod
    def survey(
        cls, table: glade.Table, label: str, positive: Any = None, weight: str | None = None, **options: Any
    ) -> Any:
        """Find the classes and their weights: from the column's statistics if they tell, else by a pass."""
        census = census_from_statistics(table, label, weight, options.get("regression", False))
        if census is None:
            census = (yield glade.Pass(LabelCensus(label, weight, options.get("regression", False)))).value
        return cls._from_census(table, census, label, positive, weight, **options)

    @classmethod
    def _from_census(
        cls,
        table: glade.Table,
        census: Census,
        label: str,
        positive: Any,
        weight: str | None,
        *,
        regression: bool = False,
        class_weight: str | dict[Any, float] | None = None,
    ) -> Self:
        if not census.totals.sum() > 0:
            raise glade.InputError(f"every weight in column {weight!r} is zero")
        if regression:
            return cls(
                label, weight, None, census.totals, census.mean, census.variance, census.keys, census.keys
            )
        column = checked_columns(table, label, weight, regression)
        labels = [name_of(column, key) for key in census.keys.tolist()]
        classes, owners, rest = _classes(labels, positive)
        totals = np.bincount(owners, census.totals, len(classes))
        factors = _class_factors(class_weight, classes, totals)
        totals = totals if factors is None else totals * factors
        if np.count_nonzero(totals) < 2:
            raise glade.InputError(
                f"column {label!r} has only one class, {classes[totals.argmax()]!r}"
                f"{' with a weight above zero' if len(labels) > 1 else ''}; a classifier needs at least two"
            )
        ys = np.array([-1.0, 1.0]) if len(classes) == 2 else np.arange(len(classes), dtype=np.float64)
        mean = float(np.average(ys, weights=totals))
        variance = float(np.average((ys - mean) ** 2, weights=totals))
        key_weights = None if factors is None else factors[owners]
        return cls(label, weight, classes, totals, mean, variance, census.keys, ys[owners], key_weights, rest)

    @property
    def is_multiclass(self) -> bool:
        return self.classes is not None and len(self.classes) > 2

    @property
    def total_weight(self) -> float:
        return float(self.totals.sum())

    @property
    def columns(self) -> list[str]:
        return [self.label] if self.weight is None else [self.label, self.weight]

    def rows(self, chunk: glade.Chunk) -> tuple[np.ndarray, np.ndarray | None]:
        """y, and the weights unless all are 1: new float64 arrays, in the chunk's order."""
        y = gather(chunk, self.label)
        weights = None if self.weight is None else gather(chunk, self.weight)
        if self.classes is None:
            return y, weights
        if self.key_weights is not None:
            factors = self._looked_up(y.copy(), self.key_weights)
            weights = factors if weights is None else weights * factors
        return self._looked_up(y, self.encoded), weights

    def _looked_up(self, stored: np.ndarray, values: np.ndarray) -> np.ndarray:
        if not _look_up(stored, glade.read_only(self.keys), glade.read_only(values)):
            raise glade.InputError(f"column {self.label!r} holds labels too close together to be classes")
        return stored


@glade.jit
def _look_up(stored: np.ndarray, keys: np.ndarray, values: np.ndarray) -> bool:
    """Replace each key by its value, and tell whether all were found."""
    strays = 0
    if len(keys) == 2:
        low, high, low_value, high_value = keys[0], keys[1], values[0], values[1]
        for i in range(len(stored)):
            strays += (stored[i] != low) & (stored[i] != high)
            stored[i] = low_value if stored[i] == low else high_value
        return strays == 0
    for i in range(len(stored)):
        at, span = 0, len(keys)
        while span > 1:  # a bisection with no branch to mispredict
            half = span // 2
            at += half * (keys[at + half] <= stored[i])
            span -= half
        strays += keys[at] != stored[i]
        stored[i] = values[at]
    return strays == 0


def _classes(labels: list[Any], positive: Any) -> tuple[list[Any], np.ndarray, list[Any] | None]:
    """The classes, each label's position among them, and the labels that were joined into one."""
    if positive is None or len(labels) == 1:
        position = {label: at for at, label in enumerate(sorted(labels))}
        return list(position), np.array([position[label] for label in labels]), None
    chosen = position_of(positive, labels)
    rest = sorted(labels[:chosen] + labels[chosen + 1 :])
    owners = (np.arange(len(labels)) == chosen).astype(np.int64)
    if len(rest) == 1:
        return [rest[0], labels[chosen]], owners, None
    return [f"not {labels[chosen]}", labels[chosen]], owners, rest


def _class_factors(
    class_weight: str | dict[Any, float] | None, classes: list[Any], totals: np.ndarray
) -> np.ndarray | None:
    if class_weight is None:
        return None
    if isinstance(class_weight, str):  # "balanced": every class gets an equal share of the total weight
        return totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, np.inf)
    factors = np.ones(len(classes))
    for label, factor in class_weight.items():
        factors[position_of(label, classes)] = factor
    return factors
