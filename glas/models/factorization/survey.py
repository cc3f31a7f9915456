"""The pass before training, which counts each user's and item's ratings."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

import glade
from glas.features.checks import row_place
from glas.models.factorization.ids import keys_of
from glas.models.key_index import KeyCounts


class Columns(NamedTuple):
    user: str
    item: str
    rating: str


@dataclass(frozen=True)
class Census:
    columns: Columns
    user_keys: np.ndarray
    item_keys: np.ndarray
    counts: np.ndarray  # of each user's ratings, then of each item's
    ratings: int
    mean: float
    spread: float  # the standard deviation, or 1 where all the ratings are equal
    lowest: float
    highest: float


class Survey(glade.GLA):
    def __init__(self, columns: Columns, centre: float) -> None:
        """Ratings are summed as distances from `centre`, so that their squares do not cancel."""
        self.columns, self.centre = columns, centre if math.isfinite(centre) else 0.0

    def inputs(self) -> dict[str, Any]:
        return self.columns._asdict()

    def init(self) -> dict[str, Any]:
        extremes = {"lowest": glade.Minimum(), "highest": glade.Maximum()}
        return {"users": KeyCounts(), "items": KeyCounts(), "moments": glade.Additive(3), **extremes}

    def accumulate(self, state: Any, chunk: glade.Chunk) -> None:
        state.users.add(keys_of(complete(chunk, self.columns.user)))
        state.items.add(keys_of(complete(chunk, self.columns.item)))
        ratings = finite(chunk, self.columns.rating)
        distances = np.subtract(ratings, self.centre, dtype=np.float64)
        state.moments += len(ratings), distances.sum(), np.einsum("i,i", distances, distances)
        if len(ratings):
            state.lowest, state.highest = min(state.lowest, ratings.min()), max(state.highest, ratings.max())

    def merge(self, state: Any, other: Any) -> None:
        super().merge(state, other)
        state.users.merge(other.users)
        state.items.merge(other.items)

    def terminate(self, state: Any) -> Census:
        ratings, total, squares = state.moments
        if not ratings:
            raise glade.InputError("there are no ratings to train on")
        (users, user_counts), (items, item_counts) = state.users.sorted(), state.items.sorted()
        lowest, highest = float(state.lowest), float(state.highest)
        variance = squares / ratings - (total / ratings) ** 2 if lowest < highest else 1.0
        counts, mean = np.r_[user_counts, item_counts], float(self.centre + total / ratings)
        return Census(
            self.columns, users, items, counts, int(ratings), mean, float(variance**0.5), lowest, highest
        )


def rating_column(table: glade.Table, name: str) -> glade.ScalarColumn:
    if (column := table[name]).type not in ("int", "float", "bool"):
        raise glade.InputError(f"the ratings in column {name!r} must be numbers, not {column.type}")
    return column


def complete(chunk: glade.Chunk, name: str) -> np.ndarray:
    column = chunk.column(name)
    _refuse(chunk, name, column.missing(), "missing")
    return column.values


def finite(chunk: glade.Chunk, name: str) -> np.ndarray:
    values = complete(chunk, name)
    _refuse(chunk, name, np.isinf(values), "infinite")
    return values


def _refuse(chunk: glade.Chunk, name: str, faulty: np.ndarray | None, fault: str) -> None:
    if faulty is not None and faulty.any():
        place = row_place(chunk.table, name, chunk.positions[faulty.argmax()])
        raise glade.InputError(f"{place}: the value is {fault}")
