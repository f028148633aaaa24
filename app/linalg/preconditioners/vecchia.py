"""Vecchia's (1988) approximation to a covariance, in blocks and after landmarks.

G whitens a random set of landmarks exactly, which is Nyström's approximation. It whitens each group of the other
points given the landmarks and the earlier points that tell most about the group. So G is triangular, and GAGᵀ has a
unit diagonal. Only entries of A are used, never coordinates.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
from numba import float64, int64

from app.linalg import blas, threads
from app.linalg.budget import Budget
from app.linalg.compiled import FLOATS, kernel, reads, writes
from app.linalg.covariance import Covariance
from app.linalg.dense import FLOP_SECONDS, DenseMatrix
from app.linalg.explicit import joined
from app.linalg.operator import Cost
from app.linalg.positive_form import PositiveForm, measure_noise
from app.linalg.preconditioners.congruence import Congruent
from app.linalg.types import Array

Entrywise = Covariance | DenseMatrix

_ANCHORS, _SPLITTING_ROUNDS = 12, 3
_CANDIDATES, _SCOUT_SHARE = 7, 4
_CHUNK = 512


@dataclass(frozen=True)
class Sizes:
    landmarks: int
    group: int
    neighbours: int

    @property
    def total(self) -> int:
        return self.landmarks + self.group + self.neighbours

    def within(self, n: int) -> "Sizes":
        """Shrunk to leave most of a small matrix to sampling."""
        share = min(n / 2 / self.total, 1)
        return Sizes(*(max(int(share * size), 1) for size in (self.landmarks, self.group, self.neighbours)))

    def cost(self, matrix: Entrywise) -> Cost:
        n, support = matrix.n, self.group + self.neighbours
        entries = n * (self.landmarks + support**2 / self.group + n / 2)
        flops = n * self.landmarks * (self.landmarks + self.neighbours * _CANDIDATES / _SCOUT_SHARE)
        flops += n / self.group * support**2 * (self.landmarks + support / 3 + self.group)
        seconds = flops * FLOP_SECONDS + 1.5 * entries * matrix.entry_seconds + 24 * matrix.product_seconds
        return Cost(seconds, 12 * n * self.total + 64 * support**2)


def ladder(matrix: Entrywise) -> list[Sizes]:
    """Ever stronger and dearer. In few dimensions, near points hide the far ones, so fewer neighbours will do."""
    screened = isinstance(matrix, Covariance) and matrix.points.shape[1] <= 3
    larger = (Sizes(1024, 512, 2048), Sizes(2048, 1024, 4096))
    first = Sizes(512, 256, 512 if screened else 1024).within(matrix.n)
    return [first, *(sizes for sizes in larger if 3 * sizes.total < matrix.n)]


@dataclass(eq=False)
class _Whitening:
    """G. Rows of `loadings` and entries of `supports` go by place in `order`."""

    order: Array
    inverse: Array
    loadings: Array
    groups: list[slice]
    supports: list[Array]
    weights: list[Array]

    def multiply(self, x: Array) -> Array:
        x, count = x[self.order], len(self.inverse)
        x[:count] = self.inverse @ x[:count]
        x[count:] -= np.concatenate(threads.gather(lambda part: self.loadings[part] @ x[:count], self._chunks))
        parts = threads.gather(lambda at: self.weights[at] @ x.take(self.supports[at], axis=0), range(len(self.groups)))
        return np.concatenate([x[:count], *parts])

    def multiply_transposed(self, x: Array) -> Array:
        total, count = np.zeros_like(x), len(self.inverse)
        parts = threads.gather(lambda at: self.weights[at].T @ x[self.groups[at]], range(len(self.groups)))
        for support, part in zip(self.supports, parts, strict=True):
            _add_rows(total, support, part)
        loaded = sum(threads.gather(lambda part: self.loadings[part].T @ total[part], self._chunks))
        total[:count] = self.inverse.T @ (x[:count] - loaded)
        product = np.empty_like(x)
        product[self.order] = total
        return product

    @cached_property
    def _chunks(self) -> list[slice]:
        return _chunks(len(self.inverse), len(self.order))

    def in_single_precision(self) -> "_Whitening":
        inverse, loadings, *weights = (part.astype(np.float32) for part in (self.inverse, self.loadings, *self.weights))
        return replace(self, inverse=inverse, loadings=loadings, weights=weights)

    @property
    def product_seconds(self) -> float:
        return 8 * FLOP_SECONDS * (self.loadings.size + sum(weights.size for weights in self.weights))


def precondition(matrix: Entrywise, sizes: Sizes, budget: Budget) -> PositiveForm | None:
    """None if some block is not definite."""
    try:
        whitening, log_factor = _whiten(matrix, sizes, budget)
    except np.linalg.LinAlgError:
        return None
    operator = Congruent(whitening, matrix, unit_diagonal=True)
    return measure_noise(PositiveForm(operator, 1, log_factor, 0, matrix.n, "vecchia"))


def _chunks(start: int, stop: int) -> list[slice]:
    return [slice(first, min(first + _CHUNK, stop)) for first in range(start, stop, _CHUNK)]


def _whiten(matrix: Entrywise, sizes: Sizes, budget: Budget) -> tuple[_Whitening, float]:
    rng, count, diagonal = np.random.default_rng(0), sizes.landmarks, matrix.diagonal
    shuffled, scales = rng.permutation(matrix.n), diagonal**-0.5
    landmarks, members = shuffled[:count], _split(matrix, scales, shuffled[count:], sizes.group, rng)
    order = np.concatenate([landmarks, *members])
    groups = [slice(*ends) for ends in pairwise(np.cumsum([count, *map(len, members)]).tolist())]
    loadings, scales = np.zeros((matrix.n, count)), scales[order]

    def factorize(points: Array, known: Array) -> Array:
        """The Cholesky factor, in the upper triangle, of what the known loadings leave of these points' covariance."""
        residual, size = matrix.block(points, points), len(points)
        np.fill_diagonal(residual, diagonal[points])
        blas.call("blas", "dsyrk", "L", "T", size, known.shape[1], -1.0, known, 1.0, residual)
        if blas.call("lapack", "dpotrf", "L", size, residual):
            raise np.linalg.LinAlgError
        return residual

    def load(part: slice) -> None:
        budget.check_time()
        loadings[part] = matrix.block(order[part], landmarks)
        blas.call("blas", "dtrmm", "L", "U", "T", "N", count, part.stop - part.start, 1.0, inverse, loadings[part])

    def neighbours(group: slice) -> Array:
        """Half are the most correlated. The rest are those of the next best that the landmarks explain least."""
        if group.start - count <= sizes.neighbours:
            return np.arange(count, group.start)
        closeness = [
            _closeness(matrix.block(order[group], order[part]), scales[group]) * scales[part]
            for part in _chunks(count, group.start)
        ]
        ranked, half = count + np.argsort(-np.concatenate(closeness)), sizes.neighbours // 2
        rest, scouts = ranked[half : half + _CANDIDATES * half + 1], np.arange(group.start, group.stop, _SCOUT_SHARE)
        residual = matrix.block(order[rest], order[scouts]) - loadings[rest] @ loadings[scouts].T
        scores = np.square(np.square(residual * scales[scouts] * scales[rest, None])).sum(axis=1)
        return np.sort(np.concatenate([ranked[:half], rest[np.argsort(-scores)[:half]]]))

    def condition(group: slice) -> tuple[Array, Array, float]:
        budget.check_time()
        support = np.concatenate([neighbours(group), np.arange(group.start, group.stop)])
        return support, *_last_rows_of_inverse(factorize(order[support], loadings[support]), group.stop - group.start)

    inverse, log_factor = _last_rows_of_inverse(factorize(landmarks, loadings[:count, :1]), count)
    threads.gather(load, _chunks(count, matrix.n))
    supports, weights, logs = map(list, zip(*threads.gather(condition, groups), strict=True))
    return _Whitening(order, inverse, loadings, groups, supports, weights), log_factor + sum(logs)


def _last_rows_of_inverse(factor: Array, count: int) -> tuple[Array, float]:
    """They whiten the last `count` points given the others. Also the log-determinant that they remove."""
    size = len(factor)
    rows = np.eye(count, size, size - count)
    blas.call("blas", "dtrsm", "L", "L", "T", "N", size, count, 1.0, factor, rows)
    return rows, 2 * float(np.log(factor.diagonal()[-count:]).sum())


def _split(matrix: Entrywise, scales: Array, points: Array, size: int, rng: np.random.Generator) -> list[Array]:
    """Halve the points again and again, each going with the half that it correlates with more."""
    if len(points) <= size:
        return [points]

    def pull(anchors: Array) -> Array:
        return np.asarray(scales[anchors] @ np.abs(matrix.block(anchors, points)) * scales[points])

    far = points[[pull(points[:1]).argmin()]]
    leaning, half = pull(points[[pull(far).argmin()]]) - pull(far), len(points) // 2
    for _ in range(_SPLITTING_ROUNDS):
        ranked = points[np.argsort(leaning)]
        low, high = (np.unique(rng.choice(side, _ANCHORS)) for side in (ranked[:half], ranked[half:]))
        leaning = pull(high) / len(high) - pull(low) / len(low)
    halves = np.split(np.argsort(leaning), [size * (-(-len(points) // size) // 2)])
    return [group for chosen in halves for group in _split(matrix, scales, points[np.sort(chosen)], size, rng)]


@kernel((float64[:, :], reads(float64)))
def _closeness(covariances: Array, scales: Array) -> Array:
    """The largest size in each column, with the rows scaled."""
    largest = np.zeros(covariances.shape[1])
    for row in range(len(scales)):
        for column in range(len(largest)):
            largest[column] = joined(largest[column], abs(covariances[row, column]) * scales[row], np.inf)
    return largest


@kernel(*[(writes(real, 2), reads(int64), reads(real, 2)) for real in FLOATS])
def _add_rows(total: Array, rows: Array, part: Array) -> None:
    for at in range(len(rows)):
        for column in range(total.shape[1]):
            total[rows[at], column] += part[at, column]
