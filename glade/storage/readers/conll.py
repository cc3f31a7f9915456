"""CoNLL text: a token a line, and a blank line after each sentence. A sentence is a row."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...authoring.jit import jit
from ...errors import InputError
from ..bytewise import byte_at, eight_bytes, find_byte, i64, u64
from ..columns import ScalarColumn, SequenceColumn
from ..limits import MAX_COLUMNS, MAX_LINE_BYTES
from ..table import Table
from ..threads import map_ahead
from .base import Reader, check_width
from .blocks import NEWLINE, RETURN, SPACE, TAB, Block, line_end, read_blocks

_BLOCK_BYTES = 1 << 22
_BLANK_LINE_BACKWARDS = re.compile(rb"(?>\n\r?|\r)[ \t]*[\n\r]")
_HASH, _EQUALS = b"#="
_DOCSTART = np.frombuffer(b"-DOCSTAROCSTART-", np.uint64)  # the first and last eight bytes of -DOCSTART-


class ConllReader(Reader):
    def batches(self) -> Iterator[Table]:
        names: list[str] = []
        for block, first, offsets, fields in map_ahead(_parse, self._blocks()):
            if not fields:
                continue
            names = names or self._names(len(fields))
            if len(fields) != len(names):
                raise _wrong_width(block, first, len(fields), len(names))
            columns = {
                name: SequenceColumn(name, offsets, ScalarColumn(name, codes, dictionary=words))
                for name, (codes, words) in zip(names, fields, strict=True)
            }
            yield Table(columns, len(offsets) - 1)
        if not names:
            raise InputError(f"{self.files[0]} holds no sentences")

    def rows_in(self, text: bytes) -> int:
        return text.count(b"\n\n") + text.count(b"\n\r\n")

    def _blocks(self) -> Iterator[Block]:
        cut: dict[str, Any] = {"last_end": _last_sentence_end, "record": "sentence"}
        for file in self.files:
            yield from read_blocks(file, self.options.encoding, _BLOCK_BYTES, MAX_LINE_BYTES, **cut)

    def _names(self, count: int) -> list[str]:
        earlier = [name for name, kind in (self.options.like or {}).items() if kind == "sequence"]
        labelled = count > 1 and not ("label" in earlier and count == len(earlier) - 1)
        return ["word", *(f"c{number}" for number in range(1, count - labelled)), *["label"] * labelled]


def _last_sentence_end(text: np.ndarray, size: int) -> int:
    for start in (max(size - (1 << 16), 0), 0):
        if found := _BLANK_LINE_BACKWARDS.search(text[start:size].tobytes()[::-1]):
            return size - found.start()
    return 0


def _parse(block: Block) -> tuple[Block, int, np.ndarray, list[Any]]:
    """The block, where its first token lies, its sentences' offsets, and each field's codes and words."""
    spans, offsets = np.empty(block.size + 2, np.int32), np.zeros(block.most_lines() + 2, np.int64)
    sentences, width, odd_width, at = _split(block.text, block.size, spans, offsets)
    if odd_width:
        raise _wrong_width(block, at, odd_width, width)
    if width > MAX_COLUMNS:
        check_width(width, block.place(spans[0]))
    tokens = spans[: 2 * width * offsets[sentences]].reshape(offsets[sentences], width, 2)
    fields = [block.strings(*tokens[:, field].T.astype(np.int64, order="C")) for field in range(width)]
    return block, spans[0], offsets[: sentences + 1], fields


def _wrong_width(block: Block, at: int, found: int, width: int) -> InputError:
    return InputError(f"{block.place(at)}: {found} fields, but {width} before")


@jit(_nrt=False)
def _split(text: Any, size: int, spans: Any, offsets: Any) -> tuple[int, int, int, int]:
    """Fills `spans` with each field's start and stop.

    Returns the sentences, the fields in a line, and the fields and position of any line that differs.
    """
    at = sentence = tokens = width = i64(0)
    while at < size:
        end, first = line_end(text, at), 2 * width * tokens
        count = _list_fields(text, at, end, spans, first)
        if count and _is_docstart(text, spans[first], spans[first + 1]):
            count = 0
        is_comment = count > 2 and _is(text, spans, first, _HASH) and _is(text, spans, first + 4, _EQUALS)
        if count and not is_comment:  # such as "# id = 7"
            if width and count != width:
                return sentence, width, count, at
            width, tokens = count, tokens + 1
        at = end + 1 + ((byte_at(text, end) == RETURN) & (byte_at(text, end + 1) == NEWLINE))
        if (not count or at >= size) and tokens > offsets[sentence]:
            sentence += 1
            offsets[sentence] = tokens
    return sentence, width, i64(0), at


@jit(inline=True, _nrt=False)
def _list_fields(text: Any, at: int, end: int, spans: Any, place: int) -> int:
    """Tabs separate the fields if there are any, else plain spaces: a no-break space can be a token."""
    while at < end and (byte_at(text, at) == SPACE or byte_at(text, at) == TAB):
        at += 1
    while at < end and (byte_at(text, end - 1) == SPACE or byte_at(text, end - 1) == TAB):
        end -= 1
    separator, count = TAB if find_byte(text, at, end, TAB) < end else SPACE, 0
    while at < end:
        stop = find_byte(text, at, end, separator)
        if stop > at:
            spans[u64(place + 2 * count)], spans[u64(place + 2 * count + 1)] = at, stop
            count += 1
        at = stop + 1
    return count


@jit(inline=True, _nrt=False)
def _is(text: Any, spans: Any, place: int, byte: int) -> bool:
    return spans[place + 1] - spans[place] == 1 and byte_at(text, spans[place]) == byte


@jit(inline=True, _nrt=False)
def _is_docstart(text: Any, start: int, stop: int) -> bool:
    return (
        stop - start == 10
        and eight_bytes(text, start) == _DOCSTART[0]
        and eight_bytes(text, stop - 8) == _DOCSTART[1]
    )
