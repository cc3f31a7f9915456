"""A trained factorization: predicting, scoring, recommending and saving."""

from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np

import glade
from glas.models.factorization.ids import Ids, id_column
from glas.models.factorization.kernels import Ratings, kernels, padded_width, parts
from glas.models.factorization.recommend import recommendations
from glas.models.factorization.survey import Columns, finite, rating_column
from glas.models.saved import check_shapes, text_arrays, texts_from


class FactorizationModel(glade.Model):
    kind = "factorization"

    def __init__(
        self, users: Ids, items: Ids, factors: np.ndarray, biases: np.ndarray, settings: dict[str, Any]
    ) -> None:
        """`factors` and `biases` have a row for each user, and then one for each item."""
        self.users, self.items, self.settings = users, items, settings
        self.columns, self.rank = Columns(*settings["columns"]), factors.shape[1]
        self.mean, self.l2 = float(settings["mean"]), float(settings["l2"])
        self.lowest, self.highest = map(float, settings["range"])
        # One more node, all zeros, stands for every unknown user and item.
        self.unknown, self.width = len(biases), padded_width(self.rank)
        self.weights = np.zeros((self.unknown + 1) * (self.width + 1), np.float32)
        self.factors, self.biases = parts(self.weights, self.width)
        self.factors[:-1, : self.rank], self.biases[:-1] = factors, biases

    @property
    def user_factors(self) -> np.ndarray:
        return self.factors[: len(self.users), : self.rank]

    @property
    def item_factors(self) -> np.ndarray:
        return self.factors[len(self.users) : -1, : self.rank]

    @property
    def user_bias(self) -> np.ndarray:
        return self.biases[: len(self.users)]

    @property
    def item_bias(self) -> np.ndarray:
        return self.biases[len(self.users) : -1]

    def recommend(self, users: Any = None, n: int = 10, exclude: Any = None) -> Any:
        """An Arrow table of the `n` best items for each of `users`, by default all those known.

        `exclude` is data with the user and item columns, such as the training ratings: pairs to leave out.
        """
        import pyarrow as pa

        return pa.concat_tables(self.recommend_batches(users, n, exclude))

    def recommend_batches(self, users: Any = None, n: int = 10, exclude: Any = None) -> Iterator[Any]:
        """The rows of `recommend`, a few users at a time, in bounded memory."""
        return recommendations(self, users, n, None if exclude is None else self.read(exclude))

    def finder(self, table: glade.Table) -> Callable[[glade.Chunk], tuple[np.ndarray, np.ndarray]]:
        """A function from a chunk to its users' and items' places in the model, negative where unknown."""
        user, item, _ = self.columns
        users, items = self.users.finder(id_column(table, user)), self.items.finder(id_column(table, item))
        return lambda chunk: (users(chunk.column(user)), items(chunk.column(item)))

    def predictor(self, table: glade.Table) -> Callable[[glade.Chunk], dict[str, Any]]:
        find = self.finder(table)

        def predict(chunk: glade.Chunk) -> dict[str, Any]:
            users, items = find(chunk)
            ids = {name: chunk.column(name).to_arrow() for name in self.columns[:2]}
            return ids | {"prediction": self._predicted(users, items), "fallback": (users < 0) | (items < 0)}

        return predict

    def metrics(self, table: glade.Table) -> dict[str, Any]:
        find, rating = self.finder(table), rating_column(table, self.columns.rating).name

        def tally(chunk: glade.Chunk) -> np.ndarray:
            users, items = find(chunk)
            errors = self._predicted(users, items) - finite(chunk, rating)
            return np.array(
                [np.square(errors).sum(), np.abs(errors).sum(), (users < 0).sum(), (items < 0).sum()]
            )

        squares, distances, new_users, new_items = np.sum(
            list(self.map_chunks(table, tally)), axis=0
        ).tolist()
        return {
            "rmse": (squares / table.rows) ** 0.5,
            "mae": distances / table.rows,
            "rows_with_unknown_user": int(new_users),
            "rows_with_unknown_item": int(new_items),
        }

    def reading_options(self) -> dict[str, Any]:
        """Ids are read as text, since a new file may hold any, whatever their type was in training."""
        options = super().reading_options()
        return options | {"like": options.get("like", {}) | dict.fromkeys(self.columns[:2], "text")}

    def details(self) -> dict[str, Any]:
        sizes = {"users": len(self.users), "items": len(self.items), "rank": self.rank}
        return sizes | {"l2": self.l2, "mean": self.mean}

    def to_arrow(self) -> Any:
        """A row for each user, and then for each item, with its bias and factors."""
        import pyarrow as pa

        sides = (self.users, self.items)
        return pa.table(
            {
                "column": pa.array(self.columns[:2]).take(np.repeat([0, 1], list(map(len, sides)))),
                "id": pa.concat_arrays([ids.to_arrow().cast(pa.large_string()) for ids in sides]),
                "bias": self.biases[:-1],
                **{f"factor_{k}": self.factors[:-1, k] for k in range(self.rank)},
            }
        )

    def contents(self) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        arrays = {
            name: getattr(self, name) for name in ("user_factors", "item_factors", "user_bias", "item_bias")
        }
        for name, known in (("users", self.users.known), ("items", self.items.known)):
            arrays |= {name: known} if isinstance(known, np.ndarray) else text_arrays(name, known)
        return arrays, self.settings

    @classmethod
    def from_contents(cls, arrays: dict[str, np.ndarray], settings: dict[str, Any]) -> Self:
        users, items = (
            Ids(arrays[name].astype(np.int64).ravel() if name in arrays else texts_from(arrays, name))
            for name in ("users", "items")
        )
        _, rank = arrays["user_factors"].shape
        check_shapes(arrays, user_factors=(len(users), rank), user_bias=(len(users),))
        check_shapes(arrays, item_factors=(len(items), rank), item_bias=(len(items),))
        factors = np.concatenate([arrays["user_factors"], arrays["item_factors"]])
        return cls(
            users, items, factors, np.concatenate([arrays["user_bias"], arrays["item_bias"]]), settings
        )

    def rating_from(self, scores: np.ndarray) -> np.ndarray:
        """Ratings within the training range, from their distances above the mean."""
        return np.clip(np.add(scores, self.mean, dtype=np.float64), self.lowest, self.highest)

    def _predicted(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        nodes = (
            np.where(users < 0, self.unknown, users),
            np.where(items < 0, self.unknown, items + len(self.users)),
        )
        zeros, errors = np.zeros((2, len(users)), np.float32)
        users, items = np.array(nodes, np.uint32)
        kernels(self.width).residuals(glade.read_only(self.weights), Ratings(users, items, zeros), errors)
        return self.rating_from(-errors)
