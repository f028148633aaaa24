"""Points of a curve, each found exactly."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from app.errors import ProblemError
from app.estimation.curves.pencil import Pencil, Points
from app.linalg import threads
from app.linalg.budget import Budget
from app.linalg.determinant import determinant, of_eigenvalues
from app.linalg.explicit import Explicit
from app.linalg.implicit import affords_factorizing
from app.linalg.matrix import SINGULAR
from app.linalg.types import Array

Item = TypeVar("Item")
Result = TypeVar("Result")

# A complex factorisation costs about this many real ones.
COMPLEX_STEP_COST = 3
_COMPLEX_STEP = 1e-30


def by_eigenvalues(pencil: Pencil, points: Points, budget: Budget) -> None:
    """Leaves unanswered the doubtful points that can be factorised."""
    eigenvalues = pencil.matrix.eigenvalues()
    rates = pencil.shift_rate + pencil.scale_rate * eigenvalues
    for at, (shift, scale) in enumerate(zip(pencil.shifts, pencil.scales, strict=True)):
        budget.check_time()
        found = of_eigenvalues(eigenvalues, scale, shift)
        if found.is_doubtful and affords_factorizing(pencil.matrix, budget):
            continue
        terms = rates / (shift + scale * eigenvalues)
        points.put_exact(at, found, terms.sum(), found.rounding * np.abs(terms).max(), pencil.matrix.is_complex)


def by_factorizing(pencil: Pencil, points: Points, indices: Array, budget: Budget) -> None:
    """A tiny imaginary step along the curve puts the derivative in the phase, with no cancellation."""
    matrix = pencil.matrix.formed()
    real, norm = matrix.real_form(), matrix.norm_bound
    share, rate = matrix.n / real.n, abs(pencil.shift_rate) + abs(pencil.scale_rate) * norm

    def solve(at: int) -> None:
        shift, scale = pencil.shifts[at], pencil.scales[at]
        size = abs(shift) + abs(scale) * norm
        if not size < np.inf:
            raise ProblemError("not_finite", f"At point {at} the matrix overflows 64-bit floats.")
        step = _COMPLEX_STEP * (min(size / rate, 1e300) if size and rate else 1)
        moved = real.affine(scale + 1j * step * pencil.scale_rate, shift + 1j * step * pencil.shift_rate)
        found = determinant(moved, budget) if size else SINGULAR
        slope = share * found.unit.imag / found.unit.real / step if found.unit.real else np.nan
        sensitivity = abs(slope) + (rate / (size * found.rcond) if found.unit else 0)
        found = replace(found, log_abs=share * found.log_abs)
        points.put_exact(at, found, slope, found.rounding * sensitivity, matrix.is_complex)

    side_by_side(solve, indices.tolist(), real, budget)


def side_by_side(
    factorize: Callable[[Item], Result], items: Sequence[Item], like: Explicit, budget: Budget
) -> list[Result]:
    """One factorisation on each core, as far as memory allows."""

    def run(item: Item) -> Result:
        budget.check_time()
        return factorize(item)

    if 2 * threads.available() * like.factorization_cost().memory > budget.memory:
        return [run(item) for item in items]
    return threads.gather(run, items)
