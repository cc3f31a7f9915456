"""What every generated data set shares: seeded batches, gathered in memory or written to a table."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Annotated, Any

import numpy as np
from threadpoolctl import threadpool_limits

import glade
from glade.storage.threads import map_ahead

Batch = dict[str, Any]

BATCH_VALUES = 1 << 21


@dataclass(frozen=True, kw_only=True)
class Dataset(ABC):
    """Independent rows from one distribution. The same options give the same rows on any number of cores."""

    rows: Annotated[int, "how many rows to make"] = 1_000_000
    seed: Annotated[int, "fixes both the hidden model and the rows"] = 0
    draw: Annotated[int, "another number gives fresh rows from the same hidden model, for testing"] = 0

    def __post_init__(self) -> None:
        for field in fields(self):
            value, least = getattr(self, field.name), 0 if field.name in ("rows", "seed", "draw") else 1
            if type(value) is int and value < least:
                raise glade.InputError(f"{field.name} must be at least {least}, not {value}")

    @property
    @abstractmethod
    def values_per_row(self) -> int:
        """Roughly; it sizes the batches."""

    @abstractmethod
    def batch(self, rng: np.random.Generator, rows: int) -> Batch:
        """The columns of `rows` fresh rows."""

    def model_rng(self, part: int = 0) -> np.random.Generator:
        """The source of the hidden model, which all batches share."""
        return np.random.default_rng([self.seed, 0, part])

    def batches(self) -> Iterator[Batch]:
        """The rows in order, made on threads a few batches ahead of the consumer."""
        step = max(BATCH_VALUES // self.values_per_row, 1)

        def numbered_batch(start: int) -> Batch:
            rng = np.random.Generator(np.random.SFC64([self.seed, 1 + self.draw, start // step]))
            return self.batch(rng, min(step, self.rows - start))

        with threadpool_limits(1, "blas"):
            yield from map_ahead(numbered_batch, range(0, max(self.rows, 1), step))

    def in_memory(self) -> Batch:
        """All the rows, as a dict of NumPy arrays, CSR matrices or Arrow lists that `glade.run` accepts."""
        filled: Batch = {}
        pieces: dict[str, list[Any]] = {}
        start = 0
        for batch in self.batches():
            for name, values in batch.items():
                if isinstance(values, np.ndarray):  # filled in place, to hold no second copy
                    if name not in filled:
                        filled[name] = np.empty((self.rows, *values.shape[1:]), values.dtype)
                    filled[name][start : start + len(values)] = values
                else:
                    pieces.setdefault(name, []).append(values)
            start += values.shape[0] if hasattr(values, "shape") else len(values)
        return {name: filled[name] if name in filled else _joined(pieces[name]) for name in batch}

    def write(self, path: str | os.PathLike[str]) -> "glade.Table":
        """Stream the rows to a table folder. They are independent draws, so they need no shuffle."""
        return glade.write_table(self.batches(), path, order="random", expected_rows=self.rows)


def _joined(pieces: list[Any]) -> Any:
    import pyarrow as pa
    import scipy.sparse

    if scipy.sparse.issparse(pieces[0]):
        return scipy.sparse.vstack(pieces, format="csr")
    return pa.concat_arrays(pieces)


def noisy_labels(rng: np.random.Generator, margins: np.ndarray) -> np.ndarray:
    """-1 or +1, positive with the logistic probability of the margin."""
    return np.where(margins + rng.logistic(size=len(margins)) > 0, 1, -1).astype(np.int8)


def zipf_ranks(
    rng: np.random.Generator, count: int, size: int | tuple[int, ...], head: int = 1
) -> np.ndarray:
    """Ranks below `count`, rank r with probability close to proportional to 1 / (r + head)."""
    ranks = head * np.exp(rng.random(size) * np.log1p(count / head)) - head
    return np.minimum(ranks.astype(np.int64), count - 1)


def scattered(ranks: np.ndarray, count: int) -> np.ndarray:
    """A fixed permutation of 0..count-1, so that popular ids are not neighbours."""
    return (ranks + 1) * 2_654_435_761 % count  # a prime above any count
