"""`merge`, `terminate` and `estimate` for stacks of states, in one call where the GLA allows it."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from glade.authoring.state import (
    SEEN,
    SKIPPED,
    State,
    assign,
    copied,
    merge_engine_fields,
    rows_seen,
    rows_used,
    stack_shape,
)
from glade.authoring.values import stacked
from glade.execution.estimate import Estimate

if TYPE_CHECKING:
    from glade.authoring.gla import GLA
    from glade.execution.sample import Sample

_SPOT_CHECKS = 8
_SMALL_STACK_BYTES = 1 << 20


def merge_into(gla: "GLA", state: State, other: State) -> None:
    """Merge two states, or two stacks state by state."""
    if gla.vectorized or not gla.overrides("merge"):
        with np.errstate(invalid="ignore", divide="ignore"):
            gla.merge(state, other)
    else:
        # An author's merge never meets an empty state, so it may divide by a count.
        mine = rows_used(state)
        for index in map(tuple, np.argwhere(rows_used(other) > 0)):
            if mine[index]:
                gla.merge(state[index], other[index])
            else:
                counts = {name: int(state[index]._records[name]) for name in (SEEN, SKIPPED)}
                assign(state[index], copied(other[index]))
                for name, count in counts.items():
                    setattr(state[index], name, count)
    merge_engine_fields(state, other)


def merged(gla: "GLA", parts: State) -> State:
    """All of a stack's first axis as one new state. Parts merge in a fixed order, so the bits repeat."""
    count, layout = stack_shape(parts)[0], parts._layout
    plain_numbers = not any(inner.objects or inner.shared for inner in layout.within())
    if count >= 8 and plain_numbers and layout.nbytes * math.prod(stack_shape(parts)) < _SMALL_STACK_BYTES:
        parts = copied(parts)
        while count > 1:  # half onto half, which takes far fewer calls
            merge_into(gla, parts[: count // 2], parts[count - count // 2 : count])
            count -= count // 2
        return parts[0]
    filled = np.flatnonzero(rows_seen(parts).reshape(stack_shape(parts)[0], -1).any(axis=1)).tolist() or [0]
    total = copied(parts[filled[0]])
    for index in filled[1:]:
        merge_into(gla, total, parts[index])
    return total


def terminated(gla: "GLA", state: State) -> Any:
    """The value of a state, or the values of a stack along the same leading axes."""
    with np.errstate(invalid="ignore", divide="ignore"):
        shape = stack_shape(state)
        if gla.vectorized or not shape:
            return gla.terminate(state)
        values = _elementwise_values(gla, state)
        if values is None:
            return stacked([gla.terminate(state[index]) for index in np.ndindex(shape)], shape)
        return values


def estimated(sample: "Sample") -> Estimate:
    """The estimate of a sample, or of each of its groups."""
    gla, shape = sample.gla, stack_shape(sample.parts)[1:]
    if sample.exact and not gla.sketch:
        return Estimate.of(terminated(gla, sample.state), exact=True)
    if gla.vectorized or not shape or not gla.overrides("estimate"):
        return gla.estimate(sample)
    each = [gla.estimate(sample.of(gla, sample.parts[:, *index])) for index in np.ndindex(shape)]
    parts = (stacked([getattr(one, part) for one in each], shape) for part in ("value", "low", "high"))
    error = max((one.relative_error() for one in each), default=np.inf)
    return Estimate(*parts, exact=sample.exact and all(one.exact for one in each), error=error)


def _elementwise_values(gla: "GLA", state: State) -> np.ndarray | None:
    """Most `terminate`s are arithmetic on scalars, and so serve a million groups in one call."""
    shape = stack_shape(state)
    if state._layout.arrays or state._layout.objects or np.prod(shape) <= _SPOT_CHECKS:
        return None
    try:
        values = gla.terminate(state)
    except (TypeError, ValueError, AttributeError):
        return None
    if not isinstance(values, np.ndarray) or values.shape != shape or values.dtype.kind not in "fiu":
        return None
    by_rows = np.argsort(rows_used(state), axis=None) if values.size < 4096 else np.arange(values.size)
    spots = by_rows[np.linspace(0, values.size - 1, _SPOT_CHECKS).astype(int)]
    singly = [gla.terminate(state[index]) for index in zip(*np.unravel_index(spots, shape), strict=True)]
    return values if np.array_equal(values.flat[spots], np.array(singly, float), equal_nan=True) else None
