"""Statistics of a sparse column, in memory that follows the features in use, not the highest index."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..authoring.jit import jit
from ..authoring.values import read_only
from ..authoring.views import prefetch
from ..errors import GladeError, InputError
from ..machine import free_memory
from .columns import SparseColumn
from .stats import VectorStats
from .threads import even_slices, map_all

_NARROW, _WIDEST_IN_FULL = 1 << 16, 1 << 22
_ENTRIES_PER_STEP = 1 << 20
_AHEAD = 32
# A feature's running sums lie side by side, so that an entry touches one place in memory.
_COUNT, _ORIGIN, _FIRST, _SECOND, _LOW, _HIGH = range(6)


def measure_sparse(column: SparseColumn) -> VectorStats:
    indices, values = column.indices, column.values
    steps = even_slices(len(indices), len(indices) // _ENTRIES_PER_STEP + 1)
    in_full = column.width <= min(max(4 * len(indices), _NARROW), _WIDEST_IN_FULL)
    used, slots_of = (None, None) if in_full else _features_in_use(column, steps)
    slots = column.width if used is None else len(used)
    # A second set of sums pays only where each feature has many entries.
    shares = 2 if len(indices) > max(8 * slots, _ENTRIES_PER_STEP) and slots <= _WIDEST_IN_FULL else 1
    if slots > _WIDEST_IN_FULL and (needed := 8 * (6 + 5) * slots) > free_memory():
        raise GladeError(
            f"the statistics of the {slots:,} features of column {column.name!r} need {needed / 1e9:.1f} GB "
            f"of memory, but {free_memory() / 1e9:.1f} GB is free"
        )
    sums = np.zeros((shares, slots, 6))

    def add_share(share: int) -> list[np.ndarray]:
        gaps = []
        for step in steps[share::shares]:
            places = indices[step] if slots_of is None else slots_of(indices[step])
            missing = _add_entries(read_only(places), read_only(values[step]), sums[share])
            if missing < 0:
                raise InputError(f"column {column.name!r} has an index outside its {column.width:,} features")
            if missing:
                gaps.append(places[np.isnan(values[step])])
        return gaps

    gaps = [places for share in map_all(add_share, range(shares)) for places in share]
    summary = np.empty((5, slots))
    summary[0] = len(column)
    for places in gaps:
        np.subtract.at(summary[0], places, 1)
    map_all(lambda part: _summarise(sums, part.start, part.stop, summary), even_slices(slots, shares))
    return VectorStats(column.width, sum(map(len, gaps)), summary, used)


def _features_in_use(
    column: SparseColumn, steps: list[slice]
) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
    """The indices that occur, and a function from those to their ranks."""
    if len(column.indices) < column.width // 256:
        used = np.unique(column.indices)
        return used, lambda indices: np.searchsorted(used, indices).astype(np.int32)

    def bit(indices: np.ndarray) -> np.ndarray:
        return np.uint32(1) << (indices & 31).view(np.uint32)

    words = np.zeros(column.width // 32 + 1, np.uint32)
    for step in steps:
        np.bitwise_or.at(words, column.indices[step] >> 5, bit(column.indices[step]))
    before = np.cumsum(np.bitwise_count(words), dtype=np.int32) - np.bitwise_count(words)

    def ranks(indices: np.ndarray) -> np.ndarray:
        word = indices >> 5
        return before[word] + np.bitwise_count(words[word] & (bit(indices) - np.uint32(1)))

    pieces = []
    for part in even_slices(len(words), len(words) // _ENTRIES_PER_STEP + 1):
        bits = np.unpackbits(words[part].view(np.uint8), bitorder="little").view(bool)
        pieces.append((np.flatnonzero(bits) + 32 * part.start).astype(np.int32))
    return np.concatenate(pieces), ranks


@jit
def _add_entries(slots: Any, values: Any, sums: Any) -> int:
    """Adds the non-zeros to their features' sums. Returns the number of NaNs, or -1 for a stray index."""
    missing = 0
    for entry in range(len(slots)):
        ahead = sums.ctypes.data + np.uint64(slots[min(entry + _AHEAD, len(slots) - 1)] * sums.strides[0])
        prefetch(ahead)
        prefetch(ahead + np.uint64(8 * _HIGH))
        slot, value = np.uint32(slots[entry]), np.float64(values[entry])
        if slot >= len(sums):
            return -1
        if not abs(value) > 0:
            missing += value != 0
            continue
        count = sums[slot, _COUNT]
        origin = value if count == 0 else sums[slot, _ORIGIN]
        low = value if count == 0 else sums[slot, _LOW]
        high = value if count == 0 else sums[slot, _HIGH]
        sums[slot, _COUNT] = count + 1
        sums[slot, _ORIGIN] = origin
        sums[slot, _FIRST] += value - origin
        sums[slot, _SECOND] += (value - origin) * (value - origin)
        sums[slot, _LOW] = value if value < low else low
        sums[slot, _HIGH] = value if value > high else high
    return missing


@jit
def _summarise(sums: Any, start: int, stop: int, summary: Any) -> None:
    """Pools each feature's zeros with its shares. `summary[0]` comes in as the rows that are not NaN."""
    for slot in range(start, stop):
        nonzeros = 0.0
        for share in range(len(sums)):
            nonzeros += sums[share, slot, _COUNT]
        seen = summary[0, slot] - nonzeros
        mean = spread = low = high = 0.0
        for share in range(len(sums)):
            count = sums[share, slot, _COUNT]
            if count > 0:
                shift = sums[share, slot, _FIRST] / count
                gap, weight = sums[share, slot, _ORIGIN] + shift - mean, count / (seen + count)
                spread += sums[share, slot, _SECOND] - count * shift * shift + gap * gap * seen * weight
                mean += gap * weight
                if seen == 0 or sums[share, slot, _LOW] < low:
                    low = sums[share, slot, _LOW]
                if seen == 0 or sums[share, slot, _HIGH] > high:
                    high = sums[share, slot, _HIGH]
                seen += count
        summary[0, slot] = mean
        summary[1, slot] = 0.0 if spread <= 0 else spread / seen
        summary[2, slot], summary[3, slot], summary[4, slot] = low, high, nonzeros
