"""Kernels are declared with their signatures and compiled before a worker takes its first job."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

FLOATS = (numba.float32, numba.float64)
_declared: list[tuple[Any, tuple[Any, ...]]] = []


def reads(dtype: Any, ndim: int = 1) -> Any:
    """An array that a kernel only reads, so it may be memory-mapped."""
    return numba.types.Array(dtype, ndim, "C", readonly=True)


def writes(dtype: Any, ndim: int = 1) -> Any:
    return numba.types.Array(dtype, ndim, "C")


def kernel(*signatures: tuple[Any, ...]) -> Callable[[Function], Function]:
    """Declare a cached kernel that releases the GIL. Each signature lists the argument types."""

    def declare(function: Function) -> Function:
        dispatcher = numba.njit(nogil=True, cache=True, error_model="numpy")(function)
        _declared.append((dispatcher, signatures))
        return cast(Function, dispatcher)

    return declare


def inlined(function: Function) -> Function:
    """A piece that several kernels share."""
    return cast(Function, numba.njit(inline="always", error_model="numpy")(function))


def compile_kernels() -> None:
    """Compile or load every declared kernel, then forbid further compiling."""
    while _declared:
        dispatcher, signatures = _declared.pop()
        for signature in signatures:
            dispatcher.compile(signature)
        dispatcher.disable_compile()
