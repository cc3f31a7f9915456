"""The covariance matrix, kept as a count, the means and the products of deviations from them."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Annotated, Any

import numpy as np

import glade

from . import comoments
from .columns import NUMBERS, VECTORS, checked_column, present_flags, require, require_count

_TILE_NUMBERS, _FEWEST_TILE_ROWS = 1 << 16, 512
_WIDEST_IN_PAIRS, _WIDEST_WITHOUT_BLAS = 4, 8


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

    def named_columns(self) -> list[str]:
        return [self.columns] if isinstance(self.columns, str) else list(self.columns)

    def prepare(self, table: glade.Table) -> None:
        self.names = self.named_columns()
        columns = [checked_column(self, table, name, NUMBERS + VECTORS) for name in self.names]
        self.starts = np.cumsum([0, *(getattr(column, "width", 1) for column in columns)]).tolist()
        self.width = self.starts[-1]
        is_plain = all(column.type in NUMBERS and column.valid is None for column in columns)
        self.in_pairs = is_plain and 2 <= self.width <= _WIDEST_IN_PAIRS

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
        if state.count and self.in_pairs and self._add_in_pairs(state, chunk):
            return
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
            products = tile @ tile.T if self.width > _WIDEST_WITHOUT_BLAS else comoments.tile_products(tile)
            comoments.include(state.count, state.mean, state.products, sums, products)
        glade.rows_skipped(state)[...] += len(chunk) - int(state.count - before)

    def _add_in_pairs(self, state: glade.State, chunk: glade.Chunk) -> bool:
        """Reading a few columns pair by pair beats copying them. It gives up if a value is missing."""
        columns = [glade.read_only(chunk.table[name].values) for name in self.names]
        sums, products, mean = np.empty(self.width), np.empty((self.width, self.width)), state.mean
        for i, j in itertools.combinations(range(self.width), 2):
            found = comoments.pair_moments(columns[i], columns[j], chunk.ranges, mean[i], mean[j])
            sums[i], sums[j], products[i, i], products[i, j], products[j, j] = found
            products[j, i] = products[i, j]
            if math.isnan(found[0] + found[1]):
                return False
        state.count += len(chunk)
        comoments.include(state.count, mean, state.products, sums, products)
        return True

    def accumulate_groups(self, states: glade.State, chunk: glade.Chunk, groups: np.ndarray) -> None:
        counters = glade.rows_seen(states), glade.rows_skipped(states)
        for tile, _ in self._tiles(chunk, origin=np.zeros(self.width)):
            comoments.add_to_groups(tile, groups, states.count, states.mean, states.products, *counters)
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
                    ranges = comoments.piece_of(chunk.ranges, skip, tile.shape[1])
                    vectors = replace(chunk, ranges=ranges)[column.name]
                    tile[start:stop] = (vectors.toarray() if column.type == "sparse" else vectors).T
                    with np.errstate(invalid="ignore"):
                        tile[start:stop] -= origin[start:stop, None]
                        sums[start:stop] = tile[start:stop].sum(axis=1)
                else:
                    source = glade.read_only(column.values), present_flags(column)
                    sums[start] = comoments.copy_deviations(
                        *source, chunk.ranges, skip, origin[start], tile[start]
                    )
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
