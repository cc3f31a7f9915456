"""Long-lived worker processes, each with a private pipe. `Pool` would hang when one of them died."""

import contextlib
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

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_starting = threading.Lock()


@dataclass
class WorkerDied(Exception):
    worker: int
    exit_code: int


class ProcessPool:
    def __init__(self, workers: int) -> None:
        self.workers = workers
        self.arena = Arena.create()
        self._running: list[tuple[Any, Any]] = []
        self._lock = threading.Lock()
        weakref.finalize(self, _stop, self._running, os.getpid())

    def close(self) -> None:
        _stop(self._running, os.getpid())

    def exchange(self, messages: list[bytes]) -> list[Any]:
        """Send each worker its message, and return their answers."""
        with self._lock:
            try:
                self._start()
                answers = self._exchange(messages)
            except BaseException:
                self.close()  # the others are mid-task, and may be waiting for a dead worker's lock
                raise
        for outcome, error in answers:
            if outcome == "failed":
                raise error
        return [answer for _, answer in answers]

    def _exchange(self, messages: list[bytes]) -> list[Any]:
        waiting = {pipe: worker for worker, (_, pipe) in enumerate(self._running)}
        for pipe, message in zip(waiting, messages, strict=True):
            with contextlib.suppress(OSError):  # a death shows when its answer is read
                pipe.send_bytes(message)
        answers: list[Any] = [None] * self.workers
        while waiting:
            for pipe in wait(list(waiting)):
                try:
                    outcome, content = self.arena.loads(pipe.recv_bytes())
                except (EOFError, OSError):
                    process = self._running[waiting[pipe]][0]
                    process.join(5)
                    raise WorkerDied(waiting[pipe], process.exitcode or 0) from None
                if outcome == "log":
                    log.log(content[0], "%s", content[1])
                else:
                    answers[waiting.pop(pipe)] = outcome, content
        return answers

    def _start(self) -> None:
        context = multiprocess.get_context("spawn")  # forking a process that has threads can deadlock
        while len(self._running) < self.workers:
            ours, theirs = context.Pipe()
            process = context.Process(target=serve, args=(theirs,), name="glade worker", daemon=True)
            with _as_workers_should_start():
                process.start()
                self._running.append((process, ours))
            theirs.close()
            with contextlib.suppress(OSError):
                send_handle(ours, self.arena.descriptor, process.pid)


def _stop(running: list[tuple[Any, Any]], owner: int) -> None:
    """Workers hold nothing worth saving, so they are simply killed."""
    if owner == os.getpid():
        for process, _ in running:
            process.kill()
        for process, pipe in running:
            process.join()
            pipe.close()
        running.clear()


@contextlib.contextmanager
def _as_workers_should_start() -> Iterator[None]:
    """Deaf to Ctrl-C, with one BLAS thread, and without running the user's script again."""
    with _starting:
        resource_tracker.ensure_running()  # which would otherwise undo the signal mask
        main, environment = sys.modules["__main__"], {name: os.environ.get(name) for name in _ONE_THREAD}
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        sys.modules["__main__"] = types.ModuleType("__main__")
        os.environ.update(_ONE_THREAD)
        try:
            yield
        finally:
            sys.modules["__main__"] = main
            for name, value in environment.items():
                del os.environ[name]
                os.environ.update({} if value is None else {name: value})
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
