"""The distribution from which speculative descent draws its step sizes."""

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

NARROWEST, WIDEST = 0.35, 4.0  # limits on the standard deviation of a logarithm
MEMORY = 0.3  # the weight of the old distribution in an update


class StepDistribution:
    """A normal distribution over the logarithms of one or more positive parameters, learned from losses.

    `StepDistribution(0.1)` draws arrays of shape (s,), and `StepDistribution([0.1, 32])` of shape (s, 2).
    """

    def __init__(
        self, centre: float | Sequence[float], spread: float | Sequence[float] = 2.0, seed: int = 0
    ) -> None:
        self.shape = np.shape(centre)
        self.mean = np.log(np.atleast_1d(centre).astype(float))
        self.covariance = np.diag(np.broadcast_to(np.square(spread), self.mean.shape).astype(float))
        self.random = np.random.default_rng(seed)

    @property
    def centre(self) -> np.ndarray:
        """The median of each parameter."""
        return np.exp(self.mean).reshape(self.shape)

    def draw(self, count: int) -> np.ndarray:
        """One draw from each of `count` equally likely slices, so that even a few cover the range."""
        slices = [np.arange(count)] + [self.random.permutation(count) for _ in self.mean[1:]]
        shares = (np.array(slices) + self.random.uniform(0.1, 0.9, (len(slices), count))) / count
        normal = np.array([list(map(NormalDist().inv_cdf, row)) for row in shares.tolist()])
        logs = self.mean + (np.linalg.cholesky(self.covariance) @ normal).T
        return np.exp(logs).reshape(count, *self.shape)

    def update(self, draws: np.ndarray, losses: np.ndarray, baseline: float = np.inf) -> None:
        """Moves towards the draws with low losses. `baseline` is the loss of taking no step.

        If no draw is finite and below the baseline, the first parameter, the step, shrinks.
        """
        logs = np.log(draws).reshape(len(losses), -1)
        useful = np.isfinite(losses) & (losses < baseline)
        if not useful.any():
            self.mean[0] = logs[:, 0].min() - max(np.sqrt(self.covariance[0, 0]), 1.0)
            self._set_covariance(2 * self.covariance)
            return
        likelihood = _likelihood(losses[useful], baseline)
        mean = likelihood @ logs[useful]
        deviations = logs[useful] - mean
        covariance = MEMORY * self.covariance + (1 - MEMORY) * (deviations.T * likelihood) @ deviations
        self.mean = MEMORY * self.mean + (1 - MEMORY) * mean

        # Where an extreme draw wins, the best value may lie beyond it.
        winner = logs[useful][np.argmin(losses[useful])]
        outwards = (winner == logs.max(axis=0)).astype(float) - (winner == logs.min(axis=0))
        spread = np.sqrt(np.diag(self.covariance))
        self.mean = np.where(outwards, winner + outwards * spread / 2, self.mean)
        widening = np.where(outwards, (1.5 if len(losses) > 2 else 1.0) * spread**2 - np.diag(covariance), 0)
        self._set_covariance(covariance + np.diag(np.maximum(widening, 0)))

    def _set_covariance(self, covariance: np.ndarray) -> None:
        variances, axes = np.linalg.eigh(covariance)
        self.covariance = (axes * np.clip(variances, NARROWEST**2, WIDEST**2)) @ axes.T


def _likelihood(losses: np.ndarray, baseline: float) -> np.ndarray:
    """Weights that sum to one and fall off with the excess over the least loss, whatever its units."""
    excess = losses - losses.min()
    scale = min(float(np.median(excess)), (baseline - losses.min()) / 2) / 2
    weights = np.exp(-excess / scale) if scale > 0 else (excess == 0).astype(float)
    return weights / weights.sum()


class StepLadder:
    """Steps for a direction that comes with its own length, so that a step of one is tried first."""

    RUNGS = (1, 0.5, 1.6, 0.2, 2.5, 0.07, 0.75, 0.02, 1.25, 4, 0.33, 0.12, 0.04, 8, 0.008, 0.002)

    def __init__(self) -> None:
        self.centre = 1.0

    def draw(self, count: int) -> np.ndarray:
        more = np.geomspace(1e-5, 6, count - len(self.RUNGS)) if count > len(self.RUNGS) else np.empty(0)
        return self.centre * np.concatenate([self.RUNGS[:count], more])

    def update(self, draws: np.ndarray, losses: np.ndarray, baseline: float = np.inf) -> None:
        self.centre = 1.0 if (losses < baseline).any() else draws.min() / 4
