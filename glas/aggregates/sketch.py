"""What the sketches share: a size that suits the number of groups, hashing, and compiled merges."""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

import glade

from .columns import SCALARS, ColumnAggregate

_BYTES_FOR_ALL_GROUPS = 64 << 20
_FEWEST_BYTES_FOR_ALL_GROUPS, _BYTES_PER_ROW = 8 << 20, 16
_MOST_GROWTH = 8


@dataclass
class Sketch(ColumnAggregate):
    """An aggregate in a fixed amount of memory, which may be approximate even after every row."""

    types: ClassVar[tuple[str, ...]] = SCALARS
    sketch = True
    #: The bytes that one state takes by default: among very many groups, and alone.
    default_bytes: ClassVar[tuple[int, int]]

    def prepare(self, table: glade.Table) -> None:
        super().prepare(table)
        self.table_rows, self.affordable_bytes = int(table.rows), _BYTES_FOR_ALL_GROUPS
        self.key = _float_key if self.type == "float" else _integer_key

    def sized_for(self, groups: int) -> Self:
        resized = copy.copy(self)
        for_all = max(_FEWEST_BYTES_FOR_ALL_GROUPS, _BYTES_PER_ROW * self.table_rows)
        resized.affordable_bytes = min(for_all, _BYTES_FOR_ALL_GROUPS) // max(1, groups)
        return resized

    def default_size(self, bytes_each: int, enough: int) -> int:
        """A power of two of entries. If `enough` of them to be exact are not far above the usual, those."""
        least, usual = self.default_bytes
        exact = max(least // bytes_each, 1 << enough.bit_length())
        if exact * bytes_each <= min(_MOST_GROWTH * usual, self.affordable_bytes):
            return exact
        return 1 << (min(usual, max(least, self.affordable_bytes)) // bytes_each).bit_length() - 1


def _integer_key(value: Any) -> Any:
    return np.int64(value)


def _float_key(value: Any) -> Any:
    return np.float64(value + 0.0).view(np.int64)  # the addition makes -0.0 equal to 0.0


@glade.jit(inline=True)
def scrambled(key: int) -> np.uint64:
    """SplitMix64: 64 random-looking bits, which differ for any two keys."""
    bits = np.uint64(key) + np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@glade.jit(inline=True)
def out_of_order(step: int, slots: int) -> int:
    """Steps through a power of two of slots. Merging in hash order would pile keys into one long run."""
    return step * (int(0.618 * slots) | 1) & (slots - 1)


def stack_shape(state: glade.State) -> tuple[int, ...]:
    return np.shape(glade.rows_used(state))


def as_rows(state: glade.State, names: Sequence[str]) -> list[np.ndarray]:
    """Each field with one row per state, whatever the stack's shape, as compiled code takes it."""
    stack = stack_shape(state)
    fields = [np.asarray(getattr(state, name), order="C") for name in names]
    return [field.reshape(math.prod(stack), math.prod(field.shape[len(stack) :])) for field in fields]


def merge_compiled(
    merge_rows: Callable[..., None], state: glade.State, other: glade.State, names: Sequence[str]
) -> None:
    """Call `merge_rows(*state's fields, *other's fields)`, and keep what it writes to the former."""
    mine = as_rows(state, names)
    merge_rows(*mine, *as_rows(other, names))
    for name, rows in zip(names, mine, strict=True):
        setattr(state, name, rows.reshape(np.shape(getattr(state, name))))
