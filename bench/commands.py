"""Running programs as a user would, and making the files that they read."""

import json
import os
import subprocess
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from glade.cli.export import write_table_file


def python(*arguments: Any, cache: Path | None = None) -> subprocess.CompletedProcess[str]:
    """Run this Python in a new process, with its own GLADE cache if one is given."""
    environment = os.environ | ({"GLADE_CACHE": str(cache)} if cache else {})
    command = [sys.executable, *map(str, arguments)]
    finished = subprocess.run(command, env=environment, capture_output=True, text=True)
    if finished.returncode:
        raise RuntimeError(finished.stderr.strip().rpartition("\n")[2])
    return finished


def glade_command(*arguments: Any, cache: Path | None = None) -> subprocess.CompletedProcess[str]:
    return python("-m", "glade", *arguments, cache=cache)


def write_config(path: Path, **sections: Mapping[str, Any]) -> Path:
    lines = []
    for section, keys in sections.items():
        lines += [
            f"[{section}]",
            *(f"{key} = {json.dumps(value, default=str)}" for key, value in keys.items()),
        ]
    path.write_text("\n".join(lines))
    return path


def write_flat_file(batches: Iterable[Mapping[str, np.ndarray]], path: Path) -> Path:
    """Write CSV or Parquet, with a vector column `name` spread over name0, name1, ..."""
    import pyarrow as pa

    def flat(batch: Mapping[str, np.ndarray]) -> pa.Table:
        columns: dict[str, np.ndarray] = {}
        for name, values in batch.items():
            columns |= (
                {name: values} if values.ndim == 1 else {f"{name}{j}": x for j, x in enumerate(values.T)}
            )
        return pa.table(columns)

    write_table_file(map(flat, batches), path)
    return path


def write_sparse_lines(batches: Iterable[Mapping[str, Any]], path: Path, after_label: str = " ") -> Path:
    """Write `label` and CSR `features` as LIBSVM text, or as Vowpal Wabbit's with " | " after the label."""
    import pyarrow as pa
    import pyarrow.compute as pc

    with path.open("wb") as file:
        for batch in batches:
            matrix = batch["features"]
            indices, values = pa.array(matrix.indices + 1), pa.array(matrix.data.astype(float).round(7))
            pairs = pc.binary_join_element_wise(indices.cast("string"), values.cast("string"), ":")
            features = pc.binary_join(pa.ListArray.from_arrays(matrix.indptr, pairs), " ")
            lines = pc.binary_join_element_wise(
                pa.array(batch["label"]).cast("string"), features, after_label
            )
            file.write(("\n".join(lines.to_pylist()) + "\n").encode())
    return path
