"""The softmax's arithmetic on a tile's scores, with the classes in vector lanes."""

import numpy as np

import glade
from glas import simd

from .panel_kernels import WIDTH


@glade.jit(_nrt=False)
def to_odds(
    scores: np.ndarray,
    moves: np.ndarray,
    step: float,
    y: np.ndarray,
    weights: np.ndarray,
    odds: np.ndarray,
    norms: np.ndarray,
) -> float:
    """The summed loss at `scores + step * moves`, leaving each class's odds and each row's sum of them."""
    lanes, loss = scores.shape[1], 0.0
    zero = simd.splat(scores.dtype.type(0), WIDTH)
    for i in range(len(y)):
        highest = zero - np.inf
        for lane in range(0, lanes, WIDTH):
            score = simd.fma(step, simd.load(moves, (i, lane), WIDTH), simd.load(scores, (i, lane), WIDTH))
            simd.store(odds, (i, lane), score)
            highest = simd.maximum(score, highest)
        norms[i] = simd.greatest(highest)
    for i in range(len(y)):
        top, total = norms[i], zero
        loss += weights[i] * (top - odds[i, np.uint64(np.int64(y[i]))])
        for lane in range(0, lanes, WIDTH):
            odd = simd.exp(simd.load(odds, (i, lane), WIDTH) - top)
            simd.store(odds, (i, lane), odd)
            total += odd
        norms[i] = simd.total(total)
    logs = simd.splat(0.0, WIDTH)
    for i in range(0, len(y), WIDTH):
        norm = simd.maximum(simd.load_first(norms, i, len(y) - i, WIDTH), 1)
        logs = simd.fma(
            simd.convert(simd.log(norm), np.float64), simd.load_first(weights, i, len(y) - i, WIDTH), logs
        )
    return loss + simd.total(logs)


@glade.jit(_nrt=False)
def to_slopes(odds: np.ndarray, norms: np.ndarray, y: np.ndarray, weights: np.ndarray) -> None:
    """Turn the odds into the derivatives of each row's weighted loss by its scores."""
    for i in range(len(y)):
        factor = weights[i] / norms[i]
        for lane in range(0, odds.shape[1], WIDTH):
            simd.store(odds, (i, lane), simd.load(odds, (i, lane), WIDTH) * factor)
    for i in range(len(y)):
        odds[i, np.uint64(np.int64(y[i]))] -= weights[i]


@glade.jit(_nrt=False)
def to_curvatures(odds: np.ndarray, norms: np.ndarray, weights: np.ndarray, curvatures: np.ndarray) -> None:
    """The second derivatives of each row's weighted loss by each of its scores."""
    for i in range(len(norms)):
        for lane in range(0, odds.shape[1], WIDTH):
            chance = simd.load(odds, (i, lane), WIDTH) / norms[i]
            simd.store(curvatures, (i, lane), chance * (1 - chance) * weights[i])


@glade.jit
def pick_pairs(
    odds: np.ndarray, norms: np.ndarray, rates: np.ndarray, weights: np.ndarray, classes: int, phase: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """Systematic sampling: a pair is taken whenever the running sum of chances passes a whole number.

    Returns the picks' rows, their pairs' numbers, and the square roots of what they stand for.
    """
    room = len(norms) * classes * (classes - 1) // 2
    rows, pairs, roots = np.empty(room, np.int64), np.empty(room, np.int32), np.empty(room, odds.dtype)
    count = 0
    for i in range(len(norms)):
        scale, all_chances = weights[i] / norms[i] ** 2, 0.0
        for a in range(classes):
            all_chances += odds[i, a] * (norms[i] - odds[i, a]) * rates[i, a]
        if 0 < scale * all_chances < 1 - phase:
            phase += scale * all_chances
            continue
        pair = 0
        for a in range(classes):
            for b in range(a + 1, classes):
                curvature = scale * odds[i, a] * odds[i, b]
                chance = min(curvature * (rates[i, a] + rates[i, b]), 1.0)
                phase += chance
                if phase >= 1:
                    rows[count], pairs[count], roots[count] = i, pair, np.sqrt(curvature / chance)
                    count, phase = count + 1, phase - 1
                pair += 1
    return rows[:count], pairs[:count], roots[:count], phase
