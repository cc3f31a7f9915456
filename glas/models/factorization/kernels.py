"""The loops over ratings.

Users and items are numbered together, as *nodes*. A model's flat weights hold each node's factors, padded
to whole vectors, and then each node's bias.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

import glade
from glas import simd
from glas.models.key_index import mix
from glas.models.spin_lock import acquire, release

RATE, DECAY, BIAS_RATE, BIAS_DECAY = range(4)  # the columns of `pace`
_LINE = 16  # float32 values in a cache line
_AHEAD = 8  # ratings between a prefetch and its use
_ZERO, _ONE = np.float32(0), np.float32(1)


class Ratings(NamedTuple):
    users: np.ndarray  # int32 nodes
    items: np.ndarray
    values: np.ndarray  # float32, standardised


class Kernels(NamedTuple):
    residuals: Any
    descend: Any
    add_gradient: Any


def padded_width(rank: int) -> int:
    return -(-rank // 8) * 8


def parts(weights: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Views of each node's padded factors, and of its bias."""
    nodes = len(weights) // (width + 1)
    return weights[:-nodes].reshape(nodes, width), weights[-nodes:]


@glade.jit(inline=True)
def offset(node: Any, width: int) -> Any:
    """Where a node's factors start. Nodes are int32, and this is not."""
    return np.int64(node) * width


@functools.cache
def kernels(width: int) -> Kernels:
    """For factors of this `padded_width`. As a constant, it unrolls the loops over them."""

    @glade.jit(inline=True)
    def prefetch(weights: Any, biases: int, node: Any) -> None:
        for k in range(0, width, _LINE):
            simd.prefetch(weights, offset(node, width) + k)
        simd.prefetch(weights, offset(node, width) + width - 1)
        simd.prefetch(weights, biases + node)

    @glade.jit(fastmath=True, inline=True)
    def residual(weights: Any, biases: int, ratings: Any, row: Any) -> Any:
        """The rating less its prediction."""
        later = min(row + np.uint64(_AHEAD), np.uint64(len(ratings.users) - 1))
        prefetch(weights, biases, ratings.users[later])
        prefetch(weights, biases, ratings.items[later])
        user, item = ratings.users[row], ratings.items[row]
        products = simd.splat(_ZERO, 8)
        for k in range(0, width, 8):
            left = simd.load(weights, offset(user, width) + k, 8)
            products = simd.fma(left, simd.load(weights, offset(item, width) + k, 8), products)
        bias = weights[np.uint64(biases + user)] + weights[np.uint64(biases + item)]
        return ratings.values[row] - bias - simd.total(products)

    @glade.jit(fastmath=True, _nrt=False)
    def residuals(weights: Any, ratings: Any, errors: Any) -> None:
        biases = len(weights) // (width + 1) * width
        for row in range(np.uint64(len(errors))):
            errors[row] = residual(weights, biases, ratings, row)

    @glade.jit(fastmath=True, inline=True)
    def nudge(weights: Any, biases: int, user: Any, item: Any, error: Any, pace: Any, step: Any) -> None:
        """One rating's step. The penalty is taken implicitly, so that no size of it can overshoot."""
        user_rate, item_rate = step * pace[user, RATE], step * pace[item, RATE]
        user_keep, item_keep = (
            _ONE / (_ONE + step * pace[user, DECAY]),
            _ONE / (_ONE + step * pace[item, DECAY]),
        )
        user_pull, item_pull = user_keep * user_rate * error, item_keep * item_rate * error
        for k in range(0, width, 8):
            left = simd.load(weights, offset(user, width) + k, 8)
            right = simd.load(weights, offset(item, width) + k, 8)
            simd.store(weights, offset(user, width) + k, simd.fma(right, user_pull, left * user_keep))
            simd.store(weights, offset(item, width) + k, simd.fma(left, item_pull, right * item_keep))
        nudge_bias(weights, biases, user, error, pace, step)
        nudge_bias(weights, biases, item, error, pace, step)

    @glade.jit(fastmath=True, inline=True)
    def nudge_bias(weights: Any, biases: int, node: Any, error: Any, pace: Any, step: Any) -> None:
        place = np.uint64(biases) + node
        weights[place] = (weights[place] + step * pace[node, BIAS_RATE] * error) / (
            _ONE + step * pace[node, BIAS_DECAY]
        )

    @glade.jit(fastmath=True, _nrt=False)
    def descend(weights: Any, ratings: Any, errors: Any, pace: Any, step: Any, batch: int, lock: Any) -> None:
        """SGD. All the errors of a batch are found before any of its steps is taken."""
        biases, rows = len(weights) // (width + 1) * width, np.uint64(len(errors))
        for first in range(np.uint64(0), rows, np.uint64(batch)):
            members = range(first, min(first + np.uint64(batch), rows))
            for row in members:
                errors[row] = residual(weights, biases, ratings, row)
                simd.prefetch(pace, (ratings.users[row], 0))
                simd.prefetch(pace, (ratings.items[row], 0))
            acquire(lock)
            for row in members:
                user, item = np.uint64(ratings.users[row]), np.uint64(ratings.items[row])
                nudge(weights, biases, user, item, errors[row], pace, step)
            release(lock)

    @glade.jit(fastmath=True, _nrt=False)
    def add_gradient(weights: Any, ratings: Any, errors: Any, gradient: Any) -> None:
        biases = len(weights) // (width + 1) * width
        for row in range(len(errors)):
            user, item = ratings.users[row], ratings.items[row]
            for node, other in ((user, item), (item, user)):
                for k in range(0, width, 8):
                    slope = simd.convert(
                        simd.load(weights, offset(other, width) + k, 8) * errors[row], np.float64
                    )
                    place = offset(node, width) + k
                    simd.store(gradient, place, simd.load(gradient, place, 8) - slope)
                gradient[biases + node] -= errors[row]

    return Kernels(residuals, descend, add_gradient)


@glade.jit(_nrt=False)
def keep_side(ratings: Any, one_in: int, held_out: bool, salt: int) -> int:
    """Moves the held-out ratings, or the others, to the front, and counts them.

    The user and item alone decide a rating's side, so it is the same on every worker and in every pass.
    """
    kept, limit = np.uint64(0), np.uint64((1 << 40) // one_in)
    for row in range(np.uint64(len(ratings.users))):
        user, item = ratings.users[row], ratings.items[row]
        ratings.users[kept], ratings.items[kept], ratings.values[kept] = user, item, ratings.values[row]
        kept += np.uint64((mix(((np.int64(user) << 32) + item) ^ salt) < limit) == held_out)
    return np.int64(kept)
