"""Where one table's feature columns lie in this process, and their rows gathered a piece at a time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import glade
from glas.features import packing
from glas.features.pointers import GROUP
from glas.features.recipe import NO_FEATURE, unit

# A C-ordered 2-D array, or the (offsets, indices, values) of CSR rows.
Matrix = np.ndarray | tuple[np.ndarray, np.ndarray, np.ndarray]
# The rows `ranges` of the matrix are the chunk's rows from the position `offset` on.
Piece = tuple[Matrix, np.ndarray, int]

PIECE_BYTES = 2 << 20  # small enough to stay in cache, and large enough to hide the calls from Python
_NO_CODE = -2


@dataclass(frozen=True, eq=False)
class Block:
    """How one column of one table gives the features `start` to `start + width`."""

    column: str
    start: int
    width: int
    shift: np.ndarray | None = None  # numbers: what is subtracted
    fill: np.ndarray | None = None  # numbers: what a missing one becomes, after the shift
    slots: np.ndarray | None = None  # text: each code's feature
    move: int = 0  # sparse vectors: what is added to each index


def _sources(column: Any, shift: Any, fill: Any) -> np.ndarray:
    """A scalar or dense column's features, as `packing.pack_columns` reads them."""
    values = column.values
    sources = np.zeros(values.shape[1] if values.ndim == 2 else 1, packing.SOURCE)
    sources["address"] = values.ctypes.data + values.strides[-1] * np.arange(len(sources))
    sources["unit"], sources["shift"], sources["fill"] = unit(column), shift, fill
    sources["code"] = packing.ELSEWHERE if _lies_in_rows(values) else packing.type_code(column)
    sources["size"] = 0 if _lies_in_rows(values) else values.itemsize
    is_direct = sources["code"][0] in packing.DIRECT and not column.stats.missing
    sources["direct"] = sources["code"] if is_direct else packing.ELSEWHERE
    if values.ndim == 1 and column.valid is not None:
        sources["valid"] = column.valid.ctypes.data
    return sources


def _one_hot_sources(column: Any, slots: np.ndarray, width: int) -> np.ndarray:
    """A text column's categories, as the features of dense rows."""
    sources, codes = np.zeros(width, packing.SOURCE), np.append(np.arange(len(slots) - 1), -1)
    sources["address"], sources["size"] = column.values.ctypes.data, column.values.itemsize
    sources["code"], sources["direct"], sources["unit"] = packing.ONE_HOT, packing.ELSEWHERE, _NO_CODE
    sources["unit"][slots[slots != NO_FEATURE]] = codes[slots != NO_FEATURE]
    return sources


def _by_eights(sources: np.ndarray) -> np.ndarray:
    """The last group is filled out with repeats of the last source."""
    groups = np.append(sources, sources[-1:].repeat(-len(sources) % GROUP)).reshape(-1, GROUP)
    groups["direct"][(groups["direct"] != groups["direct"][:, :1]).any(axis=1)] = packing.ELSEWHERE
    return groups


def _joined(segments: list[tuple[Any, ...]]) -> np.ndarray:
    """Neighbouring runs of numbers become one."""
    separate = np.array(segments, packing.SEGMENT)
    is_numbers = separate["kind"] == packing.NUMBERS
    firsts = np.flatnonzero(np.r_[True, ~(is_numbers[1:] & is_numbers[:-1])])
    joined = separate[firsts]
    joined["width"] = np.add.reduceat(separate["width"], firsts)
    return joined


def _lies_in_rows(values: np.ndarray) -> bool:
    return values.ndim == 2 and values.flags.c_contiguous


class Packer:
    """Holds raw addresses, so it is valid only in this process and while the table lives."""

    def __init__(self, blocks: Sequence[Block], table: glade.Table, dtype: np.dtype, is_sparse: bool) -> None:
        self.dtype, self.blocks = dtype, blocks  # which own some of the addresses
        self.matrices: list[tuple[np.ndarray, Block, int]] = []
        self.offsets: list[np.ndarray] = []
        sources = [np.zeros(0, packing.SOURCE)]
        segments: list[tuple[Any, ...]] = []
        numbers = self.categories = 0
        for block in blocks:
            column: Any = table[block.column]
            place = (block.start, block.width)
            if block.slots is not None and not is_sparse:
                sources.append(_one_hot_sources(column, block.slots, block.width))
                numbers += block.width
            elif block.slots is not None:
                self.categories += 1
                addresses = (0, block.slots.ctypes.data, column.values.ctypes.data)
                segments.append((packing.CATEGORY, *place, len(block.slots) - 1, *addresses, False, False))
            elif block.shift is None:
                self.offsets.append(column.offsets)
                addresses = (
                    column.offsets.ctypes.data,
                    column.indices.ctypes.data,
                    column.values.ctypes.data,
                )
                wide = (column.offsets.itemsize == 8, column.values.itemsize == 8)
                segments.append((packing.VECTOR, *place, block.move, *addresses, *wide))
            else:
                sources.append(_sources(column, block.shift, block.fill))
                if _lies_in_rows(column.values):
                    self.matrices.append((glade.read_only(column.values), block, numbers))
                segments.append((packing.NUMBERS, *place, numbers, 0, 0, 0, False, False))
                numbers += block.width
        self.width, self.groups = numbers, _by_eights(np.concatenate(sources))
        self.has_columns = bool((self.groups["code"] != packing.ELSEWHERE).any())
        self.segments = _joined(segments) if is_sparse else None
        entries = (
            numbers + self.categories + sum(int(o[-1] - o[0]) // max(table.rows, 1) for o in self.offsets)
        )
        rows = PIECE_BYTES // (max(entries, 1) * dtype.itemsize)
        self.piece_rows = max(1 << rows.bit_length() >> 1, 64)

    def pieces(self, ranges: np.ndarray) -> Iterator[Piece]:
        """Each piece overwrites the one before."""
        width = self.width
        most = min(self.piece_rows, int((ranges[:, 1] - ranges[:, 0]).sum()))
        stage, staged = np.zeros((GROUP, packing.STAGE_ROWS), self.dtype), np.zeros(GROUP, packing.SOURCE)
        staged["address"] = stage.ctypes.data + stage.strides[0] * np.arange(GROUP)
        scratch = np.empty((most + GROUP) * width + GROUP, self.dtype)
        offset = 0
        for piece, rows in split_ranges(ranges, self.piece_rows):
            numbers = scratch[: rows * width].reshape(rows, width)
            if self.has_columns:
                packing.pack_columns(self.groups, width, piece, stage, staged, scratch)
            for values, block, first in self.matrices:
                assert block.shift is not None and block.fill is not None
                packing.pack_rows(
                    values, piece, *map(glade.read_only, (block.shift, block.fill)), numbers, first
                )
            matrix = glade.read_only(numbers) if self.segments is None else self._sparse(piece, numbers)
            yield matrix, np.array([[0, rows]]), offset
            offset += rows

    def _sparse(self, ranges: np.ndarray, numbers: np.ndarray) -> Matrix:
        size = numbers.size + len(numbers) * self.categories
        size += sum(int((offsets[ranges[:, 1]] - offsets[ranges[:, 0]]).sum()) for offsets in self.offsets)
        offsets = np.empty(len(numbers) + 1, np.int64)
        indices, values = np.empty(size, np.int32), np.empty(size, self.dtype)
        packing.pack_sparse(self.segments, ranges, numbers, offsets, indices, values)
        size = offsets[-1]
        return glade.read_only(offsets), glade.read_only(indices[:size]), glade.read_only(values[:size])


def split_ranges(ranges: np.ndarray, limit: int) -> Iterator[tuple[np.ndarray, int]]:
    """The ranges regrouped into lots of at most `limit` rows, each with its number of rows."""
    lot, room = [], limit
    for start, stop in ranges.tolist():
        while start < stop:
            taken = min(room, stop - start)
            lot.append((start, start + taken))
            start, room = start + taken, room - taken
            if room == 0:
                yield np.array(lot, np.int64), limit
                lot, room = [], limit
    if lot:
        yield np.array(lot, np.int64), limit - room
