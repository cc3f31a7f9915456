"""Scans on a Dask cluster: tasks go to the data, and states merge up a tree."""

import contextlib
import logging
import pickle
import time
import uuid
from concurrent.futures import CancelledError
from dataclasses import replace
from typing import Any

import distributed
import numpy as np

from glade.authoring.state import State
from glade.errors import GladeError
from glade.execution.cluster import remote
from glade.execution.cluster.locate import Holder, Location
from glade.execution.executor import Member, Session, Workspace
from glade.execution.order import ScanOrder, StratifiedOrder, divided
from glade.execution.shipping import pickled_answer, pickled_with_code
from glade.execution.task import Task
from glade.storage.partitions import PartitionedTable

log = logging.getLogger("glade")

_FAN_IN = 4
_MOST_LOSSES = 3
_POLL_SECONDS = 0.5
_INLINE_BYTES = 64 << 10


class ClusterSession(Session):
    """To a scan this is a single worker, since part k of the sample merges part k of every machine."""

    table: PartitionedTable

    def __init__(self, client: Any, table: PartitionedTable, location: Location) -> None:
        super().__init__(table, workers=1)
        self.client, self.location, self.token = client, location, uuid.uuid4().hex
        self._schema = pickle.dumps(dict(table.columns))
        self.survey()

    def survey(self) -> None:
        """Learn which workers there are now, and give them the table's schema."""
        self.location.search_again()
        holders = (
            holder for number in range(len(self.location.names)) for holder in self.location.holders(number)
        )
        self.holders = {holder.address: holder for holder in holders}
        self.schema = self.spread(self._schema)

    def spread(self, data: bytes) -> Any:
        """An argument for tasks, which reaches each worker once."""
        if len(data) < _INLINE_BYTES:
            return data
        return self.client.scatter([data], workers=list(self.holders), broadcast=True, hash=False)[0]

    def order(self, rng: np.random.Generator | None, longest_block: int | None) -> Any:
        orders = [ScanOrder(one.rows, one.shuffled, rng, longest_block) for one in self.table.partitions]
        return orders[0] if len(orders) == 1 else StratifiedOrder(orders)

    def workspace(self, members: list[Member]) -> Workspace:
        return _ClusterWorkspace(self, members)


class _WorkerLost(Exception):
    pass


class _ClusterWorkspace(Workspace):
    def __init__(self, session: ClusterSession, members: list[Member]) -> None:
        self._session = session
        self._numbers = {member: number for number, member in enumerate(members)}
        self._steps: list[tuple[list[Member], bytes, Task]] = []
        self._done = self._losses = 0
        self._stacks: dict[str, Any] = {}  # a future for each worker's states
        self._parts: dict[Member, State] = {}

    def advance(self, members: list[Member], tasks: list[Task]) -> None:
        payload = pickled_with_code({self._numbers[member]: member.gla for member in members})
        self._steps.append((members, payload, tasks[0]))
        while self._done < len(self._steps):
            try:
                self._run(*self._steps[self._done])
                self._done += 1
            except (_WorkerLost, distributed.KilledWorker, CancelledError, OSError):
                self._recover(members)

    def _recover(self, members: list[Member]) -> None:
        """A lost worker's states are gone, so the scan starts over on the workers that remain."""
        self._stacks, self._done = {}, 0
        self._losses += 1
        if self._losses >= _MOST_LOSSES:
            raise GladeError(f"workers keep being lost while they run {members[0].gla.title}") from None
        log.warning("a worker was lost; its rows are read by the others")
        self._session.survey()

    def _run(self, members: list[Member], payload: bytes, task: Task) -> None:
        session = self._session
        sent = session.spread(payload)
        for address, work in self._assignments(members, task).items():
            last = self._stacks.get(address)
            self._stacks[address] = self._submit(address, remote.advance, last, work, session.schema, sent)
        latest = self._done == len(self._steps) - 1
        roots = [self._merge_tree(member, sent) for member in members] if latest else []
        self._wait([*self._stacks.values(), *roots])
        for member, state in zip(members, session.client.gather(roots), strict=False):
            self._parts[member] = pickle.loads(state) if member.layout.has_objects() else state

    def _submit(self, address: str, function: Any, *arguments: Any) -> Any:
        return self._session.client.submit(function, *arguments, workers=address, pure=False)

    def _assignments(self, members: list[Member], task: Task) -> dict[str, remote.Assignment]:
        """Each partition's rows, divided between the threads of all the workers that hold it."""
        session, table = self._session, self._session.table
        parts = {self._numbers[member]: member.parts_per_worker for member in members}
        seconds_left = task.deadline - time.time()  # machines' clocks may differ
        work = {
            address: remote.Assignment(
                str(table.identity), session.token, one.threads, {}, {}, parts, seconds_left
            )
            for address, one in session.holders.items()
        }
        for number, partition in enumerate(table.partitions):
            start, stop = table.starts[number : number + 2]
            own = [ranges[(ranges[:, 0] >= start) & (ranges[:, 0] < stop)] - start for ranges in task.parts]
            slots: list[Holder] = [
                one for one in session.location.holders(number) for _ in range(one.threads)
            ]
            for holder, share in zip(
                slots, zip(*(divided(ranges, len(slots)) for ranges in own), strict=True), strict=True
            ):
                # Dask counts mapped pages as a worker's own memory, and stops a worker that has too much.
                unmap = 0 < holder.memory_limit < 4 * table.nbytes
                piece = replace(task, parts=list(share), first=False, unmap=unmap)
                work[holder.address].places[number] = holder.path, partition.identity, start
                work[holder.address].tasks.setdefault(number, []).append(piece)
        return work

    def _merge_tree(self, merging: Member, payload: Any) -> Any:
        member = self._numbers[merging]
        level = [
            (at, self._submit(at, remote.merge_threads, own, member, payload))
            for at, own in self._stacks.items()
        ]
        while len(level) > 1:
            groups = [level[first : first + _FAN_IN] for first in range(0, len(level), _FAN_IN)]
            level = [
                (
                    group[0][0],
                    self._submit(group[0][0], remote.merge_workers, [f for _, f in group], member, payload),
                )
                for group in groups
            ]
        address, root = level[0]
        return self._submit(address, pickled_answer, root) if merging.layout.has_objects() else root

    def _wait(self, futures: list[Any]) -> None:
        """A task that is tied to a lost worker would wait for ever, so watch the workers too."""
        for future in futures:
            while future.status not in ("finished", "error"):
                with contextlib.suppress(TimeoutError):
                    future.exception(timeout=_POLL_SECONDS)
                    break
                if self._session.holders.keys() - self._session.client.nthreads().keys():
                    raise _WorkerLost
            if future.status == "error":
                raise future.exception()

    def parts(self, member: Member) -> State:
        return self._parts[member]
