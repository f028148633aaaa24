"""Matrices that are applied without being formed."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from app.errors import ProblemError
from app.linalg.budget import Budget
from app.linalg.dense import dense_factorization_cost
from app.linalg.determinant import determinant, of_diagonal, of_eigenvalues
from app.linalg.explicit import Explicit
from app.linalg.matrix import UNAFFORDABLE, Determinant, Matrix, affine_traces
from app.linalg.operator import Cost
from app.linalg.types import Array

# No sampling job takes fewer products than this, so a forming that costs less pays for itself.
_FEWEST_PRODUCTS = 500
_ALWAYS_FORMED_ORDER = 64
_ENTRY_PRODUCT_SECONDS = 6e-11


@dataclass(frozen=True)
class Forming:
    entries: float
    sparse: bool
    seconds: float

    @property
    def memory(self) -> float:
        return (48 if self.sparse else 16) * self.entries


def forming_of(matrix: Matrix) -> Forming:
    if isinstance(matrix, Implicit):
        return matrix.forming
    formed = matrix.formed()
    return Forming(formed.stored_values.size, sp.issparse(formed.entries), 0)


class Implicit(Matrix):
    budget: Budget

    @property
    @abstractmethod
    def forming(self) -> Forming:
        """What `_form` will make and take."""

    @abstractmethod
    def _form(self) -> Explicit: ...

    @abstractmethod
    def transposed(self) -> "Implicit": ...

    @cached_property
    def _formed(self) -> Explicit:
        self.budget.require_memory(self.forming.memory, "Forming this matrix", "Use a sampling method.")
        formed = self._form()
        if not formed.is_finite:
            raise ProblemError("not_finite", "The matrix's entries overflow 64-bit floats; scale its parts down.")
        return formed

    def formed(self) -> Explicit:
        return self._formed

    def for_products(self) -> Matrix:
        forming = self.forming
        pays = (
            forming.entries * _ENTRY_PRODUCT_SECONDS < self.product_seconds
            and forming.seconds < _FEWEST_PRODUCTS * self.product_seconds
            and 2 * forming.memory < self.budget.memory
        )
        return self.formed() if pays or self.is_complex or self.n <= _ALWAYS_FORMED_ORDER else self

    def affine(self, scale: float, shift: float) -> Matrix:
        return Shifted(self, scale, shift)

    def preconditioned(self) -> "tuple[Matrix, float] | None":
        """A symmetric scaling that evens out the diagonal, and the log-determinant that it removes."""
        return None

    def factorization_cost(self) -> Cost:
        return self.formed_cost()

    def formed_cost(self) -> Cost:
        forming = self.forming
        if forming.memory > self.budget.memory:
            return UNAFFORDABLE
        cost = self.formed().factorization_cost() if forming.sparse else dense_factorization_cost(self.n, self.dtype)
        return Cost(forming.seconds + cost.seconds, forming.memory + cost.memory)

    def eigenvalues(self) -> Array:
        return self.formed().eigenvalues()


class Shifted(Implicit):
    """shift·I + scale·M, folded into the coefficients of M's own recurrence."""

    def __init__(self, base: Implicit, scale: float, shift: float) -> None:
        self._base, self._scale, self._shift = base, scale, shift
        self.n, self.dtype, self.budget = base.n, base.dtype, base.budget
        self.eigenvalue_range = base.affine_range(scale, shift)

    def recur(self, x: Array, y: Array, terms: Array) -> Array:
        folded = terms.copy()
        folded[0], folded[1] = self._scale * terms[0], terms[1] + self._shift * terms[0]
        return self._base.recur(x, y, folded)

    def transposed(self) -> "Shifted":
        return Shifted(self._base.transposed(), self._scale, self._shift)

    @property
    def product_seconds(self) -> float:
        return self._base.product_seconds

    def power_traces(self) -> tuple[float, ...]:
        return affine_traces(self._base, self._scale, self._shift)

    @property
    def is_hermitian(self) -> bool:
        return self._base.is_hermitian

    @property
    def norm_bound(self) -> float:
        return abs(self._shift) + abs(self._scale) * self._base.norm_bound

    def affine(self, scale: float, shift: float) -> Matrix:
        return Shifted(self._base, scale * self._scale, scale * self._shift + shift)

    @property
    def forming(self) -> Forming:
        return self._base.forming

    def _form(self) -> Explicit:
        return self._base.formed().affine(self._scale, self._shift)

    def eigenvalue_cost(self) -> Cost:
        return self._base.eigenvalue_cost()

    def eigenvalues(self) -> Array:
        return self._shift + self._scale * self._base.eigenvalues()

    @property
    def _uses_eigenvalues(self) -> bool:
        return self.eigenvalue_cost().memory <= self.budget.memory

    def factorization_cost(self) -> Cost:
        if not self._shift:
            return self._base.factorization_cost()
        return self.eigenvalue_cost() if self._uses_eigenvalues else super().factorization_cost()

    def closed_form(self) -> Determinant | None:
        if not self._shift:
            return determinant(self._base, self.budget) * of_diagonal(np.array([self._scale])) ** self.n
        if not self._uses_eigenvalues:
            return None
        found = of_eigenvalues(self._base.eigenvalues(), self._scale, self._shift)
        return None if found.is_doubtful and affords_factorizing(self, self.budget) else found


def affords_factorizing(matrix: Matrix, budget: Budget) -> bool:
    """Eigenvalues cannot tell an ill-scaled matrix from a singular one, and a factorisation can."""
    cost = matrix.formed_cost()
    return cost.memory <= budget.memory and cost.seconds <= budget.seconds / 4


def unit_norm(matrix: Matrix) -> tuple[Matrix, float]:
    """The matrix scaled to a norm of at most 1, and the log-determinant that this removes."""
    if not matrix.norm_bound < 1e300:
        raise ProblemError("not_finite", "Products with this matrix overflow 64-bit floats; scale its parts down.")
    exponent = max(math.frexp(matrix.norm_bound)[1], -1000)
    return matrix.affine(2.0**-exponent, 0), matrix.n * exponent * math.log(2)
