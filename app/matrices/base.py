"""What every kind of matrix provides."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from app.errors import ProblemError
from app.linalg.budget import Budget
from app.linalg.dense import DenseMatrix
from app.linalg.explicit import Explicit
from app.linalg.sparse import SparseMatrix
from app.linalg.types import Entries
from app.model import Input

LARGEST_ORDER = 10**8


@dataclass(frozen=True)
class Sources:
    """What building a matrix may draw on."""

    budget: Budget
    stored: Callable[[str, str | None], Entries]
    """The array with this id and name."""


class MatrixKind(Input):
    @abstractmethod
    def build(self, sources: Sources) -> Explicit: ...


def square(entries: Entries) -> Explicit:
    if entries.ndim != 2 or entries.shape[0] != entries.shape[1]:
        shape = " × ".join(map(str, entries.shape))
        raise ProblemError("not_square", f"The array has shape {shape}; it must have n rows and n columns.")
    return SparseMatrix(entries) if sp.issparse(entries) else DenseMatrix(entries)


def finite(matrix: Explicit, cause: str) -> Explicit:
    if not np.isfinite(matrix.stored_values).all():
        raise ProblemError("not_finite", f"{cause} overflows 64-bit floats; scale the matrix down.")
    return matrix
