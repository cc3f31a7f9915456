"""What the engine needs of a place to run tasks."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from glade.authoring.gla import GLA
from glade.authoring.state import Layout, State
from glade.execution.order import ScanOrder
from glade.execution.task import Task
from glade.storage.table import Table


@dataclass(eq=False)
class Member:
    """One of the GLAs in a scan."""

    gla: GLA
    layout: Layout
    parts_per_worker: int


class Workspace(ABC):
    """The states of one scan, wherever they live, and the workers that add to them."""

    @abstractmethod
    def advance(self, members: list[Member], tasks: list[Task]) -> None:
        """Run a task on each worker, for the members that are still in the scan."""

    @abstractmethod
    def parts(self, member: Member) -> State:
        """The member's stack of partial states, worker after worker."""


@dataclass(eq=False)
class Session(ABC):
    """One run's use of an executor, on one table."""

    table: Table
    workers: int
    memo: dict[Any, Any] = field(default_factory=dict)

    @abstractmethod
    def workspace(self, members: list[Member]) -> Workspace: ...

    def order(self, rng: np.random.Generator | None, longest_block: int | None) -> Any:
        return ScanOrder(self.table.rows, self.table.shuffled, rng, longest_block)


def share_of(stack: State, member: Member, worker: int) -> State:
    return stack[worker * member.parts_per_worker : (worker + 1) * member.parts_per_worker]
