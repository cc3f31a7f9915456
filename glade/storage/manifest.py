"""The file that makes a folder a table, and says what its other files hold."""

import hashlib
import json
import math
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from .stats import ScalarStats

FORMAT = "glade-table"
VERSION = 1
MANIFEST = "manifest.json"


def is_table(folder: Path) -> bool:
    """Goes by the manifest's first bytes alone, so that a damaged table is still known for one."""
    try:
        with (folder / MANIFEST).open("rb") as file:
            return f'"format": "{FORMAT}"'.encode() in file.read(256)
    except OSError:
        return False


def write_manifest(folder: Path, content: dict[str, Any]) -> None:
    manifest = {"format": FORMAT, "version": VERSION, **content}
    (folder / MANIFEST).write_text(json.dumps({**manifest, "checksum": _checksum(manifest)}))


def read_manifest(folder: Path) -> dict[str, Any]:
    if not is_table(folder):
        reason = f"it has no readable table {MANIFEST}" if folder.exists() else "it does not exist"
        raise InputError(f"{folder} is not a table: {reason}")
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
    except ValueError as error:
        raise damaged(folder, f"{MANIFEST} cannot be read ({error})") from None
    if manifest.get("version") != VERSION:
        raise InputError(
            f"the table {folder} has format version {manifest.get('version')}, but this GLADE reads version "
            f"{VERSION}; upgrade GLADE or import the table again"
        )
    if manifest.pop("checksum", None) != _checksum(manifest):
        raise damaged(folder, f"{MANIFEST} was altered")
    return manifest


def file_entries(manifest: dict[str, Any]) -> list[dict[str, Any]]:
    entries = [entry for column in manifest["columns"] for entry in column["arrays"].values()]
    return entries + ([manifest["source_rows"]] if manifest["source_rows"] else [])


def damaged(folder: Path, how: str) -> InputError:
    return InputError(f"the table {folder} is damaged: {how}; import it again")


def stats_to_json(stats: ScalarStats) -> dict[str, Any]:
    def plain(value: Any) -> Any:
        is_special = isinstance(value, np.datetime64) or (value is not None and not math.isfinite(value))
        return str(value) if is_special else value

    return {name: plain(value) for name, value in vars(stats).items() if name != "counts"}


def stats_from_json(fields: dict[str, Any], counts: np.ndarray | None) -> ScalarStats:
    def typed(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        return float(value) if value in ("nan", "inf", "-inf") else np.datetime64(value)

    return ScalarStats(**{name: typed(value) for name, value in fields.items()}, counts=counts)


def _checksum(manifest: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(manifest, sort_keys=True).encode()).hexdigest()
