"""Turn any determinant into that of a positive semidefinite matrix H, preconditioned if asked."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from app.linalg import scaling
from app.linalg.explicit import Explicit
from app.linalg.implicit import Implicit, unit_norm
from app.linalg.matrix import Matrix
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


def direct_form(matrix: Matrix, preconditioner: Preconditioner) -> PositiveForm | None:
    """H = ±A, scaled. None if A is visibly not definite."""
    sign = matrix.definite_sign
    if not sign:
        return None
    if isinstance(matrix, Implicit):
        evened = matrix.preconditioned() if preconditioner == "jacobi" else None
        implicit, log_factor = evened or (matrix, 0.0)
        implicit, removed = unit_norm(implicit)
        floor = max(implicit.eigenvalue_range[0], 0)
        return PositiveForm(implicit, 1, log_factor + removed, floor, 1, "jacobi" if evened else "none", 1)
    real = matrix.formed().real_form()
    scaled = scaling.by_diagonal(real, exactly=False) if preconditioner == "jacobi" else scaling.uniformly(real)
    if scaled is None:
        return None
    operator = scaled.matrix if sign > 0 else scaled.matrix.affine(-1, 0)
    floor, ceiling = _least_singular_value(operator), operator.norm_bound
    if (known := matrix.affine_range(sign, 0)[0]) > 0:
        floor = max(floor, float((known / np.abs(real.diagonal) * operator.diagonal).min()))
    if preconditioner == "jacobi":
        # H is similar to D⁻¹A, whose discs keep the diagonal dominance that symmetric scaling loses.
        widest = float(real.line_norms(1, 1 / np.abs(real.diagonal))[0].max())
        floor, ceiling = max(floor, 2 - widest), min(ceiling, widest)
    share = matrix.n / real.n
    return PositiveForm(operator, share, share * scaled.log_factor, floor, ceiling, preconditioner, sign**matrix.n)


def gram_form(matrix: Matrix, preconditioner: Preconditioner) -> PositiveForm:
    """H = AᴴA, scaled. It serves any matrix, but squares the condition number and loses the sign."""
    if isinstance(matrix, Implicit):
        root, removed = unit_norm(matrix)
        return PositiveForm(root.gram(), 1 / 2, removed, 0, 1, "none", root=root)
    real = matrix.formed().real_form()
    scaled = scaling.to_unit_lines(real) if preconditioner == "jacobi" else scaling.uniformly(real)
    if scaled is None or min(norms.min() for norms in real.line_norms(math.inf)) == 0:
        raise SingularError
    root, share = scaled.matrix, matrix.n / real.n
    floor, ceiling = _least_singular_value(root) ** 2, root.norm_bound**2
    return PositiveForm(root.gram(), share / 2, share * scaled.log_factor, floor, ceiling, preconditioner, root=root)


def _least_singular_value(matrix: Explicit) -> float:
    """Johnson's lower bound, which is Gershgorin's for a symmetric matrix."""
    rows, columns = matrix.line_norms(1)
    return max(float((2 * np.abs(matrix.diagonal) - (rows + columns) / 2).min()), 0.0)
