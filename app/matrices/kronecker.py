import math
from functools import reduce
from typing import TYPE_CHECKING, Literal

import numpy as np
import scipy.sparse as sp
from pydantic import Field

from app.errors import ProblemError
from app.linalg.blocks import ENTRY_SECONDS, combine
from app.linalg.budget import Budget
from app.linalg.determinant import determinant
from app.linalg.explicit import Explicit
from app.linalg.implicit import Forming, Implicit, forming_of
from app.linalg.matrix import ONE, Determinant, Matrix
from app.linalg.operator import Cost
from app.linalg.sparse import explicit_matrix
from app.linalg.types import Array
from app.matrices.base import MatrixKind, Sources

if TYPE_CHECKING:
    from app.matrices import MatrixSpec

_LARGEST_ORDER = 2**53


class Kronecker(MatrixKind):
    """The Kronecker product of the factors."""

    kind: Literal["kronecker"]
    factors: "list[MatrixSpec]" = Field(min_length=1, max_length=64)
    """From the outermost."""

    def build(self, sources: Sources, *, similar: bool = False) -> Matrix:
        product = KroneckerProduct([factor.build(sources, similar=similar) for factor in self.factors], sources.budget)
        if product.n > _LARGEST_ORDER:
            raise ProblemError("too_large", "The Kronecker product's order exceeds the limit of 2⁵³.")
        return product


class KroneckerProduct(Implicit):
    def __init__(self, factors: list[Matrix], budget: Budget) -> None:
        self._factors, self.budget = factors, budget
        self.n = math.prod(factor.n for factor in factors)
        self.dtype = np.result_type(*(factor.dtype for factor in factors))
        if all(factor.eigenvalue_range[0] >= 0 for factor in factors):
            self.eigenvalue_range = (math.prod(factor.eigenvalue_range[0] for factor in factors), math.inf)

    def recur(self, x: Array, y: Array, terms: Array) -> Array:
        width, product = x.shape[1], x
        for factor in self._factors:
            # Each factor acts on the leading axis, which then goes last; after them all the order is restored.
            applied = factor.multiply(product.reshape(factor.n, -1))
            product = np.ascontiguousarray(applied.reshape(factor.n, -1, width).swapaxes(0, 1))
        return combine(product.reshape(x.shape), x, y, terms)

    def transposed(self) -> Implicit:
        return KroneckerProduct([factor.transposed() for factor in self._factors], self.budget)

    @property
    def product_seconds(self) -> float:
        return sum(self.n * (factor.product_seconds / factor.n + 3 * ENTRY_SECONDS) for factor in self._factors)

    def power_traces(self) -> tuple[float, ...]:
        return tuple(map(math.prod, zip(*(factor.power_traces() for factor in self._factors), strict=False)))

    @property
    def is_hermitian(self) -> bool:
        return all(factor.is_hermitian for factor in self._factors)

    @property
    def norm_bound(self) -> float:
        return math.prod(factor.norm_bound for factor in self._factors)

    @property
    def forming(self) -> Forming:
        parts = [forming_of(factor) for factor in self._factors]
        entries = math.prod(float(part.entries) for part in parts)
        return Forming(
            entries, any(part.sparse for part in parts), 1e-8 * entries + sum(part.seconds for part in parts)
        )

    def _form(self) -> Explicit:
        entries = [factor.formed().entries for factor in self._factors]
        kron = (lambda a, b: sp.kron(a, b, "csr")) if self.forming.sparse else np.kron
        return explicit_matrix(reduce(kron, entries))

    def factorization_cost(self) -> Cost:
        return sum((factor.factorization_cost() for factor in self._factors), Cost(0, 0))

    def closed_form(self) -> Determinant:
        powers = (determinant(factor, self.budget) ** (self.n // factor.n) for factor in self._factors)
        return reduce(Determinant.__mul__, powers, ONE)

    def eigenvalue_cost(self) -> Cost:
        return sum((factor.eigenvalue_cost() for factor in self._factors), Cost(2e-8 * self.n, 48 * self.n))

    def eigenvalues(self) -> Array:
        return reduce(np.kron, (factor.eigenvalues() for factor in self._factors))
