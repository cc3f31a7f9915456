"""Replacing a table folder in one step, so that a failure at any moment leaves the old table whole."""

import contextlib
import errno
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path

from ..errors import GladeError, InputError
from ..locks import locked, opened
from .manifest import MANIFEST, is_table

_STAGE = re.compile(r"\.glade-import-[0-9a-f]{16}")
_DATA_FILE = re.compile(r"\w+\.\w+\.[0-9a-f]{16}\.bin")


def data_file(folder: Path, owner: str, role: str, identity: str) -> Path:
    """Names differ between versions of a table, so both can lie in its folder until the manifest changes."""
    return folder / f"{owner}.{role}.{identity}.bin"


@contextlib.contextmanager
def staged(target: Path) -> Iterator[tuple[Path, str]]:
    """A folder to fill and the new table's identity. On success its files become the table at `target`."""
    _refuse_stranger(target)
    identity = uuid.uuid4().hex[:16]
    home = target if is_table(target) else target.parent
    stage = home / f".glade-import-{identity}"
    try:
        home.mkdir(parents=True, exist_ok=True)
        remove_abandoned(home)
        with contextlib.ExitStack() as held:
            with locked(home, shared=True):
                stage.mkdir()
                held.enter_context(locked(stage))
            yield stage, identity
            _commit(stage, target)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            reason = f"the disk is full ({error.strerror})"
            raise GladeError(f"cannot write the table {target}: {reason}; nothing was replaced") from None
        if not stage.exists():
            raise InputError(f"cannot write the table {target}: {error.strerror}") from None
        raise
    finally:
        shutil.rmtree(stage, ignore_errors=True)


def remove_abandoned(folder: Path) -> None:
    """Delete what killed imports left in `folder`. A live import holds its stage's lock."""
    stages = [path for path in folder.iterdir() if _STAGE.fullmatch(path.name)]
    for stage in stages:
        with contextlib.suppress(OSError), locked(folder, wait=False), locked(stage, wait=False):
            shutil.rmtree(stage)


def require_free_disk(folder: Path, needed: float, table: Path) -> None:
    free = shutil.disk_usage(folder).free
    if needed > free:
        raise GladeError(
            f"writing the table {table} needs about {needed / 1e6:,.0f} MB of disk space, "
            f"but only {free / 1e6:,.0f} MB is free"
        )


def _refuse_stranger(target: Path) -> None:
    if target.exists() and not is_table(target) and not (target.is_dir() and not any(target.iterdir())):
        raise InputError(
            f"{target} exists and is not a table, so it will not be replaced; choose another path"
        )


def _commit(stage: Path, target: Path) -> None:
    try:
        stage.rename(target)  # which succeeds only where the target is absent or an empty folder
        return
    except OSError:
        _refuse_stranger(target)
    with locked(target):
        fresh = {path.name for path in stage.iterdir()}
        # The old table is about to go, so the new one must be able to survive a power cut.
        for name in fresh:
            _flush(stage / name)
        for name in fresh - {MANIFEST}:
            (stage / name).rename(target / name)
        _flush(target)
        (stage / MANIFEST).replace(target / MANIFEST)
        _flush(target)
        for path in target.iterdir():
            if _DATA_FILE.fullmatch(path.name) and path.name not in fresh:
                path.unlink()


def _flush(path: Path) -> None:
    with opened(path) as descriptor:
        os.fsync(descriptor)
