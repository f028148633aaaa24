import math
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from app.errors import ProblemError
from app.linalg.covariance import FAMILIES, Covariance, Family
from app.linalg.matrix import Matrix
from app.linalg.types import Array
from app.matrices.base import MatrixKind, Sources, shape_text
from app.matrices.loaded import Loaded
from app.matrices.references import ArraySpec, as_dense, load
from app.model import one_message

_Positive = Annotated[float, Field(gt=0)]
_LARGEST_ALWAYS_FORMED = 1024


class Kernel(MatrixKind):
    """variance·k(r) + noise·I, where r is the distance between two points in lengthscales. k is scikit-learn's."""

    kind: Literal["kernel"]
    points: ArraySpec
    """A row for each point, or a flat list of points on a line."""
    columns: Annotated[list[int | str] | None, one_message("a list of column names or positions")] = Field(
        None, min_length=1
    )
    """Which columns are coordinates, by name or by position from 0. All, if absent."""
    kernel: Family
    """The function k."""
    lengthscale: Annotated[_Positive | list[_Positive], one_message("a number above 0, or one for each column")]
    """One, or one for each column."""
    variance: float = Field(1, ge=0)
    """The factor on k."""
    noise: float = Field(0, ge=0)
    """A variance, added to the diagonal."""

    def build(self, sources: Sources, *, similar: bool = False) -> Matrix:
        points = self._points(sources)
        dimensions = points.shape[1]
        if isinstance(self.lengthscale, list) and len(self.lengthscale) not in (1, dimensions):
            raise ProblemError(
                "invalid_request", f"lengthscale: it has {len(self.lengthscale)} entries for {dimensions} columns."
            )
        factor = FAMILIES[self.kernel][0]
        # Centring first keeps the digits of coordinates such as timestamps.
        points = (points - points[0]) * (factor / np.array(self.lengthscale))
        if not (np.isfinite(points).all() and math.isfinite(self.variance + self.noise)):
            raise ProblemError("not_finite", "points/lengthscale or variance + noise overflows 64-bit floats.")
        matrix = Covariance(np.ascontiguousarray(points), self.kernel, self.variance, self.noise, sources.budget)
        return matrix.formed() if matrix.n <= _LARGEST_ALWAYS_FORMED else matrix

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
