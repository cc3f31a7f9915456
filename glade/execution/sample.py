"""What a pass has seen so far, and what follows from it about the whole table."""

import functools
import math
import statistics
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from glade.authoring.gla import GLA
from glade.authoring.stacks import merged, terminated
from glade.authoring.state import State, scaled
from glade.authoring.values import plain
from glade.execution.estimate import Estimate
from glade.execution.jackknife import jackknife

# Stopping at the first look whose interval is narrow favours intervals that are too narrow. Each look
# therefore spends only this share of the run's allowance for error.
_SHARE_PER_LOOK = 0.3


@dataclass(eq=False)
class Sample:
    """The rows read so far, as partial states over equal random parts of them."""

    gla: GLA
    parts: State  # a stack; the pass goes on writing to it after this look
    part_rows: np.ndarray
    rows: int  # in the table
    confidence: float
    rows_per_draw: float = 1.0  # rows are drawn singly from a shuffled table, and otherwise in blocks
    outliers_unseen: bool = False

    @functools.cached_property
    def rows_read(self) -> int:
        return int(self.part_rows.sum())

    @property
    def exact(self) -> bool:
        return self.rows_read == self.rows

    @functools.cached_property
    def state(self) -> State:
        """All the parts merged: a copy, which is yours to keep."""
        return merged(self.gla, self.parts)

    @functools.cached_property
    def value(self) -> Any:
        """`terminate` of the rows read, with no scaling to the table."""
        return plain(terminated(self.gla, self.state))

    @property
    def critical(self) -> float:
        """The standard errors to each side of an estimate, allowing for few parts and repeated looks."""
        return self.critical_for(int(np.count_nonzero(self.part_rows)))

    def critical_for(self, units: int) -> float:
        """The same, for a variance that was measured between this many units."""
        return _student_quantile(1 - (1 - self.confidence) * _SHARE_PER_LOOK / 2, max(1, units - 1))

    def total(self, part_sums: np.ndarray) -> tuple[Any, Any]:
        """The table's total, and the variance of that estimate, from a sum per part along axis 0.

        This is the usual estimator for sampling without replacement, written on deviations from the
        mean, since raw squares cancel.
        """
        sums = np.asarray(part_sums, np.float64)
        observed = sums.sum(axis=0)
        if self.exact:
            return observed, np.zeros_like(observed)
        scale, parts = self.rows / self.rows_read, np.count_nonzero(self.part_rows)
        if parts < 2:
            return observed * scale, np.full_like(observed, np.inf)
        deviations = sums - np.multiply.outer(self.part_rows / self.rows_read, observed)
        spread = np.einsum("k...,k...->...", deviations, deviations) * parts / (parts - 1)
        return observed * scale, spread * scale * (scale - 1)

    def unbounded(self) -> Estimate:
        """The value with the additive fields scaled up to the table, and no bounds."""
        return Estimate(terminated(self.gla, scaled(self.state, self.rows / max(1, self.rows_read))))

    def jackknife(self) -> Estimate:
        """That value with bounds, which hold where it is a smooth function of sums over rows."""
        return jackknife(self)

    def of(self, gla: GLA, parts: State) -> "Sample":
        """The same rows, as a wrapped GLA sees them."""
        return replace(self, gla=gla, parts=parts)


@functools.lru_cache(maxsize=256)
def _student_quantile(probability: float, freedom: int) -> float:
    if freedom >= 7:  # the Cornish-Fisher series is good to 0.5% here, and saves importing SciPy
        z = statistics.NormalDist().inv_cdf(probability)
        terms = (z**3 + z) / 4, (5 * z**5 + 16 * z**3 + 3 * z) / 96, (3 * z**7 + 19 * z**5 + 17 * z**3) / 384
        return z + math.fsum(term / freedom**power for power, term in enumerate(terms, 1))
    from scipy.special import stdtrit

    return float(stdtrit(freedom, probability))
