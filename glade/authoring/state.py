"""A GLA's running state: named numbers, arrays and objects, possibly stacked along leading axes.

A stack holds a state per worker, per part of a sample or per group. Scalar fields lie side by side in
one record, so that updating a group touches one cache line. `State` has no public methods, which
leaves every name free for authors' fields; its operations are the functions here.
"""

import copy
import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from glade.authoring.fields import Additive, Field, Nested, Shape, Shared
from glade.errors import InputError, unknown_name

Allocate = Callable[[int], np.ndarray]

# The engine counts the rows that reached a state, and those of them that a filter or a gap left out.
SEEN, SKIPPED = "glade_seen", "glade_skipped"
CHANGE_IN_PLACE = "returns a value, but must change the state, as in `state.total += x`"
_COUNTER = Additive(dtype=np.int64)
_ALIGNMENT = 128


class Layout:
    """What `init` returned, sorted by how each field is stored."""

    def __init__(self, declared: Any) -> None:
        if not isinstance(declared, dict) or not all(isinstance(name, str) for name in declared):
            raise InputError("init must return a dict of named fields, such as {'total': glade.Additive()}")
        self.scalars: dict[str, Field] = {SEEN: _COUNTER, SKIPPED: _COUNTER}
        self.arrays: dict[str, Field] = {}
        self.shared: dict[str, Shared] = {}
        self.nested: dict[str, tuple[Layout, Shape]] = {}
        self.objects: dict[str, Any] = {}
        for name, field in declared.items():
            if isinstance(field, Shared):
                self.shared[name] = field
            elif isinstance(field, Field):
                (self.arrays if field.shape else self.scalars)[name] = field
            elif isinstance(field, Nested):
                self.nested[name] = field.layout, field.shape
            elif isinstance(field, type) and issubclass(field, Field):
                raise InputError(f"the field {name!r} lacks its brackets: write glade.{field.__name__}()")
            else:
                self.objects[name] = field
        self.names = list(declared)
        self.record = _record(tuple((name, field.dtype) for name, field in self.scalars.items()))

    @property
    def fields(self) -> dict[str, Field]:
        return self.scalars | self.arrays

    def within(self) -> Iterator["Layout"]:
        yield self
        for inner, _ in self.nested.values():
            yield from inner.within()

    def undeclared_merges(self) -> list[str]:
        return [name for name, field in self.fields.items() if field.combine is None] + list(self.objects)

    def has_objects(self) -> bool:
        return any(layout.objects for layout in self.within())

    def is_additive(self) -> bool:
        return all(
            not (layout.objects or layout.shared)
            and all(isinstance(field, Additive) for field in layout.fields.values())
            for layout in self.within()
        )

    @property
    def nbytes(self) -> int:
        """The size of one state, apart from what workers share."""
        arrays = sum(math.prod(field.shape) * field.dtype.itemsize for field in self.arrays.values())
        nested = sum(math.prod(shape) * inner.nbytes for inner, shape in self.nested.values())
        return self.record.itemsize + arrays + nested


@functools.lru_cache(maxsize=256)
def _record(members: tuple[tuple[str, np.dtype], ...]) -> np.dtype:
    return np.dtype(list(members), align=True)


class State:
    """Fields are attributes; `state[i]` indexes a stack. Both give views."""

    __slots__ = ("_layout", "_members", "_records")
    _layout: Layout
    _members: dict[str, Any]
    _records: np.ndarray

    def __init__(self, layout: Layout, records: np.ndarray, members: dict[str, Any]) -> None:
        object.__setattr__(self, "_layout", layout)
        object.__setattr__(self, "_records", records)
        object.__setattr__(self, "_members", members)

    def __getattr__(self, name: str) -> Any:
        stored = self._stored(name)
        return stored[()] if isinstance(stored, np.ndarray) and stored.ndim == 0 else stored

    def __setattr__(self, name: str, value: Any) -> None:
        stored = self._stored(name)
        if name in self._layout.objects and stored.ndim == 0:
            stored[()] = value
        elif value is not stored:
            stored[...] = value

    def __getitem__(self, index: Any) -> "State":
        index = index if isinstance(index, tuple) else (index,)
        return _mapped(self, lambda array: array[(*index, ...)])

    def __reduce__(self) -> tuple[Any, ...]:
        return State, (self._layout, self._records, self._members)

    def __repr__(self) -> str:
        return f"State({', '.join(f'{name}={getattr(self, name)!r}' for name in self._layout.names)})"

    def _stored(self, name: str) -> Any:
        if name in self._members:
            return self._members[name]
        if name in self._layout.scalars:
            return self._records[name]
        raise AttributeError(str(unknown_name("state field", name, self._layout.names)))


def expect_in_place(returned: Any, state: State, title: str, method: str) -> None:
    """A new state or total that a method returned would be lost, and the answer wrong."""
    if returned is not None and returned is not state:
        raise InputError(f"{title}'s {method} {CHANGE_IN_PLACE}")


def stack_shape(state: State) -> Shape:
    """The leading axes: () for a single state."""
    return state._records.shape


def rows_seen(state: State) -> Any:
    return state._records[SEEN]


def rows_skipped(state: State) -> Any:
    return state._records[SKIPPED]


def rows_used(state: State) -> Any:
    """The rows that went into the state, after filters and missing values."""
    return state._records[SEEN] - state._records[SKIPPED]


def _mapped(state: State, change: Callable[[np.ndarray], np.ndarray]) -> State:
    members = {
        name: _mapped(member, change)
        if isinstance(member, State)
        else (member if name in state._layout.shared else change(member))
        for name, member in state._members.items()
    }
    records = state._records  # as plain bytes, which NumPy copies several times faster than field by field
    return State(state._layout, change(records.view(f"V{records.itemsize}")).view(records.dtype), members)


def taken(state: State, indices: np.ndarray, axis: int) -> State:
    """A copy of some of a stack's states, several times faster than by indexing."""
    return _mapped(state, lambda array: array.take(indices, axis))


def _states_within(*states: State) -> Iterator[tuple[State, ...]]:
    yield states
    for name in states[0]._layout.nested:
        yield from _states_within(*(state._members[name] for state in states))


def _private_memory(nbytes: int) -> np.ndarray:
    block = np.empty(nbytes + _ALIGNMENT, np.uint8)
    return block[-block.__array_interface__["data"][0] % _ALIGNMENT :][:nbytes]


def allocate_stack(layout: Layout, stack: Shape, allocate: Allocate = _private_memory) -> State:
    """Room for a stack of states, still to be `reset`. No two on the first axis share a cache line."""

    def room(count: int, shape: Shape, dtype: np.dtype) -> np.ndarray:
        size = math.prod(shape) * dtype.itemsize
        stride = -(-size // _ALIGNMENT) * _ALIGNMENT
        return allocate(count * stride).reshape(count, stride)[:, :size].view(dtype).reshape(count, *shape)

    count, rest = stack[0], stack[1:]
    members: dict[str, Any] = {name: np.empty(stack, object) for name in layout.objects}
    members |= {name: room(count, rest + field.shape, field.dtype) for name, field in layout.arrays.items()}
    members |= {name: room(1, field.shape, field.dtype)[0] for name, field in layout.shared.items()}
    members |= {
        name: allocate_stack(inner, stack + shape, allocate) for name, (inner, shape) in layout.nested.items()
    }
    return State(layout, room(count, rest, layout.record), members)


def reset(state: State) -> None:
    """Give every field its starting value, apart from the shared ones, which others may be using."""
    for (inner,) in _states_within(state):
        start = np.array(
            tuple(field.initial for field in inner._layout.scalars.values()), inner._layout.record
        )
        inner._records.view(f"V{start.itemsize}")[...] = start.view(f"V{start.itemsize}")  # in one sweep
        for name, field in inner._layout.arrays.items():
            inner._members[name][...] = field.initial
        for name, initial in inner._layout.objects.items():
            objects = inner._members[name]
            for index in np.ndindex(objects.shape):
                objects[index] = copy.deepcopy(initial)


def reset_shared(state: State) -> None:
    for (inner,) in _states_within(state):
        for name, field in inner._layout.shared.items():
            inner._members[name][...] = field.initial


def new_stack(layout: Layout, count: int) -> State:
    stack = allocate_stack(layout, (count,))
    reset(stack)
    reset_shared(stack)
    return stack


def copied(state: State) -> State:
    duplicate = _mapped(state, lambda array: copy.deepcopy(array) if array.dtype.hasobject else array.copy())
    for (inner,) in _states_within(duplicate):
        inner._members.update({name: inner._members[name].copy() for name in inner._layout.shared})
    return duplicate


def assign(state: State, source: State, objects_only: bool = False) -> None:
    """Overwrite `state` with `source`, whose objects it then shares."""
    for into, other in _states_within(state, source):
        layout = into._layout
        for name in layout.objects if objects_only else (*layout.fields, *layout.objects):
            into._stored(name)[...] = other._stored(name)


def scaled(state: State, factor: Any) -> State:
    """The state that `factor` times as many such rows would give. Its other fields are views.

    For a stack, `factor` may be an array along the first axis.
    """
    layout = state._layout
    sums = {name for name in layout.names if isinstance(layout.fields.get(name), Additive)}
    members = state._members | {name: (state._stored(name).T * factor).T for name in sums}
    members |= {name: scaled(state._members[name], factor) for name in layout.nested}
    return State(layout, state._records, members)


def merge_declared(state: State, other: State) -> None:
    """Merge the fields that say how. Nested states are left to the GLA that wraps them."""
    for name, field in state._layout.fields.items():
        if field.combine is not None and name not in (SEEN, SKIPPED):
            field.combine(state._stored(name), other._stored(name), out=state._stored(name))


def merge_engine_fields(state: State, other: State) -> None:
    """Merge what authors never need to: the row counts, and arrays that machines hold a copy each of."""
    for name in state._layout.shared:
        mine, theirs = state._members[name], other._members[name]
        if mine.dtype.kind == "f" and not np.array_equal(mine, theirs, equal_nan=True):
            mine += (theirs - mine) * (rows_seen(other).sum() / (rows_seen(state) + rows_seen(other)).sum())
    for counter in (SEEN, SKIPPED):
        state._records[counter] += other._records[counter]
