"""The order in which a pass visits rows, and its division into parts and chunks."""

import numpy as np

from glade.authoring.chunk import rows_in

_BLOCK_ROWS = 1024
_LEAST_BLOCK_ROWS = 64
_FEWEST_BLOCKS, _SHUFFLED_BLOCKS = 256, 1024


class ScanOrder:
    """Blocks of rows in an order that is fixed before the pass, so that each prefix is a fair sample.

    Any run of a shuffled table's rows is fair too, so its blocks may be long and be cut anywhere.
    Otherwise the block is what is drawn, and it stays whole.
    """

    def __init__(
        self, rows: int, shuffled: bool, rng: np.random.Generator | None, longest_block: int | None = None
    ) -> None:
        self.rows = rows
        self._whole_blocks = rng is not None and not shuffled
        block = rows // _SHUFFLED_BLOCKS if shuffled else min(rows // _BLOCK_ROWS, _BLOCK_ROWS)
        block = min(max(block, min(_LEAST_BLOCK_ROWS, rows // _FEWEST_BLOCKS), 1), longest_block or rows + 1)
        count = 1 if rng is None else max(1, rows // block)
        edges = np.arange(count + 1) * (rows // count) + np.minimum(np.arange(count + 1), rows % count)
        visits = np.arange(count) if rng is None else rng.permutation(count)
        self._blocks = np.column_stack((edges[:-1][visits], edges[1:][visits]))
        self._ends = np.cumsum(self._blocks[:, 1] - self._blocks[:, 0])
        self.rows_per_draw = max(1.0, rows // count) if self._whole_blocks else 1.0

    def parts(self, start: int, stop: int, count: int) -> list[np.ndarray]:
        """Row ranges for `count` equal parts of the order, from row `start` of it to `stop` or just after."""
        if self._whole_blocks:
            first, last = np.searchsorted(self._ends, [start, stop - 1], side="right").tolist()
            last = min(first + -(-(last + 1 - first) // count) * count, len(self._blocks))
            cuts = [first + (last - first) * part // count for part in range(count + 1)]
            return [self._blocks[cuts[part] : cuts[part + 1]] for part in range(count)]
        return self.cut(start, min(start + -(-(stop - start) // count) * count, self.rows), count)

    def cut(self, start: int, stop: int, count: int) -> list[np.ndarray]:
        return _cut(self._blocks, self._ends, start, stop, count)


class StratifiedOrder:
    """An order over shuffled partitions, in which every part takes the same share of each."""

    rows_per_draw = 1.0

    def __init__(self, orders: list[ScanOrder]) -> None:
        self._orders = orders
        self._starts = np.cumsum([0, *(order.rows for order in orders)]).tolist()
        self._read = [0] * len(orders)

    def parts(self, start: int, stop: int, count: int) -> list[np.ndarray]:
        """As for `ScanOrder`, where `start` is always the end of the last call."""
        pieces = []
        for number, order in enumerate(self._orders):
            end = max(self._read[number], -(-order.rows * stop // max(1, self._starts[-1])))
            pieces.append(
                [ranges + self._starts[number] for ranges in order.cut(self._read[number], end, count)]
            )
            self._read[number] = end
        return [np.concatenate(part) for part in zip(*pieces, strict=True)]


def divided(ranges: np.ndarray, count: int) -> list[np.ndarray]:
    """The ranges in `count` pieces with equal rows."""
    if count == 1:
        return [ranges.copy()]
    return _cut(ranges, np.cumsum(ranges[:, 1] - ranges[:, 0]), 0, rows_in(ranges), count)


def chunks_of(ranges: np.ndarray, chunk_rows: int) -> list[np.ndarray]:
    count = -(-rows_in(ranges) // chunk_rows)
    return divided(ranges, count) if count else []


def _cut(ranges: np.ndarray, ends: np.ndarray, start: int, stop: int, count: int) -> list[np.ndarray]:
    cuts = [start + (stop - start) * part // count for part in range(count + 1)]
    return [_between(ranges, ends, cuts[part], cuts[part + 1]) for part in range(count)]


def _between(ranges: np.ndarray, ends: np.ndarray, start: int, stop: int) -> np.ndarray:
    """Rows `start` to `stop` of the ranges laid end to end."""
    if start >= stop:
        return ranges[:0]
    first, last = ends.searchsorted(start, "right"), ends.searchsorted(stop - 1, "right")
    piece = ranges[first : last + 1].copy()
    piece[0, 0] = piece[0, 1] - (ends[first] - start)
    piece[-1, 1] -= ends[last] - stop
    return piece
