"""One scan of a table, shared by one or more passes, with their looks."""

import math
from collections.abc import Generator
from typing import TYPE_CHECKING

import numpy as np

from glade.authoring.chunk import rows_in
from glade.authoring.gla import Pass
from glade.errors import InputError
from glade.execution.executor import Member, Session
from glade.execution.sample import Sample
from glade.execution.task import Task
from glade.storage.table import Table

if TYPE_CHECKING:
    from glade.execution.run import Run

# Large enough to hide a Python call; in a shared scan, small enough to stay in the processor's cache.
_CHUNK_BYTES, _SHARED_CHUNK_BYTES = 16 << 20, 4 << 20
_MOST_CHUNK_ROWS = 1 << 20
_UNCHECKED_STATE_BYTES = 64 << 20


def scan(
    passes: list[Pass], session: Session, run: "Run", chunk_rows: int | None
) -> Generator[None, None, list[Sample]]:
    """Run the passes, pausing after each look. Each leaves the scan when it has read enough."""
    table, workers = session.table, session.workers
    columns = list(dict.fromkeys(name for one in passes for name in one.gla.reads(table)))
    wanted = {_member(one, workers): one for one in passes}
    _check_memory(list(wanted), workers, run)
    limit = {member: min(max(1, one.rows or table.rows), table.rows) for member, one in wanted.items()}
    next_look = {member: min(one.first_look or math.inf, limit[member]) for member, one in wanted.items()}

    seed = run.next_seed()
    sampled = any(one.shuffle for one in passes) or min(next_look.values()) < table.rows
    longest_block = min(filter(None, [chunk_rows, *(one.block_rows for one in passes)]), default=None)
    order = session.order(np.random.default_rng(seed) if sampled else None, longest_block)
    chunk_rows = chunk_rows or _chunk_rows(table, columns, shared=len(passes) > 1)
    workspace = session.workspace(list(wanted))
    each = max(member.parts_per_worker for member in wanted)
    busy = min(workers, max(one.workers or workers for one in passes))
    part_rows = np.zeros((workers, each), np.int64)
    samples: dict[Member, Sample] = {}
    read = 0
    while True:
        parts = order.parts(read, math.ceil(min(next_look.values())), busy * each)
        parts += [parts[0][:0]] * ((workers - busy) * each)
        shares = [parts[worker * each : (worker + 1) * each] for worker in range(workers)]
        tasks = [Task(share, columns, chunk_rows, seed, read == 0, run.deadline) for share in shares]
        workspace.advance(list(next_look), tasks)
        added = [rows_in(ranges) for ranges in parts]
        part_rows += np.reshape(added, part_rows.shape)
        read += sum(added)
        run.count_rows(sum(added))

        for member in [member for member, rows in next_look.items() if rows <= read]:
            own_rows = part_rows.reshape(workers, -1, member.parts_per_worker).sum(axis=1).ravel()
            sample = samples[member] = Sample(
                member.gla, workspace.parts(member), own_rows, table.rows, run.confidence, order.rows_per_draw
            )
            if read >= limit[member] or (wanted[member].steer or member.gla.steer)(sample):
                del next_look[member]
            else:
                growth = wanted[member].growth
                rows = read * (growth(sample) if callable(growth) else growth)
                next_look[member] = min(max(read + 1, rows), limit[member])
        if not next_look:
            return [samples[member] for member in wanted]
        yield


def _member(one: Pass, workers: int) -> Member:
    # Powers of two, so that in a shared scan the finest parts fold evenly into everyone's.
    parts_per_worker = 1 << (-(-(one.parts or 1) // workers) - 1).bit_length()
    return Member(one.gla, one.gla.layout(), parts_per_worker)


def _check_memory(members: list[Member], workers: int, run: "Run") -> None:
    sizes = [member.layout.nbytes * (workers * member.parts_per_worker + 1) for member in members]
    if sum(sizes) > _UNCHECKED_STATE_BYTES and sum(sizes) > run.memory:
        raise InputError(
            f"the state of {members[int(np.argmax(sizes))].gla.title} needs {sum(sizes) / 1e9:,.1f} GB "
            f"on {workers} workers, and {run.memory / 1e9:,.1f} GB of memory is free"
        )


def _chunk_rows(table: Table, columns: list[str], shared: bool) -> int:
    nbytes = sum(array.nbytes for name in columns for array in table[name].arrays)
    target = _SHARED_CHUNK_BYTES if shared else _CHUNK_BYTES
    return max(1, min(_MOST_CHUNK_ROWS, target * table.rows // max(1, nbytes)))
