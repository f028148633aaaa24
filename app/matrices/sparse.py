from typing import Literal, Self

import numpy as np
import scipy.sparse as sp
from pydantic import Field, model_validator

from app.linalg.matrix import Matrix
from app.linalg.sparse import SparseMatrix
from app.matrices.arrays import Indices, Numbers
from app.matrices.base import LARGEST_ORDER, MatrixKind, Sources, finite


class Sparse(MatrixKind):
    """Triplets. Entries given more than once add up."""

    kind: Literal["sparse"]
    n: int = Field(ge=1, le=LARGEST_ORDER)
    """The number of rows and of columns."""
    rows: Indices
    """Each entry's row, from 0."""
    cols: Indices
    """Each entry's column, from 0."""
    values: Numbers
    """The entries, or their real parts."""
    imag: Numbers | None = None
    """The imaginary parts."""

    @model_validator(mode="after")
    def _triplets_fit(self) -> Self:
        for name, column in (("rows", self.rows), ("cols", self.cols), ("imag", self.imag)):
            if column is not None and len(column) != len(self.values):
                raise ValueError(f"{name} has {len(column)} entries, but values has {len(self.values)}")
        for name, indices in (("rows", self.rows), ("cols", self.cols)):
            if (outside := np.flatnonzero((indices < 0) | (indices >= self.n))).size:
                at = outside[0]
                raise ValueError(f"{name}[{at}] is {indices[at]}, out of range; indices run from 0 to {self.n - 1}")
        return self

    def build(self, sources: Sources, *, similar: bool = False) -> Matrix:
        sources.budget.require_memory(64 * self.n, "A matrix of this order")
        values = self.values if self.imag is None else self.values + 1j * self.imag
        matrix = SparseMatrix(sp.coo_array((values, (self.rows, self.cols)), (self.n, self.n)))
        return finite(matrix, "The sum of duplicate entries")
