"""Long-lived worker processes, each with a private pipe. `Pool` would hang when one of them died."""

import contextlib
import functools
import logging
import os
import signal
import sys
import threading
import types
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import multiprocess
from multiprocess import resource_tracker
from multiprocess.connection import wait
from multiprocess.reduction import send_handle

from glade.execution.arena import Arena
from glade.execution.worker import serve

log = logging.getLogger("glade")

_ENVIRONMENT = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_starting = threading.Lock()


@dataclass
class Death:
    exit_code: int


class ProcessPool:
    def __init__(self, workers: int) -> None:
        self.workers = workers
        self.arena = Arena.create()
        self._running: dict[int, tuple[Any, Any]] = {}
        self._lock = threading.Lock()
        self.close = functools.partial(_stop, self._running, os.getpid())
        weakref.finalize(self, self.close)

    def fork(self) -> None:
        """Start the workers as copies of this process, which spares them its imports."""
        with self._lock:
            for worker in set(range(self.workers)) - self._running.keys():
                self._start(worker, "fork")

    def exchange(self, messages: dict[int, bytes], interdependent: bool) -> dict[int, Any]:
        """Send these workers their messages. Returns their answers, or a `Death`, which the next call mends.

        Interdependent workers may be waiting for a dead one's lock, so one death ends them all.
        """
        with self._lock:
            try:
                for worker in messages.keys() - self._running.keys():
                    self._start(worker, "spawn")  # forking a process that has threads can deadlock
                return self._exchange(messages, interdependent)
            except BaseException:
                self.close()  # some are in the middle of a task
                raise

    def _exchange(self, messages: dict[int, bytes], interdependent: bool) -> dict[int, Any]:
        waiting = {self._running[worker][1]: worker for worker in messages}
        for pipe, worker in waiting.items():
            with contextlib.suppress(OSError):  # a death shows when its answer is read
                pipe.send_bytes(messages[worker])
        answers: dict[int, Any] = {}
        while waiting:
            pipe = wait(list(waiting))[0]
            try:
                answer = self.arena.loads(pipe.recv_bytes())
            except (EOFError, OSError):
                answer = self._bury(waiting[pipe])
            if isinstance(answer, logging.LogRecord):
                log.log(answer.levelno, "%s", answer.msg)
                continue
            answers[waiting.pop(pipe)] = answer
            if interdependent and isinstance(answer, Death | Exception):
                self.close()
                break
        return answers

    def _start(self, worker: int, method: str) -> None:
        context = multiprocess.get_context(method)
        ours, theirs = context.Pipe()
        process = context.Process(target=serve, args=(theirs,), name="glade worker", daemon=True)
        with _as_workers_should_start(method):
            process.start()
            self._running[worker] = process, ours
        theirs.close()
        with contextlib.suppress(OSError):
            send_handle(ours, self.arena.descriptor, process.pid)

    def _bury(self, worker: int) -> Death:
        process, pipe = self._running.pop(worker)
        pipe.close()
        process.join(5)
        process.kill()
        return Death(process.exitcode or 0)


def _stop(running: dict[int, tuple[Any, Any]], owner: int) -> None:
    """Workers hold nothing worth saving, so they are simply killed."""
    if owner == os.getpid():
        for process, _ in running.values():
            process.kill()
        for process, pipe in running.values():
            process.join()
            pipe.close()
        running.clear()


@contextlib.contextmanager
def _as_workers_should_start(method: str) -> Iterator[None]:
    """Deaf to Ctrl-C, with one BLAS thread, and without running the user's script again."""
    with _starting:
        if method == "spawn":
            resource_tracker.ensure_running()  # which would otherwise undo the signal mask
        main, environment = sys.modules["__main__"], {name: os.environ.get(name) for name in _ENVIRONMENT}
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        sys.modules["__main__"] = types.ModuleType("__main__")
        os.environ.update(_ENVIRONMENT)
        try:
            yield
        finally:
            sys.modules["__main__"] = main
            for name, value in environment.items():
                del os.environ[name]
                os.environ.update({} if value is None else {name: value})
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
