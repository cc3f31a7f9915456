"""Each user's best items, found a block of users at a time."""

from __future__ import annotations

from collections.abc import Iterator
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

import glade
from glas.models.factorization.ids import listed_ids

if TYPE_CHECKING:
    from glas.models.factorization.model import FactorizationModel

BLOCK_SCORES = 1 << 21
EXCLUDED_PAIRS = 1 << 23  # about as many as are held at once; more take further scans
_LOWEST = np.finfo(np.float32).min


def recommendations(
    model: FactorizationModel, users: Any, n: int, exclude: glade.Table | None
) -> Iterator[Any]:
    import pyarrow as pa

    if not isinstance(n, Integral) or n < 1:
        raise glade.InputError(f"n must be a whole number from 1, not {n!r}")
    if "rank" in model.columns[:2]:
        raise glade.InputError("recommendations have a column 'rank' of their own; rename the column of ids")
    if users is None:
        names, places = model.users.to_arrow(), np.arange(len(model.users))
    else:
        column = listed_ids(users)
        names, places = column.to_arrow(), model.users.finder(column)(column)
    items, ranker = model.items.to_arrow(), _Ranker(model, min(n, len(model.items)))
    scans = 1 + (0 if exclude is None else exclude.rows * len(places) // len(model.users) // EXCLUDED_PAIRS)
    for group in np.array_split(np.arange(len(places)), scans):
        rated = _rated(model, exclude, places[group])
        for block in np.array_split(group, 1 + len(group) * ranker.padded_items // BLOCK_SCORES):
            rows, ranks, best, scores = ranker.best(places[block], rated)
            yield pa.table(
                {
                    model.columns.user: names.take(block[rows]),
                    "rank": ranks + 1,
                    model.columns.item: items.take(best),
                    "prediction": model.rating_from(scores),
                    "fallback": places[block[rows]] < 0,
                }
            )


def _rated(model: FactorizationModel, exclude: glade.Table | None, users: np.ndarray) -> Any:
    """A sparse matrix of the pairs to leave out for these users. Unknown ones have its last, empty row."""
    from scipy.sparse import csr_array

    pairs = [np.empty((2, 0), np.int32)]
    if exclude is not None:
        wanted, find = np.zeros(len(model.users) + 1, bool), model.finder(exclude)
        wanted[users[users >= 0]] = True
        pairs += [
            np.stack(found)[:, wanted[found[0]] & (found[1] >= 0)]
            for found in model.map_chunks(exclude, find)
        ]
    rows, columns = np.concatenate(pairs, axis=1)
    return csr_array((np.ones(len(rows), bool), (rows, columns)), (len(model.users) + 1, len(model.items)))


class _Ranker:
    """Avoids sorting every score: the n-th largest of some groups' maxima is a floor for the best n."""

    def __init__(self, model: FactorizationModel, n: int) -> None:
        self.model, self.n, self.groups = model, n, min(max(8 * n, 256), len(model.items))
        self.padded_items = -(-len(model.items) // self.groups) * self.groups
        padding = self.padded_items - len(model.items)
        # The bias is one more factor, which is 1 for every user.
        self.items = np.zeros((model.rank + 1, self.padded_items), np.float32)
        self.items[:-1, : len(model.items)] = model.item_factors.T
        self.items[-1] = np.pad(model.item_bias, (0, padding), constant_values=_LOWEST)

    def best(self, users: np.ndarray, rated: Any) -> tuple[np.ndarray, ...]:
        """For each recommendation: its user's position in `users`, its rank from 0, item and score."""
        # A place of -1 picks the model's last node, which is the unknown one.
        factors = np.ones((len(users), len(self.items)), np.float32)
        factors[:, :-1] = self.model.factors[users, : self.model.rank]
        scores = factors @ self.items
        scores[rated[users].nonzero()] = _LOWEST
        maxima = scores.reshape(len(users), self.padded_items // self.groups, self.groups).max(axis=1)
        floors = np.maximum(np.partition(maxima, -self.n, axis=1)[:, -self.n], _LOWEST / 2)
        rows, items = np.divmod(np.flatnonzero(scores >= floors[:, None]), self.padded_items)
        items = items[np.lexsort((-scores[rows, items], rows))]
        ranks = np.arange(len(rows)) - np.searchsorted(rows, rows)
        rows, ranks, items = rows[ranks < self.n], ranks[ranks < self.n], items[ranks < self.n]
        return rows, ranks, items, scores[rows, items] + self.model.biases[users[rows]]
