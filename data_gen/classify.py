"""A look-alike of classify50M: dense rows with noisy labels."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np

from data_gen.dataset import Batch, Dataset, noisy_labels

MARGIN_SPREAD = 2.0  # the best classifier is then right on about 78% of rows


@dataclass(frozen=True, kw_only=True)
class Classify(Dataset):
    """Dense float32 `features` and a noisy `label`: -1 or +1, or 0, 1, 2, ... for more classes."""

    rows: Annotated[int, "how many rows to make"] = 50_000_000
    width: Annotated[int, "how many features"] = 200
    correlated: Annotated[bool, "correlate the features, and give them unequal scales and means"] = False
    classes: Annotated[int, "how many labels"] = 2

    @property
    def values_per_row(self) -> int:
        return self.width + self.classes

    def batch(self, rng: np.random.Generator, rows: int) -> Batch:
        features = rng.standard_normal((rows, self.width), np.float32)
        margins = features @ self._latent_weights
        if self.classes == 2:
            label = noisy_labels(rng, margins[:, 0])
        else:
            label = np.argmax(margins + rng.gumbel(size=margins.shape), axis=1).astype(np.int32)
        if self.correlated:
            mixing, means = self._units
            features = features @ mixing
            features += means
        return {"label": label, "features": features}

    @cached_property
    def _mixing(self) -> np.ndarray:
        """Turns independent normals into unit-variance features whose spectrum falls as k^-1.5."""
        rotation = np.linalg.qr(self.model_rng(1).standard_normal((self.width, self.width)))[0]
        mixing = np.arange(1, self.width + 1)[:, None] ** -0.75 * rotation
        return mixing / np.linalg.norm(mixing, axis=0)

    @cached_property
    def _units(self) -> tuple[np.ndarray, np.ndarray]:
        """The mixing with scales between 0.1 and 100, and means about as large as the scales."""
        rng = self.model_rng(2)
        scales = 10 ** rng.uniform(-1, 2, self.width)
        means = scales * rng.standard_normal(self.width)
        return (self._mixing * scales).astype(np.float32), means.astype(np.float32)

    @cached_property
    def _latent_weights(self) -> np.ndarray:
        weights = self.model_rng().standard_normal((self.width, 1 if self.classes == 2 else self.classes))
        if self.correlated:
            weights = self._mixing @ weights
        return (MARGIN_SPREAD * weights / np.linalg.norm(weights, axis=0)).astype(np.float32)
