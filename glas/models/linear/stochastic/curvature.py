"""The loss's Hessian, estimated from rows that a pass is reading anyway."""

from typing import Any, NamedTuple

import numpy as np

import glade

SURVEYED_ROWS = 65_536  # by each worker, at the start of a pass
_KEPT_ROWS = 8_000
_LEAST_RIDGE = 1e-5
_FLAT, _FAINTEST = 1e-12, 1e-10  # curvatures that are float32's rounding, and the least that it can work with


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


class Hessians(NamedTuple):
    seen: np.ndarray  # what the rows showed
    cautious: np.ndarray  # to take steps by: steeper wherever the sample may have missed something


def hessians(notes: Any, rows: float, scale: np.ndarray, variances: np.ndarray) -> Hessians:
    """For all `rows` rows, times a `scale` that leaves them these `variances` and curvatures below one."""
    surveyed, weight = max(notes.surveyed[0], 1), max(notes.surveyed[1], 1e-300)
    seen = notes.hessian * np.outer(scale, scale) * (rows / surveyed)
    squares = notes.squares * scale**2 / weight
    unseen = np.where(squares < variances / 2, variances - squares, 0) * (surveyed < rows)
    typical = np.trace(seen) / max(variances.sum(), 1e-300)
    # Features that agree exactly in the sample may differ in a row outside it. Those that differ a little,
    # as two dates do, need their small curvature.
    values, axes = np.linalg.eigh(np.nan_to_num(seen))
    flat = axes[:, values < _FLAT]
    ridge = max(_LEAST_RIDGE, 2 / surveyed - 2 / max(rows, 1))
    return Hessians(seen, seen + ridge * flat @ flat.T + np.diag(typical * unseen + _FAINTEST))
