import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal

import numpy as np
import scipy.sparse as sp

from app.errors import ProblemError
from app.linalg.blocks import ENTRY_SECONDS, coefficients, combine
from app.linalg.budget import Budget
from app.linalg.dense import FLOP_SECONDS, DenseMatrix
from app.linalg.determinant import determinant, of_diagonal
from app.linalg.explicit import Explicit
from app.linalg.implicit import Forming, Implicit, forming_of
from app.linalg.matrix import UNAFFORDABLE, Determinant, Matrix
from app.linalg.operator import Cost
from app.linalg.sparse import SparseMatrix
from app.linalg.types import EPSILON, Array
from app.matrices.base import MatrixKind, Sources, finite, shape_text
from app.matrices.references import ArraySpec, dense_array

if TYPE_CHECKING:
    from app.matrices import MatrixSpec

_LARGEST_CANCELLATION = 1e-6


class LowRank(MatrixKind):
    """M + UVᵀ."""

    kind: Literal["low_rank"]
    matrix: "MatrixSpec"
    """M, of order n."""
    u: ArraySpec
    """U: n × k, or a flat list of n."""
    v: ArraySpec | None = None
    """V, shaped like U. If absent, V = U."""

    def build(self, sources: Sources, *, similar: bool = False) -> Matrix:
        base = self.matrix.build(sources)
        u = dense_array(self.u, sources, "u", real=False)
        v = u if self.v is None else dense_array(self.v, sources, "v", real=False)
        u, v = (side[:, None] if side.ndim == 1 else side for side in (u, v))
        if u.ndim != 2 or u.shape != v.shape or len(u) != base.n:
            shapes = f"u has shape {shape_text(u.shape)} and v has shape {shape_text(v.shape)}"
            raise ProblemError("invalid_request", f"low_rank: {shapes}; both must be {base.n} × k.")
        return Updated(base, u, v, 1.0, sources.budget)


@dataclass(eq=False)
class Updated(Implicit):
    """base + weight·uvᵀ."""

    base: Matrix
    u: Array
    v: Array
    weight: float
    budget: Budget

    def __post_init__(self) -> None:
        self.n, self._rank = self.u.shape
        self.dtype = np.result_type(self.base.dtype, self.u, self.v)
        if self._is_symmetric_update and self.weight >= 0:
            self.eigenvalue_range = (self.base.eigenvalue_range[0], math.inf)

    @cached_property
    def _is_symmetric_update(self) -> bool:
        return np.array_equal(self.u, self.v.conj())

    def recur(self, x: Array, y: Array, terms: Array) -> Array:
        self.base.recur(x, y, terms)
        return combine(self.u @ (self.v.T @ x), x, y, coefficients(x, self.weight * terms[0], 0, 1))

    def transposed(self) -> Implicit:
        return replace(self, base=self.base.transposed(), u=self.v, v=self.u)

    @property
    def product_seconds(self) -> float:
        return self.base.product_seconds + 8 * self.u.size * FLOP_SECONDS + 2 * self.n * ENTRY_SECONDS

    @property
    def is_hermitian(self) -> bool:
        return self._is_symmetric_update and self.base.is_hermitian

    @property
    def norm_bound(self) -> float:
        return self.base.norm_bound + abs(self.weight) * float(np.linalg.norm(self.u) * np.linalg.norm(self.v))

    def affine(self, scale: float, shift: float) -> Matrix:
        base = finite(self.base.affine(scale, shift), "shift·I + scale·M")
        return replace(self, base=base, weight=scale * self.weight)

    def preconditioned(self) -> tuple[Matrix, float] | None:
        base = self.base.explicit()
        if base is None or not ((diagonal := base.diagonal + self.weight * np.square(self.u).sum(axis=1)) > 0).all():
            return None
        factors = 1 / np.sqrt(diagonal)
        u = self.u * factors[:, None]
        return replace(self, base=base.scaled(factors, factors), u=u, v=u), float(np.log(diagonal).sum())

    @property
    def forming(self) -> Forming:
        return Forming(
            self.n**2, False, self.n**2 * (2 * self._rank * FLOP_SECONDS + 4e-9) + forming_of(self.base).seconds
        )

    def _form(self) -> Explicit:
        return DenseMatrix(self.base.formed().to_dense() + (self.weight * self.u) @ self.v.T)

    @property
    def _keeps_structure(self) -> bool:
        base = forming_of(self.base)
        return 2 * self._rank < self.n and base.sparse and base.memory < self.budget.memory

    @cached_property
    def _bordered(self) -> Explicit:
        """Its Schur complement is this matrix. Unlike the determinant lemma, it allows a singular base."""
        self.budget.require_memory(200 * self.u.size, "Factorising this update", "Use a sampling method.")
        blocks = [[self.base.formed().entries, self.weight * self.u], [-self.v.T, sp.eye_array(self._rank)]]
        return finite(SparseMatrix(sp.block_array(blocks)), "The update").formed()

    @cached_property
    def _by_lemma(self) -> Determinant | None:
        """det D·det(I + vᵀD⁻¹u) for a diagonal base D, unless cancellation would spoil it."""
        base = self.base.formed()
        if not (base.diagonal.all() and np.count_nonzero(base.stored_values) == self.n):
            return None
        solved = self.weight * self.u / base.diagonal[:, None]
        small = np.eye(self._rank) + self.v.T @ solved
        if not np.isfinite(small).all() or not (found := determinant(DenseMatrix(small), self.budget)).unit:
            return None
        sizes = np.eye(self._rank) + np.outer(np.linalg.norm(self.v, axis=0), np.linalg.norm(solved, axis=0))
        cancellation = 8 * EPSILON * float((np.abs(np.linalg.inv(small)).T * sizes).sum())
        if not cancellation < _LARGEST_CANCELLATION:
            return None
        return of_diagonal(base.diagonal) * replace(found, rounding=found.rounding + cancellation)

    def factorization_cost(self) -> Cost:
        if not self._keeps_structure:
            return super().factorization_cost()
        if self._by_lemma:
            return Cost(0, 0)
        return self._bordered.factorization_cost() if 200 * self.u.size <= self.budget.memory else UNAFFORDABLE

    def closed_form(self) -> Determinant | None:
        return (self._by_lemma or determinant(self._bordered, self.budget)) if self._keeps_structure else None
