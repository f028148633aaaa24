"""A stationary kernel on a set of points. Products evaluate it a tile at a time, so it is never stored."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numba import boolean, int64

from app.linalg import threads
from app.linalg.blocks import combine, new_block
from app.linalg.budget import Budget
from app.linalg.compiled import FLOATS, helper, inlined, kernel, reads, writes
from app.linalg.dense import FLOP_SECONDS, DenseMatrix, dense_factorization_cost
from app.linalg.explicit import Explicit, dense_eigenvalue_cost
from app.linalg.implicit import Forming, Implicit
from app.linalg.lanes import LANES, add_product, decay, load, root, store, zeros
from app.linalg.matrix import Matrix
from app.linalg.operator import Cost
from app.linalg.panels import PANEL_ROWS, add_panel_product
from app.linalg.types import EPSILON, Array

Family = Literal["rbf", "matern12", "matern32", "matern52"]

# The factor on r, and the weights of t and t² in k = (1 + …)·exp(−t). For `rbf`, t is that product squared.
FAMILIES: dict[Family, tuple[float, float, float]] = {
    "rbf": (math.sqrt(0.5), 0, 0),
    "matern12": (1, 0, 0),
    "matern32": (math.sqrt(3), 1, 0),
    "matern52": (math.sqrt(5), 1, 1 / 3),
}
_TILE = 128
_TILE_STRIDE = _TILE + LANES
_MOST_PIECES = 16
_PROFILE_SECONDS, _COORDINATE_SECONDS = 2.5e-10, 2e-11


@dataclass(eq=False)
class Covariance(Implicit):
    points: Array
    """In lengthscales, times the family's factor."""
    family: Family
    variance: float
    noise: float
    budget: Budget

    def __post_init__(self) -> None:
        self.n, self.dtype = len(self.points), self.points.dtype
        spread = self.n * self.variance
        low, high = sorted((self.noise - 4 * EPSILON * spread, self.noise + spread))
        self.eigenvalue_range = (low, high)

    @cached_property
    def _profile(self) -> Array:
        return np.array([self.variance * weight for weight in (1, *FAMILIES[self.family][1:])], self.dtype)

    def _by_coordinate(self, points: Array, width: int) -> Array:
        coordinates = new_block(points.shape[1], width, self.dtype)
        coordinates[:, : len(points)] = points.T
        return coordinates

    @cached_property
    def _tiled(self) -> tuple[Array, Array]:
        """The points padded to whole tiles, and each tile's coordinates in rows."""
        points = np.pad(self.points, ((0, -self.n % _TILE), (0, 0)))
        return points, np.ascontiguousarray(points.reshape(-1, _TILE, points.shape[1]).swapaxes(1, 2))

    def recur(self, x: Array, y: Array, terms: Array) -> Array:
        points, tiles = self._tiled
        block = new_block(len(points), x.shape[1], x.dtype)
        block[: self.n] = x
        pieces = max(1, min(_MOST_PIECES, len(tiles) // 8))

        def part(piece: int) -> Array:
            product, tile = new_block(len(points), x.shape[1], x.dtype), new_block(_TILE, _TILE_STRIDE, x.dtype)
            for strip in range(piece, len(tiles), pieces):
                self.budget.check_time()
                _add_strip(strip, points, tiles, self.family == "rbf", self._profile, block, product, tile)
            return product[: self.n]

        product = sum(threads.gather(part, range(pieces)), float(self.noise) * x)
        return combine(product, x, y, terms)

    def block(self, rows: Array, columns: Array) -> Array:
        """Without the noise."""
        entries = np.empty((len(rows), len(columns) + -len(columns) % (4 * LANES)))
        coordinates = self._by_coordinate(self.points[columns], entries.shape[1])
        _evaluate(self.points[rows], coordinates, self.family == "rbf", self._profile, entries)
        return entries[:, : len(columns)]

    @property
    def entry_seconds(self) -> float:
        return _PROFILE_SECONDS + len(self.points.T) * _COORDINATE_SECONDS

    @property
    def diagonal(self) -> Array:
        return np.full(self.n, self.variance + self.noise)

    def transposed(self) -> Implicit:
        return self

    def in_single_precision(self) -> Matrix:
        return replace(self, points=self.points.astype(np.float32))

    @property
    def product_seconds(self) -> float:
        return self.n**2 * (FLOP_SECONDS + self.entry_seconds / (2 * LANES))

    @property
    def block_width(self) -> int:
        return 2 * LANES

    def power_traces(self) -> tuple[float, ...]:
        return (self.n * (self.variance + self.noise),)

    @property
    def is_hermitian(self) -> bool:
        return True

    @property
    def definite_sign(self) -> int:
        return int(np.sign(self.variance + self.noise))

    @property
    def norm_bound(self) -> float:
        return max(map(abs, self.eigenvalue_range))

    def affine(self, scale: float, shift: float) -> Matrix:
        return replace(self, variance=scale * self.variance, noise=scale * self.noise + shift)

    def for_products(self) -> Matrix:
        dear = self.entry_seconds > 8 * _PROFILE_SECONDS
        return self.formed() if dear and 2 * self.forming.memory < self.budget.memory else self

    @property
    def forming(self) -> Forming:
        return Forming(self.n**2, False, self.n**2 * (self.entry_seconds + 5e-10))

    def _form(self) -> Explicit:
        entries, everything = np.empty((self.n, self.n)), np.arange(self.n)

        def fill(first: int) -> None:
            self.budget.check_time()
            entries[first : first + _TILE] = self.block(everything[first : first + _TILE], everything)

        threads.gather(fill, range(0, self.n, _TILE))
        np.fill_diagonal(entries, self.diagonal)
        matrix = DenseMatrix(entries)
        matrix.eigenvalue_range = self.eigenvalue_range
        return matrix

    def formed_cost(self) -> Cost:
        cost = dense_factorization_cost(self.n, self.dtype, definite=True)
        return Cost(self.forming.seconds + cost.seconds, self.forming.memory)

    def eigenvalue_cost(self) -> Cost:
        return dense_eigenvalue_cost(self.n, self.dtype)


@inlined
def _add_gap(total: Any, coordinates: Array, at: int, own: float) -> Any:
    gap = add_product(load(coordinates, at), -1, own)
    return add_product(total, gap, gap)


@helper
def _fill(points: Array, coordinates: Array, squared: bool, profile: Array, entries: Array) -> None:
    width, stride = coordinates.shape[1], entries.shape[1]
    for row in range(len(points)):
        # Four sums at once hide the time that each addition takes.
        for column in range(0, width, 4 * LANES):
            a = b = c = d = zeros(entries)
            for axis in range(len(coordinates)):
                at, own = axis * width + column, points[row, axis]
                a = _add_gap(a, coordinates, at, own)
                b = _add_gap(b, coordinates, at + LANES, own)
                c = _add_gap(c, coordinates, at + 2 * LANES, own)
                d = _add_gap(d, coordinates, at + 3 * LANES, own)
            for quarter, total in enumerate((a, b, c, d)):
                store(entries, row * stride + column + quarter * LANES, total)
        for column in range(0, width, LANES):
            squares = load(entries, row * stride + column)
            t, fallen = decay(squares if squared else root(squares))
            linear = add_product(add_product(zeros(entries), 1, profile[1]), t, profile[2])
            factor = add_product(add_product(zeros(entries), 1, profile[0]), t, linear)
            store(entries, row * stride + column, add_product(zeros(entries), factor, fallen))


@kernel((reads(FLOATS[1], 2), reads(FLOATS[1], 2), boolean, reads(FLOATS[1]), writes(FLOATS[1], 2)), allocates=False)
def _evaluate(points: Array, coordinates: Array, squared: bool, profile: Array, entries: Array) -> None:
    _fill(points, coordinates, squared, profile, entries)


@kernel(
    *[
        (int64, reads(real, 2), reads(real, 3), boolean, reads(real), reads(real, 2), writes(real, 2), writes(real, 2))
        for real in FLOATS
    ],
    allocates=False,
)
def _add_strip(
    strip: int, points: Array, tiles: Array, squared: bool, profile: Array, x: Array, product: Array, tile: Array
) -> None:
    """The tiles up to the diagonal in one strip of rows. Each serves its mirror image too."""
    top = strip * _TILE
    for other in range(strip + 1):
        left = other * _TILE
        _fill(points[top : top + _TILE], tiles[other], squared, profile, tile)
        for row in range(0, _TILE, PANEL_ROWS):
            add_panel_product(tile[row], _TILE_STRIDE, 1, x[left : left + _TILE], product[top + row :], profile, 0)
        for column in range(0, _TILE if other < strip else 0, PANEL_ROWS):
            mirror = tile[0, column:]
            add_panel_product(mirror, 1, _TILE_STRIDE, x[top : top + _TILE], product[left + column :], profile, 0)
