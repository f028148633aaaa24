"""Turn any determinant into that of a positive semidefinite matrix H, preconditioned if asked."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from app.linalg import scaling
from app.linalg.explicit import Explicit
from app.linalg.operator import Operator

Preconditioner = Literal["none", "jacobi"]


class SingularError(Exception):
    """The matrix is singular to working precision."""


@dataclass(frozen=True)
class PositiveForm:
    """log|det A| = weight·log det H + log_factor, and the spectrum of H provably lies in [floor, ceiling]."""

    operator: Operator
    weight: float
    log_factor: float
    floor: float
    ceiling: float
    preconditioner: Preconditioner
    unit: complex | None = None
    """det A/|det A|, provided that H proves definite."""
    root: Operator | None = None
    """R, where H = RᵀR."""

    @property
    def products_per_step(self) -> int:
        return 1 if self.root is None else 2


def direct_form(matrix: Explicit, preconditioner: Preconditioner) -> PositiveForm | None:
    """H = ±A, scaled. None if A is visibly not definite."""
    sign = matrix.definite_sign
    if not sign:
        return None
    real = matrix.real_form()
    scaled = scaling.by_diagonal(real, exactly=False) if preconditioner == "jacobi" else scaling.uniformly(real)
    if scaled is None:
        return None
    operator = scaled.matrix if sign > 0 else scaled.matrix.affine(-1, 0)
    floor, ceiling = _singular_value_bounds(operator)
    if preconditioner == "jacobi":
        # H is similar to D⁻¹A, whose discs keep the diagonal dominance that symmetric scaling loses.
        widest = float(real.line_norms(1, 1 / np.abs(real.diagonal))[0].max())
        floor, ceiling = max(floor, 2 - widest), min(ceiling, widest)
    share = matrix.n / real.n
    return PositiveForm(operator, share, share * scaled.log_factor, floor, ceiling, preconditioner, sign**matrix.n)


def gram_form(matrix: Explicit, preconditioner: Preconditioner) -> PositiveForm:
    """H = AᴴA, scaled. It serves any matrix, but squares the condition number and loses the sign."""
    real = matrix.real_form()
    scaled = scaling.to_unit_lines(real) if preconditioner == "jacobi" else scaling.uniformly(real)
    if scaled is None or min(norms.min() for norms in real.line_norms(math.inf)) == 0:
        raise SingularError
    least, most = _singular_value_bounds(scaled.matrix)
    share = matrix.n / real.n
    return PositiveForm(
        scaled.matrix.gram(),
        share / 2,
        share * scaled.log_factor,
        least**2,
        most**2,
        preconditioner,
        root=scaled.matrix,
    )


def _singular_value_bounds(matrix: Explicit) -> tuple[float, float]:
    """Johnson's bound from below, which is Gershgorin's for a symmetric matrix, and √(‖A‖₁‖A‖∞) from above."""
    rows, columns = matrix.line_norms(1)
    least = float((2 * np.abs(matrix.diagonal) - (rows + columns) / 2).min())
    return max(least, 0.0), math.sqrt(rows.max() * columns.max())
