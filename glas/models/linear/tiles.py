"""The step that dense and sparse kernels share: from a tile's scores to every candidate's loss and slopes.

Candidates lie on one line, so x.(w + a p) = x.w + a (x.p) gives all their scores from two dot products.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import glade
from glas import simd

from .losses import Loss

TILE = 64  # rows handled together, which stay in cache between their scores and their gradients

# The rows of the scratch array `tile`. The living candidates' slopes follow, one row each.
SCORE, SHIFT, LABEL, WEIGHT, CURVATURE, SLOPES = range(6)
# The rows of `losses`, which has a column for each candidate.
SMOOTHED, TRUE, SLACK = range(3)
# `sums` has a row for each feature and one for the intercept. The Hessian's diagonal is its first column,
# and each graded candidate's gradient follows.
DIAGONAL, GRADIENTS = range(2)
GROUP = 4  # candidates whose gradients are updated together


class Models(NamedTuple):
    """The living candidates of a line, as the kernels read them. Those that are graded come first."""

    vectors: np.ndarray  # the origin's and the direction's coefficients, in the kernel's layout
    intercept: float
    intercept_shift: float
    steps: np.ndarray
    slots: np.ndarray  # each one's number in the whole line
    graded: int
    curved: bool  # whether the Hessian's diagonal is needed
    smoothing: float
    blur: float  # a wider smoothing, whose curvature a row also shows to the Hessian


# A stage of a kernel: compiled apart, so that its loop has all the registers, and counting no references.
stage = glade.jit(_nrt=False)


@glade.jit(inline=True)
def new_tile(models: Models, dtype: Any) -> np.ndarray:
    return np.zeros((SLOPES + len(models.steps) + GROUP, TILE), dtype)


@functools.cache
def tile_losses(loss: Loss, real: Any) -> Callable[..., None]:
    """Compiles the step for one loss and float type."""
    terms, corner = loss.terms, loss.corner or _no_corner
    has_corner = loss.corner is not None
    lanes = 4 * simd.REGISTER_BYTES // np.dtype(real).itemsize

    @stage
    def add_losses(
        tile: np.ndarray,
        count: int,
        at: int,
        labels: np.ndarray,
        weights: np.ndarray,
        models: Models,
        losses: np.ndarray,
        sums: np.ndarray,
        bearings: np.ndarray,
    ) -> None:
        """`at` is the tile's place in the chunk. Any `bearings` get each row's curvature and shift."""
        zero = simd.splat(real(0), lanes)
        smoothing = zero + models.smoothing
        for row in range(0, count, lanes):
            simd.store(tile, (LABEL, row), simd.load_first(labels, at + row, count - row, lanes))
            if len(weights):
                simd.store(tile, (WEIGHT, row), simd.load_first(weights, at + row, count - row, lanes))
            else:
                simd.store(tile, (WEIGHT, row), simd.load_first(_ONES, 0, count - row, lanes))

        for k in range(len(models.steps)):
            step, slot = models.steps[k], models.slots[k]
            intercept = zero + (models.intercept + step * models.intercept_shift)
            values = slopes = bends = true_values = slacks = zero
            for row in range(0, count, lanes):
                label, weight = simd.load(tile, (LABEL, row), lanes), simd.load(tile, (WEIGHT, row), lanes)
                score = simd.fma(
                    simd.load(tile, (SHIFT, row), lanes), step, simd.load(tile, (SCORE, row), lanes)
                )
                score += intercept
                value, slope, curvature = terms(score, label, smoothing)
                values = simd.fma(weight, value, values)
                slopes += weight * slope
                simd.store(tile, (SLOPES + k, row), weight * slope)
                if k == 0:
                    bends += weight * curvature
                    simd.store(tile, (CURVATURE, row), weight * curvature)
                if has_corner:
                    true_value, slack = corner(score, label, slope)
                    true_values = simd.fma(weight, true_value, true_values)
                    slacks = simd.fma(weight, slack, slacks)
            losses[SMOOTHED, slot] += simd.total(values)
            if has_corner:
                losses[TRUE, slot] += simd.total(true_values)
                losses[SLACK, slot] += simd.total(slacks)
            if k < models.graded:
                sums[len(sums) - 1, GRADIENTS + slot] += simd.total(slopes)
                if k == 0:
                    sums[len(sums) - 1, DIAGONAL] += simd.total(bends)

        for row in range(0, count if len(bearings) else 0, lanes):
            curvature = simd.load(tile, (CURVATURE, row), lanes)
            if has_corner:
                score = simd.load(tile, (SCORE, row), lanes) + models.intercept
                blurred = terms(score, simd.load(tile, (LABEL, row), lanes), zero + models.blur)[2]
                curvature = simd.maximum(curvature, blurred * simd.load(tile, (WEIGHT, row), lanes))
            shift = simd.load(tile, (SHIFT, row), lanes) + models.intercept_shift
            simd.store_first(bearings, (0, at + row), count - row, curvature)
            simd.store_first(bearings, (1, at + row), count - row, shift)

    return add_losses


_ONES = np.ones(TILE, np.float32)


@glade.jit(inline=True)
def _no_corner(score: Any, label: Any, slope: Any) -> tuple[Any, Any]:
    return score, score
