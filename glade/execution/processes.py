"""Worker processes, for stored tables. States lie in shared memory, and lost work is done again."""

import itertools
import logging
import pickle
import signal
import weakref

import numpy as np

from glade.authoring.state import State, allocate_stack, assign, reset_shared
from glade.errors import GladeError
from glade.execution.arena import Parcels
from glade.execution.executor import Member, Session, Workspace, share_of
from glade.execution.pool import ProcessPool, WorkerDied
from glade.execution.shipping import pickled_with_code
from glade.execution.task import Task, describe_rows
from glade.storage.table import Table

log = logging.getLogger("glade")

# A crash will most likely happen again; a kill comes from outside, unless it is for want of memory.
_MOST_CRASHES, _MOST_KILLS = 2, 12
_BYTES_KEPT_BETWEEN_RUNS = 256 << 20
_sessions = itertools.count()


class ProcessSession(Session):
    def __init__(self, table: Table, pool: ProcessPool) -> None:
        super().__init__(table, pool.workers)
        self.pool = pool
        self.header = next(_sessions), pickle.dumps(table)
        weakref.finalize(self, pool.arena.trim, _BYTES_KEPT_BETWEEN_RUNS).atexit = False

    def workspace(self, members: list[Member]) -> Workspace:
        return _ProcessWorkspace(self, members)


class _ProcessWorkspace(Workspace):
    def __init__(self, session: ProcessSession, members: list[Member]) -> None:
        self._session, arena = session, session.pool.arena
        self._stacks = {
            member: allocate_stack(
                member.layout, (session.workers * member.parts_per_worker,), arena.allocate
            )
            for member in members
        }
        self._parcels = Parcels(arena)
        self._places = arena.allocate(session.workers * 24).view(np.int64).reshape(-1, 3)
        self._steps: list[tuple[list[Member], bytes, list[Task]]] = []
        self._done = 0
        self._deaths: list[int] = []

    def advance(self, members: list[Member], tasks: list[Task]) -> None:
        glas = pickled_with_code([member.gla for member in members], self._parcels.dumps)
        self._steps.append((members, glas, tasks))
        while self._done < len(self._steps):
            try:
                self._run(*self._steps[self._done])
                self._done += 1
            except WorkerDied as death:
                self._consider(death)
                # Its states are half written, so the scan starts over, with the very same steps.
                self._done = 0

    def _run(self, members: list[Member], glas: bytes, tasks: list[Task]) -> None:
        if not self._done:
            for stack in self._stacks.values():
                reset_shared(stack)
        self._places[:] = -1
        shares = [
            [share_of(self._stacks[one], one, worker) for one in members] for worker in range(len(tasks))
        ]
        messages = [
            pickled_with_code((*self._session.header, glas, task, share, place), self._parcels.dumps)
            for task, share, place in zip(tasks, shares, self._places, strict=True)
        ]
        for share, returned in zip(shares, self._session.pool.exchange(messages), strict=True):
            for stack, with_objects in zip(share, returned, strict=True):
                if with_objects is not None:
                    assign(stack, with_objects, objects_only=True)

    def _consider(self, death: WorkerDied) -> None:
        code = death.exit_code
        how = f"signal {signal.Signals(-code).name}" if code < 0 else f"exit status {code}"
        self._deaths.append(code)
        crashes = sum(code not in (-signal.SIGKILL, -signal.SIGTERM) for code in self._deaths)
        if crashes < _MOST_CRASHES and len(self._deaths) < _MOST_KILLS:
            log.warning("a worker ended with %s; it is replaced, and its work is done again", how)
            return
        member, start, stop = self._places[death.worker]
        gla = self._steps[self._done][0][max(member, 0)].gla
        where = f"in {describe_rows(start, stop)}" if member >= 0 else "before reading any row"
        raise GladeError(f"{gla.title} keeps ending its worker, last with {how} {where}") from None

    def parts(self, member: Member) -> State:
        return self._stacks[member]
