"""The softmax Hessian, as a sum over rows and pairs of classes.

A row's term is x x' (x) (diag(p) - p p'), which is the sum over pairs k < l of p_k p_l x x' (x) v v', where
v = e_k - e_l. Few pairs compete for any one row, so only a sample of them is multiplied out. Each is picked
in proportion to its share of the Hessian's diagonal, which gives rare features and rare classes their due.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

import glade
from glas.features import Target

from .panel import Panel
from .softmax_kernels import pick_pairs, to_odds

WAITING_BYTES = 8 << 20  # of picked rows, which are multiplied out together


@dataclass
class SoftmaxCurvature(glade.GLA):
    panel: Panel
    target: Target
    lanes: np.ndarray  # the model
    # The chance of a pick is p_k p_l times the sum of these, for k and l, over the row's squared features.
    rates: np.ndarray

    def inputs(self) -> dict[str, Any]:
        return {name: glade.Stored(name) for name in self.panel.features.columns + self.target.columns}

    def init(self) -> dict[str, Any]:
        classes, size = len(self.target.totals), self.panel.width + 1
        return {"products": glade.Additive((classes * (classes - 1) // 2, size, size))}

    def accumulate(self, state: Any, chunk: glade.Chunk) -> None:
        y, weights = self.target.weighted_rows(chunk)
        classes, phase = len(self.target.totals), chunk.seed % 1021 / 1021
        waiting: list[tuple[np.ndarray, np.ndarray]] = []
        for tile in self.panel.tiles(chunk, lanes=self.panel.width + classes**2):
            odds = tile.scores(self.lanes)
            norms = np.empty(len(odds), odds.dtype)
            to_odds(odds, odds, 0.0, y[tile.span], weights[tile.span], odds, norms)
            rates = tile.squared().scores(self.rates)
            rows, pairs, roots, phase = pick_pairs(odds, norms, rates, weights[tile.span], classes, phase)
            waiting.append((tile.values[rows, : self.panel.width + 1] * roots[:, None], pairs))
            if sum(picked.nbytes for picked, _ in waiting) >= WAITING_BYTES or tile.span.stop == len(y):
                _multiply_out(waiting, state.products)
                waiting.clear()

    def terminate(self, state: Any) -> np.ndarray:
        """A square matrix over the weights of a flattened [features + 1, classes] model."""
        classes, size = len(self.target.totals), self.panel.width + 1
        hessian = np.zeros((size, classes, size, classes))
        first, second = np.triu_indices(classes, 1)
        hessian[:, first, :, second] = hessian[:, second, :, first] = -state.products
        every = np.arange(classes)
        hessian[:, every, :, every] = -hessian.sum(axis=3).transpose(1, 0, 2)
        return hessian.reshape(size * classes, -1)


def _multiply_out(picks: list[tuple[np.ndarray, np.ndarray]], products: np.ndarray) -> None:
    rows, pairs = map(np.concatenate, zip(*picks, strict=True))
    order = np.argsort(pairs, kind="stable")
    present, starts = np.unique(pairs[order], return_index=True)
    for pair, own in zip(present, np.split(rows[order], starts[1:]), strict=False):
        products[pair] += own.T @ own
