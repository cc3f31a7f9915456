"""Where converted tables, compiled kernels and checkpoints are kept."""

import os
from pathlib import Path

import platformdirs


def cache_root() -> Path:
    return Path(os.environ.get("GLADE_CACHE") or platformdirs.user_cache_dir("glade"))


def cache_folder(name: str) -> Path:
    """A section of the cache, made on demand. It holds users' data and machine code, so it is private."""
    root = cache_root()
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    (root / name).mkdir(mode=0o700, exist_ok=True)
    return root / name
