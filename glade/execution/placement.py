"""Where a scan runs: on threads, on worker processes or on a cluster."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

from glade.authoring.gla import GLA
from glade.execution.executor import Session
from glade.execution.run import Run
from glade.execution.threads import ThreadSession
from glade.machine import is_single_threaded
from glade.storage.table import Table

if TYPE_CHECKING:
    from glade.execution.pool import ProcessPool

# Processes take half a second to start, which only a large table or a long run repays.
_SMALL_TABLE_BYTES, _LARGE_TABLE_BYTES, _LONG_RUN_SECONDS = 32 << 20, 4 << 30, 3.0
_STANDARD_PACKAGES = ("glade", "glas")


class Executors:
    """An engine's threads and processes, each started when first needed, and its cluster if it has one."""

    def __init__(self, workers: int, cluster: Any) -> None:
        self._workers = workers
        self._threads: ThreadPoolExecutor | None = None
        self._processes: ProcessPool | None = None
        self.cluster = None
        if cluster is not None:
            from glade.execution.cluster.client import Cluster

            self.cluster = Cluster(cluster)

    def close(self) -> None:
        if self._threads:
            self._threads.shutdown(wait=False)
        for executor in (self._processes, self.cluster):
            if executor:
                executor.close()
        self._threads = self._processes = None

    def start_early(self, gla: GLA) -> None:
        if not (self.cluster or _is_standard(gla)) and is_single_threaded():
            self._pool().fork()

    def sessions(self, gla: GLA, run: Run) -> Callable[[Table], Session]:
        """A function that gives the session for the run's next scan of a table.

        Threads and processes give the same bits, so a run may move between two scans.
        """
        sessions: dict[Table, Session] = {}
        # Users' own code gets processes even on a small table, so that a crash spares the caller.
        is_users = not _is_standard(gla)

        def session_for(table: Table) -> Session:
            if table not in sessions:
                sessions[table] = (self.cluster and self.cluster.session(table)) or self._on_threads(table)
            large = _SMALL_TABLE_BYTES if run.seconds > _LONG_RUN_SECONDS else _LARGE_TABLE_BYTES
            can_move = table.path is not None and isinstance(sessions[table], ThreadSession)
            if can_move and (is_users or table.nbytes >= large):
                sessions[table] = self._on_processes(table)
            return sessions[table]

        return session_for

    def _on_threads(self, table: Table) -> Session:
        self._threads = self._threads or ThreadPoolExecutor(max(1, self._workers - 1), "glade")
        return ThreadSession(table, self._workers, self._threads)

    def _on_processes(self, table: Table) -> Session:
        from glade.execution.processes import ProcessSession

        return ProcessSession(table, self._pool())

    def _pool(self) -> "ProcessPool":
        from glade.execution.pool import ProcessPool

        self._processes = self._processes or ProcessPool(self._workers)
        return self._processes


def _is_standard(value: Any) -> bool:
    if isinstance(value, list | dict):
        return all(map(_is_standard, value.values() if isinstance(value, dict) else value))
    ours = str(getattr(value, "__module__", "")).partition(".")[0] in _STANDARD_PACKAGES
    return ours and _is_standard(vars(value)) if isinstance(value, GLA) else ours or not callable(value)
