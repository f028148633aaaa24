"""Kernels are declared with their signatures and compiled before a worker takes its first job."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numba.extending
import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])

intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = numba.extending.intrinsic

# Positions of this type spare numba its test for negative indices, which keeps loops from being vectorised.
unsigned: Any = np.uint64
signed: Any = np.int64

FLOATS = (numba.float32, numba.float64)
NUMBERS = (numba.float64, numba.complex128)
_declared: list[tuple[Any, tuple[Any, ...]]] = []


def reads(dtype: Any, ndim: int = 1) -> Any:
    """An array that a kernel only reads, so it may be memory-mapped."""
    return numba.types.Array(dtype, ndim, "C", readonly=True)


def writes(dtype: Any, ndim: int = 1) -> Any:
    return numba.types.Array(dtype, ndim, "C")


def kernel(
    *signatures: tuple[Any, ...], reorder_sums: bool = False, allocates: bool = True
) -> Callable[[Function], Function]:
    """Declare a cached kernel that releases the GIL. Each signature lists the argument types.

    A kernel that never allocates counts no references, which threads that slice one array would fight over.
    """
    liberties = {"contract", "reassoc", "nsz"} if reorder_sums else False

    def declare(function: Function) -> Function:
        dispatcher = numba.njit(nogil=True, cache=True, error_model="numpy", fastmath=liberties, _nrt=allocates)(
            function
        )
        _declared.append((dispatcher, signatures))
        return cast(Function, dispatcher)

    return declare


def inlined(function: Function) -> Function:
    """A piece that several kernels share."""
    return cast(Function, numba.njit(inline="always", error_model="numpy")(function))


def helper(function: Function) -> Function:
    """A larger piece, compiled once for each set of types. It may not allocate, which makes calls cheap."""
    return cast(Function, numba.njit(error_model="numpy", fastmath={"contract"}, _nrt=False)(function))


def compile_kernels() -> None:
    """Compile or load every declared kernel, then forbid further compiling."""
    while _declared:
        dispatcher, signatures = _declared.pop()
        for signature in signatures:
            dispatcher.compile(signature)
        dispatcher.disable_compile()
