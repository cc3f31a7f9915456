"""SGD on dense rows, which are float32 and padded to whole vectors.

A dense row fills vectors by itself, so candidates lie one after another, and a dropped one costs nothing.
`lanes[c, MOVING]` is candidate c's iterate and `lanes[c, AVERAGE]` the running average that it answers with.
`lanes[c, PRESSURE]` is the L1 term's subgradient, from -1 to 1, as it was last found.
"""

import functools
from typing import Any

import numpy as np

import glade
from glas import simd
from glas.models.linear.losses import Loss
from glas.models.spin_lock import acquire, release

MOVING, AVERAGE, PRESSURE, PARTS = range(4)
VECTOR = 8
DAMPING = np.float32(0.6)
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


@glade.jit(inline=True)
def _add_multiple(lanes: Any, start: int, rows: Any, row: int, factor: Any, length: int) -> None:
    for j in range(0, length, VECTOR):
        moved = simd.fma(simd.load(rows, row + j, VECTOR), factor, simd.load(lanes, start + j, VECTOR))
        simd.store(lanes, start + j, moved)


@glade.jit(fastmath=True, _nrt=False)
def _settle(lanes: Any, candidate: int, pulls: Any, owed: Any) -> None:
    """Applies the drift and a proximal step on the penalties, for steps that add up to `owed`."""
    drift, l1, l2, axes = pulls
    length, along_own_axes = len(drift), owed * np.float32(len(axes) == 0)
    start = candidate * PARTS * length
    for j in range(0, length, VECTOR):
        weights = simd.fma(simd.load(drift, j, VECTOR), -owed, simd.load(lanes, start + j, VECTOR))
        reach = simd.load(l1, j, VECTOR) * along_own_axes
        weights -= simd.minimum(simd.maximum(weights, -reach), reach)
        simd.store(lanes, start + j, weights / simd.fma(simd.load(l2, j, VECTOR), owed, 1))

    # Along turned axes L1's step has no closed form. One sweep of dual descent improves on the last answer.
    for j in range(len(axes)):
        _add_multiple(lanes, start, axes, j * length, -owed * l1[j] * lanes[candidate, PRESSURE, j], length)
    for j in range(len(axes)):
        reach_of_one = owed * l1[j] * _dot(axes, j * length, axes, j * length, length)
        if reach_of_one > 0:
            before = lanes[candidate, PRESSURE, j]
            wanted = before + _dot(axes, j * length, lanes, start, length) / reach_of_one
            after = lanes[candidate, PRESSURE, j] = min(max(wanted, np.float32(-1)), np.float32(1))
            if after != before:
                _add_multiple(lanes, start, axes, j * length, owed * l1[j] * (before - after), length)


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
        at_anchor: Any,  # each row's slope there
        lanes: Any,
        paces: Any,
        pulls: Any,  # see `Coordinates.pulls`
        shape: Any,  # of the loss: its smoothing, and its least bend between a row's score and its label
        rows_before: int,
        lock: Any,
    ) -> None:
        rows, lanes, lock = glade.borrowed(rows), glade.borrowed(lanes), glade.borrowed(lock)
        (moving, steps, batch_sizes), (smoothing, least_bend) = paces, shape
        count, length = rows.shape
        ring = 0  # the mask of a ring of slopes that can hold the longest batch
        for size in batch_sizes:
            while ring + 1 < min(size, count):
                ring = 2 * ring + 1
        scores = np.zeros(len(moving) + VECTOR, np.float32)
        slopes = np.zeros((ring + 1, len(scores)), np.float32)
        batch_starts, settled = np.zeros(len(moving), np.int64), np.zeros(len(moving), np.int64)
        settle_rows = max(SETTLE_ROWS, len(pulls[3]))
        average_rows = settle_rows * max(1, rows_before // (_AVERAGES_IN_A_PASS * settle_rows))
        averaged = 0
        for i in range(count):
            seen, is_last = i + 1, i + 1 == count
            acquire(lock)
            for k in range(len(moving)):
                scores[k] = _dot(rows, i * length, lanes, moving[k] * PARTS * length, length)
            leverage = _dot(rows, i * length, rows, i * length, length) * row_weights[i] * DAMPING
            for k in range(0, len(moving), VECTOR):
                slope = terms(simd.load(scores, k, VECTOR), simd.splat(labels[i], VECTOR), smoothing)[1]
                slope -= at_anchor[i]
                # An outlying row would throw its own score far past its label, so its step is shortened.
                bend = simd.minimum(simd.maximum(abs(slope), least_bend), greatest_bend)
                damping = 1 + simd.load_first(steps, k, len(moving) - k, VECTOR) * leverage * bend
                simd.store(slopes, (i & ring, k), slope * row_weights[i] / damping)

            for k in range(len(moving)):
                if seen - batch_starts[k] < batch_sizes[k] and not is_last:
                    continue
                for done in range(batch_starts[k], seen):
                    move = -steps[k] * slopes[done & ring, k]
                    _add_multiple(lanes, moving[k] * PARTS * length, rows, done * length, move, length)
                batch_starts[k] = seen
                if seen - settled[k] >= settle_rows or is_last:
                    _settle(lanes, moving[k], pulls, steps[k] * np.float32(seen - settled[k]))
                    settled[k] = seen

            if seen - averaged >= average_rows or is_last:
                # An iterate counts by the square of the rows that came before it in the pass.
                pull = np.float32(1 - ((rows_before + averaged) / (rows_before + seen)) ** 3)
                for k in range(len(moving)):
                    start = moving[k] * PARTS * length
                    for j in range(start, start + length, VECTOR):
                        average = simd.load(lanes, j + length, VECTOR)
                        weights = simd.load(lanes, j, VECTOR)
                        simd.store(lanes, j + length, simd.fma(weights - average, pull, average))
                averaged = seen
            release(lock)

    return train_dense


@functools.cache
def evaluator(loss: Loss) -> Any:
    """The kernel that turns scores [model, row] into true losses, and the smoothed loss's two derivatives."""
    terms, has_corner = loss.terms, loss.corner is not None

    @glade.jit(fastmath=True)
    def evaluate(scores: Any, labels: Any, smoothing: Any) -> Any:
        out = np.empty((3, *scores.shape), np.float32)
        for k in range(len(scores)):
            for i in range(0, len(labels), VECTOR):
                left = len(labels) - i
                score = simd.load_first(scores, (k, i), left, VECTOR)
                label = simd.load_first(labels, i, left, VECTOR)
                value, slope, bend = terms(score, label, smoothing)
                if has_corner:
                    value = terms(score, label, np.float32(0))[0]
                simd.store_first(out, (0, k, i), left, value)
                simd.store_first(out, (1, k, i), left, slope)
                simd.store_first(out, (2, k, i), left, bend)
        return out

    return evaluate
