"""The compiled loop around a kernel, written for the columns, fields and parameters that it uses."""

import collections
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from glade.authoring import views
from glade.authoring.bundles import bundle, bundle_with_methods
from glade.authoring.chunk import Chunk
from glade.authoring.jit import jit
from glade.authoring.state import SEEN, SKIPPED
from glade.authoring.values import read_only
from glade.storage.columns import DenseColumn, SequenceColumn, SparseColumn

Form = Literal["rows", "grouped rows", "chunks"]
SparseRow = collections.namedtuple("SparseRow", ["indices", "values"])
SparseRows = collections.namedtuple("SparseRows", ["offsets", "indices", "values"])

_PREFETCH_AHEAD = 24


@dataclass(frozen=True)
class Reader:
    """How the loop reads one column. In the expressions, `{0}`, `{1}`... stand for the arrays."""

    arrays: tuple[np.ndarray, ...]
    row: str  # its value in row i
    rows: str  # its values from start to stop
    gap: str = ""  # whether row i lacks it
    keep_alive: Any = None


def reader_for(chunk: Chunk, name: str, as_stored: bool) -> Reader:
    column = chunk.table[name]
    arrays = tuple(map(read_only, column.arrays))
    if isinstance(column, DenseColumn):
        return Reader(arrays, "{0}[i]", "{0}[start:stop]")
    if isinstance(column, SparseColumn):
        row = "SparseRow({1}[{0}[i] : {0}[i + one]], {2}[{0}[i] : {0}[i + one]])"
        return Reader(arrays, row, "SparseRows({0}[start : stop + one], {1}, {2})")
    if isinstance(column, SequenceColumn):
        return Reader(arrays[:2], "{1}[{0}[i] : {0}[i + one]]", "({0}[start : stop + one], {1})")

    row, alive = "{0}[i]", None
    if column.type == "text":
        gap = "{0}[i] < 0"
        if not as_stored:
            words, alive = _laid_out(column.dictionary)
            arrays += (words,)
            row = "word_at({1}[{0}[i], 0], {1}[{0}[i], 1], {1}[{0}[i], 2])"
    elif column.type in ("date", "timestamp"):
        gap = f"{{0}}[i] == {np.iinfo(np.int64).min}" if as_stored else "np.isnat({0}[i])"
        arrays = (arrays[0].view(np.int64),) if as_stored else arrays
    elif column.type == "float":
        row, gap = "np.float64({0}[i])", "{0}[i] != {0}[i]"
    else:
        gap = "not {1}[i]"
        if column.type == "int" and column.values.dtype != np.uint64:
            row = "np.int64({0}[i])"
    return Reader(arrays, row, "{0}[start:stop]", gap if chunk.may_have_gaps(name) else "", alive)


def _laid_out(dictionary: Any) -> tuple[np.ndarray, np.ndarray]:
    """The address, length and character width of each word, as Python holds them, and the characters."""
    words = list(dictionary)
    widths = [
        0 if word.isascii() else 1 + (max(word) > "\xff") + 2 * (max(word) > "\uffff") for word in words
    ]
    codecs = {0: "ascii", 1: "latin-1", 2: "utf-16-le", 4: "utf-32-le"}
    encoded = [word.encode(codecs[width]) + b"\0\0\0\0" for word, width in zip(words, widths, strict=True)]
    characters = np.frombuffer(b"".join(encoded), np.uint8)
    sizes = np.array(list(map(len, encoded)), np.int64)
    addresses = characters.ctypes.data + np.cumsum(sizes) - sizes
    return read_only(np.column_stack((addresses, list(map(len, words)), widths)).astype(np.int64)), characters


@dataclass(frozen=True)
class LoopPlan:
    form: Form
    call: str  # the kernel's arguments, in its order
    readers: dict[str, Reader]
    array_fields: tuple[str, ...]
    parameters: tuple[str, ...]
    helpers: tuple[str, ...]  # parameters that are functions
    keep_missing: bool

    def source(self) -> str:
        """The loop's text. Users' names are in the named tuples, and never in here."""
        names = [
            [f"column{n}_{k}" for k in range(len(r.arrays))] for n, r in enumerate(self.readers.values())
        ]
        fields = [f"field{n}" for n in range(len(self.array_fields))]
        parameters = [f"parameter{n}" for n in range(len(self.parameters))]
        arguments = [*(name for group in names for name in group), *fields, *parameters]
        helpers = [f"helper{n}" for n in range(len(self.helpers))]
        lines = [f"{name} = borrowed({name}_)" for name in arguments]
        lines += [f"params = Parameters({', '.join(parameters + helpers)})", "one = position = np.uint64(1)"]
        lines += self._body(names, fields)
        signature = ", ".join(["ranges", "groups", "records", *(f"{name}_" for name in arguments)])
        return "\n    ".join([f"def loop({signature}):", *lines])

    def _body(self, names: list[list[str]], fields: list[str]) -> list[str]:
        grouped = self.form == "grouped rows"
        arrays = ", ".join(f"{field}[group]" if grouped else field for field in fields)
        values, gaps = [], []
        for reader, own in zip(self.readers.values(), names, strict=True):
            value = (reader.rows if self.form == "chunks" else reader.row).format(*own)
            if reader.gap and self.form != "chunks" and self.keep_missing:
                value = f"None if {reader.gap.format(*own)} else {value}"
            elif reader.gap:
                gaps.append(reader.gap.format(*own))
            values.append(value)
        call = [f"state = state_view(record, Arrays({arrays}))", f"row = Row({', '.join(values)})"]
        call.append(f"expect_nothing(kernel({self.call}))")
        if self.form != "chunks":
            if gaps:
                call = [
                    f"if ({') | ('.join(gaps)}):",
                    f"    record.{SKIPPED} += 1",
                    "else:",
                    *_indented(call),
                ]
            if grouped:
                call = [*_NEXT_GROUP, *call]
            call = ["for i in range(start, stop):", *_indented(call)]
        bounds = "start, stop = np.uint64(ranges[block, 0]), np.uint64(ranges[block, 1])"
        loop = ["for block in range(len(ranges)):", *_indented([bounds, *call])]
        return (
            loop if grouped else ["record = on_stack(records[0])", *loop, "copy_record(records[0], record)"]
        )

    def compile(
        self, name: str, kernel: Any, helpers: list[Any], methods: dict[str, Any], fastmath: bool
    ) -> Any:
        scope = {
            "__name__": __name__,
            "np": np,
            "kernel": kernel,
            "Row": bundle("Row", tuple(self.readers)),
            "Arrays": bundle("Arrays", self.array_fields),
            "Parameters": bundle_with_methods("Parameters", self.parameters + self.helpers, methods),
            "SparseRow": SparseRow,
            "SparseRows": SparseRows,
            **{f"helper{n}": helper for n, helper in enumerate(helpers)},
            **vars(views),
        }
        exec(compile(self.source(), "<glade loop>", "exec"), scope)
        scope["loop"].__name__ = name
        return jit(scope["loop"], fastmath=fastmath)


_NEXT_GROUP = [
    "group = np.uint32(groups[position - one])",
    f"if len(records) > 4096 and position + np.uint64({_PREFETCH_AHEAD}) < np.uint64(len(groups)):",
    f"    prefetch(records[np.uint32(groups[position + np.uint64({_PREFETCH_AHEAD})])])",
    "position += one",
    "record = records[group]",
    f"record.{SEEN} += 1",
]


def _indented(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines]
