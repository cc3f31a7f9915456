"""A digest of all the code and constants that a kernel reaches, which names its compiled form."""

import dis
import enum
import functools
import hashlib
import pickle
import sys
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core.dispatcher import Dispatcher
from numba.core.types import Type as NumbaType
from numba.core.typing.templates import builtin_registry

# numba implements these itself, so their versions stand for their code.
_BUILT_INTO_NUMBA = frozenset({"numpy", "numba", "llvmlite", *sys.stdlib_module_names})


def fingerprint(*values: Any) -> str:
    """The same in every process for the same code, and different after any edit that matters."""
    return hashlib.sha256(_Description().of(values).encode()).hexdigest()[:24]


def built_into_numba(value: Any) -> bool:
    home = value.__name__ if isinstance(value, types.ModuleType) else getattr(value, "__module__", None)
    return (home or "").partition(".")[0] in _BUILT_INTO_NUMBA


def nested_code(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from nested_code(constant)


@functools.lru_cache(maxsize=4096)
def _global_names(code: types.CodeType) -> list[str]:
    loads = (op for inner in nested_code(code) for op in dis.get_instructions(inner))
    return sorted({op.argval for op in loads if op.opname == "LOAD_GLOBAL"})


def globals_used(function: types.FunctionType) -> dict[str, Any]:
    scope = function.__globals__
    return {name: scope[name] for name in _global_names(function.__code__) if name in scope}


def members_used(module: Any, function: types.FunctionType) -> dict[str, Any]:
    """What `function` may read as `module.name`."""
    names = {name for code in nested_code(function.__code__) for name in code.co_names}
    return {name: getattr(module, name) for name in sorted(names.intersection(dir(module)))}


@functools.lru_cache(maxsize=1)
def _registered(count: int) -> dict[int, list[Any]]:
    """numba's list only ever grows, so its length tells when this index is out of date."""
    index: dict[int, list[Any]] = {}
    for stub, kind in builtin_registry.globals[:count]:
        index.setdefault(id(stub), []).append(kind)
    return index


def overloads_of(function: Any) -> list[Any]:
    """The implementations that numba's `overload` has registered for a stub."""
    kinds = _registered(len(builtin_registry.globals)).get(id(function), ())
    templates = (template for kind in kinds for template in getattr(kind, "templates", ()))
    return [template._overload_func for template in templates if hasattr(template, "_overload_func")]


@functools.cache
def _source_digest(module_name: str) -> str:
    path = Path(getattr(sys.modules.get(module_name), "__file__", None) or "")
    return hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else module_name


class _Description:
    def __init__(self) -> None:
        self._visited: dict[Any, int] = {}

    def of(self, value: Any, user: types.FunctionType | None = None) -> str:
        """Text that determines `value`, as the function `user` sees it."""
        match value:
            case None | bool() | int() | float() | complex() | str() | bytes() | np.generic() | np.dtype():
                return repr(value)
            case tuple() | list():
                return f"{getattr(value, '_fields', '')}({','.join(self.of(item, user) for item in value)})"
            case set() | frozenset():
                return repr(sorted(self.of(item, user) for item in value))
            case dict():
                return self.of(list(value.items()), user)
            case np.ndarray():
                return f"{value.dtype}{value.shape}{hashlib.sha256(value.tobytes()).hexdigest()}"
            case types.CodeType():
                names = (value.co_names, value.co_varnames, value.co_freevars)
                return self.of((value.co_code, value.co_exceptiontable, value.co_consts, names))
            case NumbaType():
                layout = (getattr(value, "fields", ()), getattr(value, "types", ()))
                return value.name + self.of(layout) + self.of(type(value))
            case ir.Type():  # its pickle changes once it has been printed
                return str(value)
            case Dispatcher():
                return self.of((value.py_func, value.targetoptions, value.locals))
            case types.ModuleType() if user is not None and not built_into_numba(value):
                return self._revisit((value, user)) or self.of(members_used(value, user), user)
            case types.ModuleType():
                return value.__name__
            case _ if hasattr(value, "_defn"):  # an intrinsic, whose types are lowered beside it
                return self.of(value._defn) + _source_digest(value._defn.__module__)
            case _ if hasattr(value, "_dispatcher"):  # a ufunc from numba.vectorize
                return self.of(value._dispatcher.py_func)
            case functools._lru_cache_wrapper():
                return self.of(value.__wrapped__)
            case _ if callable(value) and built_into_numba(value) and hasattr(value, "__name__"):
                return f"{value.__module__}.{value.__name__}"
            case types.FunctionType():
                return self._revisit(value) or self._function(value)
            case enum.Enum():
                return value.name + self.of(type(value))
            case enum.EnumType():
                return self.of({name: member.value for name, member in value.__members__.items()})  # type: ignore[var-annotated]
            case type():
                return self.of(getattr(value, "_fields", _source_digest(value.__module__))) + value.__name__
        try:
            return hashlib.sha256(pickle.dumps(value)).hexdigest()
        except (pickle.PicklingError, TypeError, AttributeError):
            return f"object at {id(value)} of {id(self)}"  # matches nothing, so it is never stale

    def _function(self, function: types.FunctionType) -> str:
        captured = [cell.cell_contents for cell in function.__closure__ or ()]
        reached = (globals_used(function), captured, function.__defaults__, overloads_of(function))
        return self.of(function.__code__) + self.of(reached, function)

    def _revisit(self, key: Any) -> str:
        if key in self._visited:
            return f"#{self._visited[key]}"
        self._visited[key] = len(self._visited)
        return ""
