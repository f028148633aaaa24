"""Row and column scalings, whose effect on the determinant is known."""

import math
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components, maximum_bipartite_matching
from scipy.sparse.linalg import cg, spsolve

from app.linalg.explicit import Explicit
from app.linalg.types import Array

# Within this range, products and squares of scale factors stay finite.
_SAFE_RANGE = 1e140
REBALANCE_BYTES_PER_ENTRY = 120


@dataclass(frozen=True)
class Scaled:
    """det(original) = det(matrix)·exp(log_factor)."""

    matrix: Explicit
    log_factor: float = 0.0

    def by(self, rows: Array, columns: Array) -> "Scaled":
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
    return Scaled(matrix).by(factors, factors)


def equilibrate(matrix: Explicit) -> Scaled | None:
    """Bring each row's and column's largest entry near 1, without rounding. None if the determinant is plainly 0."""
    largest = matrix.line_norms(math.inf)[0]
    if _in_safe_range(largest):
        rows = _inverse_power_of_two(largest)
        largest = matrix.line_norms(math.inf, rows)[1]
        if _in_safe_range(largest):
            return Scaled(matrix).by(rows, _inverse_power_of_two(largest))
    return None if min(norms.min() for norms in matrix.line_norms(math.inf)) == 0 else rebalance(matrix)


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


def rebalance(matrix: Explicit) -> Scaled | None:
    """A slower scaling whose outcome does not depend on how the input was scaled. None if structurally singular.

    It drops the entries that no term of the determinant uses, centres the exponents of the others by least squares
    (Curtis and Reid), and renumbers the unknowns, which undoes orders that make pivots grow.
    """
    n = matrix.n
    entries = _nonzeros(matrix)
    row_of_column = maximum_bipartite_matching(sp.csr_array(entries), perm_type="row")
    if (row_of_column < 0).any():
        return None
    used = _within_cycles(entries.row, row_of_column[entries.col], n)
    rows, columns, values = entries.row[used], entries.col[used], entries.data[used]
    exponents = np.frexp(np.maximum(np.abs(values.real), np.abs(values.imag)))[1]
    shifts = _centring_shifts(rows, n + columns, exponents, 2 * n)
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
    if np.count_nonzero(matrix.stored_values) > matrix.n * (matrix.n - 1) + 1:
        return matrix
    entries = _nonzeros(matrix)
    used = _within_cycles(entries.row, entries.col, matrix.n)
    if used.all():
        return matrix
    return matrix.like(sp.coo_array((entries.data[used], (entries.row[used], entries.col[used])), entries.shape))


def _nonzeros(matrix: Explicit) -> sp.coo_array:
    entries = sp.coo_array(matrix.entries, copy=True)
    entries.eliminate_zeros()
    return entries


def _within_cycles(sources: Array, targets: Array, n: int) -> Array:
    graph = sp.csr_array((np.ones(len(sources)), (sources, targets)), (n, n))
    component = connected_components(graph, connection="strong")[1]
    return np.asarray(component[sources] == component[targets])


def _centring_shifts(rows: Array, columns: Array, exponents: Array, size: int) -> Array:
    """The integers s that about minimise Σ (exponent + s[row] + s[column])²."""
    links = sp.csr_array((np.ones(len(rows)), (rows, columns)), (size, size))
    links = links + links.T
    degrees = links.sum(axis=1)
    # Adding to all rows what is taken from all columns changes nothing; the slight excess settles it.
    normal = sp.csr_array(links + sp.diags_array(degrees * (1 + 1e-14)))
    wanted = -np.bincount(rows, exponents, size) - np.bincount(columns, exponents, size)
    shifts, unfinished = cg(normal, wanted, rtol=1e-8, maxiter=200, M=sp.diags_array(1 / degrees))
    if unfinished:
        # Slow convergence means a long, thin graph, and those factorise cheaply.
        shifts = spsolve(sp.csc_array(normal), wanted, permc_spec="MMD_AT_PLUS_A")
    return np.asarray(np.rint(shifts), np.int64)
