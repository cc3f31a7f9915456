"""Memory that the engine and its workers all map, so that large arrays are never pickled.

It is one sparse file with no name. Nothing is left behind when its processes die, however they do, and
it does not count against the small /dev/shm of a container.
"""

import bisect
import io
import mmap
import os
import pickle
import tempfile
import threading
import weakref
from typing import Any

import numpy as np

from glade.execution.shipping import Pickler

_LARGE_BYTES = 64 << 10
_UNIT = 128


class Arena:
    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        weakref.finalize(self, os.close, descriptor)
        self._mapping = mmap.mmap(descriptor, 0)
        self._address = np.frombuffer(self._mapping, np.uint8, 1).ctypes.data
        self._free = [(0, len(self._mapping))]  # start and stop, in order
        self._released: list[tuple[int, int]] = []  # added to by the garbage collector, at any moment
        self._touched = 0
        self._lock = threading.Lock()

    @classmethod
    def create(cls) -> "Arena":
        if hasattr(os, "memfd_create"):
            descriptor = os.memfd_create("glade")
        else:
            with tempfile.TemporaryFile() as file:
                descriptor = os.dup(file.fileno())
        os.ftruncate(descriptor, 2 * os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE)
        return cls(descriptor)

    def allocate(self, nbytes: int) -> np.ndarray:
        """Bytes that return to the arena when no array uses them. Reusing them saves page faults."""
        size = max(1, -(-nbytes // _UNIT)) * _UNIT
        with self._lock:
            self._collect()
            slot = next((n for n, (start, stop) in enumerate(self._free) if stop - start >= size), None)
            if slot is None:
                raise MemoryError(f"no room for {nbytes:,} bytes of state")
            start, stop = self._free[slot]
            self._free[slot] = start + size, stop
            self._touched = max(self._touched, start + size)
        block = np.frombuffer(self._mapping, np.uint8, nbytes, start)
        weakref.finalize(block, self._released.append, (start, start + size)).atexit = False
        return block

    def trim(self, keep: int) -> None:
        """Give the system back the free pages beyond the first `keep` bytes."""
        if not self._lock.acquire(blocking=False):  # the garbage collector may call this inside `allocate`
            return
        try:
            self._collect()
            for start, stop in self._free if hasattr(mmap, "MADV_REMOVE") else ():
                first = -(-max(start, keep) // mmap.PAGESIZE) * mmap.PAGESIZE
                last = min(stop, self._touched) // mmap.PAGESIZE * mmap.PAGESIZE
                if first < last:
                    self._mapping.madvise(mmap.MADV_REMOVE, first, last - first)
        finally:
            self._lock.release()

    def _collect(self) -> None:
        if not self._released:
            return
        while self._released:
            bisect.insort(self._free, self._released.pop())
        joined = self._free[:1]
        for start, stop in self._free[1:]:
            if start == joined[-1][1]:
                joined[-1] = joined[-1][0], stop
            elif start < stop:
                joined.append((start, stop))
        self._free = joined

    def offset_of(self, array: np.ndarray) -> int | None:
        offset = array.__array_interface__["data"][0] - self._address
        return offset if 0 <= offset < len(self._mapping) else None

    def loads(self, data: bytes) -> Any:
        unpickler = pickle.Unpickler(io.BytesIO(data))
        unpickler.persistent_load = self._array  # type: ignore[method-assign]
        return unpickler.load()

    def _array(self, reference: tuple[Any, ...]) -> np.ndarray:
        offset, shape, dtype, strides, writeable = reference
        array = np.ndarray(shape, dtype, self._mapping, offset, strides)
        array.flags.writeable = writeable
        return array


class Parcels:
    """Pickles for workers, in which large arrays are references to copies that live as long as this."""

    def __init__(self, arena: Arena, answering: bool = False) -> None:
        self._arena, self._answering = arena, answering  # only the engine allocates, and never a worker
        self._latest: dict[int, np.ndarray] = {}
        self._current: dict[int, np.ndarray] = {}  # holds the originals, so that no id is reused
        self._kept: list[np.ndarray] = []

    def next_step(self) -> None:
        """From here on, arrays may differ from their copies."""
        self._current.clear()

    def dumps(self, value: Any) -> bytes:
        pickler = Pickler(self._answering)
        pickler.persistent_id = self._reference
        return pickler.dumps(value)

    def _reference(self, array: Any) -> tuple[Any, ...] | None:
        if type(array) is not np.ndarray or array.dtype.hasobject or not array.size:
            return None
        writeable = array.flags.writeable
        if self._arena.offset_of(array) is None:
            if array.nbytes < _LARGE_BYTES or self._answering:
                return None
            array = self._copy_of(array)
        self._kept.append(array)
        return self._arena.offset_of(array), array.shape, array.dtype, array.strides, writeable

    def _copy_of(self, array: np.ndarray) -> np.ndarray:
        """Each look sends the parameters again, and most have not changed since the last."""
        if id(array) in self._current:
            return self._latest[id(array)]
        self._current[id(array)] = array
        copy = self._latest.get(id(array))
        if (
            copy is None
            or (copy.shape, copy.dtype) != (array.shape, array.dtype)
            or not (copy == array).all()
        ):
            order = "F" if np.isfortran(array) else "C"
            copy = self._arena.allocate(array.nbytes).view(array.dtype).reshape(array.shape, order=order)  # type: ignore[call-overload]
            copy[...] = array
            self._latest[id(array)] = copy
        return copy
