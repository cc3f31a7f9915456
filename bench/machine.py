"""Facts about the machine, and the memory that a piece of work takes on it."""

import contextlib
import importlib.metadata
import os
import platform
import threading
from pathlib import Path
from typing import Any, Self

import psutil

LIBRARIES = ["glade", "numpy", "numba", "scipy", "pyarrow", "duckdb"]


def describe() -> dict[str, Any]:
    import llvmlite.binding

    return {
        "cpu": f"{platform.machine()} {llvmlite.binding.get_host_cpu_name()}",
        "avx512": bool(llvmlite.binding.get_host_cpu_features().get("avx512f")),
        "cores": psutil.cpu_count(),
        "memory_bytes": psutil.virtual_memory().total,
        "system": platform.platform(),
        "versions": {"python": platform.python_version()}
        | {name: importlib.metadata.version(name) for name in LIBRARIES},
    }


def private_bytes() -> int:
    """The resident memory of this process and its descendants, without mapped files."""
    total = 0
    for process in [psutil.Process(), *psutil.Process().children(recursive=True)]:
        with contextlib.suppress(psutil.Error):
            memory = process.memory_info()
            total += memory.rss - getattr(memory, "shared", 0)
    return total


class PeakMemory:
    """Samples `private_bytes` during a `with` block: `peak` is the most seen, `growth` the rise."""

    def __enter__(self) -> Self:
        self.start = self.peak = private_bytes()
        self._done = threading.Event()
        self._sampler = threading.Thread(target=self._sample, daemon=True)
        self._sampler.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._done.set()
        self._sampler.join()
        self.peak = max(self.peak, private_bytes())

    @property
    def growth(self) -> int:
        return self.peak - self.start

    def _sample(self) -> None:
        while not self._done.wait(0.1):
            self.peak = max(self.peak, private_bytes())


def evict(path: Path) -> None:
    """Drop a file or a folder from the page cache. Pages that some process has mapped stay."""
    for file in [path] if path.is_file() else filter(Path.is_file, path.rglob("*")):
        with file.open("rb") as opened:
            os.fsync(opened.fileno())
            os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
