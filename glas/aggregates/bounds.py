"""Allowing for the rows that a sample may have missed altogether.

The spread of a sample says nothing of values that it does not hold. A few such rows can always be hiding,
and the column's extremes limit how far they can move the answer.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

import glade


def known_extremes(table: glade.Table, name: str) -> tuple[Any, Any] | None:
    """A stored column's least and greatest value. In memory, finding them would take a whole scan."""
    stats = table[name].stats if table.path is not None else None
    if stats is None or stats.minimum is None:
        return None
    return np.asarray(stats.minimum, np.float64), np.asarray(stats.maximum, np.float64)


def hidden_rows(sample: glade.Sample) -> float:
    """The most rows of one kind that the sample could all have missed, at the run's confidence."""
    if sample.exact:
        return 0.0
    return math.log1p(-sample.confidence) / math.log1p(-sample.rows_read / sample.rows)


def can_bound_counts(sample: glade.Sample) -> np.ndarray:
    """Whether each group has enough evidence for counts of rows, in which an outlier is one row like any."""
    return glade.enough_evidence(replace(sample, outliers_unseen=False))


def known_critical(sample: glade.Sample) -> float:
    """The standard errors to each side, for a variance that is known rather than measured between parts."""
    return sample.critical_for(10**6)


def widened(estimate: glade.Estimate, down: Any, up: Any) -> glade.Estimate:
    """Add independent allowances to each side. An infinite allowance withholds the bounds."""
    if estimate.low is None:
        return estimate
    with np.errstate(invalid="ignore", over="ignore"):
        low = estimate.value - np.hypot(estimate.value - estimate.low, np.maximum(down, 0))
        high = estimate.value + np.hypot(estimate.high - estimate.value, np.maximum(up, 0))
    known = np.isfinite(low) & np.isfinite(high)
    return replace(estimate, low=np.where(known, low, np.nan), high=np.where(known, high, np.nan))
