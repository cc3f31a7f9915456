"""SGD on sparse rows, for many candidates at the price of one cache miss a non-zero.

`lanes[slot]` holds one feature's weight in every candidate, and the last row the intercepts. The penalty is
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

LOOK_AHEAD = np.uint64(128)  # non-zeros; a tile's slots end in this many spare ones, of any value
_ONE, _PACES = np.uint64(1), np.uint64(2)


@glade.jit(inline=True, _nrt=False)
def _entries(offsets: Any, row: int) -> range:
    return range(np.uint64(offsets[row]), np.uint64(offsets[row + 1]))


@functools.cache
def _scores_of(width: int) -> Any:
    @glade.jit(inline=True, fastmath=True, _nrt=False)
    def scores(tile: Any, row: int, lanes: Any, stride: Any, base: Any) -> Any:
        """The row's score in `width` lanes. Two sums at once hide the time that an addition takes."""
        starts, slots, values = tile
        entry, stop = np.uint64(starts[row]), np.uint64(starts[row + 1])
        even, odd = simd.load(lanes, (len(lanes) - 1, base), width), simd.splat(np.float32(0), width)
        while entry + _ONE < stop:
            simd.prefetch(lanes, slots[entry + LOOK_AHEAD] * stride + base)
            even = simd.fma(simd.load(lanes, slots[entry] * stride + base, width), values[entry], even)
            entry += _ONE
            simd.prefetch(lanes, slots[entry + LOOK_AHEAD] * stride + base)
            odd = simd.fma(simd.load(lanes, slots[entry] * stride + base, width), values[entry], odd)
            entry += _ONE
        if entry < stop:
            simd.prefetch(lanes, slots[entry + LOOK_AHEAD] * stride + base)
            even = simd.fma(simd.load(lanes, slots[entry] * stride + base, width), values[entry], even)
        return even + odd

    return scores


@functools.cache
def trainer(loss: Loss, width: int, lane_count: int, has_l1: bool) -> Any:
    """The kernel that moves the `width` candidates from lane `first` on."""
    terms, scores = loss.terms, _scores_of(width)

    @glade.jit(fastmath=True, _nrt=False)
    def train_sparse(
        tile: Any,
        labels: Any,
        row_weights: Any,
        lanes: Any,
        first: int,
        paces: Any,  # for each slot, what a step is multiplied by: for the loss, and then for the penalty
        l1: Any,
        l2: Any,
        batch_sizes: Any,  # the distinct ones
        steps: Any,  # [batch size, lane]: zero where a lane has another batch size
        slopes: Any,  # scratch: a ring, with a power of two of rows, that can hold the longest batch
        waiting: Any,  # scratch: zero for each batch size
        lock: Any,
    ) -> None:
        offsets, slots, values = tile
        stride, base = np.uint64(lane_count), np.uint64(first if lane_count > width else 0)
        intercept, ring = len(lanes) - 1, len(slopes) - 1
        for i in range(len(labels)):
            acquire(lock)
            # Weights are fetched ahead during the dot, and paces during the update, to spread the load.
            score = scores(tile, i, lanes, stride, base)
            slope = terms(score, simd.splat(labels[i], width), np.float32(0))[1]
            simd.store(slopes, (i & ring, 0), slope * row_weights[i])

            for size in range(len(batch_sizes)):
                waiting[size] += 1
                if waiting[size] < batch_sizes[size] and i + 1 < len(labels):
                    continue
                step = simd.load(steps, (size, 0), width)
                decay, reach = step * -l2, step * l1
                for done in range(i + 1 - waiting[size], i + 1):
                    move = simd.load(slopes, (done & ring, 0), width) * -step
                    for entry in _entries(offsets, done):
                        simd.prefetch(paces, slots[entry + LOOK_AHEAD] * _PACES)
                        j = np.uint64(slots[entry])
                        rate, share = paces[j * _PACES], paces[j * _PACES + np.uint64(1)]
                        weights = simd.load(lanes, j * stride + base, width)
                        weights = weights * simd.maximum(simd.fma(decay, share, 1), 0)
                        weights = simd.fma(move, values[entry] * rate, weights)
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
    terms, scores = loss.terms, _scores_of(width)

    @glade.jit(fastmath=True, _nrt=False)
    def score_sparse(tile: Any, labels: Any, row_weights: Any, lanes: Any, first: int, losses: Any) -> None:
        stride, base = np.uint64(lanes.shape[1]), np.uint64(first)
        total = simd.load(losses, first, width)
        for i in range(len(labels)):
            score = scores(tile, i, lanes, stride, base)
            value = terms(score, simd.splat(labels[i], width), np.float32(0))[0]
            total += simd.convert(value * row_weights[i], np.float64)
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
