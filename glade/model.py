"""What a trainer returns: a model that can be saved, loaded, applied and scored."""

from __future__ import annotations

import json
import os
import zipfile
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from importlib.metadata import entry_points
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar

import numpy as np

import glade
from glade.atomic import atomic_write
from glade.errors import InputError, unknown_name
from glade.storage.manifest import is_table

if TYPE_CHECKING:
    import pyarrow as pa

FORMAT_VERSION = 1
MODEL_GROUP = "glade.models"
HEADER = "glade_model"

T = TypeVar("T")


class Model(ABC):
    """The base of every trained model. A subclass may be a dataclass: this class has no constructor.

    A subclass names itself in `kind`, registers under that name in the entry-point group `glade.models`,
    and writes the abstract methods. Its trainer sets `objective`, `converged` and `reason`, which this
    class saves and restores.
    """

    kind: ClassVar[str]
    objective: float
    converged: bool
    reason: str  # the rule that stopped the training
    data_options: Mapping[str, Any] = {}  # the `import_table` options that the training files needed

    @abstractmethod
    def contents(self) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        """What to save: named arrays (of no object dtype), and settings that JSON can hold."""

    @classmethod
    @abstractmethod
    def from_contents(cls, arrays: dict[str, np.ndarray], settings: dict[str, Any]) -> Self:
        """The inverse of `contents`. Raise ValueError if the shapes disagree: kernels check no bounds."""

    @abstractmethod
    def predictor(self, table: glade.Table) -> Callable[[glade.Chunk], Mapping[str, Any]]:
        """Match the model to the table, and return a thread-safe function from a chunk to output columns.

        The columns are NumPy or Arrow arrays in the chunk's order, and one is named `prediction`.
        """

    @abstractmethod
    def metrics(self, table: glade.Table) -> dict[str, Any]:
        """How well the model predicts the table's labels. `map_chunks` does the scan."""

    def outputs_per_row(self, chunk: glade.Chunk) -> np.ndarray | int:
        """How many output rows each of the chunk's rows gives, such as a sentence's number of tokens."""
        return 1

    def details(self) -> dict[str, Any]:
        """A few JSON-able facts for people: the loss, penalties, classes, sizes."""
        return {}

    def largest_coefficients(self, count: int = 20) -> list[tuple[str, float]]:
        """Names and values, the largest in magnitude first. Empty where parameters have no names."""
        return []

    def to_arrow(self) -> pa.Table:
        """The parameters as a table, for `output.table`. By default, the named coefficients."""
        import pyarrow as pa

        named = self.largest_coefficients(2**62)
        return pa.table({"name": [name for name, _ in named], "value": [weight for _, weight in named]})

    def reading_options(self) -> dict[str, Any]:
        """The `import_table` options for new files. Extend it to pin column types or an index base."""
        return dict(self.data_options)

    def summary(self) -> dict[str, Any]:
        return {"kind": self.kind, **self._outcome(), **self.details()}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a `.npz` file that loads without pickle. An existing file survives any failure."""
        arrays, settings = self.contents()
        header = {
            "version": FORMAT_VERSION,
            "kind": self.kind,
            "outcome": self._outcome(),
            "data_options": dict(self.data_options),
            "settings": settings,
        }
        encoded = np.frombuffer(json.dumps(header).encode(), np.uint8)
        with atomic_write(path) as file:
            np.savez(file, allow_pickle=False, **{HEADER: encoded, **arrays})

    def predict(self, data: Any, **data_options: Any) -> pa.Table:
        """The predictions for a table, file, frame or dict of arrays, in the source's order."""
        import pyarrow as pa

        return pa.concat_tables(self.predict_batches(data, **data_options))

    def predict_batches(self, data: Any, **data_options: Any) -> Iterator[pa.Table]:
        """The rows of `predict`, a piece at a time, in memory that does not grow with the data."""
        from glade.prediction import predictions_in_source_order

        return predictions_in_source_order(self, self.read(data, **data_options))

    def evaluate(self, data: Any, **data_options: Any) -> dict[str, Any]:
        """The model's metrics on labelled data."""
        table = self.read(data, **data_options)
        if table.rows == 0:
            raise InputError("the data has no rows to evaluate the model on")
        return self.metrics(table)

    def read(self, data: Any, **data_options: Any) -> glade.Table:
        """`data` as a table. Source files are read as the training files were, unless options differ."""
        is_source = isinstance(data, str | os.PathLike) and not is_table(Path(data))
        if is_source or isinstance(data, list | tuple):
            data_options = self.reading_options() | {"shuffle": False} | data_options
        return glade.as_table(data, **data_options)

    @staticmethod
    def map_chunks(table: glade.Table, function: Callable[[glade.Chunk], T]) -> Iterator[T]:
        """`function` of each chunk, in the table's order, computed on threads a few chunks ahead."""
        from glade.prediction import map_chunks

        return map_chunks(table, function)

    def _outcome(self) -> dict[str, Any]:
        return {"objective": float(self.objective), "converged": bool(self.converged), "reason": self.reason}


def load_model(path: str | os.PathLike[str]) -> Model:
    """Read a saved model. The file only names a kind of model, so loading runs no code of its choosing."""
    try:
        with Path(path).open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            arrays = dict(archive)
        header = json.loads(arrays.pop(HEADER).tobytes())
        if header["version"] != FORMAT_VERSION:
            raise InputError(f"{path} has model format {header['version']}, not {FORMAT_VERSION}")
        model = _model_class(header["kind"]).from_contents(arrays, header["settings"])
        outcome = header["outcome"]
        model.objective, model.converged = outcome["objective"], outcome["converged"]
        model.reason, model.data_options = outcome["reason"], header["data_options"]
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"cannot read the model {path}: {error.strerror}") from error
    except (
        zipfile.BadZipFile,
        zlib.error,
        AttributeError,
        EOFError,
        KeyError,
        TypeError,
        ValueError,
    ) as error:
        raise InputError(f"{path} is not a GLADE model, or is damaged ({error})") from error
    return model


def _model_class(kind: str) -> type[Model]:
    installed = entry_points(group=MODEL_GROUP)
    if kind not in installed.names:
        raise unknown_name("kind of model", kind, installed.names)
    return installed[kind].load()
