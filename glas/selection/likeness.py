"""Whether the rows outside each fold say as much about every feature as the whole table does."""

from collections.abc import Generator
from dataclasses import dataclass
from typing import Any

import numpy as np

import glade
from glas.models.linear.panel import Panel, padded
from glas.models.linear.problem import Problem

from .folds import BUCKETS, Folds

SAMPLE_ROWS = 30_000
LEAST_SHARE = 0.7  # of a feature's variance


def folds_are_alike(problem: Problem, folds: Folds) -> Generator[glade.Pass, Any, bool]:
    """Not where a feature varies mostly within one fold, as a rare category does."""
    features = problem.features
    panel = Panel(features, features.mean, problem.dtype)
    rows = SAMPLE_ROWS if features.table_rows > SAMPLE_ROWS else None
    sample = yield glade.Pass(_TrainingMoments(problem, folds, panel), rows=rows)
    moments = sample.state.moments[:, : features.width + 1, : folds.count]
    means, squares = moments[:, :-1] / np.maximum(moments[0, -1], 1)
    is_kept = squares - means**2 >= LEAST_SHARE * features.variance[:, None]
    return bool(is_kept[features.variance > 0].all())


@dataclass
class _TrainingMoments(glade.GLA):
    """The features' sums, and sums of squares, over the rows outside each fold."""

    problem: Problem
    folds: Folds
    panel: Panel

    def inputs(self) -> dict[str, Any]:
        return self.problem.inputs(*self.folds.columns)

    def init(self) -> dict[str, Any]:
        return {"moments": glade.Additive((2, *self.panel.sums_shape(self.folds.count)))}

    def accumulate(self, state: Any, chunk: glade.Chunk) -> None:
        _, weights = self.problem.target.weighted_rows(chunk)
        folds, lanes = self.folds.groups(chunk) // BUCKETS, np.arange(padded(self.folds.count))
        for tile in self.panel.tiles(chunk, len(lanes)):
            trains_on = (folds[tile.span, None] != lanes) & (weights[tile.span, None] > 0)
            for moment, sums in zip((tile, tile.squared()), state.moments, strict=True):
                moment.add_gradients(trains_on.astype(self.panel.dtype), sums)
