"""SGD on dense rows, which are float32 and padded to whole vectors.

A dense row fills vectors by itself, so candidates lie one after another, and a dropped one costs nothing.
`lanes[c, MOVING]` is candidate c's iterate and `lanes[c, AVERAGE]` the running average that it answers with.
"""

import functools
from typing import Any

import numpy as np

import glade
from glas import simd
from glas.models.linear.losses import Loss
from glas.models.spin_lock import acquire, release

MOVING, AVERAGE = 0, 1
VECTOR = 8
DAMPING = np.float32(0.3)
SETTLE_ROWS = 16  # the penalty and the average catch up this often, which halves the work of a row
_AVERAGES_IN_A_PASS = 256  # late in a long pass, more would add amounts too small for float32


@glade.jit(fastmath=True)
def scatter_dense(matrix: Any, ranges: Any, places: Any, centre: Any, scale: Any, out: Any) -> None:
    """Standardises the rows of `ranges`, and puts the i-th at `out[places[i]]`."""
    i = 0
    for block in range(len(ranges)):
        for row in range(ranges[block, 0], ranges[block, 1]):
            place = places[i]
            for j in range(matrix.shape[1]):
                out[place, j] = (matrix[row, j] - centre[j]) * scale[j]
            for j in range(matrix.shape[1], out.shape[1]):
                out[place, j] = -centre[j] * scale[j]
            i += 1


@glade.jit(fastmath=True)
def scatter_sparse(matrix: Any, ranges: Any, places: Any, centre: Any, scale: Any, out: Any) -> None:
    offsets, indices, values = matrix
    i = 0
    for block in range(len(ranges)):
        for row in range(ranges[block, 0], ranges[block, 1]):
            place = places[i]
            for j in range(out.shape[1]):
                out[place, j] = -centre[j] * scale[j]
            for entry in range(offsets[row], offsets[row + 1]):
                j = indices[entry]
                out[place, j] = (values[entry] - centre[j]) * scale[j]
            i += 1


@glade.jit(inline=True)
def _dot(rows: Any, row: int, lanes: Any, start: int, length: int) -> Any:
    even = odd = simd.splat(np.float32(0), VECTOR)
    j = 0
    while j + VECTOR < length:
        even = simd.fma(simd.load(rows, row + j, VECTOR), simd.load(lanes, start + j, VECTOR), even)
        j += VECTOR
        odd = simd.fma(simd.load(rows, row + j, VECTOR), simd.load(lanes, start + j, VECTOR), odd)
        j += VECTOR
    if j < length:
        even = simd.fma(simd.load(rows, row + j, VECTOR), simd.load(lanes, start + j, VECTOR), even)
    return simd.total(even + odd)


@functools.cache
def trainer(loss: Loss) -> Any:
    """The kernel that moves the candidates listed in `moving`. `steps` and `batch_sizes` follow that list."""
    terms = loss.terms
    greatest_bend = np.float32(loss.curvature)

    @glade.jit(fastmath=True)
    def train_dense(
        rows: Any,
        labels: Any,
        row_weights: Any,
        lanes: Any,
        moving: Any,
        steps: Any,
        batch_sizes: Any,
        l1: Any,  # each coordinate's penalty for one row
        l2: Any,
        least_bend: Any,  # of the loss, between a row's score and its label
        rows_before: int,
        slopes: Any,  # scratch: a ring, with a power of two of rows, that can hold the longest batch
        lock: Any,
    ) -> None:
        rows, lanes, lock = simd.borrow(rows), simd.borrow(lanes), simd.borrow(lock)
        count, length, ring = len(rows), rows.shape[1], len(slopes) - 1
        scores = np.zeros(slopes.shape[1], np.float32)
        batch_starts, settled = np.zeros(len(moving), np.int64), np.zeros(len(moving), np.int64)
        averaged = 0
        for i in range(count):
            seen, is_last = i + 1, i + 1 == count
            acquire(lock)
            for k in range(len(moving)):
                scores[k] = _dot(rows, i * length, lanes, moving[k] * 2 * length, length)
            leverage = _dot(rows, i * length, rows, i * length, length) * row_weights[i] * DAMPING
            for k in range(0, len(moving), VECTOR):
                slope = terms(simd.load(scores, k, VECTOR), simd.splat(labels[i], VECTOR), np.float32(0))[1]
                # An outlying row would throw its own score far past its label, so its step is shortened.
                bend = simd.minimum(simd.maximum(abs(slope), least_bend), greatest_bend)
                slope /= 1 + simd.load_first(steps, k, len(moving) - k, VECTOR) * leverage * bend
                simd.store(slopes, (i & ring, k), slope * row_weights[i])

            for k in range(len(moving)):
                if seen - batch_starts[k] < batch_sizes[k] and not is_last:
                    continue
                start = moving[k] * 2 * length
                for done in range(batch_starts[k], seen):
                    move = -steps[k] * slopes[done & ring, k]
                    for j in range(0, length, VECTOR):
                        row = simd.load(rows, done * length + j, VECTOR)
                        simd.store(lanes, start + j, simd.fma(row, move, simd.load(lanes, start + j, VECTOR)))
                batch_starts[k] = seen
                if seen - settled[k] >= SETTLE_ROWS or is_last:
                    owed = steps[k] * np.float32(seen - settled[k])
                    for j in range(0, length, VECTOR):
                        weights, reach = simd.load(lanes, start + j, VECTOR), simd.load(l1, j, VECTOR) * owed
                        weights -= simd.minimum(simd.maximum(weights, -reach), reach)
                        simd.store(lanes, start + j, weights / simd.fma(simd.load(l2, j, VECTOR), owed, 1))
                    settled[k] = seen

            if seen - averaged >= max(SETTLE_ROWS, rows_before // _AVERAGES_IN_A_PASS) or is_last:
                # An iterate counts in proportion to the rows that came before it in the pass.
                pull = np.float32(1 - ((rows_before + averaged) / (rows_before + seen)) ** 2)
                for k in range(len(moving)):
                    start = moving[k] * 2 * length
                    for j in range(start, start + length, VECTOR):
                        average = simd.load(lanes, j + length, VECTOR)
                        weights = simd.load(lanes, j, VECTOR)
                        simd.store(lanes, j + length, simd.fma(weights - average, pull, average))
                averaged = seen
            release(lock)

    return train_dense


@functools.cache
def scorer(loss: Loss) -> Any:
    """The kernel that sums the weighted losses of the rows' scores."""
    terms = loss.terms

    @glade.jit(fastmath=True)
    def sum_losses(scores: Any, labels: Any, row_weights: Any) -> float:
        total = simd.splat(0.0, VECTOR)
        for i in range(0, len(scores), VECTOR):
            left = min(len(scores) - i, VECTOR)
            score, label = simd.load_first(scores, i, left, VECTOR), simd.load_first(labels, i, left, VECTOR)
            value = terms(score, label, np.float32(0))[0] * simd.load_first(row_weights, i, left, VECTOR)
            total += simd.convert(value, np.float64)
        return simd.total(total)

    return sum_losses


@functools.cache
def curvatures(loss: Loss) -> Any:
    """The kernel that replaces each score by the loss's second derivative there."""
    terms = loss.terms

    @glade.jit(fastmath=True)
    def to_curvatures(scores: Any, labels: Any, smoothing: Any) -> Any:
        for i in range(len(scores)):
            scores[i] = terms(scores[i], labels[i], smoothing)[2]
        return scores

    return to_curvatures
