"""Blocks of vectors: row-major n × width arrays, with the width a multiple of `LANES`.

Every iteration here is the three-term recurrence y ← a·Ax + b·x + c·y with its own a, b, c for each column, and
needs the column sums of x·y and y·y. One pass over memory does it all.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from app.linalg import threads
from app.linalg.compiled import FLOATS, inlined, kernel, reads, writes
from app.linalg.lanes import LANES, add_product, load, store, zeros
from app.linalg.types import Array

ENTRY_SECONDS = 4e-10
_CACHE_LINE = 64
_ENTRIES_IN_CACHE = 2**17


def padded(count: int) -> int:
    return -(-count // LANES) * LANES


def best_width(n: int) -> int:
    """Short vectors travel in wide blocks, to spread the interpreter's overhead."""
    return padded(_ENTRIES_IN_CACHE // n or 1)


def new_block(n: int, width: int, dtype: DTypeLike) -> Array:
    """Zeros, aligned so that a group of lanes does not straddle cache lines."""
    size = n * width * np.dtype(dtype).itemsize
    raw = np.zeros(size + _CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % _CACHE_LINE
    return raw[start : start + size].view(dtype).reshape(n, width)


def zeros_like(block: Array) -> Array:
    return new_block(len(block), block.shape[1], block.dtype)


def coefficients(like: Array, a: Array | float, b: Array | float, c: Array | float) -> Array:
    terms = np.empty((3, like.shape[1]), like.dtype)
    terms[0], terms[1], terms[2] = a, b, c
    return terms


def sweep(rows: Callable[[int, int], Array], n: int, seconds: float) -> Array:
    """Run `rows(start, stop)` over all n rows, on threads if it pays, and add up what it returns."""
    if seconds < 2 * threads.PIECE_SECONDS:
        return rows(0, n)
    return np.sum(threads.gather(lambda piece: rows(*piece), threads.split(n, seconds)), axis=0)  # type: ignore[no-any-return]


def combine(product: Array, x: Array, y: Array, terms: Array) -> Array:
    """The recurrence, given `product` = Ax."""
    return sweep(lambda i, j: combine_rows(product[i:j], x[i:j], y[i:j], terms), len(x), x.size * ENTRY_SECONDS)


def column_dots(x: Array, y: Array) -> Array:
    return sweep(lambda i, j: _column_dots(x[i:j], y[i:j]), len(x), x.size * ENTRY_SECONDS)


@inlined
def finish_lanes(product: Any, x: Array, y: Array, terms: Array, dots: Array, row: int, column: int) -> None:
    width = x.shape[1]
    current = load(x, row * width + column)
    new = add_product(zeros(x), load(terms, column), product)
    new = add_product(new, load(terms, width + column), current)
    new = add_product(new, load(terms, 2 * width + column), load(y, row * width + column))
    store(y, row * width + column, new)
    store(dots, column, add_product(load(dots, column), current, new))
    store(dots, width + column, add_product(load(dots, width + column), new, new))


@kernel(*[(reads(real, 2), reads(real, 2), writes(real, 2), reads(real, 2)) for real in FLOATS])
def combine_rows(product: Array, x: Array, y: Array, terms: Array) -> Array:
    rows, width = x.shape
    dots = np.zeros((2, width))
    for row in range(rows):
        for column in range(0, width, LANES):
            finish_lanes(load(product, row * width + column), x, y, terms, dots, row, column)
    return dots


@kernel(*[(reads(real, 2), reads(real, 2)) for real in FLOATS])
def _column_dots(x: Array, y: Array) -> Array:
    rows, width = x.shape
    dots = np.zeros(width)
    for row in range(rows):
        for column in range(0, width, LANES):
            at = row * width + column
            store(dots, column, add_product(load(dots, column), load(x, at), load(y, at)))
    return dots
