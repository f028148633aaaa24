"""Turn any determinant into that of a positive semidefinite matrix H, preconditioned if asked."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from app.linalg import scaling
from app.linalg.blocks import column_dots
from app.linalg.explicit import Explicit
from app.linalg.implicit import Implicit, unit_norm
from app.linalg.lanes import LANES
from app.linalg.matrix import Matrix
from app.linalg.operator import Operator
from app.linalg.probes import draw_probes
from app.linalg.types import SINGLE_EPSILON

Preconditioner = Literal["none", "jacobi", "elimination", "sparse_inverse", "vecchia", "nystrom"]


class SingularError(Exception):
    """The matrix is singular to working precision."""


@dataclass(frozen=True)
class Noise:
    """Products at precision ε disturb H by about ε·size + fixed. Of the first part, ε·drift stays in a trace."""

    size: float
    drift: float
    fixed: float = 0.0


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
    """R, where H = RᵀR before any deflation."""
    measured: Noise | None = None

    @property
    def noise(self) -> Noise:
        return self.measured or Noise(self.ceiling, self.ceiling)

    @property
    def products_per_step(self) -> int:
        return 1 if self.root is None else 2


def measure_noise(form: PositiveForm) -> PositiveForm:
    """Where H is made of parts that cancel, its norm says little about rounding. Compare the two precisions instead."""
    operator = form.operator
    if operator.single.dtype != np.float32:
        return form
    probes = draw_probes("rademacher", np.random.default_rng(0), operator.n, LANES, np.float64)
    errors = operator.multiply(probes)
    errors -= operator.single.multiply(probes.astype(np.float32))
    forms, squares = (column_dots(other, errors) / operator.n for other in (probes, errors))
    size, drift = math.sqrt(squares.mean()) / 2, (abs(float(forms.mean())) + float(forms.std())) / 4
    least = min(form.ceiling, 1)
    return replace(form, measured=Noise(max(size / SINGLE_EPSILON, least), max(drift / SINGLE_EPSILON, least)))


def condition_bound(matrix: Matrix) -> float:
    """After Jacobi scaling, and infinite unless construction or diagonal dominance proves one."""
    if (entries := matrix.explicit()) is None:
        low, high = sorted(map(abs, matrix.eigenvalue_range))
        return high / low if low else math.inf
    return entries.widest_disc / (2 - entries.widest_disc) if entries.widest_disc < 2 else math.inf


def direct_form(matrix: Matrix, preconditioner: Preconditioner) -> PositiveForm | None:
    """H = ±A, scaled. None if A is visibly not definite."""
    sign = matrix.definite_sign
    if not sign:
        return None
    if isinstance(matrix, Implicit):
        evened = matrix.preconditioned() if preconditioner == "jacobi" else None
        implicit, log_factor = evened or (matrix, 0.0)
        implicit, removed = unit_norm(implicit if sign > 0 else implicit.affine(-1, 0))
        floor = max(implicit.eigenvalue_range[0], 0)
        chosen: Preconditioner = "jacobi" if evened else "none"
        return measure_noise(PositiveForm(implicit, 1, log_factor + removed, floor, 1, chosen, sign**matrix.n))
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
        floor, ceiling = max(floor, 2 - real.widest_disc), min(ceiling, real.widest_disc)
    share = matrix.n / real.n
    return PositiveForm(operator, share, share * scaled.log_factor, floor, ceiling, preconditioner, sign**matrix.n)


def gram_form(matrix: Matrix, preconditioner: Preconditioner) -> PositiveForm:
    """H = AᴴA, scaled. It serves any matrix, but squares the condition number and loses the sign."""
    if isinstance(matrix, Implicit):
        root, removed = unit_norm(matrix)
        return measure_noise(PositiveForm(root.gram(), 1 / 2, removed, 0, 1, "none", root=root))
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
