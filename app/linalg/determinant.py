"""The determinant by factorisation, with an estimate of its rounding error and a verdict on singularity."""

import math
from dataclasses import replace

import numpy as np

from app.errors import ProblemError
from app.linalg import scaling
from app.linalg.budget import Budget
from app.linalg.explicit import Explicit, Factors
from app.linalg.matrix import SINGULAR, Determinant, Matrix
from app.linalg.sparse import SparseMatrix
from app.linalg.types import EPSILON, Array

SINGULAR_RCOND = 4 * EPSILON
_STABLE_BACKWARD_ERROR = 256 * EPSILON
_TEST_VECTORS = 2
_NEGLIGIBLE_ROUNDING = 1e-6


def determinant(matrix: Matrix, budget: Budget) -> Determinant:
    return matrix.closed_form() or _of_entries(matrix.formed(), budget)


def of_diagonal(diagonal: Array) -> Determinant:
    sizes = np.abs(diagonal)
    if not sizes.all():
        return SINGULAR
    logs, unit = np.log(sizes), complex(np.prod(diagonal / sizes))
    return Determinant(float(logs.sum()), unit / abs(unit), 8 * EPSILON * float(len(logs) + np.abs(logs).sum()), 1.0)


def of_eigenvalues(eigenvalues: Array, scale: float, shift: float) -> Determinant:
    """det(shift·I + scale·M) for a Hermitian M, whose computed eigenvalues err by a few ε·‖M‖."""
    moved = shift + scale * eigenvalues
    sizes, norm = np.abs(moved), abs(shift) + abs(scale) * np.abs(eigenvalues).max()
    if not np.isfinite(norm):
        raise ProblemError("not_finite", "The matrix's eigenvalues overflow 64-bit floats; scale it down.")
    if not sizes.min() > 4 * SINGULAR_RCOND * norm:
        return SINGULAR
    found = of_diagonal(moved)
    rounding = found.rounding + 16 * EPSILON * float((norm / sizes).sum())
    return replace(found, rounding=rounding, rcond=float(sizes.min() / norm))


def _of_entries(matrix: Explicit, budget: Budget) -> Determinant:
    # A skew-symmetric matrix of odd order has det A = −det A.
    if matrix.n % 2 and not matrix.diagonal.any() and not abs(matrix.entries + matrix.entries.T).max():
        return SINGULAR
    if found := _without_factor(matrix, budget):
        return found
    scaled = scaling.by_diagonal(matrix, exactly=True) if matrix.definite_sign else None
    # No scaling of a definite matrix does much better than the diagonal one (van der Sluis).
    best_scaled = scaled is not None
    scaled = scaled or scaling.equilibrate(matrix)
    if scaled is None:
        return SINGULAR
    first = _factorize(scaled, budget)
    settled = first.stable and (best_scaled or not first.is_doubtful)
    if settled or matrix.stored_values.size * scaling.REBALANCE_BYTES_PER_ENTRY > budget.memory:
        return first
    budget.check_time()
    scaled = scaling.rebalance(matrix, centre=True)
    if scaled is None:
        return SINGULAR
    return max(first, _factorize(scaled, budget), key=lambda found: (found.stable, found.rcond))


def _without_factor(matrix: Explicit, budget: Budget) -> Determinant | None:
    """For a matrix that proves definite and far from singular.

    Its factorisation is then exact for H + δ, where H is the matrix scaled to a unit diagonal and ‖δ‖ is a few ε‖H‖.
    So the error of log det is within tr H⁻¹·‖δ‖, and tr H⁻¹ is the mean of zᵀH⁻¹z.
    """
    sign, sizes = matrix.definite_sign, np.abs(matrix.diagonal)
    if not (
        sign
        and isinstance(matrix, SparseMatrix)
        and not matrix.is_complex
        and sizes.min() > 1e-60
        and sizes.max() < 1e60
    ):
        return None
    roots = np.sqrt(sizes)
    vectors = _test_vectors(matrix.n, 4)
    vectors *= roots[:, None]
    pivots, forms = matrix.definite_pivots(vectors, budget)
    if not (sign * pivots).min() > 0:
        return None
    inverse_trace = max(sign * float(forms.mean()), float((sizes / (sign * pivots)).sum()))
    sensitivity = inverse_trace * float(matrix.line_norms(1, 1 / roots, 1 / roots)[0].max())
    if not 16 * EPSILON * sensitivity < _NEGLIGIBLE_ROUNDING * max(1, matrix.n / 1e4):
        return None
    found = of_diagonal(pivots)
    return replace(found, rounding=found.rounding + 16 * EPSILON * sensitivity, rcond=1 / sensitivity)


def _test_vectors(n: int, count: int) -> Array:
    """Of variance 1. Unlike signs, they are not apt to be orthogonal to a null vector."""
    vectors = np.random.Generator(np.random.SFC64(0)).random((n, count))
    vectors -= 0.5
    vectors *= math.sqrt(12)
    return vectors


# Seeding a generator would take a tenth of a small job's time.
_FEW_VECTORS = _test_vectors(256, _TEST_VECTORS)


def _factorize(scaled: scaling.Scaled, budget: Budget) -> Determinant:
    for factors in scaled.matrix.factorizations(budget):
        found = SINGULAR if factors is None else _assess(scaled, factors)
        if factors is not None and found.stable:
            break
    return found


def _assess(scaled: scaling.Scaled, factors: Factors) -> Determinant:
    """Solve systems with known answers z.

    If LU = A + δ, the error of log det is tr((LU)⁻¹δ) to first order, and that is the mean of zᵀ(z − (LU)⁻¹Az).
    One round of inverse iteration beside it gives the smallest singular value whenever that is near zero.
    """
    matrix = scaled.matrix
    z = _FEW_VECTORS[: matrix.n] if matrix.n <= len(_FEW_VECTORS) else _test_vectors(matrix.n, _TEST_VECTORS)
    b = np.concatenate([matrix.entries @ z, z], axis=1)
    x = factors.solve(b)
    norm = matrix.norm_bound
    lengths = _lengths(x)
    if not np.isfinite(lengths).all():
        return replace(SINGULAR, stable=False)
    stable = bool((_lengths(matrix.entries @ x - b) <= _STABLE_BACKWARD_ERROR * norm * lengths).all())
    weakest = x[:, _TEST_VECTORS:] / lengths[_TEST_VECTORS:]
    rcond = float(1 / (norm * _lengths(factors.solve_adjoint(weakest)).max()))
    if not rcond >= SINGULAR_RCOND:
        return replace(SINGULAR, rcond=rcond if rcond > 0 else 0.0, stable=stable)

    found = of_diagonal(factors.pivots)
    errors = x[:, :_TEST_VECTORS] - z
    in_factors = max(np.abs((z * errors).sum(axis=0)).max(), _lengths(errors).max())
    return Determinant(
        log_abs=found.log_abs + scaled.log_factor,
        unit=-found.unit if factors.odd else found.unit,
        rounding=float(found.rounding + 8 * (in_factors + EPSILON * abs(scaled.log_factor)) + EPSILON / rcond),
        rcond=rcond,
        stable=stable,
    )


def _lengths(columns: Array) -> Array:
    return np.asarray(np.sqrt((columns * columns.conj()).real.sum(axis=0)))
