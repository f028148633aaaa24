"""What a request's `matrix` becomes: an operator that also knows how to find its determinant exactly."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from app.linalg.operator import Cost, Operator
from app.linalg.types import EPSILON, Array

if TYPE_CHECKING:
    from app.linalg.explicit import Explicit

_DOUBTFUL_ROUNDING = 1e-3
UNAFFORDABLE = Cost(math.inf, math.inf)


@dataclass(frozen=True)
class Determinant:
    log_abs: float
    unit: complex
    """det/|det|, or 0 for a singular matrix."""
    rounding: float
    rcond: float
    stable: bool = True

    @property
    def is_doubtful(self) -> bool:
        """A better scaling might change the answer."""
        return not self.unit or self.rounding > _DOUBTFUL_ROUNDING

    def __mul__(self, other: "Determinant") -> "Determinant":
        if not (self.unit and other.unit):
            return SINGULAR
        rounding = self.rounding + other.rounding + EPSILON * (abs(self.log_abs) + abs(other.log_abs))
        return Determinant(self.log_abs + other.log_abs, self.unit * other.unit, rounding, min(self.rcond, other.rcond))

    def __pow__(self, power: int) -> "Determinant":
        if not self.unit:
            return SINGULAR
        unit = self.unit**power if self.unit.imag else self.unit.real ** (power % 2)
        return Determinant(power * self.log_abs, unit, abs(power) * self.rounding, self.rcond)


SINGULAR = Determinant(-math.inf, 0, 0.0, 0.0)
ONE = Determinant(0.0, 1, 0.0, 1.0)


class Matrix(Operator):
    eigenvalue_range = (-math.inf, math.inf)
    """For a Hermitian matrix, what its construction proves."""

    @abstractmethod
    def transposed(self) -> "Matrix": ...

    @property
    def is_complex(self) -> bool:
        return self.dtype.kind == "c"

    @property
    @abstractmethod
    def is_hermitian(self) -> bool: ...

    @property
    def definite_sign(self) -> int:
        """1 or −1 if the matrix may be definite with that sign, and 0 if it visibly is not."""
        return int(self.is_hermitian)

    @property
    @abstractmethod
    def norm_bound(self) -> float:
        """An upper bound on the spectral norm."""

    @abstractmethod
    def affine(self, scale: float, shift: float) -> "Matrix":
        """shift·I + scale·A."""

    @abstractmethod
    def formed(self) -> "Explicit":
        """The entries, at whatever cost the memory limit allows."""

    @abstractmethod
    def for_products(self) -> "Matrix":
        """This matrix or its entries, whichever is the cheaper to sample. Complex matrices are always formed."""

    def renumbered(self) -> "Matrix":
        """With its unknowns in an order that makes products faster."""
        return self

    def real_form(self) -> "Matrix":
        return self

    @abstractmethod
    def factorization_cost(self) -> Cost:
        """Of the exact determinant, by `closed_form` if there is one."""

    def formed_cost(self) -> Cost:
        """Of forming and factorising, with no closed form."""
        return self.factorization_cost()

    @property
    def analysis_seconds(self) -> float:
        """About how long `factorization_cost` itself takes."""
        return 0.0

    def guessed_seconds(self) -> float:
        """Of the exact determinant, roughly, without that analysis."""
        return self.factorization_cost().seconds

    def closed_form(self) -> Determinant | None:
        return None

    @abstractmethod
    def eigenvalues(self) -> Array:
        """Only for a matrix whose `eigenvalue_cost` is finite."""

    def eigenvalue_cost(self) -> Cost:
        return UNAFFORDABLE

    def affine_range(self, scale: float, shift: float) -> tuple[float, float]:
        low, high = sorted(shift + (scale * end if scale else 0) for end in self.eigenvalue_range)
        return low, high


def affine_traces(matrix: Operator, scale: float, shift: float) -> tuple[float, ...]:
    """The traces of the powers of shift·I + scale·A, as far as those of A are known."""
    known = (matrix.n, *matrix.power_traces())
    scales, shifts = (np.float64(factor) ** np.arange(len(known)) for factor in (scale, shift))
    return tuple(
        float(sum(math.comb(power, j) * shifts[power - j] * scales[j] * known[j] for j in range(power + 1)))
        for power in range(1, len(known))
    )
