"""Sparse LU with row exchanges, through SuperLU, for matrices whose diagonal makes poor pivots."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from numba import int32
from scipy.sparse.linalg import splu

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


def anywhere(matrix: Sparse) -> Factors | None:
    return _factorize(matrix, slice(None), permc_spec="COLAMD")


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
        odd=is_odd(factors.perm_r) != is_odd(factors.perm_c),
        solve=lambda b: solve(b, "N"),
        solve_adjoint=lambda b: solve(b, "H"),
    )


@kernel((reads(int32),))
def is_odd(permutation: Array) -> bool:
    seen = np.zeros(len(permutation), np.bool_)
    cycles = 0
    for first in range(len(permutation)):
        cycles += not seen[first]
        at = first
        while not seen[at]:
            seen[at] = True
            at = permutation[at]
    return (len(permutation) - cycles) % 2 == 1
