import math
from typing import TYPE_CHECKING, Literal

import numpy as np

from app.errors import ProblemError
from app.linalg.matrix import Matrix
from app.linalg.types import EPSILON
from app.matrices.base import MatrixKind, Sources, finite

if TYPE_CHECKING:
    from app.matrices import MatrixSpec


class RowStandardized(MatrixKind):
    """Each row divided by its sum. Empty rows stay zero."""

    kind: Literal["row_standardized"]
    matrix: "MatrixSpec"
    """The weights."""

    def build(self, sources: Sources, *, similar: bool = False) -> Matrix:
        weights = self.matrix.build(sources).formed()
        sums, sizes = weights.entries.sum(axis=1), weights.line_norms(1)[0]
        if not math.isfinite(sizes.max()):
            raise ProblemError("not_finite", "A row's sum overflows 64-bit floats; scale the weights down.")
        if (cancelled := (sizes > 0) & (np.abs(sums) <= 8 * EPSILON * sizes)).any():
            raise ProblemError(
                "invalid_request", f"Row {cancelled.argmax()} sums to zero, so it cannot be standardised."
            )
        sums[sizes == 0] = 1
        if similar and not weights.is_complex and weights.stored_values.min(initial=0) >= 0 and weights.is_hermitian:
            # D⁻¹W is similar to this symmetric matrix, which is cheaper both to factorise and to sample.
            roots = 1 / np.sqrt(sums)
            symmetric = weights.scaled(roots, roots)
            symmetric.eigenvalue_range = (-1.0, 1.0)
            return symmetric
        return finite(weights.scaled(1 / sums, np.ones(weights.n)), "A row divided by its sum")
