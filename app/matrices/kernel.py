import math
from collections.abc import Callable
from typing import Annotated, Literal

import numpy as np
from pydantic import Field
from scipy.spatial.distance import cdist

from app.errors import ProblemError
from app.linalg import threads
from app.linalg.dense import DenseMatrix
from app.linalg.matrix import Matrix
from app.linalg.types import EPSILON, Array
from app.matrices.base import MatrixKind, Sources, shape_text
from app.matrices.loaded import Loaded
from app.matrices.references import ArraySpec, as_dense, load
from app.model import one_message

_Positive = Annotated[float, Field(gt=0)]
_TILE = 256
# Beyond this many lengthscales every kernel is 0; the cap keeps 0·∞ from arising.
_FARTHEST = 1e4

# The factor on r, and the kernel as a function of the product.
_KERNELS: dict[str, tuple[float, Callable[[Array], Array]]] = {
    "rbf": (math.sqrt(0.5), lambda t: np.exp(-t * t)),
    "matern12": (1, lambda t: np.exp(-t)),
    "matern32": (math.sqrt(3), lambda t: (1 + t) * np.exp(-t)),
    "matern52": (math.sqrt(5), lambda t: (1 + t + t * t / 3) * np.exp(-t)),
}


class Kernel(MatrixKind):
    """variance·k(r) + noise·I, where r is the distance between two points in lengthscales. k is scikit-learn's."""

    kind: Literal["kernel"]
    points: ArraySpec
    """A row for each point, or a flat list of points on a line."""
    columns: Annotated[list[int | str] | None, one_message("a list of column names or positions")] = Field(
        None, min_length=1
    )
    """Which columns are coordinates, by name or by position from 0. All, if absent."""
    kernel: Literal["rbf", "matern12", "matern32", "matern52"]
    lengthscale: Annotated[_Positive | list[_Positive], one_message("a number above 0, or one for each column")]
    """One, or one for each column."""
    variance: float = Field(1, ge=0)
    noise: float = Field(0, ge=0)
    """A variance, added to the diagonal."""

    def build(self, sources: Sources, *, similar: bool = False) -> Matrix:
        points = self._points(sources)
        n, dimensions = points.shape
        if isinstance(self.lengthscale, list) and len(self.lengthscale) not in (1, dimensions):
            raise ProblemError(
                "invalid_request", f"lengthscale: it has {len(self.lengthscale)} entries for {dimensions} columns."
            )
        sources.budget.require_memory(16 * n**2, f"A kernel matrix on {n} points")
        factor, profile = _KERNELS[self.kernel]
        # Centring first keeps the digits of coordinates such as timestamps.
        points = (points - points[0]) * (factor / np.array(self.lengthscale))
        if not (np.isfinite(points).all() and math.isfinite(self.variance + self.noise)):
            raise ProblemError("not_finite", "points/lengthscale or variance + noise overflows 64-bit floats.")
        entries = np.empty((n, n))

        def fill(first: int) -> None:
            sources.budget.check_time()
            rows = slice(first, first + _TILE)
            for columns in (slice(start, start + _TILE) for start in range(0, first + 1, _TILE)):
                tile = self.variance * profile(np.minimum(cdist(points[rows], points[columns]), _FARTHEST))
                entries[rows, columns], entries[columns, rows] = tile, tile.T

        threads.gather(fill, range(0, n, _TILE)[::-1])
        entries[np.diag_indices(n)] += self.noise
        matrix = DenseMatrix(entries)
        matrix.eigenvalue_range = (self.noise - 4 * EPSILON * n * self.variance, self.noise + n * self.variance)
        return matrix

    def _points(self, sources: Sources) -> Array:
        loaded = load(self.points, sources)
        if loaded.entries.ndim == 1:
            loaded = Loaded(loaded.entries[:, None])
        if loaded.entries.ndim != 2:
            shape = shape_text(loaded.entries.shape)
            raise ProblemError(
                "invalid_request", f"points: the array has shape {shape}; it needs a row for each point."
            )
        if self.columns is None and loaded.table and loaded.table.first_column == "count":
            raise ProblemError(
                "unreadable_file",
                "The table's first column counts its rows, so it may be an index and not a coordinate. Give columns, "
                "or read the file with index_column=true or index_column=false.",
            )
        return as_dense(loaded.whole() if self.columns is None else loaded.select(self.columns), sources, "points")
