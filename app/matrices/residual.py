import math
from collections.abc import Callable
from functools import partial
from typing import Annotated, Literal

import numpy as np
import scipy.sparse as sp
from pydantic import Field

from app.errors import ProblemError
from app.linalg.budget import Budget
from app.linalg.jacobian import Chain, Jacobian
from app.linalg.matrix import Matrix
from app.linalg.sparse import SparseMatrix
from app.linalg.types import Array
from app.matrices.base import MatrixKind, Sources, shape_text
from app.matrices.layers import Activation, Conv2d, Linear, Step
from app.matrices.low_rank import Updated
from app.matrices.references import ArraySpec, as_dense, dense_array, load


class Residual(MatrixKind):
    """The Jacobian I + J_g(z) of z + g(z) at z = `at`."""

    kind: Literal["residual"]
    layers: list[Annotated[Linear | Conv2d | Activation, Field(discriminator="type")]] = Field(
        min_length=1, max_length=1000
    )
    """g, in order, with PyTorch's conventions."""
    at: ArraySpec
    """z: a vector or, with `conv2d` layers, channels × height × width. In a batch, one more leading axis."""

    def build(self, sources: Sources, *, similar: bool = False) -> Matrix:
        at = dense_array(self.at, sources, "at")
        if self._axes == 1 and at.ndim == 2 and 1 in at.shape:
            at = at.ravel()
        if at.ndim != self._axes:
            raise self._misshapen(at, "", " For many points, use /v1/batches.")
        return _jacobian(self._steps(sources), at, sources.budget)

    def batch(self, sources: Sources) -> list[Callable[[], Matrix]]:
        """A builder for each point along the leading axis of `at`. They share the loaded weights."""
        loaded = load(self.at, sources)
        points = as_dense(loaded.whole() if loaded.table else loaded.entries, sources, "at")
        if points.ndim != self._axes + 1:
            raise self._misshapen(points, "points × ", "")
        steps = self._steps(sources)
        return [partial(_jacobian, steps, at, sources.budget) for at in points]

    @property
    def _axes(self) -> int:
        return 3 if any(isinstance(layer, Conv2d) for layer in self.layers) else 1

    def _misshapen(self, at: Array, leading: str, remedy: str) -> ProblemError:
        wanted = leading + ("channels × height × width" if self._axes == 3 else "features")
        return ProblemError("invalid_request", f"at has shape {shape_text(at.shape)}, but must be {wanted}.{remedy}")

    def _steps(self, sources: Sources) -> list[Step]:
        return [layer.load(sources, f"layers[{at}]") for at, layer in enumerate(self.layers)]


def _jacobian(steps: list[Step], at: Array, budget: Budget) -> Matrix:
    maps, shapes, x = [], [at.shape], at
    for index, step in enumerate(steps):
        if not np.isfinite(x).all():
            raise ProblemError("not_finite", f"The input of layers[{index}] holds NaN or infinity.")
        x, derivative = step(x)
        maps.append(derivative)
        shapes.append(x.shape)
        budget.require_memory(16 * sum(map(math.prod, shapes)), "This network")
    if x.shape != at.shape:
        raise ProblemError(
            "invalid_request",
            f"The layers turn shape {shape_text(at.shape)} into {shape_text(x.shape)}; g must keep it.",
        )
    chain = Chain(maps, shapes, budget)
    jacobian = Jacobian(chain)
    rank, waist = min((math.prod(shape), index) for index, shape in enumerate(shapes))
    if 2 * rank >= at.size or jacobian.forming.sparse or 64 * rank * at.size > budget.memory:
        return jacobian.affine(1, 1)
    # A narrow layer makes J a product of two thin matrices.
    before, after = chain.split(waist)
    u, v = after.apply(np.eye(rank)), before.transposed().apply(np.eye(rank))
    return Updated(SparseMatrix(sp.eye_array(at.size)), u, v, 1.0, budget)
