"""SGD on sparse rows, for many candidates at the price of one cache miss a non-zero.

`lanes[j]` holds feature j's weight in every candidate, and its last row the intercepts. The penalty is
lazy: a feature pays an equal share of its own at each row that holds it, so a pass applies it once and a
row costs its non-zeros. That needs no clock, so it is as valid for a shared model as for a private one.
"""

import functools
from typing import Any

import numpy as np

import glade
from glas import simd
from glas.models.linear.losses import Loss
from glas.models.spin_lock import acquire, release

_PACES = np.uint64(2)
_ROWS_AHEAD = 4


@glade.jit(inline=True, _nrt=False)
def _entries(offsets: Any, row: int) -> range:
    return range(np.uint64(offsets[row]), np.uint64(offsets[row + 1]))


@glade.jit(inline=True, _nrt=False)
def _distance(offsets: Any, row: int, entry: int, entries: int) -> Any:
    """What to add to a row's entries to walk from `entry` instead, without passing the arrays' end."""
    return np.uint64(min(entry - offsets[row], entries - offsets[row + 1]))


@glade.jit(inline=True, _nrt=False)
def _fetch_row(offsets: Any, indices: Any, values: Any, rows: Any, i: int) -> None:
    """Rows come in random order, which the processor cannot foresee."""
    if i + 2 * _ROWS_AHEAD < len(rows):
        simd.prefetch(offsets, rows[i + 2 * _ROWS_AHEAD])
        row = rows[i + _ROWS_AHEAD]
        for entry in range(offsets[row], offsets[row + 1] + 15, 16):
            simd.prefetch(indices, entry)
            simd.prefetch(values, entry)


@functools.cache
def trainer(loss: Loss, width: int, lane_count: int, has_l1: bool) -> Any:
    """The kernel that moves the `width` candidates from lane `first` on."""
    terms = loss.terms

    @glade.jit(fastmath=True, _nrt=False)
    def train_sparse(
        matrix: Any,
        rows: Any,
        labels: Any,
        row_weights: Any,
        lanes: Any,
        first: int,
        paces: Any,  # for each feature, what a step is multiplied by: for the loss, and then for the penalty
        l1: Any,
        l2: Any,
        batch_sizes: Any,  # the distinct ones
        steps: Any,  # [batch size, lane]: zero where a lane has another batch size
        slopes: Any,  # scratch: a ring, with a power of two of rows, that can hold the longest batch
        waiting: Any,  # scratch: zero for each batch size
        lock: Any,
    ) -> None:
        offsets, indices, values = matrix
        stride, base = np.uint64(lane_count), np.uint64(first if lane_count > width else 0)
        intercept, ring = len(lanes) - 1, len(slopes) - 1
        for i in range(len(rows)):
            _fetch_row(offsets, indices, values, rows, i)
            # The next row's weights are fetched during this one's dot, and its paces during the update.
            following = offsets[rows[min(i + 1, len(rows) - 1)]]
            ahead = _distance(offsets, rows[i], following, len(indices))
            acquire(lock)
            score = simd.load(lanes, (intercept, first), width)
            for entry in _entries(offsets, rows[i]):
                simd.prefetch(lanes, np.uint64(indices[entry + ahead]) * stride + base)
                weights = simd.load(lanes, np.uint64(indices[entry]) * stride + base, width)
                score = simd.fma(weights, np.float32(values[entry]), score)
            slope = terms(score, simd.splat(labels[i], width), np.float32(0))[1]
            simd.store(slopes, (i & ring, 0), slope * row_weights[i])

            for size in range(len(batch_sizes)):
                waiting[size] += 1
                if waiting[size] < batch_sizes[size] and i + 1 < len(rows):
                    continue
                step = simd.load(steps, (size, 0), width)
                decay, reach = step * -l2, step * l1
                for done in range(i + 1 - waiting[size], i + 1):
                    ahead = _distance(offsets, rows[done], following, len(indices))
                    move = simd.load(slopes, (done & ring, 0), width) * -step
                    for entry in _entries(offsets, rows[done]):
                        simd.prefetch(paces, np.uint64(indices[entry + ahead]) * _PACES)
                        j = np.uint64(indices[entry])
                        rate, share = paces[j * _PACES], paces[j * _PACES + np.uint64(1)]
                        weights = simd.load(lanes, j * stride + base, width)
                        weights = weights * simd.maximum(simd.fma(decay, share, 1), 0)
                        weights = simd.fma(move, np.float32(values[entry] * rate), weights)
                        if has_l1:
                            weights -= simd.minimum(simd.maximum(weights, reach * -share), reach * share)
                        simd.store(lanes, j * stride + base, weights)
                    weights = simd.load(lanes, (intercept, first), width)
                    simd.store(lanes, (intercept, first), simd.fma(move, paces[-2], weights))
                waiting[size] = 0
            release(lock)

    return train_sparse


@functools.cache
def scorer(loss: Loss, width: int) -> Any:
    """The kernel that adds to `losses` those of the `width` frozen candidates from lane `first` on."""
    terms = loss.terms

    @glade.jit(fastmath=True)
    def score_sparse(
        matrix: Any, ranges: Any, labels: Any, row_weights: Any, lanes: Any, first: int, losses: Any
    ) -> None:
        offsets, indices, values = matrix
        stride, base, last = np.uint64(lanes.shape[1]), np.uint64(first), np.uint64(len(indices) - 1)
        total = simd.load(losses, first, width)
        i = 0
        for block in range(len(ranges)):
            for row in range(ranges[block, 0], ranges[block, 1]):
                score = simd.load(lanes, (len(lanes) - 1, first), width)
                for entry in _entries(offsets, row):
                    simd.prefetch(lanes, np.uint64(indices[min(entry + np.uint64(64), last)]) * stride + base)
                    weights = simd.load(lanes, np.uint64(indices[entry]) * stride + base, width)
                    score = simd.fma(weights, np.float32(values[entry]), score)
                value = terms(score, simd.splat(labels[i], width), np.float32(0))[0]
                total += simd.convert(value * row_weights[i], np.float64)
                i += 1
        simd.store(losses, first, total)

    return score_sparse


@glade.jit(fastmath=True)
def norms(lanes: Any, absolute: Any, squared: Any) -> None:
    """Adds each lane's sum of magnitudes and of squares, without the intercepts."""
    for lane in range(0, lanes.shape[1], 4):
        count = lanes.shape[1] - lane
        magnitudes = squares = simd.splat(0.0, 4)
        for j in range(len(lanes) - 1):
            weights = simd.convert(simd.load_first(lanes, (j, lane), count, 4), np.float64)
            magnitudes, squares = magnitudes + abs(weights), simd.fma(weights, weights, squares)
        simd.store_first(absolute, lane, count, magnitudes)
        simd.store_first(squared, lane, count, squares)


@glade.jit
def copy_lanes(lanes: Any, picks: Any, out: Any) -> None:
    if len(picks) == 1:
        for j in range(len(lanes)):
            out[j, 0] = lanes[j, picks[0]]
        return
    chosen = picks.astype(np.uint64)
    for j in range(len(lanes)):
        for first in range(0, len(picks), 4):
            for lane in range(4):
                out[j, np.uint64(first + lane)] = lanes[j, chosen[np.uint64(first + lane)]]
