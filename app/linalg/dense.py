"""Dense matrices, through BLAS and LAPACK."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from numba import float64, int64
from scipy.linalg import cho_solve, get_lapack_funcs, solve_triangular

from app.linalg import threads
from app.linalg.blocks import combine_rows, sweep
from app.linalg.budget import Budget
from app.linalg.compiled import kernel, reads
from app.linalg.explicit import Explicit, Factors, mirrors_differ
from app.linalg.operator import Cost, Operator
from app.linalg.types import Array

FLOP_SECONDS = 1.2e-11
_ENTRY_PASS_SECONDS = 2e-9
# Up to this order, forming AᵀA costs less than the pilot run would save by it.
_LARGEST_FORMED_GRAM = 2048
_LEAST_CHOLESKY_ORDER = 256
_PANEL = 1024
# BLAS repacks the matrix for every product, and a narrower block does not repay that.
_NARROWEST_BLOCK = 64
_TILE = 32


def dense_factorization_cost(n: int, dtype: np.dtype[Any]) -> Cost:
    words = dtype.itemsize // 8
    return Cost(words**2 * 2 / 3 * n**3 * FLOP_SECONDS + 6 * n**2 * _ENTRY_PASS_SECONDS, 16 * words * n**2)


class DenseMatrix(Explicit):
    entries: Array

    def recur(self, x: Array, y: Array, terms: Array) -> Array:
        def rows(start: int, stop: int) -> Array:
            return combine_rows(self.entries[start:stop] @ x, x[start:stop], y[start:stop], terms)

        return sweep(rows, self.n, x.shape[1] * self.product_seconds)

    def transposed(self) -> Self:
        return type(self)(self.entries.T)

    def gram(self) -> Operator:
        return DenseMatrix(self.entries.T @ self.entries) if self.n <= _LARGEST_FORMED_GRAM else super().gram()

    @property
    def product_seconds(self) -> float:
        return self.entries.nbytes * FLOP_SECONDS / 2

    @property
    def block_width(self) -> int:
        return max(super().block_width, _NARROWEST_BLOCK)

    @property
    def stored_values(self) -> Array:
        return self.entries.ravel()

    def _layout(self) -> tuple[Array, Array]:
        return np.arange(self.n + 1, dtype=np.int64) * self.n, np.empty(0, np.int32)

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
        cost = dense_factorization_cost(self.n, self.dtype)
        return replace(cost, seconds=cost.seconds / 2) if self._tries_cholesky else cost

    @property
    def _tries_cholesky(self) -> bool:
        return self.n >= _LEAST_CHOLESKY_ORDER and self.definite_sign > 0

    def factorizations(self, budget: Budget) -> Iterator[Factors | None]:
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
        lower = np.zeros(self.entries.shape, self.dtype)
        with threads.blas_threads(self.factorization_cost().seconds):
            for first in range(0, self.n, _PANEL):
                budget.check_time()
                last = min(first + _PANEL, self.n)
                panel = lower[first:, :first] @ lower[first:last, :first].conj().T
                np.subtract(self.entries[first:, first:last], panel, out=panel)
                try:
                    lower[first:last, first:last] = corner = np.linalg.cholesky(panel[: last - first])
                except np.linalg.LinAlgError:
                    return None
                below = solve_triangular(
                    corner.conj(), panel[last - first :].T, lower=True, overwrite_b=True, check_finite=False
                )
                lower[last:, first:last] = below.T

        def solve(b: Array) -> Array:
            return np.asarray(cho_solve((lower.T, False), b.conj(), check_finite=False).conj())

        return Factors(lower.diagonal().real ** 2, False, solve, solve)


@kernel((int64, int64, reads(float64, 2), reads(float64)))
def _compare_with_transpose(start: int, stop: int, entries: Array, root_diagonal: Array) -> Array:
    differing, products = 0, 0.0
    for first_row in range(start, stop, _TILE):
        for first_column in range(0, min(first_row + _TILE, stop), _TILE):
            tile = 0.0
            for row in range(first_row, min(first_row + _TILE, stop)):
                for column in range(first_column, min(first_column + _TILE, row + 1)):
                    value, mirror = entries[row, column], entries[column, row]
                    differing += mirrors_differ(value, mirror, root_diagonal[row] * root_diagonal[column])
                    tile += value * mirror * (1 + (row != column))
            products += tile
    return np.array([float(differing), products])
