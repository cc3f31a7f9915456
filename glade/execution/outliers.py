"""Noticing that a sample has missed a column's outliers.

A sample cannot reveal what it has not met, but a stored table knows each column's variance. While the
sample shows much less than that, a few unread rows hold the rest, and they could move any sum.
"""

from typing import Any

import numpy as np

from glade.authoring.chunk import Chunk
from glade.authoring.fields import Additive
from glade.authoring.gla import GLA
from glade.authoring.state import State
from glade.execution.sample import Sample
from glade.storage.table import Table

_LEAST_SHARE_OF_VARIANCE = 0.5


class OutlierWatch(GLA):
    """Rides along in a scan until the sample shows the spread of each numeric column, and then leaves."""

    def __init__(self, table: Table, names: list[str]) -> None:
        numeric = [table[name] for name in names if table.path and table[name].type in ("int", "float")]
        self.stats = {column.name: column.stats for column in numeric if column.stats.variance}
        self.satisfied = not self.stats

    def inputs(self) -> dict[str, str]:
        return {name: name for name in self.stats}

    def init(self) -> dict[str, Any]:
        return {"shown": Additive(len(self.stats))}

    def accumulate(self, state: State, chunk: Chunk) -> None:
        with np.errstate(invalid="ignore", over="ignore"):
            for number, (name, stats) in enumerate(self.stats.items()):
                squares = np.nansum(np.square(chunk[name] - np.float64(stats.mean)))
                state.shown[number] += squares / stats.variance

    def steer(self, sample: Sample) -> bool:
        present = np.array([1 - stats.missing / sample.rows for stats in self.stats.values()])
        self.satisfied = bool(
            (sample.state.shown >= _LEAST_SHARE_OF_VARIANCE * present * sample.rows_read).all()
        )
        return self.satisfied
