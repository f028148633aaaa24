"""Sparse LU through SuperLU, and its cost, predicted from the elimination tree."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from numba import float64, int32
from scipy.sparse.linalg import spilu, splu

from app.linalg.budget import Budget
from app.linalg.compiled import kernel, reads
from app.linalg.explicit import Factors
from app.linalg.matrix import UNAFFORDABLE
from app.linalg.operator import Cost
from app.linalg.types import Array, Sparse

ORDERING_SECONDS_PER_ENTRY = 3e-7
_FILL_SECONDS = 6e-8
_FLOP_SECONDS = 1e-10
# Both triangles, their indices, SuperLU's slack, and the copy that SciPy makes to show the pivots.
_BYTES_PER_FILL = 64
# SuperLU counts its work space in 32 bits.
_MOST_FILL = 4e8
_DIAGONAL_PIVOTS: dict[str, Any] = {"diag_pivot_thresh": 0.0, "options": {"SymmetricMode": True}}


@dataclass(frozen=True)
class Elimination:
    order: Array
    cost: Cost


def analyse(matrix: Sparse) -> Elimination:
    """A fill-reducing order for diagonal pivots, and what eliminating in it will cost."""
    n = matrix.shape[0]
    marks = sp.csr_array((np.ones(matrix.nnz), matrix.indices, matrix.indptr), matrix.shape)
    pattern = sp.csr_array(marks + marks.T + 4 * n * sp.eye_array(n, format="csr"))
    order = _minimum_degree(pattern)
    indices, starts = sp.safely_cast_index_arrays(pattern, np.int32)
    fill, flops = _count_fill(starts, indices, order, _MOST_FILL)
    if fill >= _MOST_FILL:
        return Elimination(order, UNAFFORDABLE)
    words = matrix.dtype.itemsize // 8
    seconds = words * fill * _FILL_SECONDS + words**2 * flops * _FLOP_SECONDS
    return Elimination(order, Cost(seconds, words * fill * _BYTES_PER_FILL))


def _minimum_degree(pattern: Sparse) -> Array:
    # A few full rows make minimum degree quadratic, and belong at the end anyway.
    is_full = np.diff(pattern.indptr) > 16 + 10 * math.sqrt(pattern.shape[0])
    thin = np.flatnonzero(~is_full)
    if thin.size:
        graph = pattern[thin][:, thin] if is_full.any() else pattern
        # An incomplete factorisation that drops everything is SciPy's only door to the ordering.
        dropped = spilu(
            sp.csc_array(graph.T), drop_tol=1e9, fill_factor=1, permc_spec="MMD_AT_PLUS_A", **_DIAGONAL_PIVOTS
        )
        thin = thin[np.argsort(dropped.perm_c)]
    return np.concatenate([thin, np.flatnonzero(is_full)]).astype(np.int32)


def factorizations(matrix: Sparse, order: Array | None, budget: Budget) -> Iterator[Factors | None]:
    """With diagonal pivots in `order`, if one is given, then with partial pivoting."""
    if order is not None:
        yield with_diagonal_pivots(matrix, order)
        budget.check_time()
    yield _factorize(matrix, np.arange(matrix.shape[0]), permc_spec="COLAMD")


def with_diagonal_pivots(matrix: Sparse, order: Array) -> Factors | None:
    return _factorize(matrix[order][:, order], order, permc_spec="NATURAL", **_DIAGONAL_PIVOTS)


def _factorize(permuted: Sparse, order: Array, **options: Any) -> Factors | None:
    columns = sp.csc_array(permuted, copy=True)
    columns.eliminate_zeros()
    try:
        factors = splu(columns, **options)
    except RuntimeError as error:
        if "singular" in str(error):
            return None
        raise MemoryError from error

    def solve(b: Array, trans: Any) -> Array:
        x = np.empty_like(b, dtype=permuted.dtype)
        x[order] = factors.solve(b[order].astype(permuted.dtype), trans)
        return x

    return Factors(
        pivots=factors.U.diagonal(),
        odd=_is_odd(factors.perm_r) != _is_odd(factors.perm_c),
        solve=lambda b: solve(b, "N"),
        solve_adjoint=lambda b: solve(b, "H"),
    )


@kernel((reads(int32),))
def _is_odd(permutation: Array) -> bool:
    seen = np.zeros(len(permutation), np.bool_)
    cycles = 0
    for first in range(len(permutation)):
        cycles += not seen[first]
        at = first
        while not seen[at]:
            seen[at] = True
            at = permutation[at]
    return (len(permutation) - cycles) % 2 == 1


@kernel((reads(int32), reads(int32), reads(int32), float64))
def _count_fill(starts: Array, indices: Array, order: Array, limit: float) -> tuple[float, float]:
    """The entries of L and the flops of LU. Row k of L is the union of the paths from A's entries up to k."""
    n = len(order)
    position, parent, visited_by = np.empty(n, np.int32), np.empty(n, np.int32), np.empty(n, np.int32)
    for k in range(n):
        position[order[k]] = k
    below = np.zeros(n, np.int32)
    fill, flops = float(n), 0.0
    for k in range(n):
        parent[k], visited_by[k] = -1, k
        for at in range(starts[order[k]], starts[order[k] + 1]):
            node = position[indices[at]]
            while node < k and visited_by[node] != k:
                visited_by[node] = k
                fill += 1
                flops += 4.0 * below[node] + 2
                below[node] += 1
                if parent[node] < 0:
                    parent[node] = k
                node = parent[node]
        if fill >= limit:
            break
    return fill, flops
