"""A text file as blocks of whole records, which threads can parse side by side."""

import codecs
import contextlib
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ...authoring.jit import jit
from ...errors import InputError
from ..bytewise import PADDING, WINDOW, count_bits, lowest_bit, matches
from ..dictionary import Dictionary
from ..encoding import encode
from .base import open_bytes, open_text

NEWLINE, RETURN, SPACE, TAB = b"\n\r \t"
_FIRST_BLOCK_BYTES = 1 << 20


@dataclass
class Block:
    """UTF-8 `text` whose first `size` bytes end in a line break, from `offset` bytes into its file."""

    file: Path
    encoding: str
    offset: int
    text: np.ndarray
    size: int

    def most_lines(self) -> int:
        return _count_line_ends(self.text, self.size)

    def strings(self, starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, Dictionary]:
        """Those stretches of the text, as codes and distinct strings."""
        codes, distinct = encode(self.text, starts, stops)
        if distinct.utf8.max(initial=0) < 128:
            return codes, distinct
        try:  # with spaces between, lest two halves of a character meet
            joined = np.insert(distinct.utf8, distinct.offsets[:-1], SPACE).tobytes().decode()
        except UnicodeDecodeError as error:
            code = np.searchsorted(distinct.offsets + np.arange(len(distinct) + 1), error.start) - 1
            place = self.place(starts[np.argmax(codes == code)])
            raise InputError(f"{place}: not UTF-8 text; set encoding, for example to 'cp1252'") from None
        if unicodedata.is_normalized("NFC", joined):
            return codes, distinct
        # An accent may be stored apart from its letter, which would make two values of one word.
        words: dict[str, int] = {}
        recoded = [words.setdefault(unicodedata.normalize("NFC", word), len(words)) for word in distinct]
        return np.array(recoded, np.int32)[codes], Dictionary.of(words)

    def place(self, at: int) -> str:
        """Names the line of a byte. Lines are counted only here, so that reading need not count them."""
        line, left, after_return = 1, self.offset + int(at), False
        with _open_utf8(self.file, self.encoding) as read_into:
            buffer = bytearray(_FIRST_BLOCK_BYTES)
            while left and (part := buffer[: min(left, read_into(memoryview(buffer)))]):
                line += part.count(b"\n") + part.count(b"\r") - part.count(b"\r\n")
                line -= after_return and part.startswith(b"\n")
                left, after_return = left - len(part), part.endswith(b"\r")
        return f"{self.file}, line {line}"


@jit(inline=True, _nrt=False)
def line_ends(text: Any, at: int) -> Any:
    return matches(text, at, NEWLINE) | matches(text, at, RETURN)


@jit(inline=True, _nrt=False)
def line_end(text: Any, at: int) -> int:
    while not line_ends(text, at):
        at += WINDOW
    return at + lowest_bit(line_ends(text, at))


@jit(_nrt=False)
def _count_line_ends(text: Any, size: int) -> int:
    count = 0
    for at in range(0, size, WINDOW):
        count += count_bits(line_ends(text, at))
    return count


def last_line_end(text: np.ndarray, size: int) -> int:
    """The position after the last line break, or 0."""
    for stop in range(size, 0, -(1 << 16)):
        start = max(0, stop - (1 << 16))
        tail = text[start:stop].tobytes()
        if found := max(tail.rfind(b"\n"), tail.rfind(b"\r")) + 1:
            return start + found
    return 0


def read_blocks(
    file: Path,
    encoding: str,
    block_bytes: int,
    longest: int,
    *,
    skip_bytes: int = 0,
    record: str = "line",
    last_end: Callable[[np.ndarray, int], int] = last_line_end,
) -> Iterator[Block]:
    """At least one block. The first is small, as readers look at it before they spread over the cores."""
    offset, rest, wanted = 0, np.empty(0, np.uint8), skip_bytes + min(block_bytes, _FIRST_BLOCK_BYTES)
    with _open_utf8(file, encoding) as read_into:
        while True:
            text = np.empty(len(rest) + wanted + 2 * PADDING, np.uint8)[PADDING:]
            text[: len(rest)] = rest
            got = read_into(text[len(rest) : -PADDING].data)
            size = len(rest) + got
            text[size : size + PADDING] = NEWLINE
            if not offset and not len(rest):
                offset = skip_bytes + 3 * (text[:3].tobytes() == codecs.BOM_UTF8)
                text, size = text[min(offset, size) :], max(size - offset, 0)
            if not got:
                yield Block(file, encoding, offset, text, size + 1)
                return
            if end := last_end(text, size):
                yield Block(file, encoding, offset, text, end)
                wanted = block_bytes
            offset, rest = offset + end, text[end:size]
            if len(rest) > longest:
                raise too_long(Block(file, encoding, offset, text, 0).place(0), longest, record)


def too_long(place: str, longest: int, record: str = "row") -> InputError:
    doubt = ", or a quote is not closed" if record == "row" else ""
    return InputError(f"{place}: the {record} is longer than the limit of {longest >> 20} MB{doubt}")


@contextlib.contextmanager
def _open_utf8(file: Path, encoding: str) -> Iterator[Callable[[memoryview], int]]:
    if encoding == "utf-8":
        with open_bytes(file) as stream:
            yield stream.readinto
        return
    with open_text(file, encoding) as text:

        def read_into(buffer: Any) -> int:
            data = text.read(len(buffer) // 4).encode()
            buffer[: len(data)] = data
            return len(data)

        yield read_into
