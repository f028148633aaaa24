"""The Jacobian of a network: a chain of layer maps."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from app.linalg import threads
from app.linalg.blocks import best_width, combine
from app.linalg.budget import Budget
from app.linalg.dense import FLOP_SECONDS, DenseMatrix
from app.linalg.explicit import Explicit
from app.linalg.implicit import Forming, Implicit
from app.linalg.layer_maps import Map, Shape
from app.linalg.sparse import SparseMatrix
from app.linalg.types import Array


@dataclass(frozen=True)
class Chain:
    maps: list[Map]
    shapes: list[Shape]
    """Of the input, and after each map."""
    budget: Budget

    def apply(self, block: Array) -> Array:
        """In slices narrow enough that the widest layer stays small."""
        width = best_width(max(map(math.prod, self.shapes)) // 2 + 1)

        def apply_slice(first: int) -> Array:
            self.budget.check_time()
            x = np.ascontiguousarray(block[:, first : first + width]).reshape(*self.shapes[0], -1)
            for layer in self.maps:
                x = layer.apply(x)
            return x.reshape(-1, x.shape[-1])

        return np.concatenate(threads.gather(apply_slice, range(0, block.shape[1], width)), axis=1)

    def transposed(self) -> "Chain":
        return Chain([layer.transposed() for layer in reversed(self.maps)], self.shapes[::-1], self.budget)

    def split(self, at: int) -> tuple["Chain", "Chain"]:
        return Chain(self.maps[:at], self.shapes[: at + 1], self.budget), Chain(
            self.maps[at:], self.shapes[at:], self.budget
        )


class Jacobian(Implicit):
    def __init__(self, chain: Chain) -> None:
        self._chain, self._shape, self.budget = chain, chain.shapes[0], chain.budget
        self.n, self.dtype = math.prod(self._shape), np.dtype(np.float64)

    def recur(self, x: Array, y: Array, terms: Array) -> Array:
        return combine(self._chain.apply(x), x, y, terms)

    def transposed(self) -> Implicit:
        return Jacobian(self._chain.transposed())

    @cached_property
    def product_seconds(self) -> float:
        layers = zip(self._chain.maps, self._chain.shapes[1:], strict=True)
        return 2 * FLOP_SECONDS * sum(layer.flops(output) for layer, output in layers)

    @property
    def is_hermitian(self) -> bool:
        return False

    @cached_property
    def norm_bound(self) -> float:
        return math.prod(layer.norm_bound for layer in self._chain.maps)

    @cached_property
    def _window(self) -> tuple[int, int, int]:
        """The channels, rows and columns of the inputs that can move one output."""
        if len(self._shape) != 3:
            return 1, 1, self.n
        channels, height, width = self._shape
        down, across = (sum(layer.reach[axis] for layer in self._chain.maps) for axis in (0, 1))
        return channels, int(min(2 * down + 1, height)), int(min(2 * across + 1, width))

    @property
    def forming(self) -> Forming:
        colours = math.prod(self._window)
        sparse = 4 * colours <= self.n
        products = colours if sparse else self.n
        return Forming(self.n * products, sparse, products * (self.product_seconds + 1e-8 * self.n))

    def _form(self) -> Explicit:
        if not self.forming.sparse:
            return DenseMatrix(self._chain.apply(np.eye(self.n)))
        # Inputs a whole window apart never move the same output, so one product recovers all their columns.
        channels, tall, wide = window = self._window
        _, height, width = self._shape
        channel, row, column = np.indices(self._shape).reshape(3, -1)
        probes = np.zeros((self.n, math.prod(window)))
        probes[np.arange(self.n), np.ravel_multi_index((channel, row % tall, column % wide), window)] = 1
        images = self._chain.apply(probes)
        outputs, colours = np.nonzero(images)
        channel, row_colour, column_colour = np.unravel_index(colours, (channels, tall, wide))
        rows = _nearest(row[outputs], row_colour, tall, height)
        columns = _nearest(column[outputs], column_colour, wide, width)
        inputs = np.ravel_multi_index((channel, rows, columns), self._shape)
        return SparseMatrix(sp.coo_array((images[outputs, colours], (outputs, inputs)), (self.n, self.n)))


def _nearest(centres: Array, colours: Array, period: int, size: int) -> Array:
    """The position of each colour within the window about each centre."""
    first = centres - period // 2
    return colours if period == size else first + (colours - first) % period
