"""Counts of values in bins."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any

import numpy as np

import glade

from .bounds import can_bound_counts, hidden_rows, widened
from .columns import NUMBERS, ColumnAggregate, require, require_count
from .reductions import last_not_above

_MOST_BINS = 1 << 24


@dataclass
class Histogram(ColumnAggregate):
    """The rows in each bin, as `counts` and `edges`. A bin holds its left edge, and the last holds both."""

    bins: Annotated[int | Sequence[float], "The number of equal bins, or a rising list of their edges"] = 10
    _: KW_ONLY
    range: Annotated[
        tuple[float, float] | None, "The outer edges of equal bins; by default, the column's extremes"
    ] = None

    types = NUMBERS

    def __post_init__(self) -> None:
        if np.ndim(self.bins):
            require(self.range is None, "range goes with a number of bins, not with a list of edges")
            require(_rises(self.bins), f"bins must be two or more rising edges, not {self.bins!r}")
            return
        require_count("bins", self.bins, 1, _MOST_BINS)
        require(
            self.range is None
            or (_rises(self.range) and len(self.range) == 2 and np.isfinite(self.range).all()),
            f"range must be two finite numbers, the lower first, not {self.range!r}",
        )

    def prepare(self, table: glade.Table) -> None:
        super().prepare(table)
        if isinstance(self.bins, int | np.integer):
            least, greatest = map(float, self._extremes(table) if self.range is None else self.range)
            require(np.isfinite(greatest - least), f"column {self.column!r} has no finite range; give range")
            self.edges = np.linspace(least, greatest, self.bins + 1)
            is_wide_enough = _rises(self.edges) and math.isfinite(int(self.bins) / (greatest - least))
            require(is_wide_enough, f"{least!r} to {greatest!r} is too narrow for {self.bins:,} bins")
        else:
            self.edges = np.array(self.bins, np.float64)
        self.first, self.last, self.count = self.edges[0], self.edges[-1], len(self.edges) - 1
        self.scale = self.count / (self.last - self.first)

    def _extremes(self, table: glade.Table) -> tuple[float, float]:
        stats = table[self.column].stats
        least, greatest = (
            (0.0, 1.0) if stats.minimum is None else (float(stats.minimum), float(stats.maximum))
        )
        margin = max(0.5, abs(least) * 1e-9) if least == greatest else 0.0
        return least - margin, greatest + margin

    def init(self) -> dict[str, Any]:
        return {"counts": glade.Additive(self.count, np.int64)}

    @property
    def accumulate(self) -> Any:
        return self._search_edges if np.ndim(self.bins) else self._scale_to_bin

    @glade.row_kernel(boundscheck=False)
    def _scale_to_bin(state: Any, row: Any, params: Any) -> None:
        value = np.float64(row.x)
        if params.first <= value < params.last:
            at = np.uint64(min(np.int64((value - params.first) * params.scale), params.count - 1))
            while value < params.edges[at]:  # rounding can put a value beside its bin
                at -= np.uint64(1)
            while value >= params.edges[at + np.uint64(1)]:
                at += np.uint64(1)
            state.counts[at] += 1
        elif value == params.last:
            state.counts[-1] += 1

    @glade.row_kernel(boundscheck=False)
    def _search_edges(state: Any, row: Any, params: Any) -> None:
        value = np.float64(row.x)
        if params.first <= value <= params.last:
            state.counts[min(last_not_above(params.edges, value), np.uint64(params.count - 1))] += 1

    def terminate(self, state: glade.State) -> Any:
        return self._with_edges(state.counts)

    def estimate(self, sample: glade.Sample) -> glade.Estimate:
        """The run's `error` is a share of the tallest bin, which an empty bin can meet too."""
        counts, variance = sample.total(sample.parts.counts)
        reach = np.where(can_bound_counts(sample)[..., None], sample.critical * np.sqrt(variance), np.nan)
        hidden = hidden_rows(sample) * sample.rows_per_draw
        estimate = widened(glade.Estimate(counts, counts - reach, counts + reach), hidden, hidden)
        error = np.max((estimate.high - counts) / counts.max(axis=-1, keepdims=True).clip(1), initial=0)
        low, high = (
            self._with_edges(np.maximum(estimate.low, sample.state.counts)),
            self._with_edges(estimate.high),
        )
        return glade.Estimate(self._with_edges(counts), low, high, error=np.inf if np.isnan(error) else error)

    def _with_edges(self, counts: np.ndarray) -> dict[str, np.ndarray]:
        return {"counts": counts, "edges": np.tile(self.edges, (*counts.shape[:-1], 1))}


def _rises(values: Any) -> bool:
    edges = np.asarray(values)
    return (
        edges.dtype.kind in "fiu"
        and edges.ndim == 1
        and len(edges) > 1
        and bool((edges[1:] > edges[:-1]).all())
    )
