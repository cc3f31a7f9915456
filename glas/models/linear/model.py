"""A fitted linear model: its coefficients, and the recipe that applies them to new data."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any, Self

import numpy as np

import glade
from glas.features import Features, Labels, Recipe, Target, conformed
from glas.models.linear import metrics
from glas.models.linear.scores import scores

_SETTINGS = ("loss", "l1", "l2", "label", "missing", "iterations", "validation", "selection")


@dataclass(eq=False, kw_only=True)
class LinearModel(glade.Model):
    """`coef` is [features] and `intercept` a float; with more than two classes each has a row per class."""

    kind = "linear"

    coef: np.ndarray
    intercept: Any
    loss: str
    l1: float
    l2: float
    label: str
    labels: Labels | None = field(repr=False)
    recipe: Recipe = field(repr=False)
    missing: dict[str, int] = field(default_factory=dict)  # training values that were filled in, by column
    validation: list[dict[str, Any]] | None = field(default=None, repr=False)  # a record for each penalty
    selection: dict[str, Any] | None = field(default=None, repr=False)  # how the penalty was chosen
    objective: float = np.nan
    converged: bool = False
    reason: str = ""
    iterations: int = 0

    @property
    def classes(self) -> list[Any] | None:
        return None if self.labels is None else self.labels.classes

    @property
    def feature_names(self) -> list[str]:
        return self.recipe.names()

    def read(self, data: Any, **data_options: Any) -> glade.Table:
        return conformed(super().read(data, **data_options), self.recipe)

    def scores(self, data: Any, **data_options: Any) -> np.ndarray:
        """x.w + b in the source's order: [rows], or [rows, classes] with more than two classes."""
        table = self.read(data, **data_options)
        found = np.concatenate(list(self.map_chunks(table, self._scorer(self._features(table)))))
        if table.source_rows is not None:
            found[table.source_rows] = found.copy()
        return found if self.coef.ndim == 2 else found[:, 0]

    def predictor(self, table: glade.Table) -> Callable[[glade.Chunk], dict[str, Any]]:
        score = self._scorer(self._features(table))
        if self.labels is None:
            return lambda chunk: {"prediction": score(chunk)[:, 0]}
        classes = self.labels.classes
        is_text = self.labels.rest is not None or isinstance(classes[0], str)
        names: Any = glade.Dictionary.of(list(map(str, classes))) if is_text else np.array(classes)
        has_probabilities = self.loss == "logistic"
        title = "probability" if has_probabilities else "score"

        def predict(chunk: glade.Chunk) -> dict[str, Any]:
            found = score(chunk)
            picked = metrics.predicted_classes(found).astype(np.int32)
            labels = glade.ScalarColumn("", picked, dictionary=names).to_arrow() if is_text else names[picked]
            if len(classes) == 2:
                positive = metrics.positive_probabilities(found[:, 0]) if has_probabilities else found[:, 0]
                return {"prediction": labels, title: positive}
            found = np.exp(metrics.log_probabilities(found)) if has_probabilities else found
            return {"prediction": labels} | {f"{title}_{name}": found[:, k] for k, name in enumerate(classes)}

        return predict

    def metrics(self, table: glade.Table) -> dict[str, Any]:
        target = Target.fit(table, self.label, regression=self.labels is None, labels=self.labels)
        features = self._features(table)
        score = self._scorer(features)
        scored = self.map_chunks(table, lambda chunk: (score(chunk), target.rows(chunk)[0]))
        if self.labels is None:
            found = metrics.regression_metrics(scored, target.variance)
        else:
            found = metrics.classification_metrics(scored, has_probabilities=self.loss == "logistic")
        counts = {"missing_values": features.missing, "unknown_features": features.unknown}
        return found | {"rows": table.rows} | {name: sum(by.values()) for name, by in counts.items() if by}

    def details(self) -> dict[str, Any]:
        facts = {name: getattr(self, name) for name in (*_SETTINGS, "classes")}
        facts |= {"features": self.recipe.width, "nonzero_coefficients": int(np.count_nonzero(self.coef))}
        facts["intercept"] = np.asarray(self.intercept).tolist()
        return {name: fact for name, fact in facts.items() if fact is not None and fact != {}}

    def largest_coefficients(self, count: int = 20) -> list[tuple[str, float]]:
        flat = self.coef.ravel()
        sizes = -np.abs(flat)
        largest = np.argpartition(sizes, count)[:count] if count < len(flat) else np.arange(len(flat))
        largest = largest[np.argsort(sizes[largest], kind="stable")]
        outputs, features = np.divmod(largest, self.recipe.width)
        names = self.recipe.names(features)
        if self.labels is not None and self.coef.ndim == 2:
            names = [
                f"{name} (class {self.labels.classes[k]})" for name, k in zip(names, outputs, strict=True)
            ]
        return list(zip(names, flat[largest].tolist(), strict=True))

    def contents(self) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        arrays, columns = self.recipe.contents()
        settings = {name: getattr(self, name) for name in _SETTINGS}
        settings |= {"columns": columns, "labels": None if self.labels is None else asdict(self.labels)}
        return {"coef": self.coef, "intercept": np.asarray(self.intercept), **arrays}, settings

    @classmethod
    def from_contents(cls, arrays: dict[str, np.ndarray], settings: dict[str, Any]) -> Self:
        recipe = Recipe.from_contents(arrays, settings["columns"])
        labels = settings["labels"] and Labels(**settings["labels"])
        outputs = (len(labels.classes),) if labels and len(labels.classes) > 2 else ()
        coef, intercept = (np.asarray(arrays[name], np.float64, order="C") for name in ("coef", "intercept"))
        if coef.shape != (*outputs, recipe.width) or intercept.shape != outputs:
            raise ValueError("its coefficients do not match its features and classes")
        saved = {name: settings[name] for name in _SETTINGS}
        return cls(
            coef=coef,
            intercept=intercept if outputs else float(intercept),
            labels=labels,
            recipe=recipe,
            **saved,
        )

    def _features(self, table: glade.Table) -> Features:
        features = Features(self.recipe, table, dtype=np.float64, centre=False)
        features.log_gaps()
        return features

    def _scorer(self, features: Features) -> Callable[[glade.Chunk], np.ndarray]:
        coef = np.ascontiguousarray(np.atleast_2d(self.coef))
        return lambda chunk: scores(features, chunk, coef, self.intercept)
