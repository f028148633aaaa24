"""Products with compressed rows, in any order within a row."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from numba import boolean, float64, int32, int64

from app.linalg import threads
from app.linalg.blocks import finish_lanes, sweep
from app.linalg.compiled import FLOATS, inlined, kernel, reads, signed, unsigned, writes
from app.linalg.lanes import LANES, add_product, load, zeros
from app.linalg.operator import Operator
from app.linalg.types import Array

_SQUARING_SECONDS = 1e-9
_PILOT_PRODUCTS = 1000


@dataclass(eq=False)
class Rows(Operator):
    starts: Array
    indices: Array
    values: Array

    def __post_init__(self) -> None:
        self.n, self.dtype = len(self.starts) - 1, self.values.dtype

    def recur(self, x: Array, y: Array, terms: Array) -> Array:
        return sweep(
            lambda start, stop: _recur(start, stop, self.starts, self.indices, self.values, x, y, terms),
            self.n,
            x.shape[1] * self.product_seconds,
        )

    def transposed(self) -> "Rows":
        columns = sp.csc_array(sp.csr_array((self.values, self.indices, self.starts), (self.n, self.n)))
        return Rows(columns.indptr, columns.indices, columns.data)

    def in_single_precision(self) -> Self:
        return replace(self, values=self.values.astype(np.float32))

    @property
    def product_seconds(self) -> float:
        return (len(self.values) + 4 * self.n) * self.dtype.itemsize * 5e-12

    def graph(self) -> tuple[Array, Array]:
        return self.starts, self.indices

    @property
    def squaring_seconds(self) -> float:
        return float(np.square(np.diff(self.starts), dtype=float).sum()) * _SQUARING_SECONDS


class SymmetricRows(Rows):
    def transposed(self) -> Rows:
        return self

    def power_traces(self) -> tuple[float, ...]:
        return self._traces

    @cached_property
    def _traces(self) -> tuple[float, ...]:
        """Up to tr A⁴, unless that costs more than a pilot does."""
        squared = self.squaring_seconds < _PILOT_PRODUCTS * self.product_seconds
        # Each piece needs a row of work space, so they are few.
        traces = sweep(
            lambda start, stop: _trace_powers(start, stop, self.starts, self.indices, self.values, squared),
            self.n,
            min(self.squaring_seconds, 8 * threads.PIECE_SECONDS),
        )
        return tuple(map(float, traces[: 4 if squared else 2]))


@inlined
def _add_entry(total: Any, at: int, indices: Array, values: Array, x: Array, column: int) -> Any:
    return add_product(total, values[unsigned(at)], load(x, indices[unsigned(at)] * x.shape[1] + column))


@kernel(
    *[
        (int64, int64, reads(int32), reads(int32), reads(real), reads(real, 2), writes(real, 2), reads(real, 2))
        for real in FLOATS
    ]
)
def _recur(
    start: int, stop: int, starts: Array, indices: Array, values: Array, x: Array, y: Array, terms: Array
) -> Array:
    width = x.shape[1]
    dots = np.zeros((2, width))
    for row in range(start, stop):
        for column in range(0, width, LANES):
            # Two sums take turns, so that neither waits for its last addition.
            even = odd = zeros(x)
            at, end = signed(starts[row]), signed(starts[row + 1])
            while at + 1 < end:
                even = _add_entry(even, at, indices, values, x, column)
                odd = _add_entry(odd, at + 1, indices, values, x, column)
                at += 2
            if at < end:
                even = _add_entry(even, at, indices, values, x, column)
            finish_lanes(add_product(even, 1, odd), x, y, terms, dots, row, column)
    return dots


@kernel((int64, int64, reads(int32), reads(int32), reads(float64), boolean))
def _trace_powers(start: int, stop: int, starts: Array, indices: Array, values: Array, squared: bool) -> Array:
    """These rows' share of tr A, Σ A∘A, Σ A²∘A and Σ A²∘A². A² is never stored."""
    square, traces = np.zeros(len(starts) - 1 if squared else 0), np.zeros(4)
    for row in range(start, stop):
        here = range(unsigned(starts[row]), unsigned(starts[row + 1]))
        first = second = third = fourth = 0.0
        for at in here:
            first, second = first + values[at] * (indices[at] == row), second + values[at] ** 2
        if squared:
            for at in here:
                middle, value = np.uint32(indices[at]), values[at]
                for onward in range(unsigned(starts[middle]), unsigned(starts[middle + 1])):
                    square[np.uint32(indices[onward])] += value * values[onward]
            for at in here:
                third += square[np.uint32(indices[at])] * values[at]
            for at in here:
                middle, part = np.uint32(indices[at]), 0.0
                for onward in range(unsigned(starts[middle]), unsigned(starts[middle + 1])):
                    column = np.uint32(indices[onward])
                    part += square[column] ** 2
                    square[column] = 0
                fourth += part
        for power, share in enumerate((first, second, third, fourth)):
            traces[power] += share
    return traces
