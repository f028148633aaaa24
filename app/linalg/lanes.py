"""A SIMD value for numba kernels: one entry of each of 16 probes, held in registers.

LLVM does not vectorise so short a loop inside a sparse row by itself; spelling it out doubles the speed.
numba's cache does not notice edits to this file, so delete `__pycache__` after making one.
"""

import math
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import models, register_model

from app.linalg.compiled import intrinsic

LANES = 16
_NEGLIGIBLE_FROM = 60.0
# The head has few bits, so its multiples are exact.
_LOG_TWO_HEAD = 355 / 512
_LOG_TWO_TAIL = float(Decimal(2).ln() - Decimal(_LOG_TWO_HEAD))


class Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, count: int = LANES) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(name=f"Lanes({dtype}, {count})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, ir.VectorType(manager.lookup(lanes.dtype).get_value_type(), lanes.count))


def _address(context: Any, builder: Any, array_type: Any, array: Any, offset: Any, count: int = LANES) -> Any:
    first = builder.gep(context.make_array(array_type)(context, builder, array).data, [offset])
    return builder.bitcast(first, context.get_value_type(Lanes(array_type.dtype, count)).as_pointer())


@intrinsic
def zeros(_: Any, like: Any) -> Any:
    """Zeros in the precision of the array `like`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return ir.Constant(context.get_value_type(signature.return_type), None)

    return Lanes(like.dtype)(like), emit


def loader(count: int) -> Callable[..., Any]:
    @intrinsic
    def load(_: Any, array: Any, offset: Any) -> Any:
        """The lanes that start `offset` entries into a contiguous array."""

        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.load(_address(context, builder, array, arguments[0], arguments[1], count), align=4)

        return Lanes(array.dtype, count)(array, types.int64), emit

    return load


load = loader(LANES)


@intrinsic
def store(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _address(context, builder, array, arguments[0], arguments[1], lanes.count), align=4)
        return context.get_dummy_value()

    return types.void(array, types.int64, Lanes(array.dtype, lanes.count)), emit


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Start bringing an entry into the second-level cache. It may lie outside the array."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = builder.bitcast(_address(context, builder, array, *arguments), ir.IntType(8).as_pointer())
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, *map(ir.IntType(32), (0, 2, 1)))
        return context.get_dummy_value()

    return types.void(array, types.int64), emit


def _call(builder: Any, name: str, returns: Any, *arguments: Any) -> Any:
    prototype = ir.FunctionType(returns, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, prototype, name), arguments)


def _apply(builder: Any, name: str, lanes: Any) -> Any:
    return _call(builder, f"llvm.{name}.v{LANES}{lanes.type.element.intrinsic_name}", lanes.type, lanes)


def _fused(builder: Any, total: Any, left: Any, right: Any) -> Any:
    return builder.fadd(total, builder.fmul(left, right, flags=["contract"]), flags=["contract"])


@intrinsic
def add_product(_: Any, total: Any, left: Any, right: Any) -> Any:
    """total + left·right in the precision of `total`. A scalar factor applies to every lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        wanted = arguments[0].type

        def as_total(value: Any, kind: Any) -> Any:
            if isinstance(kind, Lanes):
                return value if value.type == wanted else builder.fpext(value, wanted)
            scalar = context.cast(builder, value, kind, total.dtype)
            first = builder.insert_element(wanted(None), scalar, ir.IntType(32)(0))
            return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), total.count)(None))

        return _fused(builder, arguments[0], as_total(arguments[1], left), as_total(arguments[2], right))

    return total(total, left, right), emit


@intrinsic
def root(_: Any, lanes: Any) -> Any:
    return lanes(lanes), lambda context, builder, signature, arguments: _apply(builder, "sqrt", *arguments)


@intrinsic
def decay(_: Any, lanes: Any) -> Any:
    """For t ≥ 0: t and exp(−t), to rounding. Past a point where it is negligible, both are 0."""
    bits = lanes.dtype.bitwidth
    fraction_bits, degree = {32: (23, 7), 64: (52, 13)}[bits]

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        real, whole = arguments[0].type, ir.VectorType(ir.IntType(bits), LANES)

        def every(number: float, kind: Any = real) -> Any:
            return kind([number] * LANES)

        near = builder.fcmp_ordered("<", arguments[0], every(_NEGLIGIBLE_FROM))
        t = builder.select(near, arguments[0], every(0.0))
        # exp(−t) = 2⁻ᵏ·exp(k·log 2 − t), and the second factor's Taylor series is short.
        halvings = _apply(builder, "rint", builder.fmul(t, every(1 / math.log(2))))
        rest = _fused(builder, builder.fneg(t), halvings, every(_LOG_TWO_HEAD))
        rest = _fused(builder, rest, halvings, every(_LOG_TWO_TAIL))
        series = every(1 / math.factorial(degree))
        for power in reversed(range(degree)):
            series = _fused(builder, every(1 / math.factorial(power)), series, rest)
        exponent = builder.shl(builder.fptosi(halvings, whole), every(fraction_bits, whole))
        value = builder.bitcast(builder.sub(builder.bitcast(series, whole), exponent), real)
        return context.make_tuple(builder, signature.return_type, [t, builder.select(near, value, every(0.0))])

    return types.UniTuple(lanes, 2)(lanes), emit
