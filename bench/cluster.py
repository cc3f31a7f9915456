"""A real Dask cluster on this machine's loopback address, for measuring and testing."""

import contextlib
import subprocess
import sys
from pathlib import Path
from typing import Self

_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class LoopbackCluster(contextlib.ExitStack):
    """A scheduler and the workers "a" and "b", each with a folder under `root` for its own disk."""

    def __init__(self, root: Path, threads: int) -> None:
        super().__init__()
        self.root, self._threads = root, threads
        self.workers: dict[str, subprocess.Popen[bytes]] = {}

    def __enter__(self) -> Self:
        from distributed import Client

        with contextlib.ExitStack() as on_failure:
            on_failure.push(self)
            self._start(self.root, "scheduler", "--port", "0")
            address = self.root / "scheduler.json"
            self.client = self.enter_context(Client(scheduler_file=address, set_as_default=False, timeout=60))
            self.ensure_workers()
            on_failure.pop_all()
        return self

    def ensure_workers(self) -> None:
        """Start those that are not running."""
        for name in "ab":
            if name not in self.workers or self.workers[name].poll() is not None:
                (self.root / name).mkdir(exist_ok=True)
                options = [f"--name={name}", f"--nthreads={self._threads}", "--no-nanny", "--memory-limit=0"]
                self.workers[name] = self._start(self.root / name, "worker", *options)
        self.client.wait_for_workers(2, timeout=60)

    def _start(self, folder: Path, *arguments: str) -> subprocess.Popen[bytes]:
        address = ["--scheduler-file", str(self.root / "scheduler.json")]
        command = [sys.executable, "-m", "dask", *arguments, *_LOOPBACK, *address]
        process = subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL)
        self.callback(process.wait)
        self.callback(process.kill)
        return process
