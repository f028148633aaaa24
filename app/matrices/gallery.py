from typing import Literal

import numpy as np
import scipy.sparse as sp
from pydantic import Field

from app.linalg.matrix import Matrix
from app.linalg.types import Entries
from app.matrices.base import LARGEST_ORDER, MatrixKind, Sources, square


class Gallery(MatrixKind):
    """A ready example."""

    kind: Literal["gallery"]
    name: Literal["gaussian", "contraction", "wishart", "tridiagonal"]
    """With G = numpy.random.default_rng(seed).standard_normal((n, n)): `gaussian` is G, `contraction` is
    I + 0.45·G/√n, and `wishart` is I/10 + GGᵀ/n. `tridiagonal` is sparse, with 2 on the diagonal and −1 beside it,
    and has determinant n + 1."""
    n: int = Field(ge=1, le=LARGEST_ORDER)
    """The number of rows and of columns."""
    seed: int = Field(0, ge=0, lt=2**64)
    """Chooses G."""

    def build(self, sources: Sources, *, similar: bool = False) -> Matrix:
        size = 100 * self.n if self.name == "tridiagonal" else 24 * self.n**2
        sources.budget.require_memory(size, f"The {self.name} matrix of order {self.n}")
        return square(self._entries())

    def _entries(self) -> Entries:
        n = self.n
        if self.name == "tridiagonal":
            return sp.csr_array(2 * sp.eye_array(n) - sp.eye_array(n, k=1) - sp.eye_array(n, k=-1))
        entries = np.random.default_rng(self.seed).standard_normal((n, n))
        if self.name == "contraction":
            entries *= 0.45 / np.sqrt(n)
            entries[np.diag_indices(n)] += 1
        elif self.name == "wishart":
            entries = entries @ entries.T / n
            entries[np.diag_indices(n)] += 0.1
        return entries
