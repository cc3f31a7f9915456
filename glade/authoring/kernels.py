"""`row_kernel` and `chunk_kernel`: an `accumulate` that runs compiled."""

import functools
import inspect
import linecache
import os
import re
import types
import uuid
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numba.core.errors import NumbaError, UnsupportedBytecodeError

from glade.authoring import dates  # noqa: F401 (it teaches numba)
from glade.authoring.chunk import Chunk
from glade.authoring.fingerprint import fingerprint
from glade.authoring.gla import GLA, Stored
from glade.authoring.inspection import Compiler, as_constant, attribute_uses, is_helper
from glade.authoring.loops import Form, LoopPlan, reader_for
from glade.authoring.state import CHANGE_IN_PLACE, State, rows_skipped
from glade.errors import InputError, unknown_name
from glade.storage.table import Table

_NO_GROUPS = np.zeros(0, np.int32)
_loops: dict[str, Any] = {}  # by fingerprint, so that a later run need not even load them


def row_kernel(function: Callable[..., None] | None = None, **options: Any) -> Any:
    """Compile `accumulate(state, row)`, or `(state, row, params)` to read the GLA's attributes.

    As in SQL, a row that lacks a value which the kernel reads is skipped; with `keep_missing=True` the
    value is None instead. `fastmath=True` lets sums be reordered, and `boundscheck=False` drops the checks
    on indexing, after which a wrong index corrupts memory.
    """
    return Kernel(function, "rows", **options) if function else functools.partial(row_kernel, **options)


def chunk_kernel(function: Callable[..., None] | None = None, **options: Any) -> Any:
    """Like `row_kernel`, but each call gets a run of rows as arrays, with text as codes."""
    return Kernel(function, "chunks", **options) if function else functools.partial(chunk_kernel, **options)


@dataclass(eq=False)
class Kernel:
    function: Any
    form: Form
    keep_missing: bool = False
    fastmath: bool = False
    boundscheck: bool = True
    token: str = field(default_factory=lambda: uuid.uuid4().hex)  # the same in every copy sent to a worker

    def __post_init__(self) -> None:
        self.function = getattr(self.function, "py_func", getattr(self.function, "__func__", self.function))
        names = [p.name for p in inspect.signature(self.function).parameters.values() if p.default is p.empty]
        if len(names) not in (2, 3) or names == ["self", names[1]]:
            raise InputError(f"{self.function.__qualname__} must take (state, row) or (state, row, params)")
        roles = ["params", "state", "row"] if names[0] == "self" else ["state", "row", "params"]
        self.variables = dict(zip(roles, names, strict=False))

    def __get__(self, gla: GLA | None, owner: type) -> Any:
        return self if gla is None else BoundKernel(self, gla)

    def compiler(self) -> Compiler:
        return Compiler(fastmath=self.fastmath, boundscheck=self.boundscheck)


@dataclass
class BoundKernel:
    """A GLA's `accumulate`, called like the plain Python kind."""

    kernel: Kernel
    gla: GLA

    def columns(self, table: Table) -> dict[str, str]:
        """The table's column for each name that the kernel reads."""
        known = {name: name for name in table.columns} | self.gla.inputs()
        found = {name: known[name] for name in self._names_used("row", "column", known)}
        for column in found.values():
            table[column]
        return found

    def named_columns(self) -> list[str] | None:
        """The same without a table, unless the kernel hands its row on whole."""
        used = attribute_uses(self.kernel.function.__code__).get(self.kernel.variables["row"], {})
        aliases = self.gla.inputs()
        return None if None in used else [aliases.get(name, name) for name in filter(None, used)]

    def _names_used(self, role: str, kind: str, known: Collection[str]) -> list[str]:
        """The attributes that the kernel reads from one of its arguments, which must be among `known`."""
        used = _checked_uses(self.kernel.function, self.kernel.variables.get(role, ""), kind, known)
        if None in used:  # it is handed on whole, so look at what the helpers read
            used |= self._read_by(self._helpers_and_attributes()[0], role, known)
        return sorted(filter(None, used))

    def _read_by(self, helpers: Iterable[Any], role: str, known: Collection[str]) -> set[str]:
        others = {variable for other, variable in self.kernel.variables.items() if other != role}
        others |= set() if role == "params" else {"self"}
        return {
            name
            for helper in helpers
            for variable in inspect.getargs(helper.__code__).args
            for name in attribute_uses(helper.__code__).get(variable, ())
            if name is not None and name in known and variable not in others
        }

    def _helpers_and_attributes(self) -> tuple[list[Any], list[str]]:
        """The functions that the kernel reaches, and the GLA's attributes. Each can lead to the other."""
        kernel, kind, known = self.kernel, f"attribute of {self.gla.title}", dir(self.gla)
        compiler = kernel.compiler()
        done: set[str | None] = set()
        compiler.compile(kernel.function)
        used = _checked_uses(kernel.function, kernel.variables.get("params", ""), kind, known)
        while True:
            used |= self._read_by(compiler.compiled if None in used else (), "params", known)
            if not (new := used - done - {None}):
                return list(compiler.compiled), sorted(filter(None, used))
            done |= new
            for value in (getattr(self.gla, name) for name in filter(None, new)):
                if self._is_method(value):
                    used |= _checked_uses(value.__func__, value.__code__.co_varnames[0], kind, known)
                    compiler.compile(value.__func__)
                elif is_helper(value):
                    compiler.compile(value)

    def _is_method(self, value: Any) -> bool:
        return inspect.ismethod(value) and (value.__self__ is self.gla or value.__self__ is type(self.gla))

    def __call__(self, state: State, chunk: Chunk) -> None:
        if self.kernel.form == "chunks" and not self.kernel.keep_missing:
            gappy = filter(chunk.may_have_gaps, self.columns(chunk.table).values())
            gaps = [gap for name in gappy if (gap := chunk.column(name).missing()) is not None]
            if gaps:
                absent = np.logical_or.reduce(gaps)
                rows_skipped(state)[...] += np.count_nonzero(absent)
                chunk = chunk.where(~absent)
        self._run(self.kernel.form, state, chunk, _NO_GROUPS)

    @property
    def for_groups(self) -> Callable[[State, Chunk, np.ndarray], None] | None:
        return functools.partial(self._run, "grouped rows") if self.kernel.form == "rows" else None

    def _run(self, form: Form, state: State, chunk: Chunk, groups: np.ndarray) -> None:
        inputs = tuple((name, column, type(column)) for name, column in self.gla.inputs().items())
        # GLAs that share a kernel may differ in their helpers, and in which fields are arrays.
        helpers = type(self.gla), *filter(is_helper, vars(self.gla).values())
        key = self.kernel.token, form, inputs, tuple(state._layout.names), state._layout.record, helpers
        if key not in chunk.memo:
            chunk.memo.setdefault(key, self._loop(form, state, chunk))
        plan, loop = chunk.memo[key]
        columns = [array for reader in plan.readers.values() for array in reader.arrays]
        arrays = [state._members[name] for name in plan.array_fields]
        parameters = [as_constant(getattr(self.gla, name)) for name in plan.parameters]
        try:
            loop(chunk.ranges, groups, state._records.reshape(-1), *columns, *arrays, *parameters)
        except (NumbaError, UnsupportedBytecodeError) as error:
            raise self._explained(error, plan) from None

    def _loop(self, form: Form, state: State, chunk: Chunk) -> tuple[LoopPlan, Any]:
        kernel, gla, layout = self.kernel, self.gla, state._layout
        fields = self._names_used("state", "state field", layout.names)
        if objects := [name for name in fields if name in layout.objects or name in layout.nested]:
            raise InputError(
                f"{gla.title}'s field {objects[0]!r} is a Python object, which a compiled kernel cannot use; "
                "declare it as glade.Additive() or glade.Field(), or write accumulate in plain Python"
            )
        if form == "grouped rows" and layout.shared:
            raise InputError(f"{gla.title} has a shared field, so it cannot be grouped")
        attributes = {name: getattr(gla, name) for name in self._helpers_and_attributes()[1]}
        compiler = kernel.compiler()
        body = compiler.compile(kernel.function, inline=True)
        helpers = {
            n: compiler.compile(value, inline=True) for n, value in attributes.items() if is_helper(value)
        }
        methods = {
            name: compiler.compile(value.__func__, inline=True)
            for name, value in attributes.items()
            if self._is_method(value)
        }
        plan = LoopPlan(
            form,
            call=", ".join(kernel.variables),
            readers={
                name: reader_for(chunk, column, isinstance(column, Stored) or form == "chunks")
                for name, column in self.columns(chunk.table).items()
            },
            array_fields=tuple(name for name in fields if name not in layout.scalars),
            parameters=tuple(name for name in attributes if name not in helpers | methods),
            helpers=tuple(helpers),
            keep_missing=kernel.keep_missing,
        )
        names = tuple(plan.readers), plan.array_fields, plan.parameters
        key = fingerprint(body, helpers, methods, plan.source(), names, kernel.fastmath)
        if key not in _loops:
            title = re.sub(r"\W", "_", gla.title)
            _loops.setdefault(key, plan.compile(title, body, [*helpers.values()], methods, kernel.fastmath))
        return plan, _loops[key]

    def _explained(self, error: Exception, plan: LoopPlan) -> InputError:
        """numba's report, cut down to the author's line and the first reason given."""
        text = re.sub(r"\x1b\[[0-9;]*m", "", str(error))
        if f"accumulate {CHANGE_IN_PLACE}" in text:
            return InputError(f"{self.gla.title}'s accumulate {CHANGE_IN_PLACE}")
        if position := re.search(r"argument (\d+): Cannot (determine|type)", text):
            return InputError(
                f"{self.gla.title}'s kernel reads params.{plan.parameters[int(position[1]) - _first(plan)]}, "
                "which compiled code cannot use; "
                "make it a number, text, a date, an array, or a list, tuple or dataclass of those"
            )
        places = re.findall(r'File "([^"]+)", line (\d+)', text)
        ours = [
            (file if file.startswith("<") else os.path.abspath(file), int(line))  # noqa: PTH100
            for file, line in places
            if file != "<glade loop>" and "/numba/" not in file
        ]
        code: types.CodeType = self.kernel.function.__code__
        file, line = ours[0] if ours else (code.co_filename, code.co_firstlineno)
        reasons = [
            row.strip() for row in text.splitlines() if row.strip() and not row.startswith("Failed in")
        ]
        reason = " ".join(reasons[:2] if reasons[0].endswith(":") else reasons[:1])
        reason = reason.partition(': %"')[0]  # what follows is machine code
        return InputError(f"{self.gla.title}'s kernel does not compile.\n{_place(file, line)}\n{reason}")


def _checked_uses(function: Any, variable: str, kind: str, known: Collection[str]) -> set[str | None]:
    used = attribute_uses(function.__code__).get(variable, {})
    for name, line in used.items():
        if name is not None and name not in known:
            place = _place(function.__code__.co_filename, line)
            raise InputError(f"{place}\n{unknown_name(kind, name, known)}")
    return set(used)


def _first(plan: LoopPlan) -> int:
    """Where the parameters begin among the loop's arguments."""
    return 3 + sum(len(reader.arrays) for reader in plan.readers.values()) + len(plan.array_fields)


def _place(file: str, line: int) -> str:
    return f'File "{file}", line {line}\n    {linecache.getline(file, line).strip()}'.rstrip()
