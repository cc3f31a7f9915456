"""The cache of converted source files."""

import contextlib
import hashlib
import logging
import os
import shutil
import weakref
from collections.abc import Callable
from pathlib import Path

from ..cache import cache_folder, remove_unless_in_use, trim_cache
from ..errors import InputError
from ..locks import locked
from .manifest import VERSION
from .stored import open_table
from .table import Table

log = logging.getLogger("glade")

# Raise this when a reader comes to give other values for the same file.
_READERS_VERSION = 3


def converted_table(files: list[Path], recipe: object, convert: Callable[[Path], Table]) -> Table:
    """The cached table of `files` under a `recipe`, made by `convert` if there is none.

    It stays cached while it is alive.
    """
    source, state = _digest([str(file.resolve()) for file in files], recipe), _state(files)
    try:
        entry = cache_folder("tables") / f"{source}-{state}"
    except OSError as error:
        raise InputError(f"the cache cannot be written ({error}); point GLADE_CACHE elsewhere") from None
    with contextlib.ExitStack() as in_use:
        _hold(entry, in_use)
        # The first process to come converts, and the others wait for its table.
        (entry / "lock").touch()
        with locked(entry / "lock"):
            table = _reuse(entry / "table")
            if table is None:
                for outdated in entry.parent.glob(f"{source}-*"):
                    remove_unless_in_use(outdated)
                table = _convert(files, entry, state, convert)
        os.utime(entry)
        weakref.finalize(table, in_use.pop_all().close)
    return table


def _hold(entry: Path, in_use: contextlib.ExitStack) -> None:
    with locked(entry.parent, shared=True):  # against its removal between these two steps
        entry.mkdir(exist_ok=True)
        in_use.enter_context(locked(entry, shared=True))


def _reuse(folder: Path) -> Table | None:
    if not folder.exists():
        return None
    try:
        table = open_table(folder)
    except InputError:
        log.warning("the cached table is damaged, so its source is converted again")
        shutil.rmtree(folder)
        return None
    for note in table.notes:
        log.warning("%s", note)
    return table


def _convert(files: list[Path], entry: Path, state: str, convert: Callable[[Path], Table]) -> Table:
    try:
        table = convert(entry / "table")
        if _state(files) != state:
            shutil.rmtree(entry / "table")
            raise InputError(f"{files[0]} changed while it was being read; run again once it is complete")
        (entry / "source").write_text(f"{files[0].resolve()}" + (" and others" if len(files) > 1 else ""))
        return table
    finally:
        trim_cache("tables")


def _state(files: list[Path]) -> str:
    """Changes with any edit: the change time cannot be set back, unlike the modification time."""
    facts = [(s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in map(Path.stat, files)]
    return _digest(facts, VERSION, _READERS_VERSION)


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]
