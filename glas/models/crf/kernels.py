"""Forward-backward and Viterbi, with the labels in vector lanes.

The weights are a matrix with a column for each label, padded to whole vectors. Its rows are the transitions
from each label, then those from a sentence's start and to its end, then the attributes. `allowed` has the
shape of the transition rows, and holds 1 or 0.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

import glade
from glas import simd
from glas.models.crf.label_vectors import row_sums
from glas.models.spin_lock import acquire, release

RATE, DECAY = 0, 1  # the columns of `pace`: a row's share of the step, and the penalty that each use carries
FAR_BELOW = np.float32(-1e9)
# No factor of a path falls below e^-30 of the best, so a float32 product of two cannot vanish.
_LOG_FLOOR = np.float32(-30)
_ZERO, _ONE = np.float32(0), np.float32(1)


class Kernels(NamedTuple):
    sweep: Any
    viterbi: Any


class Workspace(NamedTuple):
    moves: np.ndarray  # the exponentials of the transitions
    reverse: np.ndarray  # their transpose
    slopes: np.ndarray  # the gradient of the transitions
    alpha: np.ndarray  # [token, label]
    emitted: np.ndarray  # [token, label]: the exponentials of the state scores, and later those times beta
    norms: np.ndarray  # what alpha was multiplied by, at each token and at the end
    spare: np.ndarray  # one row
    padding: np.ndarray  # 0 for a label, FAR_BELOW for a lane of padding


@functools.cache
def kernels(width: int) -> Kernels:
    """For weights of this `padded_width`."""
    score_token, combine = row_sums(width)

    @glade.jit(fastmath=True, inline=True, _nrt=False)
    def nudge(target: Any, row: int, slopes: Any, at: int, size: Any, keep: Any) -> None:
        for j in range(0, width, 8):
            change = simd.convert(simd.load(slopes, (at, j), 8) * size, target.dtype)
            simd.store(target, (row, j), (simd.load(target, (row, j), 8) - change) * keep)

    @glade.jit(fastmath=True, inline=True, _nrt=False)
    def forward(weights: Any, sentences: Any, first: int, length: int, labels: Any, work: Any) -> float:
        """Fills alpha, normalised at each token, and returns log Z less the labels' state scores."""
        moves, alpha, emitted, norms, padding = work.moves, work.alpha, work.emitted, work.norms, work.padding
        count = len(moves) - 2
        loss, product = 0.0, 1.0
        for t in range(length):
            score_token(weights, sentences, first + t, emitted, t)
            tops = simd.splat(FAR_BELOW, 8)
            for j in range(0, width, 8):
                tops = simd.maximum(simd.load(emitted, (t, j), 8) + simd.load(padding, j, 8), tops)
            top = simd.greatest(tops)
            loss += top - emitted[t, labels[first + t]]
            for j in range(0, width, 8):
                below = simd.minimum(simd.load(emitted, (t, j), 8) - top, _ZERO)
                simd.store(emitted, (t, j), simd.exp(simd.maximum(below, _LOG_FLOOR)))
        for t in range(length):
            if t:
                combine(alpha[t - 1, :count], moves, 0, alpha, t)
            sums = simd.splat(_ZERO, 8)
            for j in range(0, width, 8):
                reach = simd.load(alpha, (t, j), 8) if t else simd.load(moves, (count, j), 8)
                simd.store(alpha, (t, j), reach * simd.load(emitted, (t, j), 8))
                sums += simd.load(alpha, (t, j), 8)
            norm = simd.total(sums)
            norms[t] = _ONE / norm
            for j in range(0, width, 8):
                simd.store(alpha, (t, j), simd.load(alpha, (t, j), 8) * norms[t])
            product *= norm
            if not 1e-200 < product < 1e200:
                loss, product = loss + math.log(product), 1.0
        closing = _ZERO
        for j in range(count):
            closing += alpha[length - 1, j] * moves[count + 1, j]
        norms[length] = _ONE / closing
        return loss + math.log(product * closing)

    @glade.jit(fastmath=True, inline=True, _nrt=False)
    def backward(first: int, length: int, work: Any, marginals: Any, expected: Any) -> None:
        """Writes each token's marginals, and adds each transition's expected count."""
        moves, reverse, alpha, emitted, norms = work.moves, work.reverse, work.alpha, work.emitted, work.norms
        count, spare = len(moves) - 2, work.spare
        for j in range(0, width, 8):
            simd.store(spare, (0, j), simd.load(moves, (count + 1, j), 8) * norms[length])
        for t in range(length - 1, -1, -1):
            for j in range(0, width, 8):
                beta = simd.load(spare, (0, j), 8)
                simd.store(marginals, (first + t, j), simd.load(alpha, (t, j), 8) * beta)
                simd.store(emitted, (t, j), simd.load(emitted, (t, j), 8) * norms[t] * beta)
            combine(emitted[t, :count], reverse, 0, spare, 0)
        for i in range(count):
            combine(alpha[: length - 1, i], emitted, 1, spare, 0)
            for j in range(0, width, 8):
                pairs = simd.load(spare, (0, j), 8) * simd.load(moves, (i, j), 8)
                simd.store(expected, (i, j), simd.load(expected, (i, j), 8) + pairs)
        for row, token in ((count, first), (count + 1, first + length - 1)):
            nudge(expected, row, marginals, token, -_ONE, _ONE)

    @glade.jit(fastmath=True, _nrt=False)
    def sweep(
        weights: Any,
        allowed: Any,
        sentences: Any,
        labels: Any,
        order: Any,
        work: Any,
        residuals: Any,
        target: Any,
        pace: Any,
        step: Any,
        batch: int,
        lock: Any,
    ) -> float:
        """Returns the summed negative log-likelihood of the sentences that `order` numbers.

        Unless `residuals` is empty, it receives their tokens' marginals, less 1 at each label. Then, for each
        batch of sentences, every row of `target` in use moves by -step * rate * gradient, and shrinks.
        """
        offsets, starts = sentences.offsets, sentences.starts
        moves, reverse, slopes = work.moves, work.reverse, work.slopes
        count, loss, filled = len(allowed) - 2, 0.0, 0
        for opening in range(0, len(order), batch):
            members, applied = order[opening : opening + batch], filled
            top = _exponentiate_transitions(weights, allowed, moves, reverse, slopes)
            for sentence in members:
                first, length = offsets[sentence], offsets[sentence + 1] - offsets[sentence]
                if length == 0:
                    continue
                loss += forward(weights, sentences, first, length, labels, work)
                if len(residuals):
                    backward(filled, length, work, residuals, slopes)
                previous = count
                for token in range(first, first + length):
                    loss += top - weights[previous, labels[token]]
                    slopes[previous, labels[token]] -= _ONE
                    previous = labels[token]
                    if len(residuals):
                        residuals[filled, previous] -= _ONE
                    filled += 1
                loss += top - weights[count + 1, previous]
                slopes[count + 1, previous] -= _ONE
            if step == 0:
                continue
            acquire(lock)
            for row in range(count + 2):
                rate = step * pace[row, RATE]
                keep = _ONE / (_ONE + rate * pace[row, DECAY] * np.float32(len(members)))
                nudge(target, row, slopes, row, rate, keep)
            for sentence in members:
                for token in range(offsets[sentence], offsets[sentence + 1]):
                    for entry in range(np.uint64(starts[token]), np.uint64(starts[token + 1])):
                        used = np.uint64(sentences.attributes[entry])
                        rate = step * pace[used, RATE]
                        keep = _ONE / (_ONE + rate * pace[used, DECAY])
                        nudge(target, used, residuals, applied, rate * sentences.values[entry], keep)
                    applied += 1
            release(lock)
        return loss

    @glade.jit(fastmath=True, _nrt=False)
    def viterbi(weights: Any, transitions: Any, sentences: Any, best: Any, labels: Any) -> None:
        """Writes each sentence's most likely labels. Forbidden `transitions` are far below the others."""
        offsets, count = sentences.offsets, len(transitions) - 2
        for sentence in range(len(offsets) - 1):
            first, length = offsets[sentence], offsets[sentence + 1] - offsets[sentence]
            top = _ZERO
            for t in range(length):
                score_token(weights, sentences, first + t, best, t)
                for j in range(0, width, 8):
                    reach = simd.load(transitions, (count, j), 8)
                    for i in range(count if t else 0):
                        through = simd.load(transitions, (i, j), 8) + (best[t - 1, i] - top)
                        reach = simd.maximum(reach, through) if i else through
                    simd.store(best, (t, j), simd.load(best, (t, j), 8) + reach)
                top = best[t, 0]  # taken off the next token's scores, so that long sentences keep precision
                for i in range(count):
                    top = max(top, best[t, i])
            for t in range(length - 1, -1, -1):
                winner, top = 0, np.float32(-np.inf)
                for i in range(count):
                    onward = (
                        transitions[count + 1, i]
                        if t == length - 1
                        else transitions[i, labels[first + t + 1]]
                    )
                    if best[t, i] + onward > top:
                        winner, top = i, best[t, i] + onward
                labels[first + t] = winner

    return Kernels(sweep, viterbi)


@glade.jit(fastmath=True)
def _exponentiate_transitions(weights: Any, allowed: Any, moves: Any, reverse: Any, slopes: Any) -> Any:
    """Fills `moves` and its transpose, scaled by the top weight, which it returns. Clears `slopes`."""
    count, width = len(allowed) - 2, allowed.shape[1]
    tops = simd.splat(_ZERO, 8)
    for i in range(count + 2):
        for j in range(0, width, 8):
            tops = simd.maximum(simd.load(weights, (i, j), 8), tops)
    top = simd.greatest(tops)
    for i in range(count + 2):
        for j in range(0, width, 8):
            factor = simd.exp(simd.maximum(simd.load(weights, (i, j), 8) - top, _LOG_FLOOR))
            simd.store(moves, (i, j), factor * simd.load(allowed, (i, j), 8))
            simd.store(slopes, (i, j), simd.splat(_ZERO, 8))
    for i in range(np.uint64(count)):
        for k in range(np.uint64(count)):
            reverse[i, k] = moves[k, i]
    return top
