"""The Hessian of a linear model, from rows picked in proportion to their importance.

With a rare class or a sharp corner nearly all the curvature lies in a few rows, and a rare feature shows only
in rows far from the centre. Scoring a row is cheap next to its outer product, so many rows are scored and few
are multiplied out.
"""

from typing import Any

import numpy as np

import glade

from .candidates import LinearCandidates
from .tiles import GRADIENTS, SLACK

LEAST_BATCH = 512  # dense rows that wait to be multiplied together


class Curvature(glade.GLA):
    """Sums h x x' over rows x = (features - `shift`, 1), where h is the row's curvature.

    A row is taken with the chance h max(1, z^2) / `threshold`, where z is its score by the line's direction.
    """

    def __init__(self, candidates: LinearCandidates, threshold: float, shift: np.ndarray) -> None:
        self.candidates, self.threshold, self.shift = candidates, threshold, shift
        self.columns = candidates.objective.inputs()

    def inputs(self) -> dict[str, Any]:
        return self.columns

    def init(self) -> dict[str, Any]:
        return {"products": glade.Additive((len(self.shift) + 1,) * 2), "waiting": []}

    def accumulate(self, state: Any, chunk: "glade.Chunk") -> None:
        unused = np.zeros((SLACK + 1, 1)), np.zeros((0, GRADIENTS), self.candidates.sums_type)
        shift, phase = glade.read_only(self.shift), chunk.seed % 1021 / 1021
        bearings = np.empty((2, len(chunk)), self.candidates.real)
        for matrix, ranges, at in self.candidates.scan(*unused, chunk, bearings):
            rows, weights, phase = _pick(ranges, at, bearings, 1 / self.threshold, phase)
            if isinstance(matrix, tuple):
                _add_sparse_products(matrix, rows, weights, shift, state.products)
            else:
                state.waiting.append(_gather(matrix, rows, weights, shift))
        if sum(map(len, state.waiting)) >= max(LEAST_BATCH, len(shift) // 2):
            state.products += _products(state.waiting)
            state.waiting.clear()

    def merge(self, state: Any, other: Any) -> None:
        state.products += other.products
        state.waiting.extend(other.waiting)

    def terminate(self, state: Any) -> np.ndarray:
        if self.candidates.features.is_sparse:
            return state.products + np.tril(state.products, -1).T
        return state.products + _products(state.waiting) if state.waiting else state.products


def _products(batches: list[np.ndarray]) -> np.ndarray:
    rows = batches[0] if len(batches) == 1 else np.concatenate(batches)
    return rows.T @ rows


def add_mirrored(matrix: np.ndarray, a: np.ndarray, b: np.ndarray) -> None:
    """matrix += a b' + b a'"""
    matrix += np.array([a, b]).T @ np.array([b, a])


@glade.jit
def _pick(
    ranges: np.ndarray, at: int, bearings: np.ndarray, rate: float, phase: float
) -> tuple[np.ndarray, np.ndarray, float]:
    """Systematic sampling: a row is taken whenever the running sum of chances passes a whole number."""
    rows, weights = np.empty(bearings.shape[1], np.int64), np.empty(bearings.shape[1])
    count = 0
    for r in range(len(ranges)):
        for row in range(ranges[r, 0], ranges[r, 1]):
            curvature, distance = bearings[0, np.uintp(at)], bearings[1, np.uintp(at)]
            chance = min(rate * curvature * max(distance * distance, 1.0), 1.0)
            phase += chance
            at += 1
            if phase >= 1:
                rows[count], weights[count] = row, curvature / chance
                count, phase = count + 1, phase - 1
    return rows[:count], weights[:count], phase


@glade.jit
def _gather(matrix: np.ndarray, rows: np.ndarray, weights: np.ndarray, shift: np.ndarray) -> np.ndarray:
    width = len(shift)
    gathered = np.empty((len(rows), width + 1), matrix.dtype)
    for i in range(len(rows)):
        root, row = np.sqrt(weights[i]), rows[i]
        for j in range(width):
            gathered[i, j] = (matrix[row, j] - shift[j]) * root
        gathered[i, width] = root
    return gathered


@glade.jit
def _add_sparse_products(
    matrix: Any, rows: np.ndarray, weights: np.ndarray, shift: np.ndarray, lower: np.ndarray
) -> None:
    offsets, indices, values = matrix
    width = len(shift)
    shifted = np.empty(width)
    for i in range(len(rows)):
        start = np.uintp(offsets[rows[i]])
        for a in range(np.uintp(offsets[rows[i] + 1]) - start):
            j = np.uintp(indices[start + a])
            shifted[a] = values[start + a] - shift[j]
            scaled = weights[i] * shifted[a]
            for b in range(a + np.uintp(1)):
                lower[j, np.uintp(indices[start + b])] += scaled * shifted[b]
            lower[width, j] += scaled
        lower[width, width] += weights[i]
