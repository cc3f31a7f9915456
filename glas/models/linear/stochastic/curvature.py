"""The loss's Hessian, estimated from rows that a pass is reading anyway."""

from typing import Any

import numpy as np

import glade

SURVEYED_ROWS = 65_536  # by each worker, at the start of a pass
_KEPT_ROWS = 8_000


def fields(length: int) -> dict[str, Any]:
    return {
        "hessian": glade.Additive((length, length)),
        "squares": glade.Additive(length),
        "surveyed": glade.Additive(2),  # rows, and their weight
    }


def add(
    notes: Any, rows: np.ndarray, row_weights: np.ndarray, bends: np.ndarray, reach: np.ndarray, expected: int
) -> None:
    """Adds some of `expected` rows, which come in random order, with the loss's second derivative at each.

    `reach` is a row's squared length after whitening. Rows are kept in proportion to their share of the
    curvature, so a few thousand suffice even if the ones that matter are rare.
    """
    importance = (bends * row_weights * reach).astype(np.float64)
    chances = np.minimum(importance * (_KEPT_ROWS / expected / max(importance.mean(), 1e-300)), 1)
    kept = np.flatnonzero(np.diff(np.floor(np.cumsum(chances)), prepend=0))
    sample, weights = rows[kept].astype(np.float64), row_weights[kept] / chances[kept]
    notes.squares += weights @ np.square(sample)
    notes.surveyed += len(rows), row_weights.sum(dtype=np.float64)
    sample *= np.sqrt(weights * bends[kept])[:, None]
    notes.hessian += sample.T @ sample


def hessian(notes: Any, rows: float, variances: np.ndarray) -> np.ndarray:
    """For all `rows` rows, whose features have these `variances`."""
    surveyed, weight = notes.surveyed
    estimate = notes.hessian * (rows / max(surveyed, 1))
    # A direction in which the sample is flat may be steep for a row outside it.
    seen = notes.squares / max(weight, 1e-300)
    unseen = np.where(seen < variances / 2, variances - seen, 0) * (surveyed < rows)
    return estimate + np.diag(unseen * np.trace(estimate) / max(variances.sum(), 1e-300))
