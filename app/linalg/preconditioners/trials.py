"""Which preconditioners suit a matrix, and in what order to try them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np

from app.linalg import scaling
from app.linalg.budget import Budget
from app.linalg.covariance import Covariance
from app.linalg.dense import DenseMatrix
from app.linalg.implicit import unit_norm
from app.linalg.matrix import Matrix
from app.linalg.operator import Cost
from app.linalg.positive_form import PositiveForm, Preconditioner, condition_bound, direct_form, gram_form
from app.linalg.preconditioners import nystrom, schur, sparse_inverse, vecchia
from app.linalg.sparse import SparseMatrix

# A matrix whose condition number is proved to be less gains little from anything but scaling.
WELL_CONDITIONED = 30
_LEAST_VECCHIA_ORDER = 2049
_LEAST_ELIMINATION_ORDER = 2000
# These preconditioners take the matrix unscaled, and its entries must suit single precision.
_DIAGONAL_RANGE = 1e15
_PLAIN: tuple[Preconditioner, ...] = ("none", "jacobi")


@dataclass(frozen=True)
class Trial:
    name: Preconditioner
    cost: Cost
    build: Callable[[], PositiveForm | None]


def gram_trials(matrix: Matrix, name: Preconditioner | None, budget: Budget) -> list[Trial]:
    """For AᴴA. With no name, all that may pay."""
    return _by_products(cache(partial(gram_form, matrix)), matrix, name, budget)


def direct_trials(matrix: Matrix, name: Preconditioner | None, budget: Budget) -> list[Trial]:
    """For a matrix that may be definite."""
    general = _by_products(cache(partial(direct_form, matrix)), matrix, name, budget)
    real = matrix.real_form()
    if name in ("none", "jacobi", "nystrom") or not isinstance(real, SparseMatrix | DenseMatrix | Covariance):
        return general

    def trial(name: Preconditioner, cost: Cost, build: Callable[[Any], PositiveForm | None]) -> Trial:
        return Trial(name, cost, partial(_on_positive_diagonal, matrix, build))

    if isinstance(real, SparseMatrix):
        memory = 60 * real.stored_values.size
        first = trial("elimination", Cost(schur.seconds(real), memory), partial(schur.eliminate, if_it_pays=not name))
        later = [trial("sparse_inverse", Cost(sparse_inverse.seconds(real), memory), sparse_inverse.precondition)]
        large = real.n >= _LEAST_ELIMINATION_ORDER
    else:
        sizes = vecchia.ladder(real)
        first, *later = (
            trial("vecchia", each.cost(real), partial(vecchia.precondition, sizes=each, budget=budget))
            for each in sizes
        )
        large = real.n >= _LEAST_VECCHIA_ORDER
    if name:
        return [each for each in (first, *later) if each.name == name]
    if not large or condition_bound(real) < WELL_CONDITIONED:
        return [general[0], *later, *general[1:]]
    # Scaling alone would seldom do, so it only stands by.
    return [first, general[0], *later, *general[1:]]


def _by_products(
    scaled: Callable[[Preconditioner], PositiveForm | None], matrix: Matrix, name: Preconditioner | None, budget: Budget
) -> list[Trial]:
    def deflated() -> PositiveForm | None:
        form = scaled("jacobi")
        return form and nystrom.deflate(form, budget)

    trials = [Trial(plain, Cost(0, 0), partial(scaled, plain)) for plain in _PLAIN]
    trials.append(Trial("nystrom", nystrom.cost(matrix.real_form()), deflated))
    return [trial for trial in trials if trial.name == name or (not name and trial.name != "none")]


def _on_positive_diagonal(matrix: Matrix, build: Callable[[Any], PositiveForm | None]) -> PositiveForm | None:
    """Build on the real form of ±A, and carry the outcome back to A."""
    real: Any = matrix.real_form()
    sign, log_factor = matrix.definite_sign, 0.0
    sizes = np.abs(real.diagonal)
    if not (sizes.min() > 1 / _DIAGONAL_RANGE and sizes.max() < _DIAGONAL_RANGE):
        if isinstance(real, Covariance):
            real, log_factor = unit_norm(real)
        elif scaled := scaling.by_diagonal(real, exactly=True):
            real, log_factor = scaled.matrix, scaled.log_factor
        else:
            return None
    if (form := build(real if sign > 0 else real.affine(-1, 0))) is None:
        return None
    share = matrix.n / real.n
    return replace(form, weight=share, log_factor=share * (log_factor + form.log_factor), unit=sign**matrix.n)
