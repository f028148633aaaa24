"""Dense matrices, through BLAS and LAPACK."""

import functools
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from numba import float64, int64
from scipy.linalg import cho_solve, get_lapack_funcs

from app.linalg import blas, threads
from app.linalg.blocks import combine_rows, sweep
from app.linalg.budget import Budget
from app.linalg.compiled import NUMBERS, helper, kernel, reads, unsigned
from app.linalg.explicit import Explicit, Factors, joined, mirrors_differ
from app.linalg.operator import Cost, Operator
from app.linalg.panels import multiply_rows
from app.linalg.types import Array

FLOP_SECONDS = 6e-12
_ENTRY_PASS_SECONDS = 5e-10
# Up to this order, forming AᵀA costs less than the pilot run would save by it.
_LARGEST_FORMED_GRAM = 2048
_LEAST_CHOLESKY_ORDER = 256
_PANEL = 512
_LEAST_STREAMED_ORDER = 1024
# A narrower block does not repay reading the matrix.
_NARROWEST_BLOCK = 256
_TILE = 256


def dense_factorization_cost(n: int, dtype: np.dtype[Any], *, definite: bool = False) -> Cost:
    words = dtype.itemsize // 8
    flops = words**2 * (1 if definite else 2) / 3 * n**3
    return Cost(flops * FLOP_SECONDS + 4 * words * n**2 * _ENTRY_PASS_SECONDS, 16 * words * n**2)


class DenseMatrix(Explicit):
    entries: Array

    def recur(self, x: Array, y: Array, terms: Array) -> Array:
        multiply = multiply_rows if self._is_streamed else np.matmul

        def rows(start: int, stop: int) -> Array:
            return combine_rows(multiply(self.entries[start:stop], x), x[start:stop], y[start:stop], terms)

        return sweep(rows, self.n, x.shape[1] * self.product_seconds)

    @property
    def _is_streamed(self) -> bool:
        return self.n >= _LEAST_STREAMED_ORDER and self.entries.flags.c_contiguous and self.entries.dtype == np.float64

    @property
    def can_sketch(self) -> bool:
        return self._is_streamed

    def multiply(self, x: Array) -> Array:
        return super().multiply(x) if self.fills_cores else np.asarray(self.entries @ x, x.dtype)

    def in_single_precision(self) -> Self:
        single = type(self)(self.entries if self._is_streamed else self.entries.astype(np.float32))
        single.dtype = np.dtype(np.float32)
        return single

    def block(self, rows: Array, columns: Array) -> Array:
        return _gather(self.entries, rows, columns)

    @property
    def entry_seconds(self) -> float:
        return _ENTRY_PASS_SECONDS

    def transposed(self) -> Self:
        return type(self)(self.entries.T)

    def gram(self) -> Operator:
        return DenseMatrix(self.entries.T @ self.entries) if self.n <= _LARGEST_FORMED_GRAM else super().gram()

    @property
    def product_seconds(self) -> float:
        return self.n**2 * self.dtype.itemsize * FLOP_SECONDS / 4

    @property
    def block_width(self) -> int:
        return max(super().block_width, _NARROWEST_BLOCK)

    @property
    def stored_values(self) -> Array:
        return self.entries.ravel()

    def _line_sums(self, order: float, rows: Array, columns: Array) -> tuple[Array, Array]:
        entries = np.ascontiguousarray(self.entries)
        pieces = [slice(*piece) for piece in threads.split(self.n, entries.size * _ENTRY_PASS_SECONDS)]
        sums = threads.gather(lambda piece: _line_sums(entries[piece], rows[piece], columns, order), pieces)
        by_row, by_column = zip(*sums, strict=True)
        return np.concatenate(by_row), functools.reduce(np.maximum if order > 2 else np.add, by_column)

    def _compare_with_transpose(self, root_diagonal: Array) -> Array:
        entries = np.ascontiguousarray(self.entries)
        return sweep(
            lambda start, stop: _compare_with_transpose(start, stop, entries, root_diagonal),
            self.n,
            entries.size * _ENTRY_PASS_SECONDS,
        )

    def _join(self, quadrants: list[list[Any]]) -> Self:
        return type(self)(np.block(quadrants))

    def like(self, entries: sp.coo_array) -> Self:
        return type(self)(entries.toarray())

    def to_dense(self) -> Array:
        return self.entries

    def _affine(self, scale: complex, shift: complex) -> Self:
        entries = np.multiply(self.entries, scale, dtype=np.result_type(self.dtype, scale, shift))
        entries[np.diag_indices(self.n)] += shift
        return type(self)(entries)

    def scaled(self, rows: Array, columns: Array) -> Self:
        entries = self.entries * rows[:, None]
        entries *= columns
        return type(self)(entries)

    def factorization_cost(self) -> Cost:
        return dense_factorization_cost(self.n, self.dtype, definite=self._tries_cholesky)

    @property
    def _tries_cholesky(self) -> bool:
        # A complex matrix that is Hermitian only to rounding may carry a curve's derivative in its phase.
        return not self.is_complex and self.n >= _LEAST_CHOLESKY_ORDER and self.definite_sign > 0

    def factorizations(self, budget: Budget) -> Iterator[Factors | None]:
        budget.require_factorization(self.factorization_cost())
        if self._tries_cholesky:
            yield self._cholesky(budget)
        yield self._lu()

    def _lu(self) -> Factors | None:
        getrf, getrs = get_lapack_funcs(("getrf", "getrs"), (self.entries,))
        # LAPACK reads columns, so the transpose is the copy that needs no reordering.
        with threads.blas_threads(self.factorization_cost().seconds):
            factors, swaps, zero_pivot = getrf(self.entries.T)
        if zero_pivot:
            return None
        return Factors(
            pivots=factors.diagonal(),
            odd=np.count_nonzero(swaps != np.arange(self.n)) % 2 == 1,
            solve=lambda b: getrs(factors, swaps, b, trans=1)[0],
            solve_adjoint=lambda b: getrs(factors, swaps, b.conj())[0].conj(),
        )

    def _cholesky(self, budget: Budget) -> Factors | None:
        """By panels, because some OpenBLAS builds crash on one threaded call of order 20,000."""
        n, upper = self.n, np.empty(self.entries.shape)
        with threads.blas_threads(self.factorization_cost().seconds):
            for first in range(0, n, _PANEL):
                budget.check_time()
                panel, done, size = upper[first : first + _PANEL, first:], upper[:first, first:], min(_PANEL, n - first)
                panel[:] = self.entries[first : first + _PANEL, first:]
                blas.call("blas", "dgemm", "N", "T", n - first, size, first, -1.0, done, done, 1.0, panel)
                if blas.call("lapack", "dpotrf", "L", size, panel):
                    return None
                blas.call("blas", "dtrsm", "R", "L", "T", "N", n - first - size, size, 1.0, panel, panel[:, size:])

        def solve(b: Array) -> Array:
            return np.asarray(cho_solve((upper.T, True), b, check_finite=False))

        return Factors(upper.diagonal() ** 2, False, solve, solve)


@kernel((reads(float64, 2), reads(int64), reads(int64)))
def _gather(entries: Array, rows: Array, columns: Array) -> Array:
    block = np.empty((len(rows), len(columns)))
    for row in range(len(rows)):
        for column in range(len(columns)):
            block[row, column] = entries[unsigned(rows[row]), unsigned(columns[column])]
    return block


@kernel(
    *[(reads(number, 2), reads(float64), reads(float64), float64) for number in NUMBERS],
    reorder_sums=True,
)
def _line_sums(entries: Array, rows: Array, columns: Array, order: float) -> tuple[Array, Array]:
    by_row, by_column = np.empty(len(rows)), np.zeros(len(columns))
    sizes = np.empty(len(columns))
    for row in range(len(rows)):
        _scale_sizes(entries[row], rows[row], columns, sizes)
        for column in range(len(columns)):
            by_column[column] = joined(by_column[column], sizes[column], order)
        total, largest, bits = 0.0, 0, sizes.view(np.int64)
        if order > 2:
            # Non-negative floats sort as their bits do, and only the integers' maximum is vectorised.
            for column in range(len(columns)):
                largest = max(largest, bits[column])
            bits[0] = largest
        else:
            for column in range(len(columns)):
                total += sizes[column] ** 2 if order == 2 else sizes[column]
        by_row[row] = sizes[0] if order > 2 else total
    return by_row, by_column


@helper
def _scale_sizes(values: Array, factor: float, columns: Array, sizes: Array) -> None:
    """Apart from the sums, for these products might overflow in another order."""
    for column in range(len(columns)):
        sizes[column] = abs(values[column]) * factor * columns[column]


@kernel((int64, int64, reads(float64, 2), reads(float64)), reorder_sums=True)
def _compare_with_transpose(start: int, stop: int, entries: Array, root_diagonal: Array) -> Array:
    """A tile at a time. The mirror is copied first, since its rows may all compete for one line of the cache."""
    differing, products, mirrors = 0, 0.0, np.empty((_TILE, _TILE + 8))
    for top in range(start, stop, _TILE):
        height = min(_TILE, stop - top)
        for left in range(0, top + height, _TILE):
            width = min(_TILE, top + height - left)
            for column in range(width):
                for row in range(height):
                    mirrors[column, row] = entries[unsigned(left + column), unsigned(top + row)]
            tile = 0.0
            for row in range(height):
                here = unsigned(top + row)
                for column in range(min(width, top + row - left)):
                    there = unsigned(left + column)
                    value, mirror = entries[here, there], mirrors[column, row]
                    differing += mirrors_differ(value, mirror, root_diagonal[here] * root_diagonal[there])
                    tile += value * mirror
            products += 2 * tile
    for row in range(start, stop):
        products += entries[row, row] ** 2
    return np.array([float(differing), products])
