"""The covariance matrix, kept as a count, the means and the products of deviations from them."""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Annotated, Any

import numpy as np

import glade

from .columns import NUMBERS, VECTORS, checked_column, present_flags, require, require_count

_TILE_NUMBERS, _FEWEST_TILE_ROWS = 1 << 16, 512
_WIDEST_WITHOUT_BLAS = 8


@dataclass
class Covariance(glade.GLA):
    """The covariance matrix of some columns, or of a vector's features, over the rows that have them all."""

    columns: Annotated[str | Sequence[str], "A list of columns, or one vector column"]
    _: KW_ONLY
    ddof: Annotated[int, "Divide by the count less this: 1 as in SQL, or 0 for the population's"] = 1
    correlation: Annotated[bool, "Give Pearson's correlations instead"] = False

    vectorized = True

    def __post_init__(self) -> None:
        require(len(self.columns), "columns must name at least one column")
        require_count("ddof", self.ddof, 0, 1)

    def prepare(self, table: glade.Table) -> None:
        self.names = [self.columns] if isinstance(self.columns, str) else list(self.columns)
        columns = [checked_column(self, table, name, NUMBERS + VECTORS) for name in self.names]
        self.starts = np.cumsum([0, *(getattr(column, "width", 1) for column in columns)]).tolist()
        self.width = self.starts[-1]

    def reads(self, table: glade.Table) -> list[str]:
        return self.names

    def init(self) -> dict[str, Any]:
        square = (self.width, self.width)
        return {
            "count": glade.Additive(),
            "mean": glade.Field(self.width),
            "products": glade.Additive(square),
        }

    def accumulate(self, state: glade.State, chunk: glade.Chunk) -> None:
        before = state.count
        for tile, sums in self._tiles(chunk, origin=state.mean):
            if not state.count or np.isnan(sums).any():
                tile = np.ascontiguousarray(tile[:, ~np.isnan(tile).any(axis=0)])
                if not tile.size:
                    continue
                with np.errstate(invalid="ignore"):
                    if not state.count:  # with no mean yet, deviations are from the first row
                        state.mean = tile[:, 0]
                        tile -= state.mean[:, None]
                    sums = tile.sum(axis=1)
            state.count += tile.shape[1]
            products = tile @ tile.T if self.width > _WIDEST_WITHOUT_BLAS else _products(tile)
            _include(state.count, state.mean, state.products, sums, products)
        glade.rows_skipped(state)[...] += len(chunk) - int(state.count - before)

    def accumulate_groups(self, states: glade.State, chunk: glade.Chunk, groups: np.ndarray) -> None:
        counters = glade.rows_seen(states), glade.rows_skipped(states)
        for tile, _ in self._tiles(chunk, origin=np.zeros(self.width)):
            _add_to_groups(tile, groups, states.count, states.mean, states.products, *counters)
            groups = groups[tile.shape[1] :]

    def _tiles(self, chunk: glade.Chunk, origin: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The chunk less `origin`, in [width, rows] tiles that fit the cache, each with its sums."""
        columns = [chunk.table[name] for name in self.names]
        total = len(chunk)
        most = min(total, max(_FEWEST_TILE_ROWS, _TILE_NUMBERS // self.width))
        room, sums = np.empty(self.width * most), np.empty(self.width)
        for skip in range(0, total, most):
            tile = room[: self.width * min(most, total - skip)].reshape(self.width, -1)
            for column, start, stop in zip(columns, self.starts, self.starts[1:], strict=False):
                if column.type in VECTORS:
                    ranges = _piece(chunk.ranges, skip, tile.shape[1])
                    vectors = replace(chunk, ranges=ranges)[column.name]
                    tile[start:stop] = (vectors.toarray() if column.type == "sparse" else vectors).T
                    with np.errstate(invalid="ignore"):
                        tile[start:stop] -= origin[start:stop, None]
                        sums[start:stop] = tile[start:stop].sum(axis=1)
                else:
                    source = glade.read_only(column.values), present_flags(column)
                    sums[start] = _copy_deviations(*source, chunk.ranges, skip, origin[start], tile[start])
            yield tile, sums

    def merge(self, state: glade.State, other: glade.State) -> None:
        count = np.asarray(state.count)[..., None]
        share = np.asarray(other.count / np.maximum(state.count + other.count, 1))[..., None]
        apart = other.mean - state.mean
        weighted = apart * np.sqrt(count * share)
        state.products += weighted[..., :, None] * weighted[..., None, :]
        state.mean += apart * share
        super().merge(state, other)

    def terminate(self, state: glade.State) -> Any:
        count = np.asarray(state.count)[..., None, None]
        if self.correlation:
            return (state.products / _deviation_products(state.products)).clip(-1, 1)
        return np.where(count > self.ddof, state.products / (count - self.ddof), np.nan)

    def estimate(self, sample: glade.Sample) -> glade.Estimate:
        """The run's `error` is a share of two deviations' product, which a zero covariance can meet too."""
        estimate = sample.jackknife()
        if estimate.low is None:
            return estimate
        if self.correlation:
            own = np.eye(self.width, dtype=bool)
            low, high = (
                np.where(own, estimate.value, side).clip(-1, 1) for side in (estimate.low, estimate.high)
            )
            estimate = replace(estimate, low=low, high=high)
        with np.errstate(invalid="ignore", divide="ignore"):
            reach = np.maximum(estimate.high - estimate.value, estimate.value - estimate.low)
            error = np.max(reach / _deviation_products(estimate.value), initial=0)
        return replace(estimate, error=np.inf if np.isnan(error) else float(error))


def _deviation_products(matrix: np.ndarray) -> np.ndarray:
    deviations = np.sqrt(np.diagonal(matrix, axis1=-2, axis2=-1))
    return deviations[..., :, None] * deviations[..., None, :]


@glade.jit
def _piece(ranges: np.ndarray, skip: int, rows: int) -> np.ndarray:
    """The ranges that hold `rows` rows, after the first `skip`."""
    piece, count = np.empty((min(rows, len(ranges)), 2), np.int64), 0
    for block in range(len(ranges)):
        start = min(ranges[block, 0] + skip, ranges[block, 1])
        stop = min(start + rows, ranges[block, 1])
        skip, rows = skip - (start - ranges[block, 0]), rows - (stop - start)
        if stop > start:
            piece[count, 0], piece[count, 1] = start, stop
            count += 1
    return piece[:count]


@glade.jit(fastmath=True)
def _copy_deviations(
    values: np.ndarray,
    valid: np.ndarray | None,
    ranges: np.ndarray,
    skip: int,
    origin: float,
    out: np.ndarray,
) -> float:
    total, filled = 0.0, np.uint64(0)
    piece = _piece(ranges, skip, len(out))
    for block in range(len(piece)):
        start, rows = np.uint64(piece[block, 0]), np.uint64(piece[block, 1] - piece[block, 0])
        for row in range(rows):
            deviation = np.float64(values[start + row]) - origin
            if valid is not None:
                deviation = deviation if valid[start + row] else np.nan
            out[filled + row] = deviation
            total += deviation
        filled += rows
    return total


@glade.jit(fastmath=True)
def _products(tile: np.ndarray) -> np.ndarray:
    products = np.empty((len(tile), len(tile)))
    for i in range(len(tile)):
        for j in range(i + 1):
            total = 0.0
            for row in range(tile.shape[1]):
                total += tile[i, row] * tile[j, row]
            products[i, j] = products[j, i] = total
    return products


@glade.jit
def _include(
    count: float, mean: np.ndarray, products: np.ndarray, sums: np.ndarray, added: np.ndarray
) -> None:
    """Add rows, given their deviations' sums and products about `mean`. They are already in `count`."""
    for i in range(len(mean)):
        mean[i] += sums[i] / count
        for j in range(len(mean)):
            products[i, j] += added[i, j] - sums[i] * sums[j] / count


@glade.jit
def _add_to_groups(
    tile: np.ndarray,
    groups: np.ndarray,
    counts: np.ndarray,
    means: np.ndarray,
    products: np.ndarray,
    seen: np.ndarray,
    skipped: np.ndarray,
) -> None:
    deviations = np.empty(len(tile))
    for row in range(tile.shape[1]):
        group, complete = np.uint32(groups[row]), True
        for i in range(len(tile)):
            complete &= tile[i, row] == tile[i, row]
            deviations[i] = tile[i, row] - means[group, i]
        seen[group] += 1
        skipped[group] += not complete
        if complete:
            counts[group] += 1
            share = 1 / counts[group]
            for i in range(len(tile)):
                means[group, i] += deviations[i] * share
                for j in range(len(tile)):
                    products[group, i, j] += deviations[i] * deviations[j] * (1 - share)
