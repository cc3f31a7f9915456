"""Fitted clusters."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

import glade
from glas.features import Features, Recipe, conformed

from .nearest import Centers

_MOST_NUMBERS_SHOWN = 1000


@dataclass(eq=False, kw_only=True)
class Clusters(glade.Model):
    """`centers` is [k, features]. `objective` sums each row's squared distance to its center."""

    kind = "kmeans"

    centers: np.ndarray
    sizes: np.ndarray
    recipe: Recipe = field(repr=False)
    iterations: int
    objective: float = np.nan
    converged: bool = False
    reason: str = ""

    def read(self, data: Any, **data_options: Any) -> glade.Table:
        return conformed(super().read(data, **data_options), self.recipe)

    def predictor(self, table: glade.Table) -> Callable[[glade.Chunk], dict[str, np.ndarray]]:
        features = features_of(self.recipe, table)
        centers = Centers(features, self.centers)

        def predict(chunk: glade.Chunk) -> dict[str, np.ndarray]:
            pieces = list(centers.assign(chunk))
            clusters = np.concatenate([np.empty(0, np.intp), *(piece.clusters for piece in pieces)])
            squares = np.concatenate([np.empty(0), *(piece.distances for piece in pieces)])
            return {"prediction": clusters, "distance": np.sqrt(squares)}

        return predict

    def metrics(self, table: glade.Table) -> dict[str, Any]:
        predict = self.predictor(table)
        costs = self.map_chunks(table, lambda chunk: np.square(predict(chunk)["distance"]).sum())
        return {"objective": float(sum(costs)), "rows": table.rows}

    def details(self) -> dict[str, Any]:
        facts = {"k": len(self.centers), "features": self.recipe.width, "iterations": self.iterations}
        shown = {name: getattr(self, name) for name in ("sizes", "centers")}
        return facts | {
            name: array.tolist() for name, array in shown.items() if array.size <= _MOST_NUMBERS_SHOWN
        }

    def contents(self) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        arrays, columns = self.recipe.contents()
        return arrays | {"centers": self.centers, "sizes": self.sizes}, {
            "columns": columns,
            "iterations": self.iterations,
        }

    @classmethod
    def from_contents(cls, arrays: dict[str, np.ndarray], settings: dict[str, Any]) -> Self:
        recipe = Recipe.from_contents(arrays, settings["columns"])
        centers, sizes = np.asarray(arrays["centers"], np.float64), arrays["sizes"]
        if centers.shape != (len(sizes), recipe.width) or not centers.size:
            raise ValueError("its centers do not match its features")
        return cls(centers=centers, sizes=sizes, recipe=recipe, iterations=settings["iterations"])


def features_of(recipe: Recipe, table: glade.Table) -> Features:
    features = Features(recipe, table, dtype=np.float64, centre=False)
    features.log_gaps()
    return features
