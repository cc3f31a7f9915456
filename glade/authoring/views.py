"""What a compiled kernel's arguments are made of: numba types and intrinsics that cost nothing per row."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.errors import TypingError
from numba.core.imputils import lower_getattr_generic, lower_setattr_generic
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import intrinsic, models, register_model

from glade.authoring.state import CHANGE_IN_PLACE


class StateView(types.Type):
    """A record of scalar fields and a named tuple of array fields, under one set of attributes."""

    def __init__(self, record: types.Record, arrays: Any) -> None:
        self.record, self.arrays = record, arrays
        self.types = (record, arrays)
        super().__init__(f"State({record}, {arrays}, {arrays.fields})")

    def holder_of(self, field: str) -> int:
        return 0 if field in self.record.fields else 1


@register_model(StateView)
class _StateModel(models.StructModel):
    def __init__(self, manager: Any, view: StateView) -> None:
        super().__init__(manager, view, [("record", view.record), ("arrays", view.arrays)])


@infer_getattr
class _StateFields(AttributeTemplate):
    key = StateView

    def generic_resolve(self, view: StateView, field: str) -> Any:
        if field in view.record.fields or field in view.arrays.fields:
            return self.context.resolve_getattr(view.types[view.holder_of(field)], field)
        return None


@lower_getattr_generic(StateView)
def _get_field(context: Any, builder: Any, view: StateView, value: Any, field: str) -> Any:
    index = view.holder_of(field)
    holder = view.types[index]
    return context.get_getattr(holder, field)(
        context, builder, holder, builder.extract_value(value, index), field
    )


def _copy_unless_same(into: Any, source: Any) -> None:
    # `state.v += x` assigns the array to itself.
    if into.ctypes.data != source.ctypes.data or into.strides != source.strides:
        if into.shape != source.shape:
            raise ValueError("an array is assigned to a field of another shape")
        values = source.copy()  # it may be a view of the field
        for index in np.ndindex(into.shape):  # a slice assignment takes seconds to compile
            into[index] = values[index]


@lower_setattr_generic(StateView)
def _set_field(context: Any, builder: Any, signature: Any, arguments: Any, field: str) -> Any:
    (view, kind), (value, new) = signature.args, arguments
    if view.holder_of(field) == 0:
        setter = context.get_setattr(field, types.void(view.record, kind))
        return setter(builder, (builder.extract_value(value, 0), new))
    array = _get_field(context, builder, view, value, field)
    if new.type != array.type:  # numba takes any array for one of the field's type, and converts nothing
        raise TypingError(f"the field {field!r} holds {kind.dtype}; to convert, write state.{field}[:] = ...")
    copy = types.void(kind, kind.copy(layout="A"))
    return context.compile_internal(builder, _copy_unless_same, copy, (array, new))


@intrinsic
def expect_nothing(typing: Any, returned: Any) -> Any:
    if returned != types.none and not isinstance(returned, StateView):
        raise TypingError(f"accumulate {CHANGE_IN_PLACE}")
    return types.void(returned), lambda context, *_: context.get_dummy_value()


@intrinsic
def state_view(typing: Any, record: Any, arrays: Any) -> Any:
    view = StateView(record, arrays)

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        struct = cgutils.create_struct_proxy(view)(context, builder)
        struct.record, struct.arrays = arguments
        return struct._getvalue()

    return view(record, arrays), build


@intrinsic
def borrowed(typing: Any, value: Any) -> Any:
    """An array or string that the caller keeps alive, so that using it counts no references.

    Threads that count references to one array fight over a cache line at every slice and call.
    """

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if not isinstance(value, types.Array | types.UnicodeType):
            context.nrt.incref(builder, value, arguments[0])
            return arguments[0]
        struct = cgutils.create_struct_proxy(value)(context, builder, value=arguments[0])
        struct.meminfo = cgutils.get_null_value(struct.meminfo.type)
        return struct._getvalue()

    return value(value), build


@intrinsic
def on_stack(typing: Any, record: Any) -> Any:
    """A copy that nothing else can point to, which lets LLVM keep its fields in registers."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        local = cgutils.alloca_once(builder, context.get_data_type(record))
        local.align = 16
        cgutils.raw_memcpy(builder, local, arguments[0], context.get_constant(types.intp, 1), record.size)
        return local

    return record(record), build


@intrinsic
def copy_record(typing: Any, into: Any, source: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        cgutils.raw_memcpy(builder, *arguments, context.get_constant(types.intp, 1), into.size)

    return types.void(into, source), build


@intrinsic
def prefetch(typing: Any, target: Any, index: Any = 0) -> Any:
    """`prefetch(target[, index])`: start fetching a record, an address or an array's element into the cache.

    The index has an entry for each axis, or counts elements from the array's start. Any place is safe.
    """
    index = types.literal(index) if isinstance(index, int) else index

    def locate(context: Any, builder: Any, value: Any, at: Any) -> Any:
        if isinstance(target, types.Integer):
            return builder.inttoptr(value, cgutils.voidptr_t)
        if isinstance(target, types.Record):
            return value
        array = context.make_array(target)(context, builder, value)
        if isinstance(index, types.Integer):
            return builder.gep(array.data, [context.cast(builder, at, index, types.intp)])
        place = context.cast(builder, at, index, types.UniTuple(types.intp, len(index)))
        return cgutils.get_item_pointer(context, builder, target, array, cgutils.unpack_tuple(builder, place))

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        line = builder.bitcast(locate(context, builder, *arguments), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        fetch = builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], kind)
        for_reading, keep_close, data = map(cgutils.int32_t, (0, 3, 1))
        builder.call(fetch, [line, for_reading, keep_close, data])

    return types.void(target, index), build


@intrinsic
def word_at(typing: Any, address: Any, length: Any, width: Any) -> Any:
    """The string of `length` characters at `address`, with no copy. A `width` of 0 means ASCII."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word = cgutils.create_struct_proxy(types.unicode_type)(context, builder)
        is_ascii = builder.icmp_signed("==", arguments[2], arguments[2].type(0))
        word.data = builder.inttoptr(arguments[0], word.data.type)
        word.length = arguments[1]
        word.kind = builder.select(is_ascii, word.kind.type(1), builder.trunc(arguments[2], word.kind.type))
        word.is_ascii = builder.zext(is_ascii, word.is_ascii.type)
        word.hash = word.hash.type(-1)
        return word._getvalue()

    return types.unicode_type(types.int64, types.int64, types.int64), build
