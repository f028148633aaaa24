"""Row and column scalings, whose effect on the determinant is known."""

import math
import sys
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components, maximum_bipartite_matching, min_weight_full_bipartite_matching
from scipy.sparse.linalg import cg

from app.linalg.budget import Budget
from app.linalg.explicit import Explicit
from app.linalg.sparse import SparseMatrix
from app.linalg.types import Array

# Within this range, products and squares of scale factors stay finite.
_SAFE_RANGE = 1e140
_SLACK, _MODERATE = 1, 12
_MOST_FITS, _LEVEL_BITS = 12, 6
_PINNED_WEIGHT = 100.0
_MOST_FIT_SECONDS = 0.5
REBALANCE_BYTES_PER_ENTRY = 120


@dataclass(frozen=True)
class Scaled:
    """det(original) = det(matrix)·exp(log_factor)."""

    matrix: Explicit
    log_factor: float = 0.0

    def by(self, rows: Array, columns: Array, slack: int = 0) -> "Scaled":
        """Factors within 2^±slack of one moderate number are not worth a copy of the matrix."""
        ends = [(np.log2(factors.min()), np.log2(factors.max())) for factors in (rows, columns)]
        if all(high - low <= 2 * slack and max(-low, high) <= _MODERATE * slack for low, high in ends):
            return self
        removed = float(np.log(rows).sum() + np.log(columns).sum())
        return Scaled(self.matrix.scaled(rows, columns), self.log_factor - removed)


def _inverse_power_of_two(sizes: Array) -> Array:
    return np.asarray(np.ldexp(1.0, np.minimum(-np.frexp(sizes)[1], 1000)))


def _in_safe_range(sizes: Array) -> bool:
    return bool(sizes.min() > 1 / _SAFE_RANGE and sizes.max() < _SAFE_RANGE)


def uniformly(matrix: Explicit) -> Scaled:
    """One factor for the whole matrix, which brings its largest entry near 1."""
    largest = min(matrix.line_norms(math.inf)[0].max(), np.finfo(float).max)
    return Scaled(matrix).by(_inverse_power_of_two(np.full(matrix.n, largest)), np.ones(matrix.n))


def by_diagonal(matrix: Explicit, *, exactly: bool) -> Scaled | None:
    """The symmetric scaling to a diagonal of ±1, or None if it shows that the matrix is not definite.

    With `exactly`, the factors are powers of two, so that no entry is rounded.
    """
    roots = np.sqrt(np.abs(matrix.diagonal))
    factors = _inverse_power_of_two(roots) if exactly else 1 / roots
    if matrix.line_norms(math.inf, factors, factors)[0].max() > 2:
        return None
    return Scaled(matrix).by(factors, factors, _SLACK if exactly else 0)


def equilibrate(matrix: Explicit) -> Scaled | None:
    """Bring each row's and column's largest entry near 1, without rounding. None if the determinant is plainly 0."""
    largest = matrix.line_norms(math.inf)[0]
    if _in_safe_range(largest):
        rows = _inverse_power_of_two(largest)
        largest = matrix.line_norms(math.inf, rows)[1]
        if _in_safe_range(largest):
            return Scaled(matrix).by(rows, _inverse_power_of_two(largest), _SLACK)
    return None if min(norms.min() for norms in matrix.line_norms(math.inf)) == 0 else rebalance(matrix, centre=False)


def to_unit_lines(matrix: Explicit, sweeps: int = 5) -> Scaled | None:
    """Bring rows and columns near unit length, which clusters the singular values."""
    scaled = equilibrate(matrix)
    if scaled is None:
        return None
    columns = np.ones(matrix.n)
    for _ in range(sweeps):
        rows = 1 / scaled.matrix.line_norms(2, None, columns)[0]
        columns = 1 / scaled.matrix.line_norms(2, rows)[1]
    return scaled.by(rows, columns)


def rebalance(matrix: Explicit, *, centre: bool) -> Scaled | None:
    """A slower equilibration that works on exponents, so nothing overflows. None if structurally singular.

    It drops the entries that no term of the determinant uses, and renumbers the unknowns, which undoes orders that
    make pivots grow. With `centre`, it first fits the exponents by least squares (Curtis and Reid): the outcome then
    does not depend on how the input was scaled.
    """
    n = matrix.n
    entries = _nonzeros(matrix)
    row_of_column = maximum_bipartite_matching(sp.csr_array(entries), perm_type="row")
    if (row_of_column < 0).any():
        return None
    used = _within_cycles(entries.row, row_of_column[entries.col], n)
    rows, columns, values = entries.row[used], entries.col[used], entries.data[used]
    exponents = np.frexp(np.maximum(np.abs(values.real), np.abs(values.imag)))[1]
    shifts = _centring_shifts(rows, n + columns, exponents, 2 * n) if centre else np.zeros(2 * n, np.int64)
    for line in (rows, n + columns):
        largest = np.full(2 * n, np.iinfo(np.int64).min)
        np.maximum.at(largest, line, exponents + shifts[rows] + shifts[n + columns])
        shifts[line] -= largest[line]
    parts = values.view(np.float64).reshape(len(values), -1)
    values = np.ldexp(parts, (shifts[rows] + shifts[n + columns])[:, None]).view(values.dtype).ravel()
    label = np.random.default_rng(0).permutation(n)
    balanced = sp.coo_array((values, (label[rows], label[columns])), (n, n))
    return Scaled(matrix.like(balanced), -float(shifts.sum()) * math.log(2))


def decouple(matrix: Explicit) -> Explicit:
    """Keep the diagonal blocks of the block triangular form, which hold all the eigenvalues."""
    if _is_a_star(matrix):
        return matrix
    entries = _nonzeros(matrix)
    used = _within_cycles(entries.row, entries.col, matrix.n)
    if used.all():
        return matrix
    return matrix.like(sp.coo_array((entries.data[used], (entries.row[used], entries.col[used])), entries.shape))


def _is_a_star(matrix: Explicit) -> bool:
    """Whether the first unknown is tied to every other both ways, so that no block stands apart."""
    return not matrix.graph() and bool(matrix.entries[0, 1:].all() and matrix.entries[1:, 0].all())


def _nonzeros(matrix: Explicit) -> sp.coo_array:
    entries = sp.coo_array(matrix.entries, copy=True)
    entries.eliminate_zeros()
    return entries


def _within_cycles(sources: Array, targets: Array, n: int) -> Array:
    graph = sp.csr_array((np.ones(len(sources)), (sources, targets)), (n, n))
    component = connected_components(graph, connection="strong")[1]
    return np.asarray(component[sources] == component[targets])


def _centring_shifts(rows: Array, columns: Array, exponents: Array, size: int) -> Array:
    """Integers s that bring exponent + s[row] + s[column] near 0, for the entries that matter.

    Negligible entries drag a plain fit down and leave others sticking out. Then the entries of the determinant's
    largest term are pinned at 0, and the pull of those below 0 is capped, ever lower.
    """
    shifts, weights = np.zeros(size), np.ones(len(rows))
    residuals, pinned = exponents.astype(float), None
    for fit in range(_MOST_FITS):
        shifts += _least_squares(rows, columns, residuals, weights, size)
        residuals = exponents + shifts[rows] + shifts[columns]
        if residuals.max() < _LEVEL_BITS:
            break
        if pinned is None:
            costs = sp.csr_array((np.rint(residuals.max() - residuals) + 1, (rows, columns - size // 2)))
            pinned = min_weight_full_bipartite_matching(costs)[1][rows] == columns - size // 2
        pull = _LEVEL_BITS / 2**fit
        weights = np.where(pinned, _PINNED_WEIGHT, pull / np.maximum(-residuals, pull))
    return np.asarray(np.rint(shifts), np.int64)


def _least_squares(rows: Array, columns: Array, residuals: Array, weights: Array, size: int) -> Array:
    links = sp.csr_array((weights, (rows, columns)), (size, size))
    links = links + links.T
    degrees = links.sum(axis=1)
    # Adding to all rows what is taken from all columns changes nothing; the slight excess settles it.
    normal = sp.csr_array(links + sp.diags_array(degrees * (1 + 1e-14)))
    wanted = -np.bincount(rows, weights * residuals, size) - np.bincount(columns, weights * residuals, size)
    shifts, unfinished = cg(normal, wanted, rtol=1e-8, maxiter=200, M=sp.diags_array(1 / degrees))
    # Slow convergence suggests a long, thin graph, and those factorise cheaply.
    if unfinished and (system := SparseMatrix(normal)).factorization_cost().seconds < _MOST_FIT_SECONDS:
        factors = next(system.factorizations(Budget(math.inf, sys.maxsize)))
        shifts = factors.solve(wanted) if factors else shifts
    return np.asarray(shifts)
