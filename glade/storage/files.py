"""An array in a file of its own: appended with ordinary writes, read through a mapping."""

import contextlib
import math
import mmap
import resource
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from ..locks import opened

_BLOCK_BYTES = 1 << 22
_MOST_SCRATCH_BYTES = 1 << 24


class ArrayFile:
    """Grows along its first axis, and widens its type if a later piece needs that.

    It is written in multiples of `buffer_bytes`, which the system caches in fewer and larger pages.
    """

    def __init__(self, path: Path, *, checksum: bool = False, buffer_bytes: int = mmap.PAGESIZE) -> None:
        self.path = path
        self._buffer_bytes = buffer_bytes
        self._empty: Any = None
        self._hash: Any = _new_hash() if checksum else None
        self._start_empty()

    def _start_empty(self) -> None:
        self.rows, self._held, self._exists = 0, 0, False
        self._buffer = memoryview(b"")

    def append(self, array: np.ndarray) -> None:
        if self._empty is None:
            self._empty = np.empty((0, *array.shape[1:]), array.dtype)
        elif array.dtype != self._empty.dtype and not np.can_cast(array.dtype, self._empty.dtype):
            self._widen(np.promote_types(array.dtype, self._empty.dtype))
        content = np.ascontiguousarray(array, self._empty.dtype).reshape(-1).view(np.uint8).data
        if self._hash is not None:
            self._hash.update(content)
        size = self._buffer_bytes
        if self._held + len(content) >= size:
            rest = self._hold(content, -self._held % size)
            self._write(rest[: len(rest) - len(rest) % size])
            content = rest[len(rest) - len(rest) % size :]
        self._hold(content, len(content))
        self.rows += len(array)

    def append_repeated(self, value: np.generic, count: int) -> None:
        block = np.full(min(count, _BLOCK_BYTES), value)
        for start in range(0, max(count, 1), _BLOCK_BYTES):
            self.append(block[: count - start])

    def mapped(self) -> np.ndarray:
        shape = self.rows, *self._empty.shape[1:]
        if not self._exists:
            return np.frombuffer(self._buffer[: self._held].toreadonly(), self._empty.dtype).reshape(shape)
        self._write()
        return map_array(self.path, self._empty.dtype, shape)

    def remove(self) -> None:
        if self._exists:
            self.path.unlink()
        self._start_empty()

    def entry(self) -> dict[str, Any]:
        """Completes the file, and returns what the manifest says of it."""
        self._write()
        self._buffer = memoryview(b"")
        return {
            "file": self.path.name,
            "dtype": self._empty.dtype.str,
            "shape": [self.rows, *self._empty.shape[1:]],
            "checksum": self._hash.hexdigest(),
        }

    def _hold(self, content: memoryview, count: int) -> memoryview:
        """Buffers the first bytes, and returns the others."""
        if count:
            self._buffer = self._buffer or np.empty(self._buffer_bytes, np.uint8).data
            self._buffer[self._held : self._held + count] = content[:count]
            self._held += count
        return content[count:]

    def _write(self, content: Any = b"") -> None:
        if self._held or len(content) or not self._exists:
            with self.path.open("ab") as file:
                file.writelines([self._buffer[: self._held], content])
        self._held, self._exists = 0, True

    def _widen(self, dtype: np.dtype) -> None:
        narrow = self.mapped()
        self.remove()
        self._empty = self._empty.astype(dtype)
        self._hash = None if self._hash is None else _new_hash()
        for block in np.array_split(narrow, narrow.nbytes // _BLOCK_BYTES + 1):
            self.append(block)


def map_array(path: Path, dtype: Any, shape: tuple[int, ...]) -> np.ndarray:
    if 0 in shape:
        return np.frombuffer(b"", dtype).reshape(shape)
    with opened(path) as descriptor:
        return np.ndarray(shape, dtype, mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ))


def scratch_array(folder: Path, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """Zeros. Many lie in a nameless file, so that memory does not grow with the table."""
    nbytes = math.prod(shape) * np.dtype(dtype).itemsize
    if nbytes <= _MOST_SCRATCH_BYTES:
        return np.zeros(shape, dtype)
    with tempfile.TemporaryFile(dir=folder) as file:
        # Written out, because a full disk would kill the process in the middle of a mapped write.
        for start in range(0, nbytes, _BLOCK_BYTES):
            file.write(bytes(min(_BLOCK_BYTES, nbytes - start)))
        file.flush()
        return np.memmap(file, dtype, "r+", shape=shape).view(np.ndarray)


def allow_open_files(count: int) -> None:
    """Each mapping holds a descriptor, and a wide table needs more than the usual soft limit of 1,024."""
    allowed, ceiling = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= allowed < 4 * count:
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (ceiling if ceiling > 0 else 4 * count, ceiling))


def checksum_of(path: Path) -> str:
    digest = _new_hash()
    with path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES):
            digest.update(block)
    return digest.hexdigest()


def _new_hash() -> Any:
    import xxhash

    return xxhash.xxh3_64()
