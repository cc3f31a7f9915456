"""k-means|| (Bahmani and others, 2012): draw far-flung candidates, weigh them, and cluster those."""

import math

import numpy as np

import glade
from glas.features import Features

from ..columns import require
from .nearest import Centers
from .passes import Assign, Draw

ROUNDS, DRAWN_PER_CLUSTER = 5, 2
_SAMPLE_ROWS, _SAMPLE_ROWS_PER_CLUSTER = 50_000, 200
_TRIES, _REFINEMENTS = 5, 10


def choose_start(run: glade.Run, features: Features, k: int) -> glade.Passes:
    """Early rounds draw from samples. The last sees every row, so that it finds small, distant clusters."""
    sample_rows = None if run.filtered else max(_SAMPLE_ROWS, _SAMPLE_ROWS_PER_CLUSTER * k)
    anywhere = Centers(features, np.zeros((1, features.width)))
    candidates = (yield glade.Pass(Draw(anywhere, 1, uniformly=True), rows=sample_rows)).value
    require(len(candidates), "there are no rows to cluster")
    rounds = 0
    while rounds < ROUNDS or len(candidates) < k:
        rounds += 1
        draw = Draw(Centers(features, candidates), DRAWN_PER_CLUSTER * k)
        sample = yield glade.Pass(draw, rows=sample_rows if rounds < ROUNDS else None)
        before, candidates = len(candidates), _distinct(np.concatenate((candidates, sample.value)))
        if sample.exact and len(candidates) == before:
            break
    require(len(candidates) >= k, f"k is {k:,}, but the data has only {len(candidates):,} distinct rows")
    sizes = (yield glade.Pass(Assign(Centers(features, candidates), with_sums=False))).state.sizes
    return _cluster_candidates(candidates, sizes.clip(1), k, np.random.default_rng(run.seed))


def _distinct(points: np.ndarray) -> np.ndarray:
    return np.array(list({(point + 0.0).tobytes(): point for point in points}.values()))


def _cluster_candidates(
    points: np.ndarray, weights: np.ndarray, k: int, random: np.random.Generator
) -> np.ndarray:
    """The best of a few weighted clusterings."""
    origin = np.average(points, axis=0, weights=weights)
    points = points - origin
    # Many more features than candidates only slow things down, so work within the candidates' span.
    coordinates = np.transpose(np.linalg.qr(points.T, mode="r")) if points.shape[1] > len(points) else points
    tries = [
        _refined(coordinates, weights, _spread_out(coordinates, weights, k, random)) for _ in range(_TRIES)
    ]
    _, clusters = min(tries, key=lambda one: one[0])
    return _means(points, weights, clusters, k) + origin


def _spread_out(points: np.ndarray, weights: np.ndarray, k: int, random: np.random.Generator) -> list[int]:
    """Greedy k-means++: draw a few points by weighted squared distance, and take the one that helps most."""
    norms = _norms(points)
    chosen = [random.choice(len(points), p=weights / weights.sum())]
    distances = _distances(points[chosen], points, norms)[0]
    while len(chosen) < k:
        chances = weights * (distances + np.finfo(float).tiny)
        chances[chosen] = 0
        drawn = random.choice(len(points), 2 + int(math.log(k)), p=chances / chances.sum())
        outcomes = np.minimum(distances, _distances(points[drawn], points, norms))
        best = np.argmin(outcomes @ weights)
        chosen.append(drawn[best])
        distances = outcomes[best]
    return chosen


def _refined(points: np.ndarray, weights: np.ndarray, chosen: list[int]) -> tuple[float, np.ndarray]:
    """The cost and each point's cluster after a few of Lloyd's steps, stopping short of an empty cluster."""
    k, norms = len(chosen), _norms(points)
    distances = _distances(points[chosen], points, norms)
    clusters = distances.argmin(axis=0)
    clusters[chosen] = np.arange(k)
    for _ in range(_REFINEMENTS):
        distances = _distances(_means(points, weights, clusters, k), points, norms)
        nearest = distances.argmin(axis=0)
        if np.array_equal(nearest, clusters) or len(np.unique(nearest)) < k:
            break
        clusters = nearest
    return float(distances[clusters, np.arange(len(points))] @ weights), clusters


def _means(points: np.ndarray, weights: np.ndarray, clusters: np.ndarray, k: int) -> np.ndarray:
    shares = (clusters == np.arange(k)[:, None]) * weights
    return shares / shares.sum(axis=1, keepdims=True) @ points


def _norms(points: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", points, points)


def _distances(centers: np.ndarray, points: np.ndarray, norms: np.ndarray) -> np.ndarray:
    return np.maximum(_norms(centers)[:, None] - 2 * centers @ points.T + norms, 0)
