"""CoNLL text: a token a line, and a blank line after each sentence. A sentence is a row."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ...errors import InputError
from ..arrow import column_from_arrow
from ..columns import SequenceColumn
from ..limits import MAX_LINE_BYTES
from ..table import Table
from .base import Reader, check_width, open_text

_BATCH_CHARACTERS = 1 << 22


class ConllReader(Reader):
    def batches(self) -> Iterator[Table]:
        names: list[str] = []
        cells: list[str] = []
        offsets, characters = [0], 0
        for file in self.files:
            for line, fields, length in self._lines(file):
                if fields:
                    names = names or self._names(len(fields), f"{file}, line {line}")
                    if len(fields) != len(names):
                        raise InputError(
                            f"{file}, line {line}: {len(fields)} fields, but {len(names)} before"
                        )
                    cells += fields
                    characters += length
                    if characters > _BATCH_CHARACTERS + MAX_LINE_BYTES:
                        raise _too_long(file, line)
                elif cells and len(cells) // len(names) > offsets[-1]:
                    offsets.append(len(cells) // len(names))
                    if characters > _BATCH_CHARACTERS:
                        yield _table(names, cells, offsets)
                        cells, offsets, characters = [], [0], 0
        if not names:
            raise InputError(f"{self.files[0]} holds no sentences")
        yield _table(names, cells, offsets)

    def rows_in(self, text: bytes) -> int:
        return text.count(b"\n\n") + text.count(b"\n\r\n")

    def _lines(self, file: Path) -> Iterator[tuple[int, list[str], int]]:
        """Each line's number, fields and length. No fields mark the end of a sentence."""
        with open_text(file, self.options.encoding) as text:
            for number, line in enumerate(iter(lambda: text.readline(MAX_LINE_BYTES), ""), 1):
                if len(line) == MAX_LINE_BYTES:
                    raise _too_long(file, number)
                # Only plain spaces separate fields: a no-break space can be a token.
                content = line.strip(" \t\r\n")
                fields = content.split("\t" if "\t" in content else " ")
                if "" in fields:
                    fields = [field for field in fields if field]
                if fields[:1] == ["-DOCSTART-"]:
                    fields = []
                if not (fields[:1] == ["#"] and "=" in fields[2:3]):  # a comment, such as "# id = 7"
                    yield number, fields, len(line)
        yield 0, [], 0

    def _names(self, count: int, place: str) -> list[str]:
        check_width(count, place)
        earlier = [name for name, kind in (self.options.like or {}).items() if kind == "sequence"]
        labelled = count > 1 and not ("label" in earlier and count == len(earlier) - 1)
        return ["word", *(f"c{number}" for number in range(1, count - labelled)), *["label"] * labelled]


def _too_long(file: Path, line: int) -> InputError:
    return InputError(
        f"{file}, line {line}: the sentence is longer than the limit of {MAX_LINE_BYTES >> 20} MB"
    )


def _table(names: list[str], cells: list[str], offsets: list[int]) -> Table:
    columns = {}
    for field, name in enumerate(names):
        items: Any = column_from_arrow(name, pa.array(cells[field :: len(names)], "large_string"))
        columns[name] = SequenceColumn(name, np.array(offsets, np.int64), items)
    return Table(columns, len(offsets) - 1)
