"""The distinct strings of a text column."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np

from .text_order import sorted_codes


class Dictionary(Sequence[str]):
    """Strings packed as UTF-8, so that a mapped dictionary costs nothing until it is read."""

    def __init__(self, offsets: np.ndarray, utf8: np.ndarray) -> None:
        self.offsets = offsets
        self.utf8 = utf8

    @classmethod
    def of(cls, strings: Iterable[str]) -> Self:
        if isinstance(strings, cls):
            return strings
        encoded = [string.encode() for string in strings]
        offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
        return cls(offsets, np.frombuffer(b"".join(encoded), np.uint8))

    @classmethod
    def from_arrow(cls, strings: Any) -> Self:
        if len(strings) == 0:
            return cls.of([])
        strings = strings.cast("large_string")
        _, offset_buffer, text_buffer = strings.buffers()
        offsets = np.frombuffer(offset_buffer, np.int64, len(strings) + 1, 8 * strings.offset)
        return cls(
            offsets - offsets[0], np.frombuffer(text_buffer or b"", np.uint8)[offsets[0] : offsets[-1]]
        )

    def to_arrow(self) -> Any:
        import pyarrow as pa

        return pa.LargeStringArray.from_buffers(
            len(self), pa.py_buffer(self.offsets), pa.py_buffer(self.utf8)
        )

    @cached_property
    def order(self) -> np.ndarray:
        """The codes, sorted by their words' code points."""
        return sorted_codes(self).astype(np.int32)

    @cached_property
    def ranks(self) -> np.ndarray:
        """Each code's place in `order`."""
        ranks = np.empty_like(self.order)
        ranks[self.order] = np.arange(len(self), dtype=np.int32)
        return ranks

    @cached_property
    def _strings(self) -> list[str]:
        text = self.utf8.tobytes()
        return [text[start:stop].decode() for start, stop in pairwise(self.offsets.tolist())]

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __iter__(self) -> Iterator[str]:
        return iter(self._strings)

    def __getitem__(self, code: Any) -> Any:
        if isinstance(code, slice):
            return self._strings[code]
        code = range(len(self))[code]
        return self.utf8[self.offsets[code] : self.offsets[code + 1]].tobytes().decode()

    def index(self, value: Any, *bounds: Any) -> int:
        return self._strings.index(value, *bounds)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and self._strings == list(other)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.offsets, self.utf8)

    def __repr__(self) -> str:
        return f"<Dictionary of {len(self):,} strings>"
