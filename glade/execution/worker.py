"""A worker process: it runs tasks until its pipe closes."""

import ctypes
import logging
import os
import pickle
import threading
import traceback
from typing import Any

import cloudpickle
import multiprocess
import numpy as np
from multiprocess.reduction import recv_handle

from glade.errors import GladeError
from glade.execution.arena import Arena, Parcels
from glade.execution.task import OutOfTime

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def serve(pipe: Any) -> None:
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    log = logging.getLogger("glade")
    log.handlers, log.propagate = [_Forward(pipe)], False
    log.setLevel(logging.INFO)
    np.random.seed()  # or forked workers would all draw the same numbers
    _keep_freed_memory()
    try:
        worker = _Worker(Arena(recv_handle(pipe)))
        while True:
            pipe.send_bytes(worker.answer(pipe.recv_bytes()))
    except (EOFError, OSError):
        os._exit(0)


def _keep_freed_memory() -> None:
    """Otherwise glibc returns each chunk's temporaries to the system, and faults them in for the next."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_TRIM_THRESHOLD, 64 << 20)
        mallopt(_M_MMAP_THRESHOLD, 24 << 20)


def _exit_with_parent() -> None:
    multiprocess.parent_process().join()
    os._exit(1)


class _Forward(logging.Handler):
    def __init__(self, pipe: Any) -> None:
        super().__init__()
        self._pipe = pipe

    def emit(self, record: logging.LogRecord) -> None:
        self._pipe.send_bytes(
            pickle.dumps(logging.makeLogRecord({"levelno": record.levelno, "msg": record.getMessage()}))
        )


class _Worker:
    def __init__(self, arena: Arena) -> None:
        self._arena = arena
        self._tables: dict[bytes, Any] = {}
        self._session: int | None = None
        self._memo: dict[Any, Any] = {}

    def answer(self, message: bytes) -> bytes:
        try:
            stacks = self._work(*self._arena.loads(message))
            # Numbers are already where the engine reads them; only Python objects have to go back.
            with_objects = [stack if stack._layout.has_objects() else None for stack in stacks]
            return Parcels(self._arena, answering=True).dumps(with_objects)
        except (GladeError, OutOfTime) as error:
            return _failure(error)
        except Exception as error:
            return _failure(GladeError(f"a worker could not run the GLA: {type(error).__name__}: {error}"))

    def _work(
        self, session: int, table: bytes, glas: bytes, task: Any, stacks: Any, place: np.ndarray
    ) -> Any:
        if session != self._session:
            self._session, self._memo = session, {}
        if table not in self._tables:
            # A table stays mapped, which spares later passes the page faults; two allow for validation.
            self._tables = dict([*list(self._tables.items())[-1:], (table, pickle.loads(table))])

        def announce(member: int, ranges: np.ndarray) -> None:
            place[:] = member, ranges.min(), ranges.max()

        task.run(self._tables[table], self._arena.loads(glas), stacks, self._memo, announce)
        return stacks


def _failure(error: Exception) -> bytes:
    if cause := error.__cause__ or (None if error.__suppress_context__ else error.__context__):
        error.add_note("".join(traceback.format_exception(cause)))
    return cloudpickle.dumps(error)
