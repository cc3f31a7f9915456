"""Reading an author's kernel: which names it uses, and which helpers it calls."""

import dataclasses
import datetime
import dis
import enum
import functools
import inspect
import types
from typing import Any

import numpy as np
from numba.core.dispatcher import Dispatcher

from glade.authoring.bundles import bundle
from glade.authoring.fingerprint import (
    built_into_numba,
    globals_used,
    members_used,
    nested_code,
    overloads_of,
)
from glade.authoring.jit import jit

# The attributes that code reads from each variable; None among them if it also uses the variable whole.
Uses = dict[str, dict[str | None, int]]


@functools.lru_cache(maxsize=1024)
def attribute_uses(code: types.CodeType) -> Uses:
    """For each variable, the attributes that `code` touches and the first line that does."""
    uses: Uses = {}
    for inner in nested_code(code):
        steps = [step for step in dis.get_instructions(inner) if step.opname != "EXTENDED_ARG"]
        for step, following, after in zip(steps, steps[1:], [*steps[2:], steps[-1]], strict=False):
            if "LOAD_FAST" not in step.opname and step.opname != "LOAD_DEREF":
                continue
            *others, last = step.argval if isinstance(step.argval, tuple) else (step.argval,)
            access = after if following.opname == "COPY" else following  # as in `state.total += 1`
            name = access.argval if access.opname in ("LOAD_ATTR", "LOAD_METHOD", "STORE_ATTR") else None
            if following.opname == "LOAD_CONST" and (
                after.opname == "BINARY_SUBSCR" or after.argrepr == "[]"
            ):
                name = following.argval if isinstance(following.argval, str) else None
            line = (access.positions.lineno if access.positions else None) or inner.co_firstlineno
            uses.setdefault(last, {}).setdefault(name, line)
            for other in others if "STORE" not in step.opname else ():
                uses.setdefault(other, {}).setdefault(None, line)
    return uses


def as_constant(value: Any) -> Any:
    """A parameter or global in a form that compiled code can use."""
    match value:
        case datetime.datetime(tzinfo=datetime.tzinfo()):  # as in tables, times with a zone become UTC
            return np.datetime64(value.astimezone(datetime.UTC).replace(tzinfo=None))
        case datetime.date():
            return np.datetime64(value)
        case datetime.timedelta():
            return np.timedelta64(value)
        case set() | frozenset():
            return as_constant(sorted(value))
        case [str(), *_] if isinstance(value, list):
            return tuple(value)
        case list():
            return np.array(list(map(as_constant, value)))
        case _ if type(value) is tuple:
            return tuple(map(as_constant, value))
        case _ if _is_settings(value):
            names = getattr(value, "__dataclass_fields__", None) or vars(value)
            return bundle("Settings", tuple(names))(*(as_constant(getattr(value, name)) for name in names))
    return value


def _is_settings(value: Any) -> bool:
    return isinstance(value, types.SimpleNamespace) or dataclasses.is_dataclass(type(value))


def _is_namespace(value: Any) -> bool:
    """Whether a kernel can only want this global for its members, as in `Rules.band(x)` or `CONFIG.rate`."""
    if isinstance(value, type):  # numba knows enumerations, named tuples, exceptions and its own classes
        known = issubclass(value, enum.Enum | tuple | BaseException) or hasattr(value, "class_type")
        return not (known or built_into_numba(value))
    return _is_settings(value) or (isinstance(value, types.ModuleType) and not built_into_numba(value))


def is_helper(value: Any) -> bool:
    """Whether this is a Python function that a kernel calls and numba would not know by itself."""
    if isinstance(value, Dispatcher):
        return True
    return inspect.isfunction(value) and not built_into_numba(value) and not overloads_of(value)


class Compiler:
    """Compiles a kernel together with its helpers, plain or jitted, as they are at this moment."""

    def __init__(self, **options: Any) -> None:
        self._options = options
        self.compiled: dict[types.FunctionType, Any] = {}

    def compile(self, value: Any, inline: bool = False) -> Any:
        own = dict(value.targetoptions) if isinstance(value, Dispatcher) else {}
        function = value.py_func if own else value
        if function not in self.compiled:
            scope = {"__builtins__": function.__builtins__, "__name__": function.__module__}
            cells = tuple(types.CellType() for _ in function.__closure__ or ())
            twin = types.FunctionType(function.__code__, scope, None, function.__defaults__, cells)
            self.compiled[function] = jit(twin, inline=inline, no_cpython_wrapper=True, **self._options)
            if own:  # an author's own flags stand, but not at the cost of bounds checks
                kept = {name: own[name] for name in ("fastmath", "forceinline", "error_model") if name in own}
                self.compiled[function].targetoptions.update(kept)
            scope |= {name: self._usable(item, function) for name, item in globals_used(function).items()}
            for cell, original in zip(cells, function.__closure__ or (), strict=True):
                cell.cell_contents = self._usable(original.cell_contents, function)
        return self.compiled[function]

    def _usable(self, value: Any, user: types.FunctionType, depth: int = 0) -> Any:
        if _is_namespace(value) and depth < 4:
            twin = types.ModuleType(f"<{getattr(value, '__name__', type(value).__name__)}>")
            members = members_used(value, user).items()
            vars(twin).update({name: self._usable(member, user, depth + 1) for name, member in members})
            return twin
        return self.compile(value) if is_helper(value) else as_constant(value)
