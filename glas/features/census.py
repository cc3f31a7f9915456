"""Reading a label column: which values it holds, and how much each weighs."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

import glade
from glas.features.checks import row_place
from glas.features.recipe import is_time

MOST_CLASSES = 10_000


class Census(NamedTuple):
    """The distinct stored labels with their total weights, or the moments of a value to regress on."""

    keys: np.ndarray
    totals: np.ndarray
    mean: float = 0.0
    variance: float = 0.0


def gather(chunk: glade.Chunk, name: str) -> np.ndarray:
    """A scalar column's stored values (codes, for text) as float64, in the chunk's order."""
    column: Any = chunk.table[name]
    values = np.empty(len(chunk))
    _gather(glade.read_only(column.values), glade.read_only(chunk.ranges), values)
    return values


@glade.jit
def _gather(values: np.ndarray, ranges: np.ndarray, out: np.ndarray) -> None:
    done = 0
    for r in range(len(ranges)):
        source, target = values[ranges[r, 0] : ranges[r, 1]], out[done:]
        for i in range(len(source)):
            target[i] = source[i]
        done += len(source)


def _refuse_other_types(table: glade.Table, label: str, weight: str | None, regression: bool) -> None:
    if table.rows == 0:
        raise glade.InputError("the data has no rows")
    for role, name in _roles(label, weight):
        column, text = table[name], role == "label" and not regression
        if (
            not isinstance(column, glade.ScalarColumn)
            or is_time(column)
            or (column.type == "text" and not text)
        ):
            raise glade.InputError(f"the {role} column {name!r} must hold {'text or ' * text}single numbers")
        if column.doubt:
            raise glade.InputError(column.doubt)
        if (
            text
            and column.type == "int"
            and max(-(column.stats.minimum or 0), column.stats.maximum or 0) > 2**53
        ):
            raise glade.InputError(f"column {name!r} holds labels beyond 2^53; read them as text")


def _roles(label: str, weight: str | None) -> list[tuple[str, str]]:
    return [("label", label)] if weight is None else [("label", label), ("weight", weight)]


def _is_suspect(column: Any, role: str) -> bool:
    stats = column.stats
    if stats.missing or column.type == "text":
        return bool(stats.missing)
    low, high = float(stats.minimum), float(stats.maximum)
    return math.isinf(low) or math.isinf(high) or (role == "weight" and low < 0)


def _refuse_faults(chunk: glade.Chunk, role: str, name: str) -> None:
    column = chunk.column(name)
    faults = {"missing": column.missing(), "infinite": np.isinf(column.values)}
    if role == "weight":
        faults["negative"] = column.values < 0
    for fault, rows in faults.items():
        if rows is not None and rows.any():
            place = row_place(chunk.table, name, chunk.positions[rows.argmax()])
            raise glade.InputError(f"{place}: the {role} is {fault}; such rows can be left out with `where`")


def census_from_statistics(
    table: glade.Table, label: str, weight: str | None, regression: bool
) -> Census | None:
    """The census, where the stored statistics settle it without a pass."""
    _refuse_other_types(table, label, weight, regression)
    column = table[label]
    stats, rows = column.stats, float(table.rows)
    if weight is not None or _is_suspect(column, "label"):
        return None
    if regression:
        return Census(np.empty(0), np.array([rows]), float(stats.mean), float(stats.variance))
    if column.type == "text":
        codes = np.flatnonzero(stats.counts)
        _refuse_many(label, len(codes))
        return Census(codes.astype(np.float64), stats.counts[codes].astype(np.float64))
    low, high = float(stats.minimum), float(stats.maximum)
    if low == high:
        return Census(np.array([low]), np.array([rows]))
    # The variance reaches (mean - low) (high - mean) only when every value is one of those two.
    shortfall = rows * abs((stats.mean - low) * (high - stats.mean) - stats.variance)
    if shortfall < 1e-3 and max(-low, high) <= 16:
        highs = round(rows * (stats.mean - low) / (high - low))
        return Census(np.array([low, high]), np.array([rows - highs, highs]))
    return None


@dataclass
class LabelCensus(glade.GLA):
    """The census by a pass over the label and weight columns."""

    label: str
    weight: str | None
    regression: bool

    def inputs(self) -> dict[str, Any]:
        return {name: glade.Stored(name) for name in (self.label, self.weight) if name is not None}

    def init(self) -> dict[str, Any]:
        return {"census": Census(np.empty(0), np.zeros(int(self.regression)))}

    def accumulate(self, state: Any, chunk: glade.Chunk) -> None:
        for role, name in _roles(self.label, self.weight):
            if _is_suspect(chunk.table[name], role):
                _refuse_faults(chunk, role, name)
        y = gather(chunk, self.label)
        weights = np.ones(len(y)) if self.weight is None else gather(chunk, self.weight)
        if not self.regression:
            state.census = self._joined(state.census, self._tally(y, weights))
        elif (total := weights.sum()) > 0:
            mean = weights @ y / total
            part = Census(np.empty(0), np.array([total]), mean, weights @ (y - mean) ** 2 / total)
            state.census = self._joined(state.census, part)

    def merge(self, state: Any, other: Any) -> None:
        state.census = self._joined(state.census, other.census)

    def terminate(self, state: Any) -> Census:
        census = state.census
        if len(census.keys) > 2 and (census.keys % 1).any():
            raise _not_classes(self.label, "fractions")
        return census

    def _tally(self, y: np.ndarray, weights: np.ndarray) -> Census:
        low = y.min()
        if y.max() - low < MOST_CLASSES and np.array_equal(steps := (y - low).astype(np.int64), y - low):
            present = np.flatnonzero(np.bincount(steps))
            return Census(low + present, np.bincount(steps, weights)[present])
        keys, positions = np.unique(y, return_inverse=True)
        return Census(keys, np.bincount(positions, weights))

    def _joined(self, a: Census, b: Census) -> Census:
        if not self.regression:
            keys, positions = np.unique(np.concatenate([a.keys, b.keys]), return_inverse=True)
            _refuse_many(self.label, len(keys))
            return Census(keys, np.bincount(positions, np.concatenate([a.totals, b.totals])))
        if not b.totals[0]:
            return a
        share, gap = b.totals[0] / (a.totals[0] + b.totals[0]), b.mean - a.mean
        variance = (1 - share) * (a.variance + share * gap**2) + share * b.variance
        return Census(a.keys, a.totals + b.totals, a.mean + share * gap, variance)


def _refuse_many(label: str, classes: int) -> None:
    if classes > MOST_CLASSES:
        raise _not_classes(label, f"more than {MOST_CLASSES:,} distinct values")


def _not_classes(label: str, what: str) -> glade.InputError:
    return glade.InputError(
        f"the label column {label!r} holds {what}, which are not classes; "
        "to predict a number, use least_squares"
    )
