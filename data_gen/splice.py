"""A look-alike of splice: windows of DNA as positional k-mers, with rare positives."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np
import scipy.sparse

import glade
from data_gen.dataset import Batch, Dataset

BASES = 4
LENGTH = 60
MOTIF = slice(20, 40)
SINGLES = BASES * LENGTH


@dataclass(frozen=True, kw_only=True)
class Splice(Dataset):
    """Binary `features` for the base and the k-mer at each of 60 positions; `label` +1 marks a site."""

    width: Annotated[int, "how many features; it sets k, which is 9 at the default"] = 13_000_000
    positives: Annotated[float, "the share of rows that are splice sites"] = 0.01

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 1000 <= self.width < 2**31 or not 0 < self.positives < 1:
            raise glade.InputError("width must be from 1,000 to 2^31, and positives between 0 and 1")

    @property
    def values_per_row(self) -> int:
        return 2 * LENGTH

    def batch(self, rng: np.random.Generator, rows: int) -> Batch:
        is_site = rng.random(rows) < self.positives
        dna = rng.integers(BASES, size=(rows, LENGTH), dtype=np.int32)
        conserved = rng.random((is_site.sum(), len(self._consensus))) < self._conservation
        dna[is_site, MOTIF] = np.where(conserved, self._consensus, dna[is_site, MOTIF])

        k = next(k for k in range(2, LENGTH) if SINGLES + (LENGTH - k + 1) * BASES**k >= self.width)
        positions = LENGTH - k + 1
        slots = (self.width - SINGLES) // positions
        kmers = sum(dna[:, shift : shift + positions] << 2 * shift for shift in range(k))
        singles = dna + BASES * np.arange(LENGTH, dtype=np.int32)
        indices = np.hstack([singles, kmers % slots + SINGLES + slots * np.arange(positions, dtype=np.int32)])
        offsets = np.arange(rows + 1, dtype=np.int32) * indices.shape[1]
        parts = (np.ones(indices.size, np.float32), indices.ravel(), offsets)
        label = np.where(is_site, 1, -1).astype(np.int8)
        return {"label": label, "features": scipy.sparse.csr_matrix(parts, (rows, self.width))}

    @cached_property
    def _consensus(self) -> np.ndarray:
        return self.model_rng().integers(BASES, size=MOTIF.stop - MOTIF.start)

    @cached_property
    def _conservation(self) -> np.ndarray:
        """How often a site keeps the consensus base: most often in the motif's middle."""
        return 0.85 * np.exp(-np.abs(np.linspace(-2, 2, len(self._consensus))))
