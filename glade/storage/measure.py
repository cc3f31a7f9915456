"""Statistics of scalar and dense columns, in one pass."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ..authoring.jit import jit
from ..authoring.values import read_only
from .columns import ScalarColumn, row_slices
from .stats import ScalarStats, VectorStats
from .threads import even_slices, map_all

# Below this many values NumPy is done before a compiled kernel has loaded.
_COMPILED_FROM = 1 << 16
# The number of tasks depends on the data alone, so the last bits do not depend on the machine.
_VALUES_PER_TASK = 1 << 23
_WHOLE_VALUES_PER_TASK = 1 << 20  # which are copied where some are missing
_PLAIN_BYTES = 1 << 21
_ROWS_PER_STEP = 8
_NARROWEST = 1040  # the rows of a step are then long runs of memory, which the processor reads ahead
_COLUMNS_PER_TASK = 25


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

    @classmethod
    def of(cls, summary: np.ndarray, rows: int) -> Self:
        """The inverse of `vector_stats`, except that a feature has either all rows or none."""
        count = np.where(np.isnan(summary[0]), 0.0, rows)
        mean, variance, low, high = np.where(count > 0, summary[:4], np.c_[[0, 0, np.inf, -np.inf]])
        return cls(rows, count, mean, variance * count, low, high, summary[4])

    def vector_stats(self) -> VectorStats:
        summary = np.stack([self.mean, self.spread / np.maximum(self.count, 1), *self.arrays[3:]])
        summary[:4, self.count == 0] = np.nan
        return VectorStats(len(self.count), int((self.rows - self.count).sum()), summary)


def merge_moments(parts: list[Moments]) -> Moments:
    stacked = [np.stack(arrays) for arrays in zip(*(part.arrays for part in parts), strict=True)]
    return _pool(Moments(sum(part.rows for part in parts), *stacked))


def measure_matrix(values: np.ndarray) -> Moments:
    if values.size < _COMPILED_FROM:
        return _measure_plainly(values)
    if not values.flags.c_contiguous:
        tasks = even_slices(values.shape[1], -(-values.shape[1] // _COLUMNS_PER_TASK))
        features = map_all(lambda columns: _measure_columns(values[:, columns]), tasks)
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
        tasks = even_slices(len(column), len(column) // _WHOLE_VALUES_PER_TASK + 1)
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
    if len(numbers) < _COMPILED_FROM:
        extremes = np.array([numbers.min(), numbers.max()] if len(numbers) else [], numbers.dtype)
        moments = _measure_plainly(numbers.astype(np.float64)[:, None])
    else:
        first, second, low, high = _sum_whole(read_only(numbers))
        origin, *sums = np.array([[numbers[0], len(numbers), first, second, low, high, 0]], np.float64).T
        extremes, moments = np.array([low, high], numbers.dtype), _from_sums(len(numbers), origin, *sums)
    return moments, list(extremes.view(present.dtype)) if is_time else extremes.tolist()


def _measure_rows(values: np.ndarray) -> Moments:
    # Narrow rows are laid side by side, so that the kernel's inner loop fills the vector lanes.
    width = values.shape[1]
    abreast = -(-_NARROWEST // width)
    whole = len(values) - len(values) % (abreast * _ROWS_PER_STEP)
    if not whole:
        return _measure_plainly(values)
    wide = values[:whole].reshape(-1, abreast * width)
    origin, extremes = _origin(wide), wide[[0, 0]]
    first, second, nonzeros = np.zeros_like(origin), np.zeros_like(origin), np.zeros(len(origin), np.int32)
    _sum_about(read_only(wide), origin, first, second, extremes, nonzeros)
    if not np.isfinite(first).all():
        return _measure_with_gaps(values)
    lanes = _from_sums(whole, origin, np.full_like(origin, len(wide)), first, second, *extremes, nonzeros)
    body = _pool(Moments(whole, *(array.reshape(abreast, width) for array in lanes.arrays)))
    return merge_moments([body, _measure_plainly(values[whole:])])


def _measure_columns(values: np.ndarray) -> Moments:
    """Fortran order: each feature is cut into lanes, and the lanes of all are pooled together."""
    whole = len(values) - len(values) % (_NARROWEST * _ROWS_PER_STEP)
    if not whole:
        return _measure_plainly(values)
    origin = np.repeat(_origin(values)[:, None], _NARROWEST, axis=1)
    extremes = np.repeat(values[:_NARROWEST].T[:, None], 2, axis=1)
    first, second, nonzeros = np.zeros_like(origin), np.zeros_like(origin), np.zeros(origin.shape, np.int32)
    for feature, *sums in zip(values.T, origin, first, second, extremes, nonzeros, strict=True):
        _sum_about(read_only(feature[:whole].reshape(-1, _NARROWEST)), *sums)
    if not np.isfinite(first).all():
        return _measure_with_gaps(values)
    count = np.full_like(origin, whole // _NARROWEST)
    lanes = _from_sums(whole, origin, count, first, second, extremes[:, 0], extremes[:, 1], nonzeros)
    body = _pool(Moments(whole, *(array.T for array in lanes.arrays)))
    return merge_moments([body, _measure_plainly(values[whole:])])


def _measure_with_gaps(values: np.ndarray) -> Moments:
    """The kernel is faster for not testing for NaN, so values that hold some come here."""
    if values.shape[1] == 1 and (gaps := np.isnan(values[:, 0])).any():
        present = _measure_rows(values[:, 0][~gaps][:, None])
        return replace(present, rows=len(values), nonzeros=present.nonzeros + np.count_nonzero(gaps))
    pieces = row_slices(len(values), values.nbytes, max(_PLAIN_BYTES, 64 * values[0].nbytes))
    return merge_moments([_measure_plainly(values[rows]) for rows in pieces])


@jit(fastmath=True, _nrt=False)
def _sum_about(values: Any, origin: Any, first: Any, second: Any, extremes: Any, counts: Any) -> None:
    """Two loops, because float32 comparisons run twice as many lanes as the float64 sums."""
    for start in range(0, values.shape[0], _ROWS_PER_STEP):
        rows = values[start : start + _ROWS_PER_STEP]
        for feature in range(values.shape[1]):
            total = squares = 0.0
            for row in range(_ROWS_PER_STEP):
                deviation = rows[row, feature] - origin[feature]
                total += deviation
                squares += deviation * deviation
            first[feature] += total
            second[feature] += squares
        for feature in range(values.shape[1]):
            low, high, nonzeros = extremes[0, feature], extremes[1, feature], counts[feature]
            for row in range(_ROWS_PER_STEP):
                value = rows[row, feature]
                low = value if value < low else low
                high = value if value > high else high
                nonzeros = np.int32(nonzeros + (value != 0))
            extremes[0, feature], extremes[1, feature], counts[feature] = low, high, nonzeros


@jit(fastmath=True, _nrt=False)
def _sum_whole(values: Any) -> tuple[float, float, Any, Any]:
    """The sum and the sum of squares about the first value, and the extremes."""
    origin, first, second = np.float64(values[0]), 0.0, 0.0
    low = high = values[0]
    for row in range(np.uint64(len(values))):
        deviation = np.float64(values[row]) - origin
        first, second = first + deviation, second + deviation * deviation
        low, high = min(low, values[row]), max(high, values[row])
    return first, second, low, high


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
