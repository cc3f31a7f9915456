"""What all readers share."""

import bz2
import contextlib
import gzip
import io
import lzma
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import InputError, unknown_name
from ..columns import ScalarColumn
from ..limits import MAX_COLUMNS
from ..options import ReadOptions
from ..table import Table

COMPRESSED = (".gz", ".bz2", ".xz", ".zst")
_HEAD_BYTES = 1 << 20


class Reread(Exception):
    """A reader has learnt something that changes the rows it gave, and will get them right next time."""


class Reader(ABC):
    picks_columns = False  # whether it checks and applies the option `columns` itself

    def __init__(self, files: list[Path], options: ReadOptions) -> None:
        self.files = files
        self.options = options

    @abstractmethod
    def batches(self) -> Iterator[Table]:
        """All rows in source order, in at least one table of some megabytes."""

    def skip_all_but(self, needed: list[str]) -> None:  # noqa: B027
        """Allows the reader to leave out other columns, as long as these come out the same."""

    def expected_rows(self) -> int:
        """Roughly, for checking the free disk space."""
        with self.files[0].open("rb") as raw, _decompressed(self.files[0], raw) as stream:
            rows = self.rows_in(stream.read(_HEAD_BYTES))
            return rows * sum(file.stat().st_size for file in self.files) // max(raw.tell(), 1)

    def rows_in(self, text: bytes) -> int:
        return text.count(b"\n")


def needed_among(names: list[str], needed: list[str]) -> list[str]:
    """At least one, so that the rows can be counted."""
    for name in set(needed) - set(names):
        raise unknown_name("column", name, names)
    return needed or names[-1:]


def widened(column: Any) -> Any:
    """Narrow integers would wrap silently in a GLA's NumPy arithmetic."""
    if column.type == "int" and column.values.itemsize < 8:
        return ScalarColumn(column.name, column.values.astype(np.int64), column.valid)
    return column


def check_width(columns: int, place: str) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(
            f"{place}: {columns:,} columns are more than the limit of {MAX_COLUMNS:,}; "
            "store wide data as one vector column (LIBSVM or .npy)"
        )


def require_columns(
    file: Path, names: list[str], first: Path, wanted: list[str], options: ReadOptions
) -> None:
    """Files that are read together are matched by column name, in any order."""
    lacking = sorted(set(wanted) - set(names))
    extra = sorted(set(names) - set(wanted)) if options.columns is None else []
    if lacking or extra:
        how = f"lacks {lacking[:5]}" if lacking else f"also has {extra[:5]}"
        raise InputError(
            f"{file} has other columns than {first}: it {how}; the option `columns` picks a subset"
        )


@contextlib.contextmanager
def open_bytes(file: Path) -> Iterator[Any]:
    with file.open("rb") as raw, _decompressed(file, raw) as stream:
        yield stream


@contextlib.contextmanager
def open_text(file: Path, encoding: str) -> Iterator[io.TextIOWrapper]:
    with open_bytes(file) as stream:
        try:
            yield io.TextIOWrapper(stream, "utf-8-sig" if encoding == "utf-8" else encoding, newline="")
        except UnicodeError as error:
            raise InputError(
                f"{file} is not {encoding} text ({error}); set encoding, for example to 'cp1252' or 'utf-16'"
            ) from None


@contextlib.contextmanager
def _decompressed(file: Path, raw: Any) -> Iterator[Any]:
    ending = file.suffix.lower()
    # pandas compresses within a Parquet file, but its users still call that data.parquet.gz.
    if ending not in COMPRESSED or raw.peek(4).startswith(b"PAR1"):
        yield raw
        return
    openers: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open, ".zst": _open_zstd}
    try:
        with openers[ending](raw) as stream:
            yield stream
    except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"{file} cannot be decompressed: {error}") from None


def _open_zstd(raw: Any) -> Any:
    import pyarrow as pa

    return pa.CompressedInputStream(raw, "zstd")
