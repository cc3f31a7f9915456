"""Users' code travels with the job, since a worker may lack its files or hold an older version of them."""

import functools
import io
import linecache
import marshal
import pickle
import site
import sys
import sysconfig
import threading
import types
from collections.abc import Callable
from typing import Any

import cloudpickle

from glade.errors import InputError

_LIBRARIES = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
_lock = threading.RLock()  # cloudpickle keeps one list for the whole process


@functools.cache
def _is_installed(name: str, file: str) -> bool:
    ours = name.partition(".")[0] in ("glade", "glas")
    return ours or file.startswith(_LIBRARIES) or "-packages/" in file or not file.endswith(".py")


def own_modules() -> list[types.ModuleType]:
    """The loaded modules that are not installed libraries."""
    return _own_modules(len(sys.modules), id(next(reversed(sys.modules.values()))))


@functools.lru_cache(maxsize=1)
def _own_modules(count: int, newest: int) -> list[types.ModuleType]:
    modules = (
        (name, module) for name, module in sys.modules.copy().items() if type(module) is types.ModuleType
    )
    return [
        module
        for name, module in modules
        if name == module.__name__ and not _is_installed(name, vars(module).get("__file__") or "")
    ]


class Pickler(cloudpickle.Pickler):
    """Mends what cloudpickle loses of users' code, and what it would leave stale."""

    def __init__(self, answering: bool = False) -> None:
        self._file, self._answering = io.BytesIO(), answering
        super().__init__(self._file, protocol=5)

    def dumps(self, value: Any) -> bytes:
        self.dump(value)
        return self._file.getvalue()

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, types.CodeType):  # with its file's name, so that errors can point there
            entry = linecache.cache.get(value.co_filename, ())
            cell = entry if len(entry) == 4 and entry[1] is None else None  # a notebook's has no file
            return _code, (marshal.dumps(value), cell)
        if isinstance(value, functools._lru_cache_wrapper) and _is_own(value):
            return _cached, (value.__wrapped__, value.cache_parameters())
        if hasattr(type(value), "_reduce_states") and _is_own(getattr(value, "py_func", None)):
            from glade.authoring.fingerprint import fingerprint

            # numba would give back the worker's first copy, with the globals that it had then.
            states = value._reduce_states() | {"uuid": fingerprint(value)}
            return functools.partial(type(value)._rebuild, **states), ()
        reduced = super().reducer_override(value)
        if (
            self._answering
            and isinstance(value, type)
            and reduced is not NotImplemented
            and len(reduced) == 6
        ):
            return *reduced[:5], functools.partial(_complete_if_new, reduced[5])
        return reduced


def _code(marshalled: bytes, cell: Any) -> types.CodeType:
    code = marshal.loads(marshalled)
    if cell:
        linecache.cache[code.co_filename] = cell
    return code


def _cached(function: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _complete_if_new(complete: Any, kind: type, state: Any) -> None:
    """A class that comes home must keep its methods: the worker's copies would never see a global change."""
    if not state[0].keys() - {"__slotnames__"} <= vars(kind).keys():
        complete(kind, state)


def _is_own(function: Any) -> bool:
    home = getattr(function, "__module__", None)
    return home == "__main__" or home in cloudpickle.list_registry_pickle_by_value()


def pickled_answer(value: Any) -> bytes:
    return Pickler(answering=True).dumps(value)


def pickled_with_code(value: Any, dumps: Callable[[Any], bytes] | None = None) -> bytes:
    """A pickle that holds the classes and functions of users' modules, and not just their names."""
    with _lock:
        already = cloudpickle.list_registry_pickle_by_value()
        added = [m for m in own_modules() if m.__name__ not in already and m.__name__ in sys.modules]
        for module in added:
            cloudpickle.register_pickle_by_value(module)
        try:
            return (dumps or Pickler().dumps)(value)
        except (pickle.PicklingError, TypeError) as error:
            raise InputError(f"the GLA holds something that cannot be sent to a worker: {error}") from error
        finally:
            for module in added:
                cloudpickle.unregister_pickle_by_value(module)
