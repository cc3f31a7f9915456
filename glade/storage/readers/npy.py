"""NumPy's .npy: a matrix is the column `features`, a 1-D array is `value`, and records are named columns.

Files whose arrays differ in shape, such as X.npy and y.npy, lie side by side, as columns named after them.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ...errors import InputError
from ..columns import row_slices
from ..memory import as_column, refuse_repeated_names, table_in_memory
from ..table import Table
from .base import Reader, widened

_BATCH_BYTES = 1 << 25


class NpyReader(Reader):
    def batches(self) -> Iterator[Table]:
        for part in self._parts():
            rows = table_in_memory(part).rows
            for piece in row_slices(rows, sum(array.nbytes for array in part.values()), _BATCH_BYTES):
                columns = {name: widened(as_column(name, array[piece])) for name, array in part.items()}
                yield Table(columns, piece.stop - piece.start)

    def expected_rows(self) -> int:
        return sum(table_in_memory(part).rows for part in self._parts())

    def _parts(self) -> list[dict[str, np.ndarray]]:
        arrays = [_load(file) for file in self.files]
        if len({(array.shape[1:], array.dtype.names) for array in arrays}) == 1:
            return [_columns(array, "features" if array.ndim > 1 else "value") for array in arrays]
        arrays = [array[:, 0] if array.shape[1:] == (1,) else array for array in arrays]
        named = [_columns(array, file.stem) for file, array in zip(self.files, arrays, strict=True)]
        refuse_repeated_names([name for columns in named for name in columns])
        return [{name: array for columns in named for name, array in columns.items()}]


def _columns(array: np.ndarray, name: str) -> dict[str, np.ndarray]:
    return {field: array[field] for field in array.dtype.names} if array.dtype.names else {name: array}


def _load(file: Path) -> np.ndarray:
    try:
        array = np.load(file, mmap_mode="r", allow_pickle=False)
    except (ValueError, EOFError) as error:
        raise InputError(
            f"{file} cannot be read as an uncompressed .npy file of plain values: {error}"
        ) from None
    if array.ndim not in (1, 2):
        raise InputError(f"{file} holds a {array.ndim}-D array; only 1-D and 2-D arrays are supported")
    return array
