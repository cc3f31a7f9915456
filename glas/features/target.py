"""What a model is trained to predict: labels as numbers, and the rows' weights."""

from __future__ import annotations

from collections.abc import Generator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

import glade
from glas.features.census import Census, LabelCensus, census_from_statistics, gather
from glas.features.labels import Labels, name_of


@dataclass(frozen=True, eq=False)
class Target:
    """`rows` gives y: -1 or +1 for two classes, the class's position for more, or the value to regress on."""

    label: str
    weight: str | None
    labels: Labels | None  # None in a regression
    totals: np.ndarray  # the weight of each class, or of all rows in a regression
    mean: float  # of y, by weight
    variance: float
    keys: np.ndarray  # the stored labels, ascending
    encoded: np.ndarray  # each key's y
    key_weights: np.ndarray | None = None  # what each key's rows are weighted by, besides the column

    @classmethod
    def fit(
        cls,
        table: glade.Table,
        label: str,
        positive: Any = None,
        weight: str | None = None,
        *,
        regression: bool = False,
        **options: Any,
    ) -> Self:
        """`survey`, for a table at hand."""
        census = census_from_statistics(table, label, weight, regression)
        if census is None:
            census = glade.run(LabelCensus(label, weight, regression), table).value
        return cls._from_census(table[label], census, positive, weight, regression, **options)

    @classmethod
    def survey(
        cls,
        table: glade.Table,
        label: str,
        positive: Any = None,
        weight: str | None = None,
        *,
        regression: bool = False,
        filtered: bool = False,
        **options: Any,
    ) -> Generator[glade.Pass, Any, Self]:
        """Find the classes and their weights: from the column's statistics if they tell, else by a pass.

        They tell nothing about a `filtered` run, whose passes see only some of the rows.
        """
        census = census_from_statistics(table, label, weight, regression)
        if census is None or filtered:
            census = (yield glade.Pass(LabelCensus(label, weight, regression))).value
        return cls._from_census(table[label], census, positive, weight, regression, **options)

    @classmethod
    def _from_census(
        cls,
        column: Any,
        census: Census,
        positive: Any,
        weight: str | None,
        regression: bool,
        *,
        class_weight: str | dict[Any, float] | None = None,
        labels: Labels | None = None,
    ) -> Self:
        """With `labels`, the classes are those of a trained model, and need not all be present."""
        label, keys = column.name, census.keys
        if not census.totals.sum() > 0:
            raise glade.InputError(
                f"every weight in column {weight!r} is zero" if weight else "no rows are left"
            )
        if regression:
            return cls(label, weight, None, census.totals, census.mean, census.variance, keys, keys)
        found = [name_of(column, key) for key in keys.tolist()]
        chosen = labels or Labels.fit(found, positive)
        owners = chosen.positions(found, label)
        totals = np.bincount(owners, census.totals, len(chosen.classes))
        factors = chosen.weights(class_weight, totals)
        totals = totals if factors is None else totals * factors
        if labels is None and np.count_nonzero(totals) < 2:
            raise glade.InputError(
                f"column {label!r} has only one class, {chosen.classes[totals.argmax()]!r}"
                f"{', with a weight above zero' if len(found) > 1 else ''}; a classifier needs at least two"
            )
        key_weights = None if factors is None else factors[owners]
        encoded = _class_codes(len(totals))[owners]
        return cls(label, weight, chosen, totals, 0, 0, keys, encoded, key_weights).with_totals(totals)

    @property
    def classes(self) -> list[Any] | None:
        return None if self.labels is None else self.labels.classes

    @property
    def is_multiclass(self) -> bool:
        return len(self.totals) > 2

    @property
    def total_weight(self) -> float:
        return float(self.totals.sum())

    @property
    def columns(self) -> list[str]:
        return [self.label] if self.weight is None else [self.label, self.weight]

    def with_totals(self, totals: np.ndarray) -> Self:
        if self.labels is None:
            return replace(self, totals=totals)
        ys = _class_codes(len(totals))
        mean = float(np.average(ys, weights=totals))
        return replace(
            self, totals=totals, mean=mean, variance=float(np.average((ys - mean) ** 2, weights=totals))
        )

    def against_the_rest(self, position: int) -> Self:
        """The two-class target in which one class of several is positive."""
        binary = replace(
            self, labels=Labels([False, True]), encoded=np.where(self.encoded == position, 1.0, -1.0)
        )
        return binary.with_totals(np.array([np.delete(self.totals, position).sum(), self.totals[position]]))

    def survey_other(self, table: glade.Table) -> Generator[glade.Pass, Any, Target]:
        """The same classes in another table, whose rows are weighted as these are."""
        weight = self.weight if self.weight in table else None
        factors = None
        if self.classes and self.key_weights is not None:
            positions = np.maximum(self.encoded, 0).astype(np.int64)
            factors = {
                self.classes[at]: factor for at, factor in zip(positions, self.key_weights, strict=True)
            }
        options: dict[str, Any] = {
            "regression": self.labels is None,
            "labels": self.labels,
            "class_weight": factors,
        }
        return Target.survey(table, self.label, None, weight, **options)

    def rows(self, chunk: glade.Chunk) -> tuple[np.ndarray, np.ndarray | None]:
        """y, and the weights unless all are 1: new float64 arrays, in the chunk's order."""
        y = gather(chunk, self.label)
        weights = None if self.weight is None else gather(chunk, self.weight)
        if self.labels is None:
            return y, weights
        if self.key_weights is not None:
            factors = self._looked_up(y.copy(), self.key_weights)
            weights = factors if weights is None else weights * factors
        return self._looked_up(y, self.encoded), weights

    def weighted_rows(self, chunk: glade.Chunk) -> tuple[np.ndarray, np.ndarray]:
        """`rows`, with the weights spelt out even if all are 1."""
        y, weights = self.rows(chunk)
        return y, np.ones(len(y)) if weights is None else weights

    def _looked_up(self, stored: np.ndarray, values: np.ndarray) -> np.ndarray:
        if not _look_up(stored, glade.read_only(self.keys), glade.read_only(values)):
            raise glade.InputError(f"column {self.label!r} holds labels too close together to be classes")
        return stored


def _class_codes(count: int) -> np.ndarray:
    return np.array([-1.0, 1.0]) if count == 2 else np.arange(count, dtype=np.float64)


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
