"""Named tuples as kernels see them: rows, parameters, and the dataclasses among those."""

import collections
import functools
import operator
from typing import Any

from numba import types
from numba.extending import overload, overload_method

from glade.authoring.fingerprint import fingerprint


@functools.cache
def bundle(name: str, fields: tuple[str, ...]) -> Any:
    """Any text may name a field, since numba finds fields by their place in `_fields`."""
    kind: Any = collections.namedtuple(name, [f"field{number}" for number in range(len(fields))])  # type: ignore[misc]
    kind._fields = fields  # type: ignore[assignment]
    return kind


def bundle_with_methods(name: str, fields: tuple[str, ...], methods: dict[str, Any]) -> Any:
    """The methods are compiled functions. The class is named for their code, which keeps caches fresh."""
    if not methods:
        return bundle(name, fields)
    kind = bundle(f"{name}_{fingerprint(methods)}", fields)
    for method, compiled in methods.items():
        _teach(method).setdefault(kind, compiled)
    return kind


@functools.cache
def _teach(method: str) -> dict[type, Any]:
    """Tell numba of a method's name. Returns the register of its implementation for each class."""
    by_class: dict[type, Any] = {}

    @overload_method(types.BaseNamedTuple, method, jit_options={"forceinline": True})
    def implementation(self, *arguments):  # type: ignore[no-untyped-def]
        compiled = by_class.get(self.instance_class)
        return compiled and (lambda self, *arguments: compiled(self, *arguments))

    return by_class


@overload(operator.getitem, prefer_literal=True, inline="always")
def _field_by_name(fields, name):  # type: ignore[no-untyped-def]  # numba compares the two signatures
    """For `row["unit price"]`."""
    if isinstance(fields, types.BaseNamedTuple) and getattr(name, "literal_value", None) in fields.fields:
        place = fields.fields.index(name.literal_value)
        return lambda fields, name: fields[place]
    return None
