"""Statistics of scalar and dense columns, in one pass."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..authoring.jit import jit, read_only
from .columns import ScalarColumn
from .stats import ScalarStats, VectorStats
from .threads import even_slices, map_all

# Below this many values NumPy is done before a compiled kernel has loaded.
COMPILED_FROM = 1 << 18
# The number of tasks depends on the data alone, so the last bits do not depend on the machine.
_VALUES_PER_TASK = 1 << 23
_ROWS_PER_STEP = 8
_NARROWEST = 128


@dataclass
class Moments:
    """Per-feature summaries of `rows` rows, which leave out NaNs. `spread` sums the squared deviations."""

    rows: int
    count: np.ndarray
    mean: np.ndarray
    spread: np.ndarray
    minimum: np.ndarray
    maximum: np.ndarray
    nonzeros: np.ndarray

    @property
    def arrays(self) -> tuple[np.ndarray, ...]:
        return self.count, self.mean, self.spread, self.minimum, self.maximum, self.nonzeros

    def vector_stats(self) -> VectorStats:
        summary = np.stack([self.mean, self.spread / np.maximum(self.count, 1), *self.arrays[3:]])
        summary[:4, self.count == 0] = np.nan
        return VectorStats(len(self.count), int((self.rows - self.count).sum()), summary)


def merge_moments(parts: list[Moments]) -> Moments:
    stacked = [np.stack(arrays) for arrays in zip(*(part.arrays for part in parts), strict=True)]
    return _pool(Moments(sum(part.rows for part in parts), *stacked))


def measure_matrix(values: np.ndarray) -> Moments:
    if values.size < COMPILED_FROM:
        return _measure_plainly(values)
    if not values.flags.c_contiguous:
        features = map_all(lambda feature: _measure_rows(np.ascontiguousarray(feature)[:, None]), values.T)
        joined = [np.concatenate(arrays) for arrays in zip(*(part.arrays for part in features), strict=True)]
        return Moments(len(values), *joined)
    tasks = even_slices(len(values), min(values.size // _VALUES_PER_TASK + 1, len(values) // 1024 + 1))
    return merge_moments(map_all(lambda rows: _measure_rows(values[rows]), tasks))


def measure_scalars(column: ScalarColumn) -> ScalarStats:
    if column.type == "text":
        counts = np.zeros(len(column.dictionary) + 1, np.int64)
        for rows in even_slices(len(column), len(column) // _VALUES_PER_TASK + 1):
            np.add.at(counts, column.values[rows], 1)
        return ScalarStats(int(counts[-1]), counts=counts[:-1])
    if column.type == "float":
        moments = measure_matrix(column.values[:, None])
        extremes = [float(moments.minimum[0]), float(moments.maximum[0])]
    else:
        tasks = even_slices(len(column), len(column) // (4 * COMPILED_FROM) + 1)
        parts = map_all(lambda rows: _measure_whole(column.slice(rows)), tasks)
        moments = merge_moments([part for part, _ in parts])
        extremes = [value for _, pair in parts for value in pair]
    count = int(moments.count[0])
    if not count:
        return ScalarStats(len(column))
    variance = float(moments.spread[0] / count)
    return ScalarStats(len(column) - count, min(extremes), max(extremes), float(moments.mean[0]), variance)


def _measure_whole(column: ScalarColumn) -> tuple[Moments, list[Any]]:
    """Whole numbers and times, whose extremes must not be rounded to floats."""
    missing = column.missing()
    present = column.values if missing is None else column.values[~missing]
    is_time = present.dtype.kind == "M"
    numbers = present.view(np.int64) if is_time else present
    extremes = np.array([numbers.min(), numbers.max()] if len(numbers) else [], numbers.dtype)
    moments = measure_matrix(numbers.astype(np.float64)[:, None])
    return moments, list(extremes.view(present.dtype)) if is_time else extremes.tolist()


def _measure_rows(values: np.ndarray) -> Moments:
    # Narrow rows are laid side by side, so that the kernel's inner loop fills the vector lanes.
    width = values.shape[1]
    abreast = -(-_NARROWEST // width)
    whole = len(values) - len(values) % (abreast * _ROWS_PER_STEP)
    if not whole:
        return _measure_plainly(values)
    wide = values[:whole].reshape(-1, abreast * width)
    origin = _origin(wide)
    sums = np.zeros((4, wide.shape[1]))
    low, high = np.full_like(wide[0], np.inf), np.full_like(wide[0], -np.inf)
    _sum_about(read_only(wide), origin, sums, low, high)
    count, first, second, nonzeros = sums
    lanes = _from_sums(whole, origin, count, first, second, low, high, nonzeros)
    body = _pool(Moments(whole, *(array.reshape(abreast, width) for array in lanes.arrays)))
    return merge_moments([body, _measure_plainly(values[whole:])])


@jit
def _sum_about(values: Any, origin: Any, sums: Any, low: Any, high: Any) -> None:
    for start in range(0, values.shape[0], _ROWS_PER_STEP):
        rows = values[start : start + _ROWS_PER_STEP]
        for feature in range(values.shape[1]):
            centre, least, most = origin[feature], low[feature], high[feature]
            first = second = 0.0
            count = nonzeros = 0
            for row in range(_ROWS_PER_STEP):
                value = rows[row, feature]
                present = value == value
                deviation = value - centre if present else 0.0
                first += deviation
                second += deviation * deviation
                least = value if value < least else least
                most = value if value > most else most
                count += present
                nonzeros += value != 0
            sums[0, feature] += np.int32(count)
            sums[1, feature] += first
            sums[2, feature] += second
            sums[3, feature] += np.int32(nonzeros)
            low[feature], high[feature] = least, most


def _origin(values: np.ndarray) -> np.ndarray:
    """One of each feature's own values. Sums about it keep their digits, and a constant's are exactly 0."""
    origin = np.fmax.reduce(values[:1], axis=0, initial=-np.inf).astype(np.float64)
    unseen = ~np.isfinite(origin)
    if unseen.any():
        origin[unseen] = np.fmax.reduce(values, axis=0, initial=-np.inf)[unseen]
    return np.where(np.isfinite(origin), origin, 0.0)


@np.errstate(all="ignore")
def _measure_plainly(values: np.ndarray) -> Moments:
    origin, present = _origin(values), ~np.isnan(values)
    deviations = np.where(present, values - origin, 0.0)
    sums = present.sum(axis=0), deviations.sum(axis=0), np.square(deviations).sum(axis=0)
    low = np.fmin.reduce(values, axis=0, initial=np.inf)
    high = np.fmax.reduce(values, axis=0, initial=-np.inf)
    return _from_sums(len(values), origin, *sums, low, high, np.count_nonzero(values, axis=0))


@np.errstate(all="ignore")
def _from_sums(rows: int, origin: np.ndarray, *sums: np.ndarray) -> Moments:
    count, first, second, low, high, nonzeros = (array.astype(np.float64) for array in sums)
    shift = first / np.maximum(count, 1)
    return Moments(rows, count, origin + shift, np.maximum(second - first * shift, 0), low, high, nonzeros)


@np.errstate(all="ignore")
def _pool(parts: Moments) -> Moments:
    """Merges along the first axis."""
    origin = _origin(np.where(parts.count > 0, parts.mean, np.nan))
    gaps = np.where(parts.count > 0, parts.mean - origin, 0.0)
    first, second = (parts.count * gaps).sum(axis=0), (parts.spread + parts.count * gaps**2).sum(axis=0)
    extremes = parts.minimum.min(axis=0), parts.maximum.max(axis=0)
    count, nonzeros = parts.count.sum(axis=0), parts.nonzeros.sum(axis=0)
    return _from_sums(parts.rows, origin, count, first, second, *extremes, nonzeros)
