"""The loops over ratings.

Users and items are numbered together, as *nodes*. A model's flat weights hold each node's factors, padded
to whole vectors, and then each node's bias.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

import glade
from glas import simd
from glas.models.spin_lock import acquire, release

# `pace` has these four for each node. A step multiplies by keep, and adds pull times the negative gradient.
_KEEP, _PULL, _BIAS_KEEP, _BIAS_PULL = range(4)
_LINE = 16  # float32 values in a cache line
_AHEAD = 16  # ratings between a prefetch and its use
_ZERO, _ONE = np.float32(0), np.float32(1)


class Ratings(NamedTuple):
    users: np.ndarray  # uint32 nodes
    items: np.ndarray
    values: np.ndarray  # float32, standardised

    def between(self, start: int, stop: int) -> "Ratings":
        return Ratings(self.users[start:stop], self.items[start:stop], self.values[start:stop])


class Kernels(NamedTuple):
    residuals: Any
    descend: Any
    add_gradient: Any


def joined(pieces: list[Ratings]) -> Ratings:
    return Ratings(*map(np.concatenate, zip(*pieces, strict=True)))


def aligned_copy(weights: np.ndarray) -> np.ndarray:
    """As float32 from the start of a cache line, so that a node's factors span as few lines as they can."""
    room = np.empty(len(weights) + _LINE, np.float32)
    copy = room[-room.ctypes.data // room.itemsize % _LINE :][: len(weights)]
    copy[:] = weights
    return copy


def padded_width(rank: int) -> int:
    return -(-rank // 8) * 8


def parts(weights: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Views of each node's padded factors, and of its bias."""
    nodes = len(weights) // (width + 1)
    return weights[:-nodes].reshape(nodes, width), weights[-nodes:]


@glade.jit(inline=True)
def offset(node: Any, width: int) -> Any:
    """Where a node's factors start. A node fits in 32 bits, and this may not."""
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
    def nudge(weights: Any, biases: int, user: Any, item: Any, error: Any, pace: Any) -> None:
        user_keep, user_pull = pace[4 * user + _KEEP], pace[4 * user + _PULL] * error
        item_keep, item_pull = pace[4 * item + _KEEP], pace[4 * item + _PULL] * error
        for k in range(0, width, 8):
            left = simd.load(weights, offset(user, width) + k, 8)
            right = simd.load(weights, offset(item, width) + k, 8)
            simd.store(weights, offset(user, width) + k, simd.fma(right, user_pull, left * user_keep))
            simd.store(weights, offset(item, width) + k, simd.fma(left, item_pull, right * item_keep))
        for node in (user, item):
            place = np.uint64(biases + node)
            weights[place] = (
                weights[place] * pace[4 * node + _BIAS_KEEP] + error * pace[4 * node + _BIAS_PULL]
            )

    @glade.jit(fastmath=True, _nrt=False)
    def descend(weights: Any, ratings: Any, errors: Any, pace: Any, batch: int, lock: Any) -> None:
        """SGD. All the errors of a batch are found before any of its steps is taken."""
        biases, rows = len(weights) // (width + 1) * width, np.uint64(len(errors))
        for first in range(np.uint64(0), rows, np.uint64(batch)):
            members = range(first, min(first + np.uint64(batch), rows))
            for row in members:
                errors[row] = residual(weights, biases, ratings, row)
                simd.prefetch(pace, offset(ratings.users[row], 4))
                simd.prefetch(pace, offset(ratings.items[row], 4))
            acquire(lock)
            for row in members:
                nudge(weights, biases, ratings.users[row], ratings.items[row], errors[row], pace)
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


@glade.jit(fastmath=True, _nrt=False)
def fill_pace(rates: Any, decays: Any, step: np.float32, pace: Any) -> None:
    """Each rating pays its share of the penalty implicitly, so that no size of it can overshoot."""
    for k in range(np.uint64(len(rates))):
        keep = _ONE / (_ONE + step * rates[k] * decays[k])
        pace[np.uint64(2) * k], pace[np.uint64(2) * k + np.uint64(1)] = keep, keep * step * rates[k]
