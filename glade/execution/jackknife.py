"""Bounds for any smooth GLA: leave out each part of the sample in turn, and see how the value moves."""

from typing import TYPE_CHECKING, Any

import numpy as np

from glade.authoring.stacks import merge_into, terminated
from glade.authoring.state import State, copied, rows_used, scaled, stack_shape
from glade.authoring.values import is_numeric, map_leaves
from glade.execution.estimate import Estimate

if TYPE_CHECKING:
    from glade.execution.sample import Sample

# Below these, a rare value or a heavy tail may not have shown itself yet.
LEAST_DRAWS = 128
LEAST_ROWS_USED = 200
LEAST_SHARE_OF_PARTS_USED = 0.75
# When one part holds more of the variance than this, an outlier does, and there may be more to come.
_GREATEST_SHARE_OF_VARIANCE = 0.6


def jackknife(sample: "Sample") -> Estimate:
    """Works on stacks too, giving each group its own bounds."""
    value = sample.unbounded().value
    trusted = enough_evidence(sample)
    if not trusted.any():
        return Estimate(value)
    scale = sample.rows / (sample.rows_read - sample.part_rows)
    replicates = terminated(sample.gla, scaled(_each_left_out(sample), scale))
    try:
        reach = map_leaves(lambda *leaves: _reach(sample, trusted, *leaves), value, replicates)
    except (KeyError, ValueError, TypeError, IndexError):  # the value's very shape depends on the rows
        return Estimate(value)
    low = map_leaves(lambda leaf, by: None if by is None else leaf - by, value, reach)
    high = map_leaves(lambda leaf, by: None if by is None else leaf + by, value, reach)
    return Estimate(value, low, high)


def enough_evidence(sample: "Sample") -> np.ndarray:
    """Whether the spread between parts can be believed, for each group."""
    used = rows_used(sample.parts)
    return np.asarray(
        (sample.rows_read >= LEAST_DRAWS * sample.rows_per_draw and len(used) >= 8 and sample.part_rows.all())
        & (not sample.outliers_unseen)
        & (used.sum(axis=0) >= LEAST_ROWS_USED)
        & ((used > 0).mean(axis=0) >= LEAST_SHARE_OF_PARTS_USED)
    )


def _each_left_out(sample: "Sample") -> State:
    """A stack whose state k merges every part but k.

    After step j, `window[k]` merges the 2^j parts that follow k, around a circle. The windows that make
    up all but one part are then a handful of merges of whole stacks.
    """
    gla, count = sample.gla, stack_shape(sample.parts)[0]

    def turned(stack: State, by: int) -> State:
        return stack[(np.arange(count) + by) % count]

    window, width, covered = copied(turned(sample.parts, 1)), 1, 0
    others = None
    while True:
        if (count - 1) & width:
            if others is None:
                others = copied(window)
            else:
                merge_into(gla, others, turned(window, covered))
            covered += width
        if others is not None and covered == count - 1:
            return others
        merge_into(gla, window, copied(turned(window, width)))
        width *= 2


def _reach(sample: "Sample", trusted: np.ndarray, value: Any, replicates: Any) -> Any:
    """Half the interval's width, or NaN where there is no interval."""
    if not (is_numeric(value) and is_numeric(replicates)):
        return None
    count = len(replicates)
    with np.errstate(invalid="ignore", divide="ignore"):
        squares = np.square(replicates - replicates.mean(axis=0))
        spread = squares.sum(axis=0)
        # Parts that agree up to rounding show nothing of the rows that differ.
        varied = spread > count * np.square(1e-14 * np.asarray(value, float))
        steady = squares.max(axis=0) <= max(_GREATEST_SHARE_OF_VARIANCE, 8 / count) * spread
    variance = spread * (count - 1) / count * (1 - sample.rows_read / sample.rows)
    trusted = trusted.reshape(trusted.shape + (1,) * (variance.ndim - trusted.ndim))
    return np.where(trusted & varied & steady, sample.critical * np.sqrt(variance), np.nan)
