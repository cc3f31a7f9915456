"""A recipe applied to one table: the features' statistics, and their rows."""

from __future__ import annotations

import logging
import pickle
import uuid
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

import glade
from glas.features.checks import refuse_infinite, refuse_other_kind
from glas.features.packer import Block, Packer, Piece
from glas.features.recipe import NO_FEATURE, Encoding, Recipe, moments

log = logging.getLogger("glade")

# A matrix is read where it lies unless a mean is this many deviations from zero, by the size of its floats.
FAR_OFF_CENTRE = {4: 32.0, 8: 1e5}
# Variances outside this range would overflow or vanish in float32 sums of squares.
FLOAT32_VARIANCES = (1e-24, 1e24)
DENSE_FEATURES_PER_ENTRY = 4  # a dense row of this many features costs as much as one entry of a sparse row


class Features:
    """The rows of a table as finite numbers: `x - shift`, where x is in the user's units.

    `mean`, `variance` and `nonzeros` describe each feature as `rows` delivers it. `missing` and `unknown`
    count, by column, the values that were filled in, and the categories and indices that the recipe lacks.
    """

    def __init__(
        self,
        recipe: Recipe,
        table: glade.Table,
        *,
        dtype: DTypeLike = np.float32,
        centre: bool = True,
        in_place: bool = True,
    ) -> None:
        self.columns, self.width = recipe.columns, recipe.width
        self.table_rows, self.table_shuffled = table.rows, table.shuffled
        self.missing: dict[str, int] = {}
        self.unknown: dict[str, int] = {}
        columns: list[Any] = [table[name] for name in self.columns]
        for encoding, column in zip(recipe.encodings, columns, strict=True):
            refuse_other_kind(encoding, column)
            refuse_infinite(table, column)
            if column.stats.missing:
                self.missing[column.name] = int(column.stats.missing)
        self.is_sparse = _is_better_sparse(recipe, columns)
        self.in_place = in_place and len(columns) == 1 and _can_stay(recipe.encodings[0], columns[0], centre)
        self._plan = _Plan(recipe)
        statistics = [
            self._add(encoding, column, start, table.rows, centre and not self.in_place)
            for encoding, column, start in zip(recipe.encodings, columns, recipe.starts, strict=False)
        ]
        self.mean, self.variance, self.nonzeros = (
            parts[0] if len(parts) == 1 else np.concatenate(parts) for parts in zip(*statistics, strict=True)
        )
        self.dtype = columns[0].values.dtype if self.in_place else self._packed_type(dtype, centre)
        self._identity = uuid.uuid4().hex

    @classmethod
    def fit(
        cls,
        table: glade.Table,
        names: Sequence[str],
        *,
        hash_buckets: int | None = None,
        dtype: DTypeLike = np.float32,
        centre: bool = True,
    ) -> Self:
        """Learn the recipe from `table`. Packed rows have the type `dtype`, if it can hold them."""
        for name in names:
            refuse_infinite(table, table[name])
        return cls(Recipe.fit(table, list(names), hash_buckets), table, dtype=dtype, centre=centre)

    @property
    def recipe(self) -> Recipe:
        return self._plan.recipe

    @property
    def names(self) -> list[str]:
        return self.recipe.names()

    @property
    def shift(self) -> np.ndarray:
        shift = np.zeros(self.width)
        for block in self._plan.blocks:
            if block.shift is not None:
                shift[block.start : block.start + block.width] = block.shift
        return shift

    def rows(self, chunk: glade.Chunk) -> Iterator[Piece]:
        """The chunk as `(matrix, ranges, offset)` pieces. A piece is valid only until the next is made."""
        if self.in_place:
            column: Any = chunk.table[self.columns[0]]
            values = glade.read_only(column.values)
            if self.is_sparse:
                yield (
                    (glade.read_only(column.offsets), glade.read_only(column.indices), values),
                    chunk.ranges,
                    0,
                )
            else:
                yield values, chunk.ranges, 0
            return
        key = (self._identity, chunk.table)
        if key not in chunk.memo:
            chunk.memo[key] = Packer(self._plan.blocks, chunk.table, self.dtype, self.is_sparse)
        yield from chunk.memo[key].pieces(chunk.ranges)

    def log_gaps(self) -> None:
        for what, counts in (
            ("missing values were filled in", self.missing),
            ("categories or indices that training never saw were ignored", self.unknown),
        ):
            if counts:
                most = sorted(counts, key=counts.__getitem__, reverse=True)
                listed = ", ".join(f"{counts[name]:,} in {name!r}" for name in most[:5])
                log.warning("%s: %s%s", what, listed, ", ..." if len(most) > 5 else "")

    def _add(
        self, encoding: Encoding, column: Any, start: int, rows: int, centre: bool
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Plan one column's block, and return its features' means, variances and numbers of non-zeros."""
        place = (column.name, start, encoding.width)
        stats = column.stats
        if encoding.is_text:
            slots = encoding.slots(column.dictionary)
            self._plan.blocks.append(Block(*place, slots=slots))
            known = slots != NO_FEATURE
            counts = np.append(stats.counts, stats.missing)
            self._count_unknown(column, counts[:-1][~known[:-1]].sum())
            nonzeros = np.bincount(slots[known], counts[known], encoding.width).astype(np.float64)
            share = nonzeros / max(rows, 1)
            return share, share * (1 - share), nonzeros
        if isinstance(column, glade.SparseColumn):
            move = encoding.index_move(column.index_base)
            self._plan.blocks.append(Block(*place, move=move))
            mean, variance, nonzeros = (
                _moved(values, move, encoding.width)
                for values in (stats.mean, stats.variance, stats.nonzeros)
            )
            self._count_unknown(column, stats.nonzeros.sum() - nonzeros.sum())
            return mean, variance, nonzeros
        mean, variance = moments(column)
        shift = mean if centre else np.zeros_like(mean)
        if column.values.dtype == np.float32:  # the kernels subtract in the column's own precision
            shift = shift.astype(np.float32).astype(np.float64)
        fill = encoding.fill if len(encoding.fill) else np.zeros_like(mean)
        self._plan.blocks.append(Block(*place, shift=shift, fill=fill - shift))
        if isinstance(column, glade.DenseColumn):
            return (
                mean - shift,
                variance,
                stats.nonzeros if self.in_place else np.full(len(mean), float(rows)),
            )
        return mean - shift, variance * (1 - stats.missing / max(rows, 1)), np.full(1, float(rows))

    def _count_unknown(self, column: Any, count: float) -> None:
        if count:
            self.unknown[column.name] = int(count)

    def _packed_type(self, wanted: DTypeLike, centre: bool) -> np.dtype:
        smallest, largest = FLOAT32_VARIANCES
        varying = self.variance[self.variance > 0]
        is_extreme = len(varying) and (varying.min() < smallest or varying.max() > largest)
        needs_digits = not centre and _is_far_off_centre(self.mean, self.variance, 4)
        return np.dtype(np.float64 if is_extreme or needs_digits else wanted)


class _Plan:
    """A few small arrays for each column, which travel to workers as one, and are opened only if needed.

    Every pass sends the features anew, yet a worker reads the plan just once in a run.
    """

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self.blocks: list[Block] = []

    def __getstate__(self) -> dict[str, np.ndarray]:
        if "sealed" not in vars(self):
            self.sealed = np.frombuffer(pickle.dumps(vars(self)), np.uint8)
        return {"sealed": self.sealed}

    def __getattr__(self, name: str) -> Any:
        if name not in ("recipe", "blocks"):
            raise AttributeError(name)
        vars(self).update(pickle.loads(self.sealed.data))
        return vars(self)[name]


def _is_better_sparse(recipe: Recipe, columns: list[Any]) -> bool:
    """A few categories among many numbers are quicker to pack, a piece at a time, as dense rows."""
    kinds = {encoding.kind for encoding in recipe.encodings}
    if "hashed" in kinds or any(isinstance(column, glade.SparseColumn) for column in columns):
        return True
    entries = sum(1 if encoding.is_text else encoding.width for encoding in recipe.encodings)
    return recipe.width > DENSE_FEATURES_PER_ENTRY * entries


def _can_stay(encoding: Encoding, column: Any, centre: bool) -> bool:
    """Whether kernels can read the column's own arrays."""
    if encoding.kind != "vector" or column.stats.missing:
        return False
    if isinstance(column, glade.SparseColumn):
        return encoding.index_move(column.index_base) == 0 and column.width <= encoding.width
    stats, values = column.stats, column.values
    return values.flags.c_contiguous and not (
        centre and _is_far_off_centre(stats.mean, stats.variance, values.itemsize)
    )


def _is_far_off_centre(mean: np.ndarray, variance: np.ndarray, float_size: int) -> bool:
    return bool(((np.abs(mean) > FAR_OFF_CENTRE[float_size] * np.sqrt(variance)) & (variance > 0)).any())


def _moved(values: np.ndarray, move: int, width: int) -> np.ndarray:
    """`values` with each slot moved up by `move`, cut or padded to `width`."""
    if move == 0 and len(values) == width:
        return values
    moved = np.zeros(width)
    kept = values[max(-move, 0) : max(width - move, 0)]
    moved[max(move, 0) : max(move, 0) + len(kept)] = kept
    return moved
