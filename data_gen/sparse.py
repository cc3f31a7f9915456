"""Sparse rows whose features are as unevenly common as words."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np
import scipy.sparse

import glade
from data_gen.dataset import Batch, Dataset, noisy_labels, scattered, zipf_ranks

DISTINCT_WEIGHTS = 1 << 20  # wider models repeat their hidden weights
WEIGHT_SPREAD = 3.0


@dataclass(frozen=True, kw_only=True)
class Sparse(Dataset):
    """Sparse `features` with Zipf-distributed indices and rows of about unit length; a -1 or +1 `label`."""

    width: Annotated[int, "how many features"] = 1_000_000
    nonzeros: Annotated[int, "the mean number of non-zeros in a row"] = 55

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 2 * self.nonzeros <= self.width < 2**31:
            raise glade.InputError("width must be at least twice nonzeros, and below 2^31")

    @property
    def values_per_row(self) -> int:
        return 2 * self.nonzeros

    def batch(self, rng: np.random.Generator, rows: int) -> Batch:
        draws = rng.poisson(self._mean_draws, rows)
        longest = draws.max(initial=1)
        indices = np.full((rows, longest), self.width, np.int32)  # the padding sorts last
        drawn = np.arange(longest) < draws[:, None]
        indices[drawn] = scattered(zipf_ranks(rng, self.width, draws.sum()), self.width)
        indices.sort(axis=1)
        drawn[:, 1:] &= indices[:, 1:] != indices[:, :-1]
        offsets = np.concatenate([[0], np.cumsum(drawn.sum(axis=1))]).astype(np.int32)
        values = (rng.random(offsets[-1], np.float32) + 0.5) * self.nonzeros**-0.5
        features = scipy.sparse.csr_matrix((values, indices[drawn], offsets), (rows, self.width))
        folded = (values, features.indices % len(self._weights), offsets)
        margins = scipy.sparse.csr_matrix(folded, (rows, len(self._weights))) @ self._weights
        return {"label": noisy_labels(rng, margins - self._mean_margin), "features": features}

    @cached_property
    def _weights(self) -> np.ndarray:
        return WEIGHT_SPREAD * self.model_rng().standard_normal(min(self.width, DISTINCT_WEIGHTS), np.float32)

    @cached_property
    def _common_shares(self) -> np.ndarray:
        """The probability that a draw is each of the commonest features."""
        return np.diff(np.log1p(np.arange(min(self.width, 1 << 16) + 1))) / np.log1p(self.width)

    @cached_property
    def _mean_draws(self) -> float:
        """The draws that leave `nonzeros` distinct features in a row, found by fixed-point iteration."""
        shares, draws = self._common_shares, float(self.nonzeros)
        for _ in range(30):
            draws *= self.nonzeros / (draws * (1 - shares.sum()) - np.expm1(-draws * shares).sum())
        return draws

    @cached_property
    def _mean_margin(self) -> float:
        """Subtracted, so that the classes are balanced whatever the commonest features weigh."""
        presence = -np.expm1(-self._mean_draws * self._common_shares)
        slots = scattered(np.arange(len(presence)), self.width) % len(self._weights)
        return presence @ self._weights[slots] * self.nonzeros**-0.5
