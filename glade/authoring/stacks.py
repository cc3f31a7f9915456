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
    expect_in_place,
    merge_engine_fields,
    rows_seen,
    rows_used,
    stack_shape,
)
from glade.authoring.values import is_numeric, leaves, map_leaves, stacked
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
            _merge(gla, state, other)
    else:
        # An author's merge never meets an empty state, so it may divide by a count.
        mine = rows_used(state)
        for index in map(tuple, np.argwhere(rows_used(other) > 0)):
            if mine[index]:
                _merge(gla, state[index], other[index])
            else:
                counts = {name: int(state[index]._records[name]) for name in (SEEN, SKIPPED)}
                assign(state[index], copied(other[index]))
                for name, count in counts.items():
                    setattr(state[index], name, count)
    merge_engine_fields(state, other)


def _merge(gla: "GLA", state: State, other: State) -> None:
    merge: Any = gla.merge
    expect_in_place(merge(state, other), state, gla.title, "merge")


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
    value, low, high = (
        stacked([getattr(one, part) for one in each], shape) for part in ("value", "low", "high")
    )
    error = max((one.relative_error() for one in each), default=np.inf)
    return Estimate(value, low, high, exact=sample.exact and all(one.exact for one in each), error=error)


def _elementwise_values(gla: "GLA", state: State) -> Any:
    """Most `terminate`s are arithmetic on scalars, and so serve a million groups in one call."""
    shape, size = stack_shape(state), state._records.size
    if state._layout.arrays or state._layout.objects or size <= _SPOT_CHECKS:
        return None
    try:
        values = gla.terminate(copied(state))  # `x /= n` is harmless on a number, but changes an array
    except Exception:  # it was written for one state, which is how it is called next
        return None
    found = leaves(values)
    if not found or not all(is_numeric(leaf) and np.shape(leaf) == shape for leaf in found):
        return None
    by_rows = np.argsort(rows_used(state), axis=None) if size < 4096 else np.arange(size)
    spots = by_rows[np.linspace(0, size - 1, _SPOT_CHECKS).astype(int)]
    singly = [gla.terminate(state[index]) for index in zip(*np.unravel_index(spots, shape), strict=True)]
    agree = map_leaves(
        lambda together, alone: np.array_equal(together.flat[spots], alone, equal_nan=True),
        values,
        stacked(singly, spots.shape),
    )
    return values if all(leaves(agree)) else None
