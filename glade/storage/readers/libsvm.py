"""LIBSVM text: `label index:value index:value ...`, with optional `qid:` and `#` comments."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ...authoring.jit import jit
from ...errors import InputError
from ..bytewise import byte_at, i64, u64
from ..columns import ScalarColumn, SparseColumn
from ..limits import MAX_FEATURE_INDEX, MAX_LINE_BYTES
from ..options import ReadOptions
from ..table import Table
from ..threads import map_ahead
from .base import Reader, Reread
from .blocks import NEWLINE, RETURN, SPACE, TAB, Block, line_end, read_blocks
from .numbers import HARD, MOST_DIGITS, NOT_A_NUMBER, read_digits, read_number

_BLOCK_BYTES = 1 << 23
_HASH, _COLON, _POINT, _Q, _I, _D = b"#:.qid"
_NO_FAULT, _BAD_LABEL, _BAD_PAIR, _BAD_VALUE, _HUGE_INDEX = range(5)
_TOKEN = re.compile(rb"[^\s#]*")


@dataclass
class _Rows:
    """A block's rows, with the file's own indices. `starts` is where each row begins in the block."""

    block: Block
    starts: np.ndarray
    labels: np.ndarray
    offsets: np.ndarray
    indices: np.ndarray
    values: np.ndarray

    def place_of_entry(self, entry: Any) -> str:
        return self.block.place(self.starts[np.searchsorted(self.offsets, entry, "right") - 1])


class LibsvmReader(Reader):
    def __init__(self, files: list[Path], options: ReadOptions) -> None:
        super().__init__(files, options)
        self._index_base = 1 if options.index_base is None else options.index_base
        self._whole_labels = True

    def batches(self) -> Iterator[Table]:
        encoding = self.options.encoding
        blocks = (read_blocks(file, encoding, _BLOCK_BYTES, MAX_LINE_BYTES) for file in self.files)
        for number, rows in enumerate(map_ahead(self._parse, itertools.chain.from_iterable(blocks))):
            reason = self._learn_from(rows)
            if reason and number:
                raise Reread(reason)
            yield self._table(rows)

    def _learn_from(self, rows: _Rows) -> str | None:
        reason = None
        if self._index_base and rows.indices.min(initial=1) == 0:
            if self.options.index_base is not None:
                raise InputError(
                    f"{rows.place_of_entry(rows.indices.argmin())}: index 0, but index_base is 1"
                )
            self._index_base, reason = 0, "the indices count from 0"
        if self._whole_labels and ((rows.labels % 1 > 0) | (np.abs(rows.labels) > 2**53)).any():
            self._whole_labels, reason = False, "not every label is a whole number"
        return reason

    def _table(self, rows: _Rows) -> Table:
        label, absent = ScalarColumn("label", rows.labels), np.isnan(rows.labels)
        if self._whole_labels:
            whole = np.nan_to_num(rows.labels).astype(np.int64)
            label = ScalarColumn("label", whole, ~absent if absent.any() else None)
        rows.indices -= self._index_base
        width = int(rows.indices.max(initial=-1)) + 1
        features = SparseColumn("features", rows.offsets, rows.indices, rows.values, width, self._index_base)
        return Table({"label": label, "features": features}, len(label))

    def _parse(self, block: Block) -> _Rows:
        lines, pairs = block.most_lines(), block.size // 4 + 1
        starts, offsets, labels = np.empty(lines, np.int64), np.zeros(lines + 1, np.int64), np.empty(lines)
        indices, values = np.empty(pairs, np.int32), np.empty(pairs)
        hard = np.empty((block.size // 4 + 1, 2), np.int32)
        # Files to predict for need no labels.
        needs_labels = self.options.like is None
        outputs = starts, labels, offsets, indices, values, hard
        count, hard_count, in_order, fault, at = _parse_lines(block.text, block.size, needs_labels, *outputs)
        if fault:
            raise _explain(block, fault, at)
        for entry, start in hard[:hard_count].tolist():
            number = float(_token(block, start))
            if np.isinf(number):
                raise _explain(block, _BAD_VALUE, start)
            (values if entry >= 0 else labels)[entry if entry >= 0 else ~entry] = number
        entries = offsets[count]
        rows = _Rows(block, starts, labels[:count], offsets[: count + 1], indices[:entries], values[:entries])
        if not in_order:
            _sort_within_rows(rows)
        rows.values = _narrowed_if_exact(rows.values)
        return rows


@np.errstate(over="ignore")
def _narrowed_if_exact(values: np.ndarray) -> np.ndarray:
    exact = all(np.array_equal(part.astype(np.float32), part) for part in (values[:1024], values))
    return values.astype(np.float32) if exact else values


def _sort_within_rows(rows: _Rows) -> None:
    keys = np.repeat(np.arange(len(rows.labels)) << 32, np.diff(rows.offsets)) + rows.indices
    order = keys.argsort()
    rows.indices, rows.values = rows.indices[order], rows.values[order]
    for entry in np.flatnonzero(np.diff(keys[order]) == 0)[:1]:
        raise InputError(f"{rows.place_of_entry(entry)}: index {rows.indices[entry]} appears twice")


def _token(block: Block, at: int) -> str:
    match: Any = _TOKEN.match(block.text.data, at, block.size)
    return bytes(match[0]).decode(errors="replace")


def _explain(block: Block, fault: int, at: int) -> InputError:
    token = _token(block, at)[:60]
    cause = {
        _BAD_LABEL: f"the label {token!r} is not a number",
        _BAD_PAIR: f"expected index:value, but found {token!r}",
        _BAD_VALUE: f"the value {token!r} is not a finite number",
        _HUGE_INDEX: f"the index in {token!r} is above the limit of {MAX_FEATURE_INDEX:,}",
    }[fault]
    if fault == _BAD_LABEL and re.fullmatch(r"\d+(,\d+)+", token):
        cause = f"{token!r} looks like several labels; multilabel files are not supported"
    column = at - max(block.text[:at].tobytes().rfind(end) for end in (b"\n", b"\r"))
    return InputError(f"{block.place(at)}, column {column}: {cause}")


@jit(inline=True, _nrt=False)
def _skip_blanks(text: Any, at: int) -> int:
    while (byte_at(text, at) == SPACE) | (byte_at(text, at) == TAB):
        at += 1
    return at


@jit(inline=True, _nrt=False)
def _ends_row(byte: int) -> bool:
    return (byte == NEWLINE) | (byte == RETURN) | (byte == _HASH)


@jit(inline=True, _nrt=False)
def _ends_token(byte: int) -> bool:
    return (byte == SPACE) | (byte == TAB) | _ends_row(byte)


@jit(_nrt=False)
def _parse_lines(
    text: Any,
    size: int,
    needs_labels: bool,
    starts: Any,
    labels: Any,
    offsets: Any,
    indices: Any,
    values: Any,
    hard: Any,
) -> tuple[int, int, bool, int, int]:
    """Returns the rows, the hard numbers, whether indices ascend, and any fault with its position.

    `hard` lists the numbers left to Python: their entry (for a label, its row's complement) and position.
    """
    at = row = entry = hard_count = i64(0)
    in_order = True
    while at < size:
        at = _skip_blanks(text, at)
        if not _ends_row(byte_at(text, at)):
            starts[row] = at
            labels[row], end, found = read_number(text, at, i64(_POINT))
            if byte_at(text, end) == _COLON and not needs_labels:
                labels[row], end = np.nan, at
            elif found == NOT_A_NUMBER or not _ends_token(byte_at(text, end)):
                return row, hard_count, in_order, _BAD_LABEL, at
            elif found == HARD:
                hard[hard_count, 0], hard[hard_count, 1] = ~row, at
                hard_count += 1
            at = _skip_blanks(text, end)
            if text[at] == _Q and text[at + 1] == _I and text[at + 2] == _D and text[at + 3] == _COLON:
                while not _ends_token(byte_at(text, at)):
                    at += 1
                at = _skip_blanks(text, at)
            previous = -1
            while not _ends_row(byte_at(text, at)):
                index, colon = read_digits(text, at, u64(0))
                if colon == at or byte_at(text, colon) != _COLON:
                    return row, hard_count, in_order, _BAD_PAIR, at
                if index > u64(MAX_FEATURE_INDEX) or colon - at > MOST_DIGITS:
                    return row, hard_count, in_order, _HUGE_INDEX, at
                value, end, found = read_number(text, colon + 1, i64(_POINT))
                if found == NOT_A_NUMBER or not _ends_token(byte_at(text, end)):
                    return row, hard_count, in_order, _BAD_VALUE, colon + 1
                if found == HARD:
                    hard[hard_count, 0], hard[hard_count, 1] = entry, colon + 1
                    hard_count += 1
                indices[u64(entry)], values[u64(entry)] = index, value
                in_order &= i64(index) > previous
                previous = i64(index)
                entry += 1
                at = _skip_blanks(text, end)
            row += 1
            offsets[row] = entry
        at = line_end(text, at) + 1
    return row, hard_count, in_order, _NO_FAULT, at
