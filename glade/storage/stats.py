"""What is known of a column's values without reading them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np


@dataclass
class ScalarStats:
    """Over the rows that are present; None where there are none, and for text.

    The extremes have the column's own type. The mean and the population variance are floats, in days
    for dates and microseconds for timestamps. `counts` holds the rows of each code of a text column.
    """

    missing: int
    minimum: Any = None
    maximum: Any = None
    mean: float | None = None
    variance: float | None = None
    counts: np.ndarray | None = None


@dataclass
class VectorStats:
    """Per-feature float64 arrays, with zeros included and NaNs left out. `missing` counts the NaNs.

    `summary` has a row for each of mean, variance, minimum, maximum and non-zeros. A very wide sparse
    column keeps it only for the features in `used`, and spreads a row to the full width when it is read.
    """

    width: int
    missing: int
    summary: np.ndarray
    used: np.ndarray | None = None

    def _spread(self, row: int) -> np.ndarray:
        if self.used is None:
            return self.summary[row]
        spread = np.zeros(self.width)
        spread[self.used] = self.summary[row]
        return spread

    @cached_property
    def mean(self) -> np.ndarray:
        return self._spread(0)

    @cached_property
    def variance(self) -> np.ndarray:
        return self._spread(1)

    @cached_property
    def minimum(self) -> np.ndarray:
        return self._spread(2)

    @cached_property
    def maximum(self) -> np.ndarray:
        return self._spread(3)

    @cached_property
    def nonzeros(self) -> np.ndarray:
        return self._spread(4)
