"""Opening and checking a table folder."""

import math
import os
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import GladeError
from .columns import Column, DenseColumn, ScalarColumn, SequenceColumn, SparseColumn, innermost
from .dictionary import Dictionary
from .files import allow_open_files, checksum_of, map_array
from .manifest import damaged, file_entries, read_manifest, stats_from_json
from .stats import VectorStats
from .table import Table
from .threads import map_all


def open_table(path: str | os.PathLike[str]) -> Table:
    """Map a stored table. Its files' sizes are checked here, and their contents by `verify_table`."""
    folder = Path(path).expanduser().resolve()
    while True:
        manifest = read_manifest(folder)
        try:
            return _map_table(folder, manifest)
        except FileNotFoundError as error:
            # A new identity means that the table was replaced while it was being opened.
            if read_manifest(folder)["identity"] == manifest["identity"]:
                raise damaged(folder, f"{Path(error.filename).name} is missing") from None


def reopen_table(path: Path, identity: str) -> Table:
    table = open_table(path)
    if table.identity != identity:
        raise GladeError(f"the table {path} was replaced while it was in use")
    return table


def verify_table(table: Table | str | os.PathLike[str]) -> None:
    """Read every file of a stored table, and raise InputError if any differs from what was written."""
    folder = (table if isinstance(table, Table) else open_table(table)).path
    if folder is None:
        raise GladeError("a table in memory has no checksums to verify")
    manifest = read_manifest(folder)
    entries = file_entries(manifest)
    found = map_all(lambda entry: checksum_of(folder / entry["file"]), entries)
    owners = {e["file"]: column["name"] for column in manifest["columns"] for e in column["arrays"].values()}
    altered = [
        entry["file"] + (f" (column {owners[entry['file']]!r})" if entry["file"] in owners else "")
        for entry, checksum in zip(entries, found, strict=True)
        if checksum != entry["checksum"]
    ]
    if altered:
        raise damaged(folder, f"the checksum does not match for {', '.join(altered)}")


def assemble_column(description: dict[str, Any], arrays: dict[str, np.ndarray]) -> Any:
    """The column that a manifest's entry describes, without its statistics."""
    name, kind = description["name"], description["type"]
    if kind == "dense":
        return DenseColumn(name, arrays["values"])
    if kind == "sparse":
        layout = description["width"], description["index_base"]
        return SparseColumn(name, arrays["offsets"], arrays["indices"], arrays["values"], *layout)
    dictionary = Dictionary(arrays["text_offsets"], arrays["text"]) if "text" in arrays else None
    scalars = ScalarColumn(name, arrays["values"], arrays.get("valid"), dictionary, description.get("doubt"))
    return SequenceColumn(name, arrays["offsets"], scalars) if kind == "sequence" else scalars


def _map_table(folder: Path, manifest: dict[str, Any]) -> Table:
    allow_open_files(len(file_entries(manifest)))
    return Table(
        {description["name"]: _map_column(folder, description) for description in manifest["columns"]},
        manifest["rows"],
        shuffled=manifest["shuffled"],
        source_rows=_map_file(folder, manifest["source_rows"]) if manifest["source_rows"] else None,
        path=folder,
        identity=manifest["identity"],
        source_options=manifest["source_options"],
        notes=manifest["notes"],
    )


def _map_column(folder: Path, description: dict[str, Any]) -> Column:
    arrays = {role: _map_file(folder, entry) for role, entry in description["arrays"].items()}
    column, stats = assemble_column(description, arrays), description["stats"]
    if "summary" in arrays:
        column.stats = VectorStats(column.width, stats["missing"], arrays["summary"], arrays.get("used"))
    else:
        innermost(column).stats = stats_from_json(stats, arrays.get("counts"))
    return column


def _map_file(folder: Path, entry: dict[str, Any]) -> np.ndarray:
    path, dtype, shape = folder / entry["file"], np.dtype(entry["dtype"]), tuple(entry["shape"])
    if path.name != entry["file"] or dtype.kind not in "biufM":
        raise damaged(folder, f"the manifest's entry for {entry['file']} is not valid")
    # Reading past the end of a short mapped file would kill the process.
    size, expected = path.stat().st_size, dtype.itemsize * math.prod(shape)
    if size != expected:
        state = "truncated" if size < expected else "too long"
        raise damaged(folder, f"{path.name} is {state} ({size:,} bytes, not {expected:,})")
    return map_array(path, dtype, shape)
