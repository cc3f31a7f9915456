"""The numba type of a vector, and the LLVM helpers that its intrinsics share."""

from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import models, register_model

LANES = 16

_CPU_FEATURES = (
    binding.get_host_cpu_features().flatten() if config.CPU_FEATURES is None else config.CPU_FEATURES
)
REGISTER_BYTES = 64 if "+avx512f" in _CPU_FEATURES else 32

INT32 = ir.IntType(32)


class Vector(types.Type):
    """`lanes` values of `dtype`. A comparison gives a vector of booleans."""

    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(Vector)
class VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def lane_count(lanes: Any) -> int | None:
    """The value of a `lanes` argument, or None where it is not a compile-time constant."""
    if isinstance(lanes, types.IntegerLiteral):
        return lanes.literal_value
    return lanes if isinstance(lanes, int) else None


def shuffle(builder: Any, first: Any, second: Any, picks: Any) -> Any:
    """The vector of the lanes numbered `picks`, counting through `first` and then `second`."""
    picks = list(picks)
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(INT32, len(picks)), picks))


def broadcast(builder: Any, value: Any, lanes: int) -> Any:
    single = builder.insert_element(ir.Constant(ir.VectorType(value.type, 1), None), value, INT32(0))
    return shuffle(builder, single, single, [0] * lanes)


def coerce(context: Any, builder: Any, value: Any, source: Any, target: Any) -> Any:
    """`value` as the numba type `target`; a number fills every lane of a vector."""
    if not isinstance(target, Vector):
        return context.cast(builder, value, source, target)
    if not isinstance(source, Vector):
        return broadcast(builder, context.cast(builder, value, source, target.dtype), target.lanes)
    if source == target:
        return value
    resize = builder.fpext if source.dtype.bitwidth < target.dtype.bitwidth else builder.fptrunc
    return resize(value, context.get_value_type(target))


def suffix(llvm_type: Any) -> str:
    """How LLVM spells a type in the name of an overloaded intrinsic."""
    if isinstance(llvm_type, ir.VectorType):
        return f"v{llvm_type.count}{llvm_type.element.intrinsic_name}"
    return llvm_type.intrinsic_name


def call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)
