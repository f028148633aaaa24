"""A square matrix, known by what it can do."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from app.linalg import threads
from app.linalg.blocks import ENTRY_SECONDS, best_width, coefficients, combine, zeros_like
from app.linalg.lanes import LANES
from app.linalg.types import Array

if TYPE_CHECKING:
    from app.linalg.explicit import Explicit

_CALL_SECONDS = 1e-5


@dataclass(frozen=True)
class Cost:
    """From a model, never from a clock, so that a seed always leads to the same plan."""

    seconds: float
    memory: float

    def __add__(self, other: "Cost") -> "Cost":
        """Of doing one after the other."""
        return Cost(self.seconds + other.seconds, max(self.memory, other.memory))


class Operator(ABC):
    """Products are taken in real arithmetic only: sample a complex matrix through its `real_form`."""

    n: int
    dtype: np.dtype[Any]

    @abstractmethod
    def recur(self, x: Array, y: Array, terms: Array) -> Array:
        """Set y ← a·Ax + b·x + c·y for the rows a, b, c of `terms`. Return the column sums of x·y and y·y."""

    @abstractmethod
    def transposed(self) -> "Operator": ...

    def in_single_precision(self) -> "Operator":
        """Itself, if it has no such form."""
        return self

    @cached_property
    def single(self) -> "Operator":
        """One copy in single precision, which the pilot and the samples share."""
        return self.in_single_precision()

    @property
    @abstractmethod
    def product_seconds(self) -> float:
        """The modelled time of a product with one vector of a block."""

    def multiply(self, x: Array) -> Array:
        product = zeros_like(x)
        self.recur(x, product, coefficients(x, 1, 0, 0))
        return product

    def gram(self) -> "Operator":
        return Gram(self)

    def power_traces(self) -> tuple[float, ...]:
        """tr A, tr A², and so on, as far as they are cheap to find exactly."""
        return ()

    def explicit(self) -> "Explicit | None":
        """The entries, if they are at hand."""
        return None

    def graph(self) -> tuple[Array, Array] | None:
        """For a sparse matrix, where each row's columns start, and the columns."""
        return None

    @property
    def can_sketch(self) -> bool:
        """Whether it is a dense matrix large enough for `sketches.both_products` to pay."""
        return False

    @property
    def block_width(self) -> int:
        return best_width(self.n)

    @property
    def step_seconds(self) -> float:
        """The modelled time of one step of an iteration, for each vector of a full block."""
        return self.product_seconds + 2 * self.n * ENTRY_SECONDS + _CALL_SECONDS / self.block_width

    def steps_within(self, seconds: float) -> int:
        """How many steps the narrowest block can take in a modelled time."""
        return int(seconds / (LANES * self.step_seconds + _CALL_SECONDS))

    @property
    def fills_cores(self) -> bool:
        """Whether one product keeps the threads busy. If not, they take a block each."""
        return LANES * self.product_seconds > 16 * threads.PIECE_SECONDS


class Gram(Operator):
    """AᵀA, applied without being formed."""

    def __init__(self, factor: Operator) -> None:
        self.n, self.dtype = factor.n, factor.dtype
        self._factor, self._transposed = factor, factor.transposed()

    def graph(self) -> tuple[Array, Array] | None:
        return self._factor.graph()

    def recur(self, x: Array, y: Array, terms: Array) -> Array:
        return combine(self._transposed.multiply(self._factor.multiply(x)), x, y, terms)

    def transposed(self) -> Operator:
        return self

    def in_single_precision(self) -> Operator:
        return Gram(self._factor.in_single_precision())

    @property
    def product_seconds(self) -> float:
        return 2 * (self._factor.product_seconds + self.n * ENTRY_SECONDS)

    def power_traces(self) -> tuple[float, ...]:
        entries = self._factor.explicit()
        return () if entries is None else (float(np.square(entries.line_norms(2)[0]).sum()),)
