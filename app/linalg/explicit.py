"""What dense and sparse matrices share: questions that one pass over the entries answers."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from app.linalg import threads
from app.linalg.budget import Budget
from app.linalg.compiled import inlined
from app.linalg.matrix import UNAFFORDABLE, Matrix
from app.linalg.operator import Cost
from app.linalg.types import EPSILON, Array

# Mirrored entries may differ by this much, relative to themselves or the diagonal, as those of a computed XDXᵀ do.
ASYMMETRY_TOLERANCE = 32 * EPSILON
_EIGENVALUE_SECONDS = 6e-11


@inlined
def mirrors_differ(value: float, mirror: float, diagonal: float) -> bool:
    return abs(value - mirror) > ASYMMETRY_TOLERANCE * max(abs(value), diagonal)


@inlined
def joined(total: float, size: float, order: float) -> float:
    """One more entry in a 1-norm, a squared 2-norm or an ∞-norm."""
    if order > 2:
        return size if size > total else total
    return total + (size * size if order == 2 else size)


def dense_eigenvalue_cost(n: int, dtype: np.dtype[Any]) -> Cost:
    words = dtype.itemsize // 8
    return Cost(words**2 * n**3 * _EIGENVALUE_SECONDS, 16 * words * n**2)


@dataclass(frozen=True)
class Factors:
    """A triangular factorisation: det A = ± the product of `pivots`, negative if `odd`."""

    pivots: Array
    odd: bool
    solve: Callable[[Array], Array]
    solve_adjoint: Callable[[Array], Array]


class Explicit(Matrix):
    """A matrix whose entries are stored."""

    def __init__(self, entries: Any) -> None:
        self.entries = entries
        self.n, self.dtype = entries.shape[0], entries.dtype
        self._plain_norms: dict[float, tuple[Array, Array]] = {}

    @property
    @abstractmethod
    def stored_values(self) -> Array: ...

    @abstractmethod
    def _line_sums(self, order: float, rows: Array, columns: Array) -> tuple[Array, Array]:
        """The scaled entries' sizes, `joined` along each row and down each column."""

    @abstractmethod
    def _compare_with_transpose(self, root_diagonal: Array) -> Array:
        """The number of mirrored pairs that differ beyond the tolerance, and the sum of their products."""

    @abstractmethod
    def _join(self, quadrants: list[list[Any]]) -> Self: ...

    @abstractmethod
    def like(self, entries: sp.coo_array) -> Self:
        """Other entries, stored the same way."""

    @abstractmethod
    def _affine(self, scale: complex, shift: complex) -> Self: ...

    @abstractmethod
    def to_dense(self) -> Array: ...

    @abstractmethod
    def scaled(self, rows: Array, columns: Array) -> Self:
        """diag(rows)·A·diag(columns)."""

    @abstractmethod
    def factorizations(self, budget: Budget) -> Iterator[Factors | None]:
        """Factorisations from the fastest to the most stable; None for one that broke down."""

    def explicit(self) -> Self:
        return self

    formed = for_products = explicit

    def affine(self, scale: complex, shift: complex) -> Self:
        moved = self._affine(scale, shift)
        if not (scale.imag or shift.imag):
            moved.eigenvalue_range = self.affine_range(scale.real, shift.real)
        return moved

    @property
    def is_finite(self) -> bool:
        parts = self.stored_values.view(np.float64)
        return math.isfinite(parts.min(initial=0)) and math.isfinite(parts.max(initial=0))

    @property
    def norm_bound(self) -> float:
        return math.prod(math.sqrt(norms.max()) for norms in self.line_norms(1))

    @cached_property
    def widest_disc(self) -> float:
        """The largest sum of a row's sizes, in units of its diagonal entry."""
        return float((self.line_norms(1)[0] / np.abs(self.diagonal)).max())

    def eigenvalue_cost(self) -> Cost:
        return dense_eigenvalue_cost(self.n, self.dtype) if self.is_hermitian else UNAFFORDABLE

    def eigenvalues(self) -> Array:
        with threads.blas_threads(self.eigenvalue_cost().seconds):
            return np.linalg.eigvalsh(self.to_dense())

    @cached_property
    def diagonal(self) -> Array:
        return np.array(self.entries.diagonal())

    @cached_property
    def _embedding(self) -> Self:
        real, imag = self.entries.real, self.entries.imag
        return self._join([[real, -imag], [imag, real]])

    def real_form(self) -> Self:
        """A itself, or for A = X + iY the matrix [[X, −Y], [Y, X]], whose determinant is |det A|²."""
        return self._embedding if self.is_complex else self

    @cached_property
    def _against_transpose(self) -> Array:
        return self._compare_with_transpose(np.sqrt(np.abs(self.diagonal)))

    @property
    def is_hermitian(self) -> bool:
        return bool(self.real_form()._against_transpose[0] == 0)

    @property
    def definite_sign(self) -> int:
        """1 or −1 if A is Hermitian and its whole diagonal has that sign, as a definite matrix's has. Else 0."""
        signs = np.sign(self.diagonal.real)
        return int(signs[0]) if signs[0] != 0 and (signs == signs[0]).all() and self.is_hermitian else 0

    def power_traces(self) -> tuple[float, ...]:
        return float(self.diagonal.sum()), float(self._against_transpose[1])

    def line_norms(self, order: float, rows: Array | None = None, columns: Array | None = None) -> tuple[Array, Array]:
        """The 1-, 2- or ∞-norms of the rows and of the columns, after scaling them by `rows` and `columns`."""
        plain = rows is None and columns is None
        if plain and order in self._plain_norms:
            return self._plain_norms[order]
        ones = np.ones(self.n)
        scales = (ones if rows is None else rows, ones if columns is None else columns)
        by_row, by_column = self._line_sums(float(order), *scales)
        norms = (np.sqrt(by_row), np.sqrt(by_column)) if order == 2 else (by_row, by_column)
        if plain:
            self._plain_norms[order] = norms
        return norms
