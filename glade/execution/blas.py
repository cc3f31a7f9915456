"""One BLAS thread during a run. The workers already use every core, and idle BLAS threads spin."""

import contextlib
import functools
import sys
import threading
from collections.abc import Iterator
from typing import Any

import threadpoolctl

_lock = threading.Lock()
_runs = 0
_usual_threads: dict[str, tuple[Any, int]] = {}


@contextlib.contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Runs may overlap, so the last one to end restores the setting."""
    global _runs
    with _lock:
        _runs += 1
    try:
        limit_loaded_libraries()
        yield
    finally:
        with _lock:
            _runs -= 1
            while _usual_threads and not _runs:
                library, threads = _usual_threads.popitem()[1]
                library.set_num_threads(threads)


def limit_loaded_libraries() -> None:
    """Called again before each scan, since an algorithm may import SciPy, which brings a BLAS of its own."""
    with _lock:
        for library in _libraries("scipy.linalg" in sys.modules):
            if library.filepath not in _usual_threads:
                _usual_threads[library.filepath] = library, library.get_num_threads()
                library.set_num_threads(1)


@functools.cache
def _libraries(scipy_is_loaded: bool) -> list[Any]:
    return threadpoolctl.ThreadpoolController().select(user_api="blas").lib_controllers
