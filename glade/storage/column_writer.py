"""One column's files, filled batch by batch."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from .columns import Column, DenseColumn, ScalarColumn, SequenceColumn, SparseColumn, innermost, kind_of
from .files import ArrayFile
from .manifest import stats_to_json
from .measure import Moments, measure_matrix, merge_moments
from .shuffle import pick
from .staging import data_file
from .stats import VectorStats
from .stored import assemble_column
from .texts import TextPool
from .threads import map_ahead

_BLOCK_BYTES = 1 << 20


class ColumnWriter:
    """Writes straight into the table, or first into a draft when rows will move or text codes will change."""

    def __init__(
        self, first: Column, stage: Path, number: int, identity: str, *, reordered: bool, buffer_bytes: int
    ) -> None:
        self._description: dict[str, Any] = {"name": first.name, "type": first.type}
        self._kind = kind_of(first)
        self._final = _Files(stage, str(number), identity, checksum=True, buffer_bytes=buffer_bytes)
        drafts = stage / "drafts"
        self._texts = (
            TextPool(drafts / str(number), buffer_bytes) if innermost(first).type == "text" else None
        )
        needs_draft = reordered or self._texts is not None
        self._files = (
            _Files(drafts, str(number), identity, buffer_bytes=buffer_bytes) if needs_draft else self._final
        )
        self._moments: Moments | None = None

    def append(self, column: Any) -> None:
        if kind_of(column) != self._kind:
            raise InputError(
                f"column {column.name!r} holds {self._kind} in one batch, {kind_of(column)} later"
            )
        if isinstance(column, SparseColumn):
            width = max(column.width, self._description.get("width", 0))
            self._description |= {"width": int(width), "index_base": column.index_base}
        if isinstance(column, DenseColumn):
            # Measured on the way, because a large matrix has left the page cache by the end.
            latest = measure_matrix(column.values)
            self._moments = latest if self._moments is None else merge_moments([self._moments, latest])
        if doubt := getattr(column, "doubt", None):
            self._description["doubt"] = doubt
        scalars = innermost(column)
        codes = None if self._texts is None else self._texts.add(scalars.values, scalars.dictionary)
        self._files.append(column, codes)

    def finish(self, order: np.ndarray | None) -> dict[str, Any]:
        """Complete the files, with the rows in `order`, and return the column's entry in the manifest."""
        self.complete(order)
        stats = self._moments.vector_stats() if self._moments else self._final.column(self._description).stats
        for role in ("summary", "used", "counts"):
            if (array := getattr(stats, role, None)) is not None:
                self._final[role].append(array)
        return self._description | {
            "stats": {"missing": stats.missing} if isinstance(stats, VectorStats) else stats_to_json(stats),
            "arrays": {role: file.entry() for role, file in self._final.items()},
        }

    def complete(self, order: np.ndarray | None) -> dict[str, ArrayFile]:
        codes = None
        if self._texts is not None:
            name = self._description["name"]
            codes = self._texts.merge(name, self._final["text_offsets"], self._final["text"])
        if self._files is not self._final:
            for block in self._draft_blocks(order):
                self._final.append(block, None if codes is None else codes.take(innermost(block).values))
            self._files.remove()
        return self._final

    def _draft_blocks(self, order: np.ndarray | None) -> Iterator[Column]:
        draft = self._files.column(self._description)
        # A power of two, so that the blocks of a scalar column need no buffer.
        step = 1 << max(_BLOCK_BYTES * len(draft) // max(draft.nbytes, 1), 1).bit_length() - 1
        blocks = [slice(start, min(start + step, len(draft))) for start in range(0, len(draft) or 1, step)]
        if order is None:
            return (draft.slice(rows) for rows in blocks)
        # Scalar columns are many and go side by side, whereas one vector column is often the whole table.
        apply: Any = map if isinstance(draft, ScalarColumn) else map_ahead
        return apply(lambda rows: pick(draft, order[rows]), blocks)


class _Files(dict[str, ArrayFile]):
    """A column's files by role, each made on first use."""

    def __init__(self, folder: Path, owner: str, identity: str, **options: Any) -> None:
        self._folder, self._owner, self._identity, self._options = folder, owner, identity, options

    def __missing__(self, role: str) -> ArrayFile:
        self[role] = ArrayFile(data_file(self._folder, self._owner, role, self._identity), **self._options)
        return self[role]

    def append(self, column: Any, values_instead: np.ndarray | None) -> None:
        if isinstance(column, SparseColumn | SequenceColumn):
            skipped = 1 if "offsets" in self else 0
            self["offsets"].append(column.offsets[skipped:].astype(np.int64) + self["values"].rows)
        if isinstance(column, SparseColumn):
            self["indices"].append(column.indices)
        column = innermost(column)
        if getattr(column, "valid", None) is not None:
            self._fill_valid()
            self["valid"].append(column.valid)
        self["values"].append(column.values if values_instead is None else values_instead)

    def column(self, description: dict[str, Any]) -> Any:
        if "valid" in self:
            self._fill_valid()
        return assemble_column(description, {role: file.mapped() for role, file in self.items()})

    def remove(self) -> None:
        for file in self.values():
            file.remove()

    def _fill_valid(self) -> None:
        """Batches with nothing missing bring no mask."""
        self["valid"].append_repeated(np.True_, self["values"].rows - self["valid"].rows)
