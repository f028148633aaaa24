"""SciPy's BLAS and LAPACK, in the two ways that its own wrappers lack: from kernels, and without the GIL."""

import ctypes
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba.core import cgutils, types
from numba.extending import get_cython_function_address

from app.linalg.compiled import intrinsic
from app.linalg.types import Array

_ROUTINES = {types.float64: "dgemm", types.complex128: "zgemm"}

# Kernels that link by name, not by address, can be cached.
for _name in _ROUTINES.values():
    binding.add_symbol(f"detserve_{_name}", get_cython_function_address("scipy.linalg.cython_blas", _name))


def call(library: str, name: str, *arguments: str | int | float | Array) -> int:
    """Call a real Fortran routine of `blas` or `lapack`, and return its status.

    An array must have contiguous rows. It stands for its transpose, followed by its leading dimension.
    """
    status = ctypes.c_int()
    pointers: list[Any] = []
    for argument in arguments:
        if isinstance(argument, np.ndarray):
            leading = max(argument.strides[0] // argument.itemsize, argument.shape[1], 1)
            pointers += [ctypes.c_void_p(argument.ctypes.data), ctypes.byref(ctypes.c_int(leading))]
        elif isinstance(argument, str):
            pointers.append(ctypes.c_char_p(argument.encode()))
        elif isinstance(argument, int):
            pointers.append(ctypes.byref(ctypes.c_int(argument)))
        else:
            pointers.append(ctypes.byref(ctypes.c_double(argument)))
    pointers += [ctypes.byref(status)] * (library == "lapack")
    address = get_cython_function_address(f"scipy.linalg.cython_{library}", name)
    ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(pointers))(address)(*pointers)
    return status.value


@intrinsic
def subtract_product(
    _: Any, c: Any, c_stride: Any, a: Any, a_stride: Any, b: Any, b_stride: Any, rows: Any, columns: Any, depth: Any
) -> Any:
    """C ← C − AᵀB, where C is rows × columns and all three are stored by rows."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def boxed(value: Any) -> Any:
            return cgutils.alloca_once_value(builder, value)

        def integer(at: int) -> Any:
            return boxed(builder.trunc(arguments[at], ir.IntType(32)))

        def matrix(at: int) -> list[Any]:
            return [context.make_array(signature.args[at])(context, builder, arguments[at]).data, integer(at + 1)]

        plain, transposed = (boxed(ir.IntType(8)(ord(letter))) for letter in "NT")
        minus_one, one = (boxed(context.get_constant_generic(builder, c.dtype, c.dtype(sign))) for sign in (-1, 1))
        # BLAS reads columns, so it is asked for the transpose.
        passed = [
            plain,
            transposed,
            integer(7),
            integer(6),
            integer(8),
            minus_one,
            *matrix(4),
            *matrix(2),
            one,
            *matrix(0),
        ]
        prototype = ir.FunctionType(ir.VoidType(), [value.type for value in passed])
        builder.call(
            cgutils.get_or_insert_function(builder.module, prototype, f"detserve_{_ROUTINES[c.dtype]}"), passed
        )
        return context.get_dummy_value()

    size = types.int64
    return types.void(c, size, a, size, b, size, size, size, size), emit
