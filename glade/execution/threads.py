"""Threads, for arrays in this process's memory. Kernels release the GIL."""

from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

from glade.authoring.gla import GLA
from glade.authoring.state import State, allocate_stack, reset_shared
from glade.execution.executor import Member, Session, Workspace, share_of
from glade.execution.task import Task
from glade.storage.table import Table


class ThreadSession(Session):
    def __init__(self, table: Table, workers: int, pool: ThreadPoolExecutor) -> None:
        super().__init__(table, workers)
        self.pool = pool

    def workspace(self, members: list[Member]) -> Workspace:
        return _ThreadWorkspace(self, members)


class _ThreadWorkspace(Workspace):
    def __init__(self, session: ThreadSession, members: list[Member]) -> None:
        self._session = session
        self._stacks = {
            member: allocate_stack(member.layout, (session.workers * member.parts_per_worker,))
            for member in members
        }
        for stack in self._stacks.values():
            reset_shared(stack)

    def advance(self, members: list[Member], tasks: list[Task]) -> None:
        session, glas = self._session, [member.gla for member in members]
        shares = [
            [share_of(self._stacks[one], one, worker) for one in members] for worker in range(len(tasks))
        ]
        run_on_threads(session.pool, tasks, session.table, glas, shares, session.memo)

    def parts(self, member: Member) -> State:
        return self._stacks[member]


def run_on_threads(
    pool: ThreadPoolExecutor,
    tasks: list[Task],
    table: Table,
    glas: list[GLA],
    shares: list[list[State]],
    memo: dict[Any, Any],
) -> None:
    """Run each task on its share of the states: the first on this thread, and the rest on the pool's."""
    others = [pool.submit(tasks[n].run, table, glas, shares[n], memo) for n in range(1, len(tasks))]
    try:
        tasks[0].run(table, glas, shares[0], memo)
        for other in others:
            other.result()
    except BaseException:
        for task in tasks:
            task.deadline = 0
        wait(others, timeout=0.5)
        raise
