"""From a mask over rows to the ranges that it keeps."""

import numpy as np

from glade.authoring.jit import jit


@jit
def kept_runs(ranges: np.ndarray, keep: np.ndarray) -> np.ndarray:
    edges = np.empty(len(keep) + len(ranges) + 1, np.int64)
    count = position = np.uint64(0)
    for block in range(len(ranges)):
        inside = False
        for row in range(ranges[block, 0], ranges[block, 1]):
            edges[count] = row  # always written, and kept only at a change, so that nothing branches
            count += np.uint64(keep[position] != inside)
            inside = keep[position]
            position += np.uint64(1)
        edges[count] = ranges[block, 1]
        count += np.uint64(inside)
    return edges[:count].reshape(-1, 2)
