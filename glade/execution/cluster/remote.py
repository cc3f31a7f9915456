"""What runs on a Dask worker. It scans its partitions with its own threads, as a local engine would."""

import glob
import pickle
import threading
import time
from collections import OrderedDict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from glade.authoring.gla import GLA
from glade.authoring.stacks import merge_into, merged
from glade.authoring.state import State, allocate_stack, copied, reset, reset_shared
from glade.execution.task import Task
from glade.execution.threads import run_on_threads
from glade.storage.manifest import is_table, read_manifest
from glade.storage.partitions import Outline, as_partition
from glade.storage.stored import reopen_table
from glade.storage.table import Table

_TABLES_KEPT = 4


def find_tables(patterns: list[str]) -> list[tuple[str, str, str]]:
    """The pattern, path and identity of each table folder that matches on this worker's disk."""
    return [
        (pattern, str(Path(path).resolve()), read_manifest(Path(path))["identity"])
        for pattern in patterns
        for path in ([pattern] if Path(pattern).exists() else glob.glob(pattern))  # noqa: PTH207
        if is_table(Path(path))
    ]


def outline(path: str, identity: str) -> Outline:
    return Outline.of(reopen_table(Path(path), identity))


@dataclass
class Held:
    """A worker's partitions of one table, which stay mapped from run to run."""

    tables: dict[int, Table] = field(default_factory=dict)
    run: str = ""
    memos: dict[int, dict[Any, Any]] = field(default_factory=dict)


_held: OrderedDict[str, Held] = OrderedDict()
_lock = threading.Lock()


def _holding(whole: str) -> Held:
    with _lock:
        _held[whole] = _held.pop(whole, Held())
        if len(_held) > _TABLES_KEPT:
            _held.popitem(last=False)
        return _held[whole]


@dataclass
class Assignment:
    """One worker's share of a step: for each partition that it reads, a task for each of its threads."""

    whole: str
    run: str
    threads: int
    places: dict[int, tuple[str, str, int]]  # each partition's path here, identity and first row
    tasks: dict[int, list[Task]]
    parts: dict[int, int]  # for each member still in the scan, by its number
    seconds_left: float


@dataclass
class Stacks:
    """A worker's states, by member, as [thread, part]. Each step takes the last one's and adds to it."""

    members: dict[int, State] = field(default_factory=dict)

    def __reduce__(self) -> Any:
        raise TypeError("a scan's states stay on their worker")  # so that Dask neither moves nor spills them


def advance(stacks: Stacks | None, work: Assignment, schema: bytes, payload: bytes) -> Stacks:
    glas: dict[int, GLA] = pickle.loads(payload)
    if stacks is None:
        stacks = Stacks({n: allocate_stack(glas[n].layout(), (work.threads, work.parts[n])) for n in glas})
        for stack in stacks.members.values():
            reset(stack)
            reset_shared(stack)
    held, deadline = _holding(work.whole), time.time() + work.seconds_left
    if held.run != work.run:
        held.run, held.memos = work.run, {}
    shares = [[stacks.members[number][thread] for number in glas] for thread in range(work.threads)]
    with ThreadPoolExecutor(work.threads, "glade") as pool:
        for number, tasks in work.tasks.items():
            if number not in held.tables:
                path, identity, first_row = work.places[number]
                held.tables[number] = as_partition(
                    reopen_table(Path(path), identity), pickle.loads(schema), first_row
                )
            tasks = [replace(task, deadline=deadline) for task in tasks]
            memo = held.memos.setdefault(number, {})
            run_on_threads(pool, tasks, held.tables[number], list(glas.values()), shares, memo)
    return stacks


def merge_threads(stacks: Stacks, member: int, payload: bytes) -> State:
    return merged(pickle.loads(payload)[member], stacks.members[member])


def merge_workers(states: list[State], member: int, payload: bytes) -> State:
    gla, total = pickle.loads(payload)[member], copied(states[0])
    for other in states[1:]:
        merge_into(gla, total, other)
    return total
