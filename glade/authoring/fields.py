"""The fields that `init` declares. Each knows its starting value and how two of it merge."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

Shape = tuple[int, ...]


class Field:
    """A number or array that starts at `initial`, and that the GLA's own `merge` combines."""

    combine: ClassVar[np.ufunc | None] = None

    def __init__(
        self, shape: int | Shape = (), dtype: DTypeLike = np.float64, initial: ArrayLike = 0
    ) -> None:
        self.shape: Shape = tuple(map(int, shape if isinstance(shape, tuple | list) else (shape,)))
        self.shape = self.shape or np.shape(initial)
        self.dtype = np.dtype(dtype)
        self.initial = initial


class Additive(Field):
    """A sum over rows: it starts at zero, merges by adding, and scales from a sample to the table."""

    combine = np.add

    def __init__(self, shape: int | Shape = (), dtype: DTypeLike = np.float64) -> None:
        super().__init__(shape, dtype)


class Minimum(Field):
    """The least value so far. It starts at infinity, or at the type's greatest integer."""

    combine = np.minimum

    def __init__(self, shape: int | Shape = (), dtype: Any = np.float64) -> None:
        super().__init__(shape, dtype, _extremes(dtype)[1])


class Maximum(Field):
    """The greatest value so far. It starts at minus infinity, or at the type's least integer."""

    combine = np.maximum

    def __init__(self, shape: int | Shape = (), dtype: Any = np.float64) -> None:
        super().__init__(shape, dtype, _extremes(dtype)[0])


def _extremes(dtype: Any) -> tuple[Any, Any]:
    kind = np.dtype(dtype).kind
    if kind in "mM":  # the very least integer is NaT
        return tuple(np.array([-(2**63) + 1, 2**63 - 1]).view(dtype))
    if kind in "iu":
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    return (False, True) if kind == "b" else (-np.inf, np.inf)


class Shared(Field):
    """One array that all the workers of a machine write to. Machines average theirs, by rows seen."""

    def __init__(self, initial: np.ndarray) -> None:
        initial = np.asarray(initial)
        super().__init__(initial.shape, initial.dtype, initial)


@dataclass(frozen=True)
class Nested:
    """Another GLA's fields as one field, repeated over `shape`: how a GLA wraps others."""

    layout: Any  # what its `layout()` gives
    shape: Shape = ()
