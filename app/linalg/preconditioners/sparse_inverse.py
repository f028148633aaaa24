"""The factorised sparse approximate inverse (Kolotilina and Yeremin 1993).

Row i of G regresses unknown i on its strongest earlier neighbours, and is scaled so that GAGᵀ has a unit diagonal.
"""

import math

import numpy as np
from numba import float64, int32, int64

from app.linalg import threads
from app.linalg.compiled import kernel, reads, writes
from app.linalg.positive_form import PositiveForm, measure_noise
from app.linalg.preconditioners.congruence import Congruent
from app.linalg.rows import Rows
from app.linalg.sparse import SparseMatrix
from app.linalg.types import Array

_LONGEST_ROW = 32
_PAIR_SECONDS = 4e-9


class _Triangle:
    def __init__(self, lower: Rows, upper: Rows) -> None:
        self._lower, self._upper, self.product_seconds = lower, upper, lower.product_seconds

    def multiply(self, x: Array) -> Array:
        return self._lower.multiply(x)

    def multiply_transposed(self, x: Array) -> Array:
        return self._upper.multiply(x)

    def in_single_precision(self) -> "_Triangle":
        return _Triangle(self._lower.in_single_precision(), self._upper.in_single_precision())


def seconds(matrix: SparseMatrix) -> float:
    length = min(matrix.stored_values.size / matrix.n / 2 + 1, _LONGEST_ROW)
    return matrix.n * (length + 4) ** 2 * _PAIR_SECONDS + 64 * matrix.product_seconds


def precondition(matrix: SparseMatrix) -> PositiveForm | None:
    """None if some row's neighbourhood is not definite."""
    starts = np.cumulative_sum(_row_lengths(*matrix.graph()), dtype=np.int32, include_initial=True)
    factor = Rows(starts, np.empty(starts[-1], np.int32), np.empty(starts[-1]))
    source = (*matrix.graph(), matrix.stored_values, matrix.diagonal)
    threads.gather(
        lambda piece: _regress(*piece, *source, starts, factor.indices, factor.values),
        threads.split(matrix.n, seconds(matrix)),
    )
    log_factor = -2 * float(np.log(factor.values[starts[1:] - 1]).sum())
    if not math.isfinite(log_factor):
        return None
    operator = Congruent(_Triangle(factor, factor.transposed()), matrix, unit_diagonal=True)
    return measure_noise(PositiveForm(operator, 1, log_factor, 0, matrix.n, "sparse_inverse"))


@kernel((reads(int32), reads(int32)))
def _row_lengths(starts: Array, indices: Array) -> Array:
    lengths = np.zeros(len(starts) - 1, np.int32)
    for row in range(len(lengths)):
        while lengths[row] < _LONGEST_ROW - 1 and indices[starts[row] + lengths[row]] < row:
            lengths[row] += 1
        lengths[row] += 1
    return lengths


@kernel(
    (
        int64,
        int64,
        reads(int32),
        reads(int32),
        reads(float64),
        reads(float64),
        reads(int32),
        writes(int32),
        writes(float64),
    )
)
def _regress(
    start: int,
    stop: int,
    starts: Array,
    indices: Array,
    values: Array,
    diagonal: Array,
    new_starts: Array,
    new_indices: Array,
    new_values: Array,
) -> None:
    lower, strengths = np.empty((_LONGEST_ROW, _LONGEST_ROW)), np.empty(_LONGEST_ROW)
    for row in range(start, stop):
        chosen, weights = new_indices[new_starts[row] : new_starts[row + 1]], new_values[new_starts[row] :]
        size, count, at = len(chosen), 0, starts[row]
        while indices[at] < row:
            strength = values[at] ** 2 / diagonal[indices[at]]
            if count == size - 1:
                weakest = strengths[:count].argmin()
                if strength > strengths[weakest]:
                    count -= 1
                    for later in range(weakest, count):
                        chosen[later], strengths[later] = chosen[later + 1], strengths[later + 1]
            if count < size - 1:
                chosen[count], strengths[count] = indices[at], strength
                count += 1
            at += 1
        chosen[count] = row

        for i in range(size):
            at, end = starts[chosen[i]], starts[chosen[i] + 1]
            for j in range(i + 1):
                # Galloping keeps a hub's long row from being scanned for each of its neighbours.
                leap = 1
                while indices[at] < chosen[j]:
                    leap = leap if at + leap < end and indices[at + leap] <= chosen[j] else 1
                    at, leap = at + leap, 2 * leap
                total = values[at] if indices[at] == chosen[j] else 0.0
                for k in range(j):
                    total -= lower[i, k] * lower[j, k]
                lower[i, j] = total / lower[j, j] if j < i else np.sqrt(total)
        for i in range(size - 1, -1, -1):
            total = 1.0 if i == size - 1 else 0.0
            for k in range(i + 1, size):
                total -= lower[k, i] * weights[k]
            weights[i] = total / lower[i, i]
