"""The file from which an interrupted run goes on."""

import hashlib
import logging
import pickle
import time
from pathlib import Path
from typing import Any

import numpy as np

from glade.atomic import atomic_write
from glade.authoring.gla import GLA
from glade.errors import GladeError, InputError
from glade.storage.table import Table

log = logging.getLogger("glade")

# Iterations that are over almost as quickly as the file is written are not all worth saving.
_GREATEST_SHARE_OF_TIME = 0.05


class Checkpoint:
    """It is a pickle, so resume only from a file that you wrote."""

    def __init__(self, path: Path, gla: GLA, table: Table, seed: int, resume: bool) -> None:
        self.path = path
        self._job = {"config": (_settings(gla), seed), "table": table.identity or _contents(table)}
        self.restored: dict[tuple[str, ...], Any] = {}
        self.scans = 0
        self._next_write = 0.0
        if resume:
            self._restore()
        self._positions = dict(self.restored)

    def _restore(self) -> None:
        if not self.path.exists():
            log.warning("there is no checkpoint to resume from, so the run starts from the beginning")
            return
        try:
            job, self.restored, self.scans = pickle.loads(self.path.read_bytes())
        except (pickle.UnpicklingError, EOFError, AttributeError, ImportError) as error:
            raise GladeError(
                f"the checkpoint {self.path} cannot be read; run again without resuming"
            ) from error
        for what, now in self._job.items():
            if job[what] != now:
                raise InputError(f"cannot resume: the {what} has changed since the checkpoint was written")

    def save(self, branch: tuple[str, ...], position: Any, scans: int) -> None:
        self._positions[branch] = position
        began = time.monotonic()
        if began < self._next_write:
            return
        try:
            with atomic_write(self.path) as file:
                pickle.dump((self._job, self._positions, scans), file, protocol=5)
        except OSError as error:  # the run can go on, and the last checkpoint still stands
            log.warning("no checkpoint was written: %s", error)
        self._next_write = began + (time.monotonic() - began) / _GREATEST_SHARE_OF_TIME

    def remove(self) -> None:
        self.path.unlink(missing_ok=True)


def _settings(value: Any) -> Any:
    if isinstance(value, GLA):
        return type(value).__name__, _settings(vars(value))
    if isinstance(value, dict):
        return {key: _settings(item) for key, item in value.items()}
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:  # whose repr leaves most of it out
        return value.shape, hashlib.sha256(value.tobytes()).hexdigest()
    return [_settings(item) for item in value] if isinstance(value, list | tuple) else repr(value)


def _contents(table: Table) -> str:
    digest = hashlib.sha256(repr(list(table.columns)).encode())
    for column in table.columns.values():
        for array in column.arrays:
            for start in range(0, len(array), 65536):
                digest.update(array[start : start + 65536].tobytes())
    return digest.hexdigest()
