"""`row_kernel` and `chunk_kernel`: an `accumulate` that runs compiled."""

import functools
import inspect
import linecache
import re
import types
import uuid
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numba.core.errors import NumbaError, UnsupportedBytecodeError

from glade.authoring.chunk import Chunk
from glade.authoring.fingerprint import fingerprint
from glade.authoring.gla import GLA, Stored
from glade.authoring.inspection import Compiler, as_constant, attribute_uses, is_helper
from glade.authoring.loops import Form, LoopPlan, reader_for
from glade.authoring.state import State, rows_skipped
from glade.errors import InputError, unknown_name
from glade.storage.table import Table

_NO_GROUPS = np.zeros(0, np.int32)
_loops: dict[str, Any] = {}  # by fingerprint, so that a later run need not even load them


def row_kernel(function: Callable[..., None] | None = None, **options: bool) -> Any:
    """Compile `accumulate(state, row)`, or `(state, row, params)` to read the GLA's attributes.

    As in SQL, a row that lacks a value which the kernel reads is skipped; with `keep_missing=True` the
    value is None instead. `fastmath=True` lets sums be reordered, and `boundscheck=False` drops the checks
    on indexing, after which a wrong index corrupts memory.
    """
    return Kernel(function, "rows", **options) if function else functools.partial(row_kernel, **options)


def chunk_kernel(function: Callable[..., None] | None = None, **options: bool) -> Any:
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

    def names_used(self, role: str, kind: str, known: Collection[str]) -> list[str]:
        """The attributes that the kernel reads from one of its arguments, which must be among `known`."""
        code = self.function.__code__
        used = attribute_uses(code).get(self.variables.get(role, ""), {})
        for name, line in used.items():
            if name is not None and name not in known:
                raise InputError(f"{_place(code.co_filename, line)}\n{unknown_name(kind, name, known)}")
        names = {name for name in used if name is not None}
        if None in used:  # it is handed on whole, so look at what the helpers read
            compiler = self.compiler()
            compiler.compile(self.function)
            others = {variable for other, variable in self.variables.items() if other != role}
            for helper in compiler.compiled:
                for variable, attributes in attribute_uses(helper.__code__).items():
                    names.update(name for name in attributes if name in known and variable not in others)
        return sorted(names)


@dataclass
class BoundKernel:
    """A GLA's `accumulate`, called like the plain Python kind."""

    kernel: Kernel
    gla: GLA

    def columns(self, table: Table) -> dict[str, str]:
        """The table's column for each name that the kernel reads."""
        known = {name: name for name in table.columns} | self.gla.inputs()
        found = {name: known[name] for name in self.kernel.names_used("row", "column", known)}
        for column in found.values():
            table[column]
        return found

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
        helpers = tuple(filter(callable, vars(self.gla).values()))
        key = self.kernel.token, form, inputs, tuple(state._layout.names), helpers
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
        fields = kernel.names_used("state", "state field", layout.names)
        if objects := [name for name in fields if name in layout.objects or name in layout.nested]:
            raise InputError(
                f"{gla.title}'s field {objects[0]!r} is a Python object, which a compiled kernel cannot use; "
                "declare it as glade.Additive() or glade.Field(), or write accumulate in plain Python"
            )
        if form == "grouped rows" and layout.shared:
            raise InputError(f"{gla.title} has a shared field, so it cannot be grouped")
        attributes = kernel.names_used("params", f"attribute of {gla.title}", dir(gla))
        helpers = tuple(name for name in attributes if is_helper(getattr(gla, name)))
        plan = LoopPlan(
            form,
            call=", ".join(kernel.variables),
            readers={
                name: reader_for(chunk, column, isinstance(column, Stored) or form == "chunks")
                for name, column in self.columns(chunk.table).items()
            },
            array_fields=tuple(name for name in fields if name not in layout.scalars),
            parameters=tuple(name for name in attributes if name not in helpers),
            helpers=helpers,
            keep_missing=kernel.keep_missing,
        )
        functions = [kernel.function, *(getattr(gla, name) for name in helpers)]
        names = tuple(plan.readers), plan.array_fields, plan.parameters, helpers
        key = fingerprint(functions, plan.source(), names, kernel.fastmath, kernel.boundscheck)
        if key not in _loops:
            compiler = kernel.compiler()
            body, *called = (compiler.compile(function, inline=True) for function in functions)
            _loops.setdefault(key, plan.compile(re.sub(r"\W", "_", gla.title), body, called, kernel.fastmath))
        return plan, _loops[key]

    def _explained(self, error: Exception, plan: LoopPlan) -> InputError:
        """numba's report, cut down to the author's line and the first reason given."""
        text = re.sub(r"\x1b\[[0-9;]*m", "", str(error))
        if position := re.search(r"argument (\d+): Cannot (determine|type)", text):
            return InputError(
                f"{self.gla.title}'s kernel reads params.{plan.parameters[int(position[1]) - _first(plan)]}, "
                "which compiled code cannot use; make it a number, text, a date, a tuple or an array"
            )
        places = re.findall(r'File "([^"]+)", line (\d+)', text)
        ours = [
            (file, int(line)) for file, line in places if file != "<glade loop>" and "/numba/" not in file
        ]
        code: types.CodeType = self.kernel.function.__code__
        file, line = ours[0] if ours else (code.co_filename, code.co_firstlineno)
        reasons = [
            row.strip() for row in text.splitlines() if row.strip() and not row.startswith("Failed in")
        ]
        reason = " ".join(reasons[:2] if reasons[0].endswith(":") else reasons[:1])
        return InputError(f"{self.gla.title}'s kernel does not compile.\n{_place(file, line)}\n{reason}")


def _first(plan: LoopPlan) -> int:
    """Where the parameters begin among the loop's arguments."""
    return 3 + sum(len(reader.arrays) for reader in plan.readers.values()) + len(plan.array_fields)


def _place(file: str, line: int) -> str:
    return f'File "{file}", line {line}\n    {linecache.getline(file, line).strip()}'.rstrip()
