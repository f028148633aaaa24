"""H = GAGᵀ, for a G whose determinant is known."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from app.linalg.blocks import ENTRY_SECONDS, combine
from app.linalg.operator import Operator
from app.linalg.types import Array


class Factor(Protocol):
    def multiply(self, x: Array) -> Array: ...

    def multiply_transposed(self, x: Array) -> Array: ...

    def in_single_precision(self) -> "Factor": ...

    @property
    def product_seconds(self) -> float: ...


@dataclass(eq=False)
class Congruent(Operator):
    factor: Factor
    matrix: Operator
    unit_diagonal: bool

    def __post_init__(self) -> None:
        self.n, self.dtype = self.matrix.n, self.matrix.dtype

    def recur(self, x: Array, y: Array, terms: Array) -> Array:
        return combine(self.factor.multiply(self.matrix.multiply(self.factor.multiply_transposed(x))), x, y, terms)

    def transposed(self) -> Operator:
        return self

    def in_single_precision(self) -> Operator:
        if self.matrix.single.dtype != np.float32:
            return self
        return Congruent(self.factor.in_single_precision(), self.matrix.single, self.unit_diagonal)

    @property
    def product_seconds(self) -> float:
        return self.matrix.product_seconds + 2 * self.factor.product_seconds + 3 * self.n * ENTRY_SECONDS

    def power_traces(self) -> tuple[float, ...]:
        return (float(self.n),) if self.unit_diagonal else ()

    def graph(self) -> tuple[Array, Array] | None:
        return self.matrix.graph()

    @property
    def block_width(self) -> int:
        return self.matrix.block_width
