"""Counting each group's rows, for combinators, which have no kernel to do it."""

from typing import Any

import numpy as np

from glade.authoring.jit import jit
from glade.authoring.views import prefetch

_AHEAD = 24


@jit
def count_rows(seen: np.ndarray, skipped: Any, groups: np.ndarray) -> None:
    """Count the rows as seen, and as skipped too unless that is None."""
    for row in range(len(groups)):
        prefetch(seen, (np.uint32(groups[np.uint64(min(row + _AHEAD, len(groups) - 1))]),))
        seen[np.uint32(groups[row])] += 1
        if skipped is not None:
            skipped[np.uint32(groups[row])] += 1
