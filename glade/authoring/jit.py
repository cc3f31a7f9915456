"""`jit`: the one compile policy, with a disk cache that is never stale.

numba's own cache notices edits only in a function's own file, and misses closures. Here a compiled
function is stored under a digest of everything that it reaches, so an edit simply gives a new name.
"""

import contextlib
import functools
import importlib
import logging
import pickle
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import llvmlite.binding
import numba
import numpy as np
from numba.core import compiler, serialize
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.core.runtime import _nrt_python

from glade.atomic import atomic_write
from glade.authoring.fingerprint import fingerprint
from glade.cache import cache_folder, trim_cache

log = logging.getLogger("glade")

# All of LLVM's fast-math flags but those that delete tests for NaN and infinity.
_SAFE_FAST_MATH = frozenset({"nsz", "arcp", "contract", "afn", "reassoc"})
_VERSIONS = (sys.version, numba.__version__, llvmlite.__version__, np.__version__)
# These extend numba's own types, so a kernel can reach their code without naming it.
_EXTENSIONS = fingerprint(
    *(Path(__file__).with_name(name).read_bytes() for name in ("bundles.py", "dates.py"))
)
_trim_once = functools.cache(trim_cache)
_SETTINGS = ("BOUNDSCHECK", "OPT", "LOOP_VECTORIZE", "SLP_VECTORIZE", "DEBUGINFO_DEFAULT")


def jit(
    function: Callable[..., Any] | None = None,
    *,
    fastmath: bool = False,
    inline: bool = False,
    **options: Any,
) -> Any:
    """Compile `function` with numba, releasing the GIL. Division by zero follows NumPy.

    `fastmath` lets sums be reordered but keeps NaN and infinity. `inline` folds a helper into its
    callers. Other options are numba's.
    """
    if function is None:
        return functools.partial(jit, fastmath=fastmath, inline=inline, **options)
    policy = {"nopython": True, "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    flags = {"fastmath": set(_SAFE_FAST_MATH) if fastmath else False, "forceinline": inline}
    return Compiled(function, targetoptions=policy | flags | options)


class Compiled(CPUDispatcher):
    """A numba dispatcher whose calls from Python go through the kernel cache."""

    _depth = 0  # of compilations in progress, which numba's compiler lock guards

    def compile(self, signature: Any) -> Any:
        with global_compiler_lock:
            arguments = _arguments(signature)
            if arguments in self.overloads:
                return self.overloads[arguments].entry_point
            Compiled._depth += 1
            try:
                return self._load_or_compile(signature, self._key(arguments))
            finally:
                Compiled._depth -= 1

    def _key(self, arguments: tuple[Any, ...]) -> str:
        settings = [repr(getattr(numba.config, name)) for name in _SETTINGS]
        processor = self.targetctx.codegen().magic_tuple()
        return fingerprint(self, arguments, _VERSIONS, _EXTENSIONS, settings, processor)

    def _load_or_compile(self, signature: Any, key: str) -> Any:
        # Symbols are named after the function, and two of one name would be confused when loaded.
        self.py_func.__qualname__ = f"{self.py_func.__name__}_{key}"
        # Loading imports the function's module, and a worker may not have a user's.
        module, self.py_func.__module__ = self.py_func.__module__, __name__
        try:
            if Compiled._depth > 1:  # a helper, which is stored as part of its caller
                return super().compile(signature)
            with _cache_entry(key) as path:
                self._cache = _StoredKernel(path, self.__name__)
                return super().compile(signature)
        finally:
            self._cache = numba.core.caching.NullCache()
            self.py_func.__qualname__, self.py_func.__module__ = self.__qualname__, module


def _arguments(signature: Any) -> tuple[Any, ...]:
    return tuple(numba.core.sigutils.normalize_signature(signature)[0])


@contextlib.contextmanager
def _cache_entry(key: str) -> Iterator[Path | None]:
    """A kernel's file, locked while absent so that only one process compiles. None if nothing is writable."""
    with contextlib.ExitStack() as held:
        try:
            path: Path | None = cache_folder("kernels") / f"{key}.kernel"
            if path and not path.exists():
                from filelock import FileLock

                held.enter_context(FileLock(path.with_suffix(".lock")))
        except OSError:
            path = None
        yield path


class _StoredKernel:
    """One compiled signature on disk, behind the two methods that numba asks of a cache."""

    def __init__(self, path: Path | None, name: str) -> None:
        self.path, self.name = path, name

    def load_overload(self, signature: Any, context: Any) -> Any:
        if self.path:
            with contextlib.suppress(OSError, EOFError, pickle.UnpicklingError, ImportError, AttributeError):
                stored = self.path.read_bytes()
                _define_runtime_symbols()
                result = compiler.CompileResult._rebuild(context, *pickle.loads(stored))
                # A named tuple's class comes back as a copy, which no later call would match.
                return result._replace(signature=result.signature.replace(args=_arguments(signature)))
        log.info("compiling %s (once; it is cached for later runs)", self.name)
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        # Addresses, of large global arrays or of functions passed as arguments, do not outlive the process.
        if self.path is None or result.library.has_dynamic_globals or " at 0x" in repr(signature):
            return
        with contextlib.suppress(OSError), atomic_write(self.path) as file:
            file.write(serialize.dumps(result._reduce()))
        with contextlib.suppress(OSError):
            _trim_once()


@functools.cache
def _define_runtime_symbols() -> None:
    """All that stored code needs. Starting numba's runtime would compile functions that it already holds."""
    for name, address in _nrt_python.c_helpers.items():
        llvmlite.binding.add_symbol(name if name.startswith("_") else f"NRT_{name}", address)
    importlib.import_module("numba.cpython.hashing")
