"""The cores that this process may use.

Work is always cut into the same pieces and gathered in order, and BLAS runs on one thread inside each piece, so
the number of threads never changes a sample.
"""

import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import copy_context
from itertools import pairwise
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

# A shorter piece would cost more to hand to another thread than to run.
PIECE_SECONDS = 2e-4
MOST_PIECES = 64

_count = 1
_helpers = ThreadPoolExecutor(MOST_PIECES)
_local = threading.local()


@functools.cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


def take_over_blas() -> None:
    _blas().limit(limits=1)


def set_count(count: int) -> None:
    global _count
    _count = count


def available() -> int:
    """One inside a piece, since its siblings hold the other cores."""
    return 1 if getattr(_local, "in_piece", False) else _count


@contextmanager
def blas_threads(seconds: float) -> Iterator[None]:
    """Give LAPACK the cores for a call that will take about `seconds`."""
    if seconds < 10 * PIECE_SECONDS or available() == 1:
        yield
    else:
        with _blas().limit(limits=_count):
            yield


def split(rows: int, seconds: float) -> list[tuple[int, int]]:
    """Cut a pass over `rows` that takes about `seconds` into a power of two of ranges."""
    pieces = max(1, min(int(seconds / PIECE_SECONDS), MOST_PIECES, rows // 64))
    pieces = 1 << (pieces.bit_length() - 1)
    return list(pairwise(rows * piece // pieces for piece in range(pieces + 1)))


def gather(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`function` of each item, in order."""
    helpers = min(available(), len(items)) - 1
    if helpers <= 0:
        return [function(item) for item in items]
    results: dict[int, Result] = {}
    remaining = iter(range(len(items)))

    def work() -> None:
        _local.in_piece = True
        try:
            for index in remaining:
                results[index] = function(items[index])
        finally:
            _local.in_piece = False

    futures = [_helpers.submit(copy_context().run, work) for _ in range(helpers)]
    try:
        work()
    finally:
        wait(futures)
    for future in futures:
        future.result()
    return [results[index] for index in range(len(items))]
