"""The one unit of work, which every executor runs in the same way."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from glade.authoring.chunk import Chunk
from glade.authoring.gla import GLA
from glade.authoring.state import State, reset, stack_shape
from glade.errors import GladeError
from glade.execution.order import chunks_of
from glade.execution.read_ahead import advise, read_ahead
from glade.storage.table import Table


class OutOfTime(Exception):
    """The task met its deadline, and left its states half done."""


@dataclass
class Task:
    """One worker's rows between two looks."""

    parts: list[np.ndarray]  # the row ranges of each of its parts
    columns: list[str]
    chunk_rows: int
    seed: int
    first: bool  # of the pass, so the states are still to be reset
    deadline: float = math.inf  # by time.time(), which processes agree on
    unmap: bool = False  # whether to unmap pages once they are read; they stay in the system's cache

    def run(
        self,
        table: Table,
        glas: list[GLA],
        stacks: list[State],
        memo: dict[Any, Any],
        announce: Callable[[int, np.ndarray], None] = lambda member, ranges: None,
    ) -> None:
        """Accumulate each chunk into every GLA's stack while it is still in the cache."""
        if self.first:
            for stack in stacks:
                reset(stack)
        pieces = [
            (part, ranges)
            for part, rows in enumerate(self.parts)
            for ranges in chunks_of(rows, self.chunk_rows)
        ]
        states = [[stack[part] for part in range(stack_shape(stack)[0])] for stack in stacks]
        for part, ranges in read_ahead(table, self.columns, pieces):
            chunk = Chunk(table, ranges, self.seed, memo)
            for member, gla in enumerate(glas):
                if time.time() > self.deadline:
                    raise OutOfTime
                announce(member, ranges)
                _feed(gla, states[member][part % len(states[member])], chunk)
            if self.unmap:
                advise(table, self.columns, "MADV_DONTNEED")


def _feed(gla: GLA, state: State, chunk: Chunk) -> None:
    try:
        gla.feed(state, chunk)
    except GladeError:
        raise
    except Exception as error:
        place = describe_rows(chunk.ranges.min(), chunk.ranges.max())
        raise GladeError(f"{gla.title} failed in {place}: {type(error).__name__}: {error}") from error


def describe_rows(start: int, stop: int) -> str:
    return f"the table's rows {start:,} to {stop - 1:,}"
