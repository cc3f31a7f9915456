"""The rows that a mask keeps. The loops write every row and step on only for those kept, so never branch."""

from dataclasses import dataclass

import numpy as np

from glade.authoring.jit import jit
from glade.authoring.values import read_only

# A loop over runs shorter than this spends more on mispredicting their ends than on their rows.
_SHORTEST_RUN = 5


@dataclass
class Filter:
    ranges: np.ndarray
    keep: np.ndarray  # for each row of the ranges

    def __post_init__(self) -> None:
        self.keep = read_only(np.ascontiguousarray(self.keep))
        self.rows = int(np.count_nonzero(self.keep))

    def kept_ranges(self) -> np.ndarray:
        runs = np.count_nonzero(self.keep[1:] > self.keep[:-1]) + len(self.ranges)
        singly = self.rows < _SHORTEST_RUN * (runs - len(self.ranges))
        edges = np.empty(2 * (self.rows if singly else runs) + 2, np.int64)
        return edges[: _find_edges(self.ranges, self.keep, singly, edges)].reshape(-1, 2)

    def kept_values(self, values: np.ndarray) -> np.ndarray:
        """`values` has an entry for each row that the ranges can name."""
        bits = read_only(values.view(f"u{values.itemsize}"))
        kept = np.empty(self.rows + 1, bits.dtype)
        _gather(bits, self.ranges, self.keep, kept)
        return kept[:-1].view(values.dtype)


@jit
def _find_edges(ranges: np.ndarray, keep: np.ndarray, singly: bool, edges: np.ndarray) -> int:
    count = position = np.uint64(0)
    one = np.uint64(1)
    for block in range(len(ranges)):
        inside = False
        for row in range(ranges[block, 0], ranges[block, 1]):
            edges[count] = row
            if singly:
                edges[count + one] = row + 1
                count += np.uint64(keep[position]) << one
            else:
                count += np.uint64(keep[position] != inside)
                inside = keep[position]
            position += one
        edges[count] = ranges[block, 1]
        count += np.uint64(inside)
    return int(count)


@jit
def _gather(values: np.ndarray, ranges: np.ndarray, keep: np.ndarray, kept: np.ndarray) -> None:
    count = position = np.uint64(0)
    for block in range(len(ranges)):
        for row in range(np.uint64(ranges[block, 0]), np.uint64(ranges[block, 1])):
            kept[count] = values[row]
            count += np.uint64(keep[position])
            position += np.uint64(1)
