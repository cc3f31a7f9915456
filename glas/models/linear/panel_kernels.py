"""Kernels that apply many linear models to the same rows, with the models in vector lanes."""

from typing import Any

import numpy as np

import glade
from glas import simd

WIDTH = 8  # models in a vector, and rows or features whose sums stay in registers together
RUN = 128  # rows summed in the tile's type before the sum moves to float64


@glade.jit(_nrt=False)
def centre_rows(matrix: np.ndarray, ranges: np.ndarray, centre: np.ndarray, tile: np.ndarray) -> None:
    """Copy the rows, less `centre`, into the first columns of `tile`."""
    done, width = 0, matrix.shape[1]
    whole = width - width % WIDTH
    for r in range(len(ranges)):
        for row in range(ranges[r, 0], ranges[r, 1]):
            for j in range(0, whole, WIDTH):
                simd.prefetch(matrix, row * width + j + 1024)
                simd.store(tile, (done, j), simd.load(matrix, (row, j), WIDTH) - simd.load(centre, j, WIDTH))
            for j in range(whole, width):
                tile[done, j] = matrix[row, j] - centre[j]
            done += 1


@glade.jit(inline=True, _nrt=False)
def _eight_sums(
    x: np.ndarray, at: int, apart: int, onward: int, lanes: np.ndarray, lane: int, count: int
) -> Any:
    """For a below 8: the sum over b of x[at + a * apart + b * onward] times row b of `lanes` from `lane`."""
    s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = simd.splat(lanes.dtype.type(0), WIDTH)
    for _ in range(count):
        v = simd.load(lanes, lane, WIDTH)
        s0 = simd.fma(x[np.uint64(at)], v, s0)
        s1 = simd.fma(x[np.uint64(at + apart)], v, s1)
        s2 = simd.fma(x[np.uint64(at + 2 * apart)], v, s2)
        s3 = simd.fma(x[np.uint64(at + 3 * apart)], v, s3)
        s4 = simd.fma(x[np.uint64(at + 4 * apart)], v, s4)
        s5 = simd.fma(x[np.uint64(at + 5 * apart)], v, s5)
        s6 = simd.fma(x[np.uint64(at + 6 * apart)], v, s6)
        s7 = simd.fma(x[np.uint64(at + 7 * apart)], v, s7)
        at += onward
        lane += lanes.shape[1]
    return s0, s1, s2, s3, s4, s5, s6, s7


@glade.jit(_nrt=False)
def dense_scores(tile: np.ndarray, width: int, rows: int, models: np.ndarray, scores: np.ndarray) -> None:
    """scores = tile @ models. `tile` is flat, and like `scores` has room for a whole number of 8 rows."""
    for row in range(0, rows, WIDTH):
        for lane in range(0, models.shape[1], WIDTH):
            sums = _eight_sums(tile, row * width, width, 1, models, lane, len(models))
            for a in range(WIDTH):
                simd.store(scores, (row + a, lane), sums[a])


@glade.jit(_nrt=False)
def dense_gradients(
    tile: np.ndarray, width: int, rows: int, slopes: np.ndarray, gradients: np.ndarray
) -> None:
    """gradients += tile.T @ slopes."""
    for row in range(0, rows, RUN):
        count = min(RUN, rows - row)
        for j in range(0, width, WIDTH):
            for lane in range(0, slopes.shape[1], WIDTH):
                sums = _eight_sums(
                    tile, row * width + j, 1, width, slopes, row * slopes.shape[1] + lane, count
                )
                for a in range(WIDTH):
                    before = simd.load(gradients, (j + a, lane), WIDTH)
                    simd.store(gradients, (j + a, lane), before + simd.convert(sums[a], np.float64))


@glade.jit(_nrt=False)
def sparse_scores(
    offsets: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    ranges: np.ndarray,
    models: np.ndarray,
    scores: np.ndarray,
) -> None:
    """The last row of `models` holds the intercepts."""
    done = 0
    for r in range(len(ranges)):
        for row in range(ranges[r, 0], ranges[r, 1]):
            for lane in range(0, models.shape[1], WIDTH):
                total = simd.load(models, (len(models) - 1, lane), WIDTH)
                for at in range(offsets[row], offsets[row + 1]):
                    total = simd.fma(values[at], simd.load(models, (indices[at], lane), WIDTH), total)
                simd.store(scores, (done, lane), total)
            done += 1


@glade.jit(_nrt=False)
def sparse_gradients(
    offsets: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    ranges: np.ndarray,
    slopes: np.ndarray,
    gradients: np.ndarray,
    intercept: int,
    squared: bool,
) -> None:
    done = 0
    for r in range(len(ranges)):
        for row in range(ranges[r, 0], ranges[r, 1]):
            for lane in range(0, slopes.shape[1], WIDTH):
                slope = simd.load(slopes, (done, lane), WIDTH)
                simd.store(
                    gradients, (intercept, lane), simd.load(gradients, (intercept, lane), WIDTH) + slope
                )
                for at in range(offsets[row], offsets[row + 1]):
                    place, value = (indices[at], lane), np.float64(values[at])
                    value *= value if squared else 1
                    simd.store(gradients, place, simd.fma(value, slope, simd.load(gradients, place, WIDTH)))
            done += 1


@glade.jit(_nrt=False)
def spread_rows(
    offsets: np.ndarray, indices: np.ndarray, values: np.ndarray, ranges: np.ndarray, tile: np.ndarray
) -> None:
    """Add sparse rows to the dense rows of `tile`."""
    done = 0
    for r in range(len(ranges)):
        for row in range(ranges[r, 0], ranges[r, 1]):
            for at in range(offsets[row], offsets[row + 1]):
                tile[done, indices[at]] += values[at]
            done += 1
