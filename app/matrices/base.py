"""What every kind of matrix provides."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Self

from pydantic import model_validator

from app.errors import ProblemError
from app.linalg.budget import Budget
from app.linalg.explicit import Explicit
from app.linalg.matrix import Matrix
from app.linalg.sparse import explicit_matrix
from app.linalg.types import Entries
from app.matrices.loaded import Loader
from app.model import Input

LARGEST_ORDER = 10**8
DEEPEST_NESTING = 32


@dataclass(frozen=True)
class Sources:
    """What building a matrix may draw on."""

    budget: Budget
    loader: Loader


@dataclass(frozen=True)
class Quotient:
    """A product of determinants, each to the power 1 or −1. The first is a numerator."""

    terms: list[tuple[int, Matrix]]

    @property
    def n(self) -> int:
        return self.terms[0][1].n

    @property
    def is_complex(self) -> bool:
        return any(matrix.is_complex for _, matrix in self.terms)


class Kind(Input):
    """Anything that has a determinant. With `similar`, any matrix with the same eigenvalues will do."""

    @abstractmethod
    def quotient(self, sources: Sources, *, similar: bool) -> Quotient: ...

    def _depth(self) -> int:
        parts = [part for value in vars(self).values() for part in (value if isinstance(value, list) else [value])]
        return 1 + max((part._depth() for part in parts if isinstance(part, Kind)), default=0)

    @model_validator(mode="after")
    def _not_too_deep(self) -> Self:
        if self._depth() > DEEPEST_NESTING:
            raise ValueError(f"matrices nest more than {DEEPEST_NESTING} deep")
        return self


class MatrixKind(Kind):
    @abstractmethod
    def build(self, sources: Sources, *, similar: bool = False) -> Matrix: ...

    def quotient(self, sources: Sources, *, similar: bool) -> Quotient:
        return Quotient([(1, self.build(sources, similar=similar))])


def shape_text(shape: tuple[int, ...]) -> str:
    return " × ".join(map(str, shape[:8])) or "of a single number"


def square(entries: Entries, hint: str = "") -> Explicit:
    if entries.ndim != 2 or entries.shape[0] != entries.shape[1]:
        shape = shape_text(entries.shape)
        raise ProblemError("not_square", f"The array has shape {shape}; it must have n rows and n columns.{hint}")
    return explicit_matrix(entries)


def finite(matrix: Matrix, cause: str) -> Matrix:
    if (entries := matrix.explicit()) and not entries.is_finite:
        raise ProblemError("not_finite", f"{cause} overflows 64-bit floats; scale the matrix down.")
    return matrix
