"""Sparse LU with row exchanges, through SuperLU, for matrices whose diagonal makes poor pivots."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from numba import int32
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import splu

from app.linalg import threads
from app.linalg.compiled import kernel, reads
from app.linalg.elimination.fronts import Fronts
from app.linalg.explicit import Factors
from app.linalg.matrix import UNAFFORDABLE
from app.linalg.operator import Cost
from app.linalg.types import Array, Sparse

_FILL_SECONDS = 4e-8
_FLOP_SECONDS = 1e-10
# Both triangles, their indices, SuperLU's slack, and the copy that SciPy makes to show the pivots.
_BYTES_PER_FILL = 48
# SuperLU counts its work space in 32 bits.
_MOST_FILL = 5e8
_LEAST_SPLIT_SECONDS, _MOST_PARTS = 0.05, 8


def cost(fronts: Fronts, words: int) -> Cost:
    """Taking the fill to be what diagonal pivots would give."""
    if (fill := int(fronts.panel_starts[-1])) > _MOST_FILL:
        return UNAFFORDABLE
    seconds = words * fill * _FILL_SECONDS + 2 * words**1.5 * float(fronts.flops.sum()) * _FLOP_SECONDS
    return Cost(seconds, words * fill * _BYTES_PER_FILL)


def near_diagonal(matrix: Sparse, order: Array) -> Factors | None:
    """Keep to the diagonal, in this order, except where a pivot is small."""
    options = {"diag_pivot_thresh": 0.01, "options": {"SymmetricMode": True}}
    return _factorize(matrix[order][:, order], order, permc_spec="NATURAL", **options)


def anywhere(matrix: Sparse, seconds: float) -> Factors | None:
    """SuperLU uses one core, so parts that share no row or column, as in a bipartite graph, go side by side."""
    n = matrix.shape[0]
    parts = _independent_parts(matrix) if seconds > _LEAST_SPLIT_SECONDS else []
    if len(parts) < 2:
        return _factorize(matrix, slice(None), permc_spec="COLAMD")
    if any(len(rows) != len(columns) for rows, columns in parts):
        return None
    found = threads.gather(lambda part: anywhere(matrix[part[0]][:, part[1]], 0), parts)
    if len(factors := [each for each in found if each]) < len(parts):
        return None

    def solve(b: Array, adjoint: bool) -> Array:
        x = np.empty((n, *b.shape[1:]), matrix.dtype)
        for (rows, columns), each in zip(parts, factors, strict=True):
            x[rows if adjoint else columns] = each.solve_adjoint(b[columns]) if adjoint else each.solve(b[rows])
        return x

    exchanges = [each.odd for each in factors] + [
        _is_odd(np.concatenate(side, dtype=np.int32)) for side in zip(*parts, strict=True)
    ]
    pivots = np.concatenate([each.pivots for each in factors])
    return Factors(pivots, sum(exchanges) % 2 == 1, lambda b: solve(b, False), lambda b: solve(b, True))


def _independent_parts(matrix: Sparse) -> list[tuple[Array, Array]]:
    n = matrix.shape[0]
    links = sp.csr_array((np.ones(matrix.nnz), matrix.indices + n, np.pad(matrix.indptr, (0, n), "edge")), (2 * n,) * 2)
    part = connected_components(links, directed=False)[1] % _MOST_PARTS
    return [(np.flatnonzero(part[:n] == each), np.flatnonzero(part[n:] == each)) for each in np.unique(part)]


def _factorize(permuted: Sparse, order: Array | slice, **options: Any) -> Factors | None:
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
