"""Sparse matrices in canonical CSR form: sorted 32-bit indices and no duplicates."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from numba import float64, int32, int64

from app.linalg import threads
from app.linalg.blocks import finish_lanes, sweep
from app.linalg.budget import Budget
from app.linalg.compiled import FLOATS, kernel, reads, writes
from app.linalg.dense import DenseMatrix
from app.linalg.explicit import Explicit, Factors, mirrors_differ
from app.linalg.lanes import LANES, add_product, load, zeros
from app.linalg.operator import Cost
from app.linalg.sparse_lu import ORDERING_SECONDS_PER_ENTRY, Elimination, analyse, factorizations
from app.linalg.types import Array, Entries, Sparse

_SQUARING_SECONDS = 3e-9
_PILOT_PRODUCTS = 1000


class SparseMatrix(Explicit):
    entries: Sparse
    _same_pattern: "SparseMatrix | None" = None

    def __init__(self, entries: Any) -> None:
        entries = sp.csr_array(entries)
        entries.sum_duplicates()
        entries.indices, entries.indptr = sp.safely_cast_index_arrays(entries, np.int32)
        super().__init__(entries)

    def recur(self, x: Array, y: Array, terms: Array) -> Array:
        csr = self.entries
        return sweep(
            lambda start, stop: _recur(start, stop, csr.indptr, csr.indices, csr.data, x, y, terms),
            self.n,
            x.shape[1] * self.product_seconds,
        )

    def transposed(self) -> Self:
        return type(self)(self.entries.T)

    @property
    def product_seconds(self) -> float:
        return (self.stored_values.size + 4 * self.n) * self.dtype.itemsize * 8e-12

    @property
    def stored_values(self) -> Array:
        return np.asarray(self.entries.data)

    def _layout(self) -> tuple[Array, Array]:
        return self.entries.indptr.astype(np.int64), self.entries.indices

    def _compare_with_transpose(self, root_diagonal: Array) -> Array:
        csr = self.entries
        return sweep(
            lambda start, stop: _compare_with_transpose(start, stop, csr.indptr, csr.indices, csr.data, root_diagonal),
            self.n,
            csr.nnz * 5e-9,
        )

    def power_traces(self) -> tuple[float, ...]:
        return (*super().power_traces(), *self._higher_traces)

    @cached_property
    def _higher_traces(self) -> list[float]:
        """tr A³ and tr A⁴ of a symmetric matrix, unless they cost more than a pilot does."""
        csr = self.entries
        seconds = float(np.square(np.diff(csr.indptr), dtype=float).sum()) * _SQUARING_SECONDS
        if seconds > _PILOT_PRODUCTS * self.product_seconds or not self.is_hermitian:
            return []
        # Each piece needs a row of work space, so they are few.
        traces = sweep(
            lambda start, stop: _square_rows(start, stop, csr.indptr, csr.indices, csr.data),
            self.n,
            min(seconds, 8 * threads.PIECE_SECONDS),
        )
        return list(map(float, traces))

    def _join(self, quadrants: list[list[Any]]) -> Self:
        joined = sp.block_array(quadrants, format="csr")
        joined.eliminate_zeros()
        return type(self)(joined)

    def like(self, entries: sp.coo_array) -> Self:
        return type(self)(entries)

    def _with_values(self, values: Array) -> Self:
        return type(self)(sp.csr_array((values, self.entries.indices, self.entries.indptr), self.entries.shape))

    def in_single_precision(self) -> Self:
        return self._with_values(self.entries.data.astype(np.float32))

    def to_dense(self) -> Array:
        return np.asarray(self.entries.toarray())

    def _affine(self, scale: complex, shift: complex) -> Self:
        return self._ordered_alike(type(self)(self.entries * scale + shift * sp.eye_array(self.n, format="csr")))

    def scaled(self, rows: Array, columns: Array) -> Self:
        values = self.entries.data * np.repeat(rows, np.diff(self.entries.indptr))
        values *= columns[self.entries.indices]
        return self._ordered_alike(self._with_values(values))

    def _ordered_alike(self, copy: Self) -> Self:
        """Let a copy with the same pattern share this matrix's ordering, which is slow to find."""
        copy._same_pattern = self._same_pattern or self
        return copy

    @cached_property
    def _elimination(self) -> Elimination:
        return self._same_pattern._elimination if self._same_pattern else analyse(self.entries)

    @property
    def analysis_seconds(self) -> float:
        return self.stored_values.size * ORDERING_SECONDS_PER_ENTRY

    def factorization_cost(self) -> Cost:
        return self._elimination.cost

    def factorizations(self, budget: Budget) -> Iterator[Factors | None]:
        strong_diagonal = self.definite_sign != 0 or bool(np.mean(np.abs(self.diagonal) > 1e-2) > 0.9)
        return factorizations(self.entries, self._elimination.order if strong_diagonal else None, budget)


def explicit_matrix(entries: Entries) -> Explicit:
    return SparseMatrix(entries) if sp.issparse(entries) else DenseMatrix(entries)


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
            product = zeros(x)
            # Unsigned positions spare numba its test for negative indices.
            for at in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
                product = add_product(product, values[at], load(x, indices[at] * width + column))
            finish_lanes(product, x, y, terms, dots, row, column)
    return dots


@kernel((int64, int64, reads(int32), reads(int32), reads(float64), reads(float64)))
def _compare_with_transpose(
    start: int, stop: int, starts: Array, indices: Array, values: Array, root_diagonal: Array
) -> Array:
    differing, products = 0, 0.0
    for row in range(start, stop):
        in_row = 0.0
        for at in range(starts[row], starts[row + 1]):
            column = indices[at]
            low, high = starts[column], starts[column + 1]
            while low < high:
                middle = (low + high) >> 1
                low, high = (middle + 1, high) if indices[middle] < row else (low, middle)
            mirror = values[low] if low < starts[column + 1] and indices[low] == row else 0.0
            differing += mirrors_differ(values[at], mirror, root_diagonal[row] * root_diagonal[column])
            in_row += values[at] * mirror
        products += in_row
    return np.array([float(differing), products])


@kernel((int64, int64, reads(int32), reads(int32), reads(float64)))
def _square_rows(start: int, stop: int, starts: Array, indices: Array, values: Array) -> Array:
    """These rows' share of Σ A²∘A and Σ A²∘A². A² is never stored."""
    square = np.zeros(len(starts) - 1)
    cubes, fourths = 0.0, 0.0
    for row in range(start, stop):
        here = range(np.uint64(starts[row]), np.uint64(starts[row + 1]))
        for at in here:
            middle = np.uint32(indices[at])
            for onward in range(np.uint64(starts[middle]), np.uint64(starts[middle + 1])):
                square[np.uint32(indices[onward])] += values[at] * values[onward]
        cube, fourth = 0.0, 0.0
        for at in here:
            cube += square[np.uint32(indices[at])] * values[at]
        for at in here:
            middle = np.uint32(indices[at])
            for onward in range(np.uint64(starts[middle]), np.uint64(starts[middle + 1])):
                column = np.uint32(indices[onward])
                fourth += square[column] ** 2
                square[column] = 0
        cubes, fourths = cubes + cube, fourths + fourth
    return np.array([cubes, fourths])
