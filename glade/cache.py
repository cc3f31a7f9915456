"""Where converted tables, compiled kernels and checkpoints are kept."""

import contextlib
import os
import shutil
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from .errors import InputError
from .locks import locked

# GLADE_CACHE may name a folder that holds other things, so nothing is deleted outside a marked section.
_MARK = ".glade-cache"
_DEFAULT_LIMIT_GB = 20
_GRACE_SECONDS = 3600


@dataclass(frozen=True)
class CacheEntry:
    """`section` is "tables", "kernels" and so on. `source` names the file that a table was converted from."""

    section: str
    path: Path
    nbytes: int
    last_used: float
    source: str | None


def cache_root() -> Path:
    return Path(os.environ.get("GLADE_CACHE") or platformdirs.user_cache_dir("glade"))


def cache_folder(name: str) -> Path:
    """A section of the cache, made on demand. It holds users' data and machine code, so it is private."""
    section = cache_root() / name
    section.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with contextlib.suppress(FileExistsError):
        section.mkdir(mode=0o700)
        (section / _MARK).touch()
    status = section.stat()
    if status.st_uid != os.geteuid():
        raise PermissionError(f"the cache folder {section} belongs to another user")
    if status.st_mode & 0o077:
        section.chmod(0o700)
    return section


def list_cache(section: str = "*") -> list[CacheEntry]:
    """Everything in the cache or in one section, least recently used first."""
    entries = []
    for mark in cache_root().glob(f"{section}/{_MARK}"):
        for path in mark.parent.iterdir():
            with contextlib.suppress(FileNotFoundError):  # another run has just removed it
                if path != mark:
                    entries.append(_describe(path))
    return sorted(entries, key=lambda entry: entry.last_used)


def clear_cache() -> list[CacheEntry]:
    """Remove everything but the tables that are in use, and return what was removed."""
    return [entry for entry in list_cache() if remove_unless_in_use(entry.path)]


def trim_cache(section: str = "*") -> None:
    """Remove the least recently used entries until each section is within GLADE_CACHE_LIMIT_GB."""
    try:
        limit = float(os.environ.get("GLADE_CACHE_LIMIT_GB") or _DEFAULT_LIMIT_GB) * 1e9
    except ValueError:
        raise InputError("GLADE_CACHE_LIMIT_GB must be a number") from None
    entries = list_cache(section)
    sizes: Counter[str] = Counter()
    for entry in entries:
        sizes[entry.section] += entry.nbytes
    for entry in entries:
        # Only a table shows by a lock that it is in use. Anything else that is recent may be.
        is_idle = entry.section == "tables" or time.time() - entry.last_used > _GRACE_SECONDS
        is_debris = entry.section == "tables" and entry.source is None  # of a conversion that did not finish
        if (is_debris or (sizes[entry.section] > limit and is_idle)) and remove_unless_in_use(entry.path):
            sizes[entry.section] -= entry.nbytes


def remove_unless_in_use(path: Path) -> bool:
    """A run that uses an entry holds a shared lock on it."""
    try:
        with locked(path.parent), locked(path, wait=False):
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()
    except OSError:
        return False
    return True


def _describe(path: Path) -> CacheEntry:
    status, note = path.stat(), path / "source"
    nbytes = sum(file.stat().st_size for file in path.rglob("*")) if path.is_dir() else status.st_size
    source = note.read_text() if note.is_file() else None
    return CacheEntry(path.parent.name, path, nbytes, status.st_mtime, source)
