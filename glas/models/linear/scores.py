"""A fitted model's scores, x.w + b, summed in float64."""

import numpy as np

import glade
from glas.features import Features


def scores(features: Features, chunk: glade.Chunk, coef: np.ndarray, intercept: np.ndarray) -> np.ndarray:
    """[rows, outputs], for `coef` [outputs, features] and an intercept that allows for `features.shift`."""
    out = np.empty((len(chunk), len(coef)))
    coef = glade.read_only(coef)
    for matrix, ranges, offset in features.rows(chunk):
        if isinstance(matrix, tuple):
            _sparse_scores(*matrix, glade.read_only(ranges), coef, out[offset:])
        else:
            _dense_scores(matrix, glade.read_only(ranges), coef, out[offset:])
    out += intercept
    return out


@glade.jit(fastmath=True, _nrt=False)
def _dense_scores(matrix: np.ndarray, ranges: np.ndarray, coef: np.ndarray, out: np.ndarray) -> None:
    done = 0
    for r in range(len(ranges)):
        for row in range(ranges[r, 0], ranges[r, 1]):
            for k in range(len(coef)):
                total = 0.0
                for j in range(matrix.shape[1]):
                    total += matrix[row, j] * coef[k, j]
                out[done, k] = total
            done += 1


@glade.jit(fastmath=True, _nrt=False)
def _sparse_scores(
    offsets: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    ranges: np.ndarray,
    coef: np.ndarray,
    out: np.ndarray,
) -> None:
    done = 0
    for r in range(len(ranges)):
        for row in range(ranges[r, 0], ranges[r, 1]):
            for k in range(len(coef)):
                total = 0.0
                for at in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
                    total += values[at] * coef[k, np.uint32(indices[at])]
                out[done, k] = total
            done += 1
