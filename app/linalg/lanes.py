"""A SIMD value for numba kernels: one entry of each of 16 probes, held in registers.

LLVM does not vectorise so short a loop inside a sparse row by itself; spelling it out doubles the speed.
numba's cache does not notice edits to this file, so delete `__pycache__` after making one.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic, models, register_model

LANES = 16

_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic


class Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(name=f"Lanes({dtype})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, ir.VectorType(manager.lookup(lanes.dtype).get_value_type(), LANES))


def _address(context: Any, builder: Any, array_type: Any, array: Any, offset: Any) -> Any:
    first = builder.gep(context.make_array(array_type)(context, builder, array).data, [offset])
    return builder.bitcast(first, context.get_value_type(Lanes(array_type.dtype)).as_pointer())


@_intrinsic
def zeros(_: Any, like: Any) -> Any:
    """Zeros in the precision of the array `like`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return ir.Constant(context.get_value_type(signature.return_type), None)

    return Lanes(like.dtype)(like), emit


@_intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    """The lanes that start `offset` entries into a contiguous array."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, array, *arguments), align=4)

    return Lanes(array.dtype)(array, types.int64), emit


@_intrinsic
def store(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _address(context, builder, array, *arguments[:2]), align=4)
        return context.get_dummy_value()

    return types.void(array, types.int64, Lanes(array.dtype)), emit


@_intrinsic
def add_product(_: Any, total: Any, left: Any, right: Any) -> Any:
    """total + left·right in the precision of `total`. A scalar factor applies to every lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def as_total(value: Any) -> Any:
            if not isinstance(value.type, ir.VectorType):
                empty = ir.Constant(ir.VectorType(value.type, LANES), None)
                first = builder.insert_element(empty, value, ir.IntType(32)(0))
                value = builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(ir.IntType(32), LANES), None))
            return value if value.type == arguments[0].type else builder.fpext(value, arguments[0].type)

        product = builder.fmul(as_total(arguments[1]), as_total(arguments[2]), flags=["contract"])
        return builder.fadd(arguments[0], product, flags=["contract"])

    return total(total, left, right), emit
