"""Sparse matrices in canonical CSR form: sorted 32-bit indices and no duplicates."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from numba import float64, int32, int64

from app.linalg.blocks import sweep
from app.linalg.budget import Budget
from app.linalg.compiled import NUMBERS, kernel, reads, signed, unsigned
from app.linalg.dense import DenseMatrix
from app.linalg.elimination import multifrontal, pivoting
from app.linalg.elimination.fronts import ORDERING_SECONDS_PER_ENTRY, Fronts, guess_seconds, plan_fronts
from app.linalg.explicit import Explicit, Factors, joined, mirrors_differ
from app.linalg.graphs import breadth_first
from app.linalg.matrix import UNAFFORDABLE
from app.linalg.operator import Cost, Operator
from app.linalg.rows import Rows, SymmetricRows
from app.linalg.types import Array, Entries, Sparse

# A block of probes for fewer unknowns stays in cache, in whatever order it is read.
_LEAST_RENUMBERED_ORDER = 2**17


class SparseMatrix(Explicit):
    entries: Sparse
    _same_pattern: "SparseMatrix | None" = None

    def __init__(self, entries: Any) -> None:
        entries = sp.csr_array(entries)
        entries.sum_duplicates()
        entries.indices, entries.indptr = sp.safely_cast_index_arrays(entries, np.int32)
        super().__init__(entries)
        self.rows = Rows(entries.indptr, entries.indices, entries.data)

    def recur(self, x: Array, y: Array, terms: Array) -> Array:
        return self.rows.recur(x, y, terms)

    def transposed(self) -> Self:
        return type(self)(self.entries.T)

    def in_single_precision(self) -> Operator:
        return self.rows.in_single_precision()

    @property
    def product_seconds(self) -> float:
        return self.rows.product_seconds

    def graph(self) -> tuple[Array, Array]:
        return self.rows.graph()

    @property
    def stored_values(self) -> Array:
        return self.rows.values

    def _line_sums(self, order: float, rows: Array, columns: Array) -> tuple[Array, Array]:
        return _line_sums(*self.graph(), self.stored_values, rows, columns, order)

    def _compare_with_transpose(self, root_diagonal: Array) -> Array:
        return sweep(
            lambda start, stop: _compare_with_transpose(start, stop, *self.graph(), self.stored_values, root_diagonal),
            self.n,
            self.stored_values.size * 2e-9,
        )

    def power_traces(self) -> tuple[float, ...]:
        return self._symmetric_rows.power_traces() if self.is_hermitian else super().power_traces()

    @cached_property
    def _symmetric_rows(self) -> Rows:
        return SymmetricRows(*self.graph(), self.stored_values)

    def _join(self, quadrants: list[list[Any]]) -> Self:
        joined = sp.block_array(quadrants, format="csr")
        joined.eliminate_zeros()
        return type(self)(joined)

    def like(self, entries: sp.coo_array) -> Self:
        return type(self)(entries)

    def to_dense(self) -> Array:
        return np.asarray(self.entries.toarray())

    def _affine(self, scale: complex, shift: complex) -> Self:
        return self._ordered_alike(self.entries * scale + shift * sp.eye_array(self.n, format="csr"))

    def scaled(self, rows: Array, columns: Array) -> Self:
        values = _scale(*self.graph(), self.stored_values, rows.astype(self.dtype, copy=False), columns)
        return self._ordered_alike(sp.csr_array((values, self.rows.indices, self.rows.starts), self.entries.shape))

    def _ordered_alike(self, entries: Sparse) -> Self:
        """A matrix with no new entries off the diagonal shares this one's ordering, which is slow to find."""
        copy = type(self)(entries)
        copy._same_pattern = self._same_pattern or self
        return copy

    @cached_property
    def _walk(self) -> tuple[Array, int]:
        return breadth_first(*self.graph())

    def renumbered(self) -> Self:
        if self.n < _LEAST_RENUMBERED_ORDER or not self.stored_values.size:
            return self
        positions = np.linspace(0, self.stored_values.size - 1, 1000).astype(np.int32)
        rows, columns = np.searchsorted(self.rows.starts, positions, "right") - 1, self.rows.indices[positions]
        if (scatter := np.abs(rows - columns).mean()) < self.n / 16:
            return self
        order = self._walk[0]
        place = np.empty_like(order)
        place[order] = np.arange(self.n)
        if np.abs(place[rows] - place[columns]).mean() > scatter / 4:
            return self
        moved = self.entries[order]
        matrix = type(self)(sp.csr_array((moved.data, place[moved.indices], moved.indptr), moved.shape))
        matrix.eigenvalue_range = self.eigenvalue_range
        return matrix

    @cached_property
    def fronts(self) -> Fronts | None:
        if self._same_pattern:
            return self._same_pattern.fronts
        if not self.is_complex and self._against_transpose[2] == 0:
            return plan_fronts(*self.graph())
        marks = sp.csr_array((np.ones(self.stored_values.size, bool), *self.graph()[::-1]), self.entries.shape)
        return plan_fronts(*SparseMatrix(marks + marks.T).graph())

    @property
    def analysis_seconds(self) -> float:
        return self.stored_values.size * ORDERING_SECONDS_PER_ENTRY

    def guessed_seconds(self) -> float:
        cycles = max(self.stored_values.size // 2 - 3 * self.n // 2, 0)
        return self.analysis_seconds + guess_seconds(self.n, min(self._walk[1], cycles))

    @cached_property
    def _has_strong_diagonal(self) -> bool:
        return bool(np.mean(np.abs(self.diagonal) > 1e-2 * self.line_norms(math.inf)[0]) > 0.9)

    def factorization_cost(self) -> Cost:
        words = self.dtype.itemsize // 8
        if self.fronts is None:
            return UNAFFORDABLE
        if self.definite_sign and not self.is_complex:
            return self.fronts.cost_without_factor
        if self.definite_sign or self._has_strong_diagonal:
            return self.fronts.cost(2, words)
        return pivoting.cost(self.fronts, words)

    def definite_pivots(self, vectors: Array, budget: Budget) -> tuple[Array, Array]:
        """For a real symmetric matrix, and keeping no factor: each unknown's pivot, and each zᵀA⁻¹z."""
        budget.require_factorization(self.factorization_cost())
        assert self.fronts
        pivots, forms = multifrontal.pivots_and_forms(self.entries, self.fronts, vectors, budget)
        return pivots[self.fronts.place], forms

    def factorizations(self, budget: Budget) -> Iterator[Factors | None]:
        fronts, words = self.fronts, self.dtype.itemsize // 8
        if fronts is None:
            budget.require_factorization(UNAFFORDABLE)
            return
        on_diagonal = self.definite_sign or self._has_strong_diagonal
        if on_diagonal:
            symmetric = not (self.entries != self.entries.T).nnz if self.is_complex else self.is_hermitian
            budget.require_factorization(fronts.cost(2 - symmetric, words))
            yield multifrontal.factorize(self.entries, fronts, symmetric, budget)
        budget.require_factorization(pivoting.cost(fronts, words))
        if on_diagonal:
            yield pivoting.near_diagonal(self.entries, fronts.order)
            budget.check_time()
        yield pivoting.anywhere(self.entries, pivoting.cost(fronts, words).seconds)


def explicit_matrix(entries: Entries) -> Explicit:
    return SparseMatrix(entries) if sp.issparse(entries) else DenseMatrix(entries)


@kernel(*[(reads(int32), reads(int32), reads(number), reads(number), reads(float64)) for number in NUMBERS])
def _scale(starts: Array, indices: Array, values: Array, rows: Array, columns: Array) -> Array:
    scaled = np.empty(len(values), values.dtype)
    for row in range(len(rows)):
        for at in range(unsigned(starts[row]), unsigned(starts[row + 1])):
            scaled[at] = values[at] * rows[row] * columns[np.uint32(indices[at])]
    return scaled


@kernel(*[(reads(int32), reads(int32), reads(number), reads(float64), reads(float64), float64) for number in NUMBERS])
def _line_sums(
    starts: Array, indices: Array, values: Array, rows: Array, columns: Array, order: float
) -> tuple[Array, Array]:
    by_row, by_column = np.empty(len(rows)), np.zeros(len(rows))
    for row in range(len(rows)):
        total = 0.0
        for at in range(unsigned(starts[row]), unsigned(starts[row + 1])):
            column = np.uint32(indices[at])
            size = abs(values[at]) * rows[row] * columns[column]
            total, by_column[column] = joined(total, size, order), joined(by_column[column], size, order)
        by_row[row] = total
    return by_row, by_column


@kernel((int64, int64, reads(int32), reads(int32), reads(float64), reads(float64)))
def _compare_with_transpose(
    start: int, stop: int, starts: Array, indices: Array, values: Array, root_diagonal: Array
) -> Array:
    """The third number counts the entries whose mirror is not stored."""
    differing, products, alone = 0, 0.0, 0
    for row in range(start, stop):
        in_row = 0.0
        for at in range(unsigned(starts[row]), unsigned(starts[row + 1])):
            column = np.uint32(indices[at])
            low, count = signed(starts[column]), signed(starts[column + 1] - starts[column])
            present = count > 0
            while count > 1:
                half = count >> 1
                low, count = low + half * (indices[unsigned(low + half)] <= row), count - half
            present = present and indices[unsigned(low)] == row
            mirror = values[unsigned(low)] if present else 0.0
            differing += mirrors_differ(values[at], mirror, root_diagonal[row] * root_diagonal[column])
            in_row, alone = in_row + values[at] * mirror, alone + (not present)
        products += in_row
    return np.array([float(differing), products, float(alone)])
