"""The determinants of many small matrices at once. What is doubtful is left to the general path."""

import math
from dataclasses import dataclass

import numpy as np
from numba import float64

from app.linalg import threads
from app.linalg.compiled import NUMBERS, kernel, reads, writes
from app.linalg.determinant import SINGULAR_RCOND
from app.linalg.types import EPSILON, Array

LARGEST_STACKED_ORDER = 48
_NEGLIGIBLE_ROUNDING = 1e-5
# If the rows' smallest entries multiply to more than this, scaling cannot be what makes a matrix look singular.
_EVENLY_SCALED = 1e-12


@dataclass(frozen=True)
class Stacked:
    log_abs: Array
    """NaN where the matrix is doubtful."""
    unit: Array
    rounding: Array


def stacked_determinants(stack: Array) -> Stacked:
    count, n, _ = stack.shape
    found = Stacked(np.empty(count), np.empty(count, stack.dtype), np.empty(count))

    def run(piece: tuple[int, int]) -> None:
        part = slice(*piece)
        _eliminate(stack[part], found.log_abs[part], found.unit[part], found.rounding[part])

    threads.gather(run, threads.split(count, count * (n**3 + 100) * 5e-10))
    return found


@kernel(*[(reads(number, 3), writes(float64), writes(number), writes(float64)) for number in NUMBERS])
def _eliminate(stack: Array, logs: Array, units: Array, roundings: Array) -> None:
    """Gauss–Jordan with partial pivoting. The inverse that it leaves gives the condition number exactly."""
    n = stack.shape[1]
    work, pivot_row = np.empty((n, n), stack.dtype), np.empty(n, stack.dtype)
    for item in range(len(stack)):
        log_abs, log_sizes, evenness, total = 0.0, 0.0, 1.0, 0.0
        for row in range(n):
            largest, smallest = 0.0, math.inf
            for column in range(n):
                size = abs(stack[item, row, column])
                total += size
                largest, smallest = max(largest, size), min(smallest, size if size else math.inf)
            scale = 1 / largest if largest else 1.0
            for column in range(n):
                work[row, column] = stack[item, row, column] * scale
            evenness *= min(smallest * scale, 1.0)
            log_scale = math.log(scale)
            log_abs -= log_scale
            log_sizes += abs(log_scale)

        units[item], product, growth = 1, 1.0, 1.0
        for step in range(n):
            best = step
            for row in range(step + 1, n):
                best = row if abs(work[row, step]) > abs(work[best, step]) else best
            size = abs(work[best, step])
            product, growth = product * size, max(growth, size)
            if not size > 0:
                break
            inverse = 1 / work[best, step]
            units[item] *= work[best, step] / (size if best == step else -size)
            work[best, step] = 1
            for column in range(n):
                pivot_row[column] = work[best, column] * inverse
                work[best, column] = work[step, column]
            for row in range(n):
                factor, work[row, step] = work[row, step], 0
                for column in range(n):
                    work[row, column] -= factor * pivot_row[column]
            for column in range(n):
                work[step, column] = pivot_row[column]

        inverse_size = 0.0
        for row in range(n):
            for column in range(n):
                inverse_size += abs(work[row, column])
        roundings[item] = 8 * EPSILON * (growth * inverse_size + log_sizes + n)
        logs[item] = log_abs + math.log(product)
        if not math.isfinite(total + log_sizes):
            logs[item] = math.nan
        elif not (product > 1e-290 and roundings[item] < _NEGLIGIBLE_ROUNDING):
            singular = evenness > _EVENLY_SCALED and growth < n and (not size or inverse_size * SINGULAR_RCOND > n)
            logs[item], units[item], roundings[item] = -math.inf if singular else math.nan, 0, 0
