"""Users' code travels with the job, since a worker may lack its files or hold an older version of them."""

import functools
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

_lock = threading.RLock()  # cloudpickle keeps one list for the whole process


@functools.cache
def _is_installed(name: str, file: str) -> bool:
    libraries = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
    ours = name.partition(".")[0] in ("glade", "glas")
    return ours or file.startswith(libraries) or "-packages/" in file or not file.endswith(".py")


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


def pickled_with_code(value: Any, dumps: Callable[[Any], bytes] = cloudpickle.dumps) -> bytes:
    """A pickle that holds the classes and functions of users' modules, and not just their names."""
    with _lock:
        already = cloudpickle.list_registry_pickle_by_value()
        added = [m for m in own_modules() if m.__name__ not in already and m.__name__ in sys.modules]
        for module in added:
            cloudpickle.register_pickle_by_value(module)
        try:
            return dumps(value)
        except (pickle.PicklingError, TypeError) as error:
            raise InputError(f"the GLA holds something that cannot be sent to a worker: {error}") from error
        finally:
            for module in added:
                cloudpickle.unregister_pickle_by_value(module)
