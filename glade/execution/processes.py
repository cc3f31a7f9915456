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
from glade.execution.pool import Death, ProcessPool
from glade.execution.shipping import pickled_with_code
from glade.execution.task import Task, describe_rows
from glade.storage.table import Table

log = logging.getLogger("glade")

# A crash will most likely happen again; a kill comes from outside, unless it is for want of memory.
_MOST_CRASHES, _MOST_KILLS = 3, 12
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
        self._done = [0] * session.workers  # the steps that each worker's states hold
        self._shares_memory = any(layout.shared for member in members for layout in member.layout.within())
        self._deaths: list[int] = []

    def advance(self, members: list[Member], tasks: list[Task]) -> None:
        self._parcels.next_step()
        glas = pickled_with_code([member.gla for member in members], self._parcels.dumps)
        self._steps.append((members, glas, tasks))
        while (step := min(self._done)) < len(self._steps):
            self._run(step, [worker for worker, done in enumerate(self._done) if done == step])

    def _run(self, step: int, workers: list[int]) -> None:
        members, glas, tasks = self._steps[step]
        for stack in self._stacks.values() if step == 0 else ():
            reset_shared(stack)
        self._places[:] = -1
        shares = {worker: [share_of(self._stacks[one], one, worker) for one in members] for worker in workers}
        messages = {
            worker: pickled_with_code(
                (*self._session.header, glas, tasks[worker], share, self._places[worker]), self._parcels.dumps
            )
            for worker, share in shares.items()
        }
        for worker, answer in self._session.pool.exchange(messages, self._shares_memory).items():
            if isinstance(answer, Exception):
                raise answer
            if isinstance(answer, Death):
                self._recover(worker, answer.exit_code, members)
                continue
            self._done[worker] += 1
            for stack, with_objects in zip(shares[worker], answer, strict=True):
                if with_objects is not None:
                    assign(stack, with_objects, objects_only=True)

    def _recover(self, worker: int, code: int, members: list[Member]) -> None:
        """Its states are half written, so its successor starts the scan over, with the very same steps."""
        for lost in range(len(self._done)) if self._shares_memory else [worker]:
            self._done[lost] = 0
        how = f"signal {signal.Signals(-code).name}" if code < 0 else f"exit status {code}"
        self._deaths.append(code)
        crashes = sum(code not in (-signal.SIGKILL, -signal.SIGTERM) for code in self._deaths)
        if crashes < _MOST_CRASHES and len(self._deaths) < _MOST_KILLS:
            log.warning("a worker ended with %s; it is replaced, and its work is done again", how)
            return
        member, start, stop = self._places[worker]
        where = f"in {describe_rows(start, stop)}" if member >= 0 else "before reading any row"
        raise GladeError(
            f"{members[max(member, 0)].gla.title} keeps ending its worker, last with {how} {where}"
        )

    def parts(self, member: Member) -> State:
        return self._stacks[member]
